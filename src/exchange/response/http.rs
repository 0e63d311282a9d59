//! An `http::Response`, whose body may have to wait unread.

use http::header::CONNECTION;
use http::{Extensions, HeaderMap, Response, Version};
use http_body::Body;

use super::{Reply, SMALL_BODY_BYTES, Source};
use crate::engine::Footprint;
use crate::platform::local_port;
use crate::rules::{Outcome, Target};

/// What an h2 body of unknown length counts for.
const ASSUMED_BODY_BYTES: usize = 64 * 1024;

impl<B> Reply for Response<B> {
    type Body = B;

    fn outcome(&self) -> Outcome<'_> {
        Outcome::Response(self.status(), self.headers())
    }

    fn source(&self, _: Target<'_>) -> Source {
        Source::of_unnamed(self.extensions(), self.version() < Version::HTTP_2)
    }

    fn extensions(&self) -> Option<&Extensions> {
        Some(self.extensions())
    }

    fn extensions_mut(&mut self) -> Option<&mut Extensions> {
        Some(self.extensions_mut())
    }

    fn headers_mut(&mut self) -> &mut HeaderMap {
        self.headers_mut()
    }

    fn into_body(self) -> B {
        self.into_body()
    }

    fn map_body<T>(self, change: impl FnOnce(B) -> (B, T)) -> (Self, T) {
        let (parts, body) = self.into_parts();
        let (body, other) = change(body);
        (Self::from_parts(parts, body), other)
    }

    fn footprint(&self) -> Footprint
    where
        B: Body,
    {
        let nothing = Footprint::default();
        let length = self.body().size_hint().exact().map(|it| it.try_into().unwrap_or(usize::MAX));
        if self.body().is_end_stream() {
            nothing
        } else if self.version() >= Version::HTTP_2 {
            Footprint { window: length.unwrap_or(ASSUMED_BODY_BYTES), ..nothing }
        } else if length.is_some_and(|length| length <= SMALL_BODY_BYTES) {
            let closes = self.headers().get(CONNECTION).is_some_and(|value| value == "close");
            Footprint { may_pin_port: local_port(self.extensions()).filter(|_| !closes), ..nothing }
        } else {
            Footprint { pins_socket: true, ..nothing }
        }
    }
}
