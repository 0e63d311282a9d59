//! The layer for request bodies that cannot be cloned.

use std::fmt;
use std::task::{Context, Poll};

use http::{Request, Response};
use http_body::Body;
use tower::{BoxError, Layer, Service};

use super::{ResponseBodies, Retry, RetryLayer, ServiceCall, future};
use crate::body::{ReadAhead, ReadBodies, Recorder, ReplayBody};
use crate::exchange::HttpCopy;

/// The layer that [`RetryLayer::streaming`] makes.
#[derive(Clone, Debug)]
pub struct StreamingRetryLayer<R = ()>(pub(super) RetryLayer<R>);

impl<R> StreamingRetryLayer<R> {
    /// The same as [`RetryLayer::read_bodies`].
    pub fn read_bodies<B>(self, wrap: fn(ReadAhead<B>) -> B) -> StreamingRetryLayer<ReadBodies<B>>
    where
        B: Body<Error: Into<BoxError>>,
    {
        self.0.read_bodies(wrap).streaming()
    }
}

impl<S: Clone, R: Clone> Layer<S> for StreamingRetryLayer<R> {
    type Service = StreamingRetry<S, R>;

    fn layer(&self, inner: S) -> StreamingRetry<S, R> {
        StreamingRetry(self.0.layer(inner))
    }
}

/// The service that [`StreamingRetryLayer`] makes.
#[derive(Clone)]
pub struct StreamingRetry<S, R = ()>(Retry<S, R>);

impl<S, R> StreamingRetry<S, R> {
    /// The inner service.
    pub fn get_ref(&self) -> &S {
        &self.0.inner
    }

    /// The inner service.
    pub fn get_mut(&mut self) -> &mut S {
        &mut self.0.inner
    }

    /// Unwraps the inner service.
    pub fn into_inner(self) -> S {
        self.0.inner
    }
}

impl<S, R, B, ResBody> Service<Request<B>> for StreamingRetry<S, R>
where
    S: Service<Request<ReplayBody<B>>, Response = Response<ResBody>> + Clone,
    S::Error: Into<BoxError>,
    R: ResponseBodies<ResBody>,
    B: Body,
    ResBody: Body,
{
    type Response = Response<ResBody>;
    type Error = BoxError;
    type Future = future::StreamingRetryFuture<S, S::Future, B, ResBody>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.0.inner.poll_ready(cx).map_err(Into::into)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let call = self.0.layer.call_for(&request);
        let (parts, source) = request.into_parts();
        let recorder = Recorder::new(source, &parts.headers, call.policy.max_replay_bytes());
        let request = Request::from_parts(parts, recorder.body());
        let copy = HttpCopy::new(&request, recorder);
        let read_bodies = self.0.layer.response_bodies.read_bodies();
        Self::Future { call: ServiceCall::new(&mut self.0.inner, request, call, copy, read_bodies) }
    }
}

impl<S, R> fmt::Debug for StreamingRetry<S, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("StreamingRetry").field(&self.0).finish()
    }
}
