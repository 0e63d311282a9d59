//! The copy of an `http::Request`.

use http::{Extensions, Method, Request, Uri, Version};
use tower::BoxError;

use super::headers::FlatHeaders;
use super::{RequestCopy, ResendCount};
use crate::body::{Recorder, ReplayBody};
use crate::engine::TimeoutError;
use crate::rules::{Address, Target};

pub(crate) struct HttpCopy<B> {
    method: Method,
    uri: Uri,
    version: Version,
    headers: FlatHeaders,
    extensions: Extensions,
    body: B,
}

/// Gives each attempt its body.
pub(crate) trait BodyCopy {
    type Body;

    fn body(&self) -> Self::Body;

    fn is_replayable(&self) -> bool {
        true
    }

    fn reclaim(&mut self) -> bool {
        true
    }
}

pub(crate) struct Cloned<B>(pub(crate) B);

impl<B: Clone> BodyCopy for Cloned<B> {
    type Body = B;

    fn body(&self) -> B {
        self.0.clone()
    }
}

impl<B> BodyCopy for Recorder<B> {
    type Body = ReplayBody<B>;

    fn body(&self) -> ReplayBody<B> {
        Recorder::body(self)
    }

    fn is_replayable(&self) -> bool {
        Recorder::is_replayable(self)
    }

    fn reclaim(&mut self) -> bool {
        self.rewind()
    }
}

impl<B> HttpCopy<B> {
    pub(crate) fn new<T>(request: &Request<T>, body: B) -> Self {
        Self {
            method: request.method().clone(),
            uri: request.uri().clone(),
            version: request.version(),
            headers: FlatHeaders::new(request.headers()),
            extensions: request.extensions().clone(),
            body,
        }
    }
}

impl<B: BodyCopy> RequestCopy for HttpCopy<B> {
    type Request = Request<B::Body>;
    type Error = BoxError;

    fn target(&self) -> Target<'_> {
        Target { method: &self.method, address: Address::Uri(&self.uri) }
    }

    fn own_error(&self, error: TimeoutError) -> BoxError {
        error.into()
    }

    fn is_replayable(&self) -> bool {
        self.body.is_replayable()
    }

    fn reclaim_body(&mut self) -> bool {
        self.body.reclaim()
    }

    fn rebuild(&mut self, resend_count: u32) -> Self::Request {
        let mut request = Request::new(self.body.body());
        *request.method_mut() = self.method.clone();
        *request.uri_mut() = self.uri.clone();
        *request.version_mut() = self.version;
        *request.headers_mut() = self.headers.to_map();
        *request.extensions_mut() = self.extensions.clone();
        request.extensions_mut().insert(ResendCount(resend_count));
        request
    }
}
