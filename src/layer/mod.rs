//! The way in for tower services.

pub mod future;
mod streaming;

use std::fmt;
use std::task::{Context, Poll};

use http::{Request, Response};
use http_body::Body;
use tower::{BoxError, Layer, Service};

pub use streaming::{StreamingRetry, StreamingRetryLayer};

use crate::driver::Call;
use crate::exchange::{self, Cloned, HttpCopy};
#[cfg(feature = "reqwest")]
use crate::exchange::{ReqwestCopy, ServiceError};
use crate::policy::RetryPolicy;

/// A tower [`Layer`] that retries transient failures.
///
/// The inner service must be `Clone`, and take one of these:
///
/// | Request | Body | Error of the layer |
/// |---|---|---|
/// | `http::Request<B>` | `B: Clone`; for others see [`streaming`](Self::streaming) | `BoxError`, which downcasts to the inner error or to [`TimeoutError`](crate::TimeoutError) |
/// | `reqwest::Request` | any | the inner one: `reqwest::Error`, `reqwest_middleware::Error` or `BoxError` |
///
/// On an `http::Request`, the extension [`Idempotent`](crate::Idempotent) marks a write as safe to
/// repeat, and a [`RetryPolicy`] extension replaces the layer's policy.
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
#[derive(Clone, Debug, Default)]
pub struct RetryLayer {
    policy: RetryPolicy,
}

impl RetryLayer {
    /// A layer that follows `policy`.
    pub fn new(policy: RetryPolicy) -> Self {
        Self { policy }
    }

    /// Accepts any `http_body::Body`, such as hyper's `Incoming` or axum's `Body`, by recording it
    /// as it is sent. The inner service is given a [`ReplayBody`](crate::ReplayBody).
    pub fn streaming(self) -> StreamingRetryLayer {
        StreamingRetryLayer(self)
    }
}

impl<S: Clone> Layer<S> for RetryLayer {
    type Service = Retry<S>;

    fn layer(&self, inner: S) -> Retry<S> {
        Retry { inner, policy: self.policy.clone() }
    }
}

/// The service that [`RetryLayer`] makes.
#[derive(Clone)]
pub struct Retry<S> {
    inner: S,
    policy: RetryPolicy,
}

impl<S> Retry<S> {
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

    fn call_for<B>(&self, request: &Request<B>) -> Call {
        let policy = self.policy.overridden_by(request.extensions().get());
        let safety = policy.safety(request.method(), request.headers(), request.extensions());
        Call::new(policy, safety)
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

impl<S, B, ResBody> Service<Request<B>> for Retry<S>
where
    S: Service<Request<B>, Response = Response<ResBody>> + Clone,
    S::Error: Into<BoxError>,
    B: CloneBody,
    ResBody: Body,
{
    type Response = Response<ResBody>;
    type Error = BoxError;
    type Future = future::RetryFuture<S, S::Future, B, ResBody>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.inner.poll_ready(cx).map_err(Into::into)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let call = self.call_for(&request);
        let copy = HttpCopy::new(&request, Cloned(request.body().clone()));
        Self::Future { call: exchange::begin(&mut self.inner, call, request, copy) }
    }
}

#[cfg(feature = "reqwest")]
impl<S> Service<reqwest::Request> for Retry<S>
where
    S: Service<reqwest::Request, Response = reqwest::Response> + Clone,
    S::Error: ServiceError + From<reqwest::Error>,
{
    type Response = reqwest::Response;
    type Error = S::Error;
    type Future = future::ReqwestRetryFuture<S, S::Future, S::Error>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, mut request: reqwest::Request) -> Self::Future {
        // reqwest keeps a request's own extensions private.
        let extensions = http::Extensions::new();
        let safety = self.policy.safety(request.method(), request.headers(), &extensions);
        let call = Call::new(self.policy.clone(), safety);
        let copy = ReqwestCopy::new(&mut request, None, &self.policy);
        Self::Future { call: exchange::begin(&mut self.inner, call, request, copy) }
    }
}

// The inner service is left out, since a reqwest client prints its default headers.
impl<S> fmt::Debug for Retry<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Retry").field("policy", &self.policy).finish_non_exhaustive()
    }
}
