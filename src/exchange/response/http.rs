//! An `http::Response`, whose body may have to wait unread.

use http::header::CONNECTION;
use http::{Extensions, HeaderMap, Response, Version};
use http_body::Body;
use hyper_util::client::legacy::connect::HttpInfo;

use super::{Reply, Source};
use crate::engine::Footprint;
use crate::rules::{Outcome, Target};

/// hyper takes an HTTP/1 body of up to this length off its connection without being asked.
const SMALL_BODY_BYTES: usize = 7 * 1024;
/// What an h2 body of unknown length counts for.
const ASSUMED_BODY_BYTES: usize = 64 * 1024;

impl<B: Body> Reply for Response<B> {
    type Body = B;

    fn outcome(&self) -> Outcome<'_> {
        Outcome::Response(self.status(), self.headers())
    }

    fn source(&self, _: Target<'_>) -> Source {
        let is_h1 = self.version() < Version::HTTP_2;
        self.extensions().get::<HttpInfo>().map_or(Source::Other, |_| Source::Hyper { is_h1 })
    }

    fn extensions(&self) -> &Extensions {
        self.extensions()
    }

    fn extensions_mut(&mut self) -> &mut Extensions {
        self.extensions_mut()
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

    fn footprint(&self) -> Footprint {
        let nothing = Footprint::default();
        let length = self.body().size_hint().exact().map(|it| it.try_into().unwrap_or(usize::MAX));
        if self.body().is_end_stream() {
            nothing
        } else if self.version() >= Version::HTTP_2 {
            Footprint { window: length.unwrap_or(ASSUMED_BODY_BYTES), ..nothing }
        } else if length.is_some_and(|length| length <= SMALL_BODY_BYTES) {
            let closes = self.headers().get(CONNECTION).is_some_and(|value| value == "close");
            let connection = self.extensions().get::<HttpInfo>().filter(|_| !closes);
            Footprint { may_pin_port: connection.map(|it| it.local_addr().port()), ..nothing }
        } else {
            Footprint { pins_socket: true, ..nothing }
        }
    }
}
