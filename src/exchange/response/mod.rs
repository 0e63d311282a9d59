//! What the exchange needs from a response, and how one is kept through a wait.

mod http;
#[cfg(feature = "reqwest")]
#[cfg_attr(target_os = "unknown", path = "reqwest_wasm.rs")]
pub(crate) mod reqwest;

use ::http::{Extensions, HeaderMap, HeaderValue};
use http_body::Body;
use hyper_util::client::legacy;

use super::redirect::Source;
use crate::body::ReadBodies;
use crate::driver::Kept;
use crate::engine::Footprint;
use crate::rules::{AnyError, Outcome, Target, error_chain};

/// An HTTP/1 body of up to this length is taken off its connection without being asked for.
const SMALL_BODY_BYTES: usize = 7 * 1024;

pub(crate) trait Reply: Sized {
    type Body;

    fn outcome(&self) -> Outcome<'_>;

    fn source(&self, target: Target<'_>) -> Source;

    /// `None` if the type has no place for any.
    fn extensions(&self) -> Option<&Extensions>;

    fn extensions_mut(&mut self) -> Option<&mut Extensions>;

    fn headers_mut(&mut self) -> &mut HeaderMap;

    fn into_body(self) -> Self::Body;

    /// Replaces the body with the first of what `change` makes of it.
    fn map_body<T>(self, change: impl FnOnce(Self::Body) -> (Self::Body, T)) -> (Self, T);

    /// What it ties up while its body is unread.
    fn footprint(&self) -> Footprint
    where
        Self::Body: Body,
    {
        Footprint { pins_socket: true, ..Footprint::default() }
    }
}

/// Reading ahead frees the connection, and keeps reqwest's own timeout from spoiling the body.
pub(crate) fn keep<R: Reply<Body: Body>>(
    mut response: R,
    read: Option<ReadBodies<R::Body>>,
) -> (R, Kept<R::Body>) {
    // Each value is a slice of the connection's buffer, which can be hundreds of kilobytes.
    for value in response.headers_mut().values_mut() {
        if let Ok(mut copy) = HeaderValue::from_bytes(value.as_bytes()) {
            copy.set_sensitive(value.is_sensitive());
            *value = copy;
        }
    }
    let Some(read) = read else {
        let footprint = response.footprint();
        return (response, Kept::Unread(footprint));
    };
    let (response, handle) = response.map_body(|body| read.share(body));
    (response, Kept::Read(handle))
}

#[cfg_attr(not(feature = "reqwest"), expect(unused_variables))]
pub(super) fn source_of_error(error: AnyError<'_>, target: Target<'_>) -> Source {
    #[cfg(feature = "reqwest")]
    if let Some(error) = error_chain::find::<::reqwest::Error>(error) {
        let same_url = error.url().map(|url| target.address.is_resource_of(url));
        return Source::Reqwest { same_url, is_h1: false };
    }
    error_chain::find::<legacy::Error>(error)
        .map_or(Source::OtherError, |_| Source::Hyper { is_h1: false })
}
