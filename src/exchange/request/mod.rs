//! Copies of a request, from which its retries are rebuilt. The first attempt sends the original.

#[cfg(feature = "reqwest")]
mod factory;
mod headers;
mod http;
#[cfg(feature = "reqwest")]
mod reqwest;

use std::task::{Context, Poll};

pub(crate) use self::http::{Cloned, HttpCopy};
#[cfg(feature = "reqwest")]
pub(crate) use self::{factory::BodyFactory, reqwest::ReqwestCopy};

use super::ServiceError;
use super::redirect::RedirectWatch;
use crate::engine::TimeoutError;
use crate::rules::Target;

/// An extension on each retry that says how many attempts came before it, as OpenTelemetry's
/// `http.request.resend_count` does. A first attempt has none.
///
/// Inner layers find it on the `http::Request`, and inner middleware in its `Extensions`.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct ResendCount(pub u32);

pub(crate) trait RequestCopy {
    type Request;
    /// The error that the caller gets.
    type Error: ServiceError;

    fn target(&self) -> Target<'_>;

    fn own_error(&self, error: TimeoutError) -> Self::Error;

    fn plant_witness(_request: &mut Self::Request, _watch: &RedirectWatch) {}

    fn is_replayable(&self) -> bool;

    fn reclaim_body(&mut self) -> bool;

    /// Makes the next attempt's body, if that takes time.
    fn poll_body(&mut self, _cx: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn rebuild(&mut self, resend_count: u32) -> Self::Request;
}
