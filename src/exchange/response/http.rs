//! An `http::Response` is kept unread, since a body of its type cannot be made again.

use std::task::Context;

use http::{Extensions, Response};
use http_body::Body;

use super::Reply;
use crate::driver::Holding;
use crate::rules::Outcome;

impl<B: Body> Reply for Response<B> {
    type Body = B;
    type Kept = Self;

    #[inline]
    fn outcome(&self) -> Outcome<'_> {
        Outcome::Response(self.status(), self.headers())
    }

    fn extensions(&self) -> &Extensions {
        self.extensions()
    }

    fn extensions_mut(&mut self) -> &mut Extensions {
        self.extensions_mut()
    }

    fn into_body(self) -> B {
        self.into_body()
    }

    fn keep(self) -> Self {
        self
    }

    fn poll_kept(kept: &mut Self, _: &mut Context<'_>) -> Holding {
        if kept.body().is_end_stream() { Holding::Memory } else { Holding::Socket }
    }

    fn restore(kept: Self) -> Self {
        kept
    }
}
