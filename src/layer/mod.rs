//! The way in for tower services.

mod call;
pub mod future;
mod streaming;

use std::fmt;
use std::task::{Context, Poll};

use http::{Request, Response};
use http_body::Body;
use tower::{BoxError, Layer, Service};

pub use streaming::{StreamingRetry, StreamingRetryLayer};

use crate::body::{ReadAhead, ReadBodies};
use crate::driver::{Call, Clock};
use crate::exchange::{Cloned, HttpCopy};
#[cfg(feature = "reqwest")]
use crate::exchange::{OwnError, ReqwestCopy, ServiceError, read_reqwest_bodies};
use crate::policy::RetryPolicy;
use crate::rules::{Address, Target, marked_safe};
use call::ServiceCall;

/// A tower [`Layer`] that retries transient failures.
///
/// The inner service must be `Clone`, and take one of these:
///
/// | Request | Body | Error of the layer |
/// |---|---|---|
/// | `http::Request<B>` | plain bytes that are `Clone`, such as `Full<Bytes>`; for others see [`streaming`](Self::streaming) | `BoxError`, which downcasts to the inner error or to [`TimeoutError`](crate::TimeoutError) |
/// | `reqwest::Request` | any | the inner one: `reqwest::Error` (not on wasm), `reqwest_middleware::Error` or `BoxError` |
///
/// An `http::Request` makes its own choices by extensions: [`Idempotent`](crate::Idempotent),
/// [`NotIdempotent`](crate::NotIdempotent), [`RetryScope`](crate::RetryScope), and a [`RetryPolicy`]
/// that replaces the layer's.
///
/// ```no_run
/// use bytes::Bytes;
/// use http_backoff::{RetryLayer, RetryPolicy};
/// use http_body_util::Full;
/// use hyper_util::{client::legacy::Client, rt::TokioExecutor};
/// use tower::{ServiceBuilder, ServiceExt};
///
/// # async fn example() -> Result<(), tower::BoxError> {
/// let service = ServiceBuilder::new()
///     .layer(RetryLayer::new(RetryPolicy::default()))
///     .service(Client::builder(TokioExecutor::new()).build_http());
///
/// let request = http::Request::get("http://localhost:8080/").body(Full::<Bytes>::default())?;
/// let response = service.oneshot(request).await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct RetryLayer<R = ()> {
    policy: RetryPolicy,
    trusts_clone: bool,
    response_bodies: R,
}

impl RetryLayer {
    /// A layer that follows `policy`.
    pub fn new(policy: RetryPolicy) -> Self {
        Self { policy, trusts_clone: false, response_bodies: () }
    }
}

impl Default for RetryLayer {
    fn default() -> Self {
        Self::new(RetryPolicy::default())
    }
}

impl<R> RetryLayer<R> {
    /// Accepts any `http_body::Body`, such as hyper's `Incoming` or axum's `Body`, by recording it
    /// as it is sent. The inner service is given a [`ReplayBody`](crate::ReplayBody).
    pub fn streaming(self) -> StreamingRetryLayer<R> {
        StreamingRetryLayer(self)
    }

    /// Says that a clone of the request's body yields the same bytes after the original was sent.
    ///
    /// That is known of `Full`, `Empty`, `String`, `Bytes` and their like. Without this, a request
    /// with any other body is resent only if it never left, since some clones share one stream.
    #[must_use]
    pub fn trusting_clone(self) -> Self {
        Self { trusts_clone: true, ..self }
    }

    /// Lets the layer read ahead in responses to an `http::Request`, as it does on reqwest. Rules
    /// can then answer [`Decision::ReadBody`](crate::Decision::ReadBody), and no size of error page
    /// keeps a call from waiting for its retry.
    ///
    /// `wrap` turns a body that was read back into the inner service's type. hyper's `Incoming`
    /// has no such function, so map it to a type that has:
    ///
    /// ```
    /// use http_backoff::RetryLayer;
    /// use http_body_util::BodyExt;
    /// use hyper::body::Incoming;
    /// use hyper_util::{client::legacy::Client, rt::TokioExecutor};
    /// use tower::{BoxError, ServiceBuilder, ServiceExt};
    ///
    /// let service = ServiceBuilder::new()
    ///     .layer(RetryLayer::default().read_bodies(BodyExt::boxed))
    ///     .map_response(|response: http::Response<Incoming>| {
    ///         response.map(|body| body.map_err(BoxError::from).boxed())
    ///     })
    ///     .service(Client::builder(TokioExecutor::new()).build_http());
    /// # let _ = service.oneshot(http::Request::new(String::new()));
    /// ```
    pub fn read_bodies<B>(self, wrap: fn(ReadAhead<B>) -> B) -> RetryLayer<ReadBodies<B>>
    where
        B: Body<Error: Into<BoxError>>,
    {
        let Self { policy, trusts_clone, .. } = self;
        RetryLayer { policy, trusts_clone, response_bodies: ReadBodies::new(wrap) }
    }

