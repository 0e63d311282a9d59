//! Copies of a request, from which its retries are rebuilt. The first attempt sends the original.

mod cloned;
#[cfg(all(feature = "reqwest", not(target_os = "unknown")))]
mod factory;
pub(crate) mod headers;
mod http;
#[cfg(feature = "reqwest")]
#[cfg_attr(target_os = "unknown", path = "reqwest_wasm.rs")]
pub(crate) mod reqwest;

use std::task::{Context, Poll};

use tower::BoxError;

pub(crate) use self::cloned::Cloned;
pub(crate) use self::http::HttpCopy;
#[cfg(feature = "reqwest")]
pub(crate) use self::reqwest::{OwnError, ReqwestCopy};

use super::redirect::Watch;
use crate::rules::{Conditions, Target};

/// An extension on each retry that says how many attempts came before it, as OpenTelemetry's
/// `http.request.resend_count` does. A first attempt has none.
///
/// Inner layers find it on the `http::Request`, and inner middleware in its `Extensions`.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct ResendCount(pub u32);

pub(crate) trait RequestCopy {
    type Request;
    /// The error that the caller gets.
    type Error;

    fn target(&self) -> Target<'_>;

    fn conditions(&self) -> Conditions;

    fn own_error(&self, error: BoxError) -> Self::Error;

    /// Puts a request under a new watch. Also returns the watch that it was under, if any.
    fn watch(request: &mut Self::Request) -> (Watch, Option<Watch>);

    /// The watch that a request was under, if it goes to a client that needs none.
    fn take_watch(_request: &mut Self::Request) -> Option<Watch> {
        None
    }

    /// Whether the last attempt began to send its body, if that is a stream.
    fn was_stream_polled(&self) -> Option<bool>;

    fn is_replayable(&self) -> bool;

    fn reclaim_body(&mut self) -> bool;

    /// Makes the next attempt's body, if that takes time.
    fn poll_body(&mut self, _cx: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    /// Keeps later requests off the last attempt's connection, as far as the client allows.
    fn shun_connection(&mut self, local_port: Option<u16>);

    fn rebuild(&mut self, resend_count: u32) -> Self::Request;
}

/// One of this crate's errors, in the form in which reqwest recognises a timeout.
#[cfg(feature = "reqwest")]
pub(crate) fn io_error(error: BoxError) -> std::io::Error {
    use std::io::{Error, ErrorKind};

    let is_timeout = error.is::<crate::engine::TimeoutError>();
    Error::new(if is_timeout { ErrorKind::TimedOut } else { ErrorKind::Other }, error)
}
