//! A `reqwest::Response` is given another body by building it again.

use http::response::Parts;
use http::{Extensions, HeaderMap, Version};
use reqwest::{Body, Response, ResponseBuilderExt, Url};

use super::{Reply, Source};
use crate::body::ReadBodies;
use crate::rules::{Outcome, Target};

#[inline]
pub(crate) fn read_reqwest_bodies() -> Option<ReadBodies<Body>> {
    Some(ReadBodies::new(Body::wrap))
}

/// Everything in a response but its body.
pub(crate) struct Head {
    pub parts: Parts,
    pub url: Url,
}

impl Head {
    pub(crate) fn split(response: Response) -> (Self, Body) {
        let url = response.url().clone();
        let (parts, body) = http::Response::from(response).into_parts();
        (Self { parts, url }, body)
    }

    pub(crate) fn join<R: From<http::Response<Body>>>(mut self, body: Body) -> R {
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

    fn source(&self, target: Target<'_>) -> Source {
        let is_h1 = self.version() < Version::HTTP_2;
        // This is reqwest's host for a response that was built by hand, perhaps from a real one.
        if self.url().host_str() == Some("no.url.provided.local") {
            return Source::of_unnamed(self.extensions(), is_h1);
        }
        Source::Reqwest { same_url: Some(target.address.is_resource_of(self.url())), is_h1 }
    }

    fn headers_mut(&mut self) -> &mut HeaderMap {
        self.headers_mut()
    }

    fn extensions(&self) -> Option<&Extensions> {
        Some(self.extensions())
    }

    fn extensions_mut(&mut self) -> Option<&mut Extensions> {
        Some(self.extensions_mut())
    }

    fn into_body(self) -> Body {
        self.into()
    }

    fn map_body<T>(self, change: impl FnOnce(Body) -> (Body, T)) -> (Self, T) {
        let (head, body) = Head::split(self);
        let (body, other) = change(body);
        (head.join(body), other)
    }
}
