//! An `http::Response` is kept unread, since a body of its type cannot be made again.

use http::{Extensions, Response};
use http_body::Body;

use super::Reply;
use crate::driver::Kept;
use crate::rules::Outcome;

impl<B: Body> Reply for Response<B> {
    type Body = B;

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

    fn keep(self) -> (Self, Kept<B>) {
        let pins_socket = !self.body().is_end_stream();
        (self, Kept::Unread { pins_socket })
    }
}
