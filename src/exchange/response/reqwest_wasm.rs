//! A `reqwest::Response` on wasm. It has no extensions and cannot be built again, so it carries no
//! report and its body is left to the caller. Dropping it aborts its fetch.

use http::{Extensions, HeaderMap};
use reqwest::Response;

use super::{Reply, SMALL_BODY_BYTES, Source};
use crate::body::ReadBodies;
use crate::engine::Footprint;
use crate::rules::{Outcome, Target};

/// What the loop sees of the body: always empty.
type ReqwestBody = String;

pub(crate) fn read_reqwest_bodies() -> Option<ReadBodies<ReqwestBody>> {
    None
}

impl Reply for Response {
    type Body = ReqwestBody;

    fn outcome(&self) -> Outcome<'_> {
        Outcome::Response(self.status(), self.headers())
    }

    fn source(&self, _: Target<'_>) -> Source {
        Source::Memory
    }

    fn extensions(&self) -> Option<&Extensions> {
        None
    }

    fn extensions_mut(&mut self) -> Option<&mut Extensions> {
        None
    }

    fn headers_mut(&mut self) -> &mut HeaderMap {
        self.headers_mut()
    }

    fn into_body(self) -> ReqwestBody {
        ReqwestBody::new()
    }

    fn map_body<T>(self, change: impl FnOnce(ReqwestBody) -> (ReqwestBody, T)) -> (Self, T) {
        (self, change(ReqwestBody::new()).1)
    }

    fn footprint(&self) -> Footprint {
        let is_small = self.content_length().is_some_and(|it| it <= SMALL_BODY_BYTES as u64);
        Footprint { pins_socket: !is_small, ..Footprint::default() }
    }
}
