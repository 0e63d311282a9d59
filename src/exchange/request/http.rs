//! The copy of an `http::Request`.

use http::{Extensions, Method, Request, Uri, Version};
use hyper_util::client::legacy::connect::{CaptureConnection, capture_connection};
use tower::BoxError;

use super::headers::FlatHeaders;
use super::{RequestCopy, ResendCount, Watch};
use crate::body::{Recorder, ReplayBody};
use crate::rules::{Address, Conditions, Target};

pub(crate) struct HttpCopy<B> {
    method: Method,
    uri: Uri,
    version: Version,
    headers: FlatHeaders,
    extensions: Extensions,
    body: B,
    /// That of the latest retry, if hyper-util's client made it.
    connection: Option<CaptureConnection>,
}

/// Gives each attempt its body.
pub(crate) trait BodyCopy {
    type Body;

    fn body(&self) -> Self::Body;

    fn is_replayable(&self, has_payload: bool) -> bool;

    fn was_polled(&self) -> Option<bool> {
        None
    }

    fn reclaim(&mut self) -> bool {
        true
    }
}

impl<B> BodyCopy for Recorder<B> {
    type Body = ReplayBody<B>;

    fn body(&self) -> ReplayBody<B> {
        Recorder::body(self)
    }

    fn is_replayable(&self, _: bool) -> bool {
        Recorder::is_replayable(self)
    }

    fn was_polled(&self) -> Option<bool> {
        Recorder::was_polled(self)
    }

    fn reclaim(&mut self) -> bool {
        self.rewind()
    }
}

impl<B> HttpCopy<B> {
    #[inline(always)]
    pub(crate) fn new<T>(request: &Request<T>, body: B) -> Self {
        Self {
            method: request.method().clone(),
            uri: request.uri().clone(),
            version: request.version(),
            headers: FlatHeaders::new(request.headers()),
            extensions: request.extensions().clone(),
            body,
            connection: None,
        }
    }
}

impl<B: BodyCopy> RequestCopy for HttpCopy<B> {
    type Request = Request<B::Body>;
    type Error = BoxError;

    #[inline]
    fn target(&self) -> Target<'_> {
        Target { method: &self.method, address: Address::Uri(&self.uri) }
    }

    fn conditions(&self) -> Conditions {
        self.headers.conditions()
    }

    fn own_error(&self, error: BoxError) -> BoxError {
        error
    }

    fn watch(request: &mut Self::Request) -> (Watch, Option<Watch>) {
        let watch = Watch::new(true);
        watch.plant_in_path(request.uri_mut());
        watch.plant_in_content_type(request.headers_mut());
        let outer = watch.plant_tag(request.extensions_mut());
        (watch, outer)
    }

    #[inline]
    fn take_watch(request: &mut Self::Request) -> Option<Watch> {
        Watch::take_tag(request.extensions_mut())
    }

    fn was_stream_polled(&self) -> Option<bool> {
        self.body.was_polled()
    }

    fn is_replayable(&self) -> bool {
        let takes_no_body = matches!(self.method.as_str(), "GET" | "HEAD" | "OPTIONS" | "TRACE");
        self.body.is_replayable(!takes_no_body || self.conditions().declares_body)
    }

    fn shun_connection(&mut self, _: Option<u16>) {
        if let Some(connection) = self.connection.take() {
            connection.connection_metadata().iter().for_each(|connection| connection.poison());
        }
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
        self.connection = Some(capture_connection(&mut request));
        if request.extensions().len() == self.extensions.len() {
            // That replaced the caller's own capture.
            *request.extensions_mut() = self.extensions.clone();
        }
        request.extensions_mut().insert(ResendCount(resend_count));
        request
    }
}
