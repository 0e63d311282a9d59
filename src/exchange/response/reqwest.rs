//! A `reqwest::Response` is kept by reading its body and building it again.

use http::Extensions;
use http::response::Parts;
use reqwest::{Body, Response, ResponseBuilderExt, Url};

use super::Reply;
use crate::body::ReadAhead;
use crate::driver::Kept;
use crate::rules::{Address, Outcome, Target};

/// Everything in a response but its body.
pub(crate) struct Head {
    parts: Parts,
    url: Url,
}

impl Head {
    pub(crate) fn split(response: Response) -> (Self, Body) {
        let url = response.url().clone();
        let (parts, body) = http::Response::from(response).into_parts();
        (Self { parts, url }, body)
    }

    pub(crate) fn join(mut self, body: Body) -> Response {
        // The URL travels in a private extension, which only a response builder can make.
        if let Some(url) = http::Response::builder().url(self.url).extensions_mut() {
            self.parts.extensions.extend(std::mem::take(url));
        }
        http::Response::from_parts(self.parts, body).into()
    }
}

impl Reply for Response {
    type Body = Body;

    fn outcome(&self) -> Outcome<'_> {
        Outcome::Response(self.status(), self.headers())
    }

    fn came_from_elsewhere(&self, target: Target<'_>) -> bool {
        let (Address::Url(asked), got) = (target.address, self.url()) else { return false };
        // This is reqwest's host for a response that was built by hand.
        got.host_str() != Some("no.url.provided.local")
            && (got.origin(), got.path(), got.query())
                != (asked.origin(), asked.path(), asked.query())
    }

    fn extensions(&self) -> &Extensions {
        self.extensions()
    }

    fn extensions_mut(&mut self) -> &mut Extensions {
        self.extensions_mut()
    }

    fn into_body(self) -> Body {
        self.into()
    }

    /// Reading ahead also keeps reqwest's own timeout from spoiling the body during a long wait.
    fn keep(self) -> (Self, Kept<Body>) {
        let (head, body) = Head::split(self);
        let body = ReadAhead::keeping(body);
        (head.join(Body::wrap(body.share())), Kept::Read(body))
    }
}
