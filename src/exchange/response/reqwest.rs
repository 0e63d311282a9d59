//! A `reqwest::Response` is kept by reading its body and building it again.

use std::task::{Context, Poll};

use http::Extensions;
use http::response::Parts;
use reqwest::{Body, Response, ResponseBuilderExt, Url};

use super::Reply;
use crate::body::Buffered;
use crate::driver::Holding;
use crate::rules::{Address, Outcome, Target};

/// Everything in a response but its body.
pub(crate) struct Head {
    parts: Parts,
    url: Url,
}

impl Head {
    pub fn split(response: Response) -> (Self, Body) {
        let url = response.url().clone();
        let (parts, body) = http::Response::from(response).into_parts();
        (Self { parts, url }, body)
    }

    pub fn join(mut self, body: Body) -> Response {
        // The URL travels in a private extension, which only a response builder can make.
        if let Some(url) = http::Response::builder().url(self.url).extensions_mut() {
            self.parts.extensions.extend(std::mem::take(url));
        }
        http::Response::from_parts(self.parts, body).into()
    }
}

pub struct KeptResponse {
    head: Head,
    body: Buffered,
}

impl Reply for Response {
    type Body = Body;
    type Kept = KeptResponse;

    #[inline]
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

    fn keep(self) -> KeptResponse {
        let (head, body) = Head::split(self);
        KeptResponse { head, body: Buffered::new(body) }
    }

    fn poll_kept(kept: &mut KeptResponse, cx: &mut Context<'_>) -> Holding {
        match kept.body.poll_fill(cx) {
            Poll::Ready(true) => Holding::Memory,
            Poll::Ready(false) => Holding::TooLarge,
            Poll::Pending => Holding::Socket,
        }
    }

    fn restore(kept: KeptResponse) -> Self {
        kept.head.join(Body::wrap(kept.body))
    }
}