    #[inline]
    fn call_for<B>(&self, request: &Request<B>) -> Call {
        let extensions = request.extensions();
        let policy = self.policy.overridden_by(extensions.get());
        let target = Target { method: request.method(), address: Address::Uri(request.uri()) };
        let safety = policy.safety(target, request.headers(), marked_safe(extensions));
        Call::for_request(Clock::Runtime, policy, safety, Some(target), extensions.get().copied())
    }
}

/// What a layer does with response bodies of type `B`: `()` leaves them unread, and [`ReadBodies`]
/// reads ahead.
#[diagnostic::on_unimplemented(
    message = "the function given to `read_bodies` does not return `{B}`",
    note = "map the response's body to that function's type in a layer between the retries and the client"
)]
pub trait ResponseBodies<B> {
    /// How to read ahead, if at all.
    fn read_bodies(&self) -> Option<ReadBodies<B>>;
}

impl<B> ResponseBodies<B> for () {
    fn read_bodies(&self) -> Option<ReadBodies<B>> {
        None
    }
}

impl<B> ResponseBodies<B> for ReadBodies<B> {
    fn read_bodies(&self) -> Option<Self> {
        Some(*self)
    }
}

impl<S: Clone, R: Clone> Layer<S> for RetryLayer<R> {
    type Service = Retry<S, R>;

    fn layer(&self, inner: S) -> Retry<S, R> {
        Retry { inner, layer: self.clone() }
    }
}

/// The service that [`RetryLayer`] makes.
#[derive(Clone)]
pub struct Retry<S, R = ()> {
    inner: S,
    layer: RetryLayer<R>,
}

impl<S, R> Retry<S, R> {
    /// The inner service.
    pub fn get_ref(&self) -> &S {
        &self.inner
    }

    /// The inner service.
    pub fn get_mut(&mut self) -> &mut S {
        &mut self.inner
    }

    /// Unwraps the inner service.
    pub fn into_inner(self) -> S {
        self.inner
    }
}

/// `Clone`, with a compiler message that says what to do for a body without it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be cloned for a retry",
    note = "use `RetryLayer::new(policy).streaming()`, which records the body as it is sent"
)]
pub trait CloneBody: Clone {}

#[diagnostic::do_not_recommend]
impl<B: Clone> CloneBody for B {}

impl<S, R, B, ResBody> Service<Request<B>> for Retry<S, R>
where
    S: Service<Request<B>, Response = Response<ResBody>> + Clone,
    S::Error: Into<BoxError>,
    R: ResponseBodies<ResBody>,
    B: CloneBody,
    ResBody: Body,
{
    type Response = Response<ResBody>;
    type Error = BoxError;
    type Future = future::RetryFuture<S, S::Future, B, ResBody>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.inner.poll_ready(cx).map_err(Into::into)
    }

    #[inline]
    fn call(&mut self, request: Request<B>) -> Self::Future {
        let call = self.layer.call_for(&request);
        let body = Cloned { body: request.body().clone(), is_trusted: self.layer.trusts_clone };
        let (copy, read_bodies) =
            (HttpCopy::new(&request, body), self.layer.response_bodies.read_bodies());
        Self::Future { call: ServiceCall::new(&mut self.inner, request, call, copy, read_bodies) }
    }
}

#[cfg(feature = "reqwest")]
impl<S> Service<reqwest::Request> for Retry<S>
where
    S: Service<reqwest::Request, Response = reqwest::Response> + Clone,
    S::Error: ServiceError + From<OwnError>,
{
    type Response = reqwest::Response;
    type Error = S::Error;
    type Future = future::ReqwestRetryFuture<S, S::Future, S::Error>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, mut request: reqwest::Request) -> Self::Future {
        // reqwest keeps a request's own extensions private.
        let policy = &self.layer.policy;
        let target = Target { method: request.method(), address: Address::Url(request.url()) };
        let safety = policy.safety(target, request.headers(), None);
        let call = Call::for_request(Clock::Runtime, policy.clone(), safety, Some(target), None);
        let copy = ReqwestCopy::new(&mut request, None, policy);
        let read_bodies = read_reqwest_bodies();
        Self::Future { call: ServiceCall::new(&mut self.inner, request, call, copy, read_bodies) }
    }
}

// The inner service is left out, since a reqwest client prints its default headers.
impl<S, R> fmt::Debug for Retry<S, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Retry").field("policy", &self.layer.policy).finish_non_exhaustive()
    }
}
