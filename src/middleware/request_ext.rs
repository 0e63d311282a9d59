//! Choices for single requests.

use std::hash::Hash;
#[cfg(not(target_os = "unknown"))]
use std::{io, path::Path};

use reqwest::Response;
use reqwest_middleware::{RequestBuilder, Result};

use super::choices::{self, NoRetry};
use super::{Receipt, take_apart};
#[cfg(not(target_os = "unknown"))]
use super::{download, upload};
use crate::engine::{Report, StopReason};
use crate::platform::now;
use crate::policy::RetryPolicy;
use crate::rules::{Idempotent, NotIdempotent, RetryScope};

/// Retry choices for one request on a client that has a [`RetryMiddleware`](crate::RetryMiddleware).
///
/// Needs the `reqwest` feature.
///
/// The choices live in the builder's extensions, which `build()` discards, so send the builder
/// itself, or take its `extensions()` first and pass them to `execute_with_extensions`. On a client without the middleware the request is still sent, once.
pub trait RetryRequestExt: Sized {
    /// Says that the request is safe to repeat, whatever its method.
    #[must_use]
    fn idempotent(self) -> Self;

    /// Says that the request must not be applied twice, whatever its method, as for a PUT that
    /// appends.
    #[must_use]
    fn not_idempotent(self) -> Self;

    /// Gives the request the budget and pace of `key` within its origin. See [`RetryScope`].
    #[must_use]
    fn retry_scope(self, key: impl Hash) -> Self;

    /// Makes one attempt. The policy's time limits still apply.
    #[must_use]
    fn no_retry(self) -> Self;

    /// Follows `policy` instead of the client's. It still draws on the client's retry budget,
    /// unless it was built with `no_budget()`, and keeps the client's pace.
    #[must_use]
    fn retry_policy(self, policy: RetryPolicy) -> Self;

    /// Sets a body that `factory` makes afresh for each attempt, so it is retried at any size.
    ///
    /// The factory is given an empty builder, and sets a body or a multipart form on it, with any
    /// headers that describe it. Retries do not pass through earlier middleware, so one that
    /// changes the URL or the body must come after the `RetryMiddleware`.
    ///
    /// ```no_run
    /// use http_backoff::RetryRequestExt;
    /// use reqwest::multipart::Form;
    ///
    /// # async fn example(client: reqwest_middleware::ClientWithMiddleware) -> Result<(), tower::BoxError> {
    /// let response = client
    ///     .put("http://localhost:8080/videos/1")
    ///     .body_from(|request| async { Ok(request.multipart(Form::new().file("video", "talk.mp4").await?)) })
    ///     .await?
    ///     .send()
    ///     .await?;
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// If the first body cannot be made, or the request is invalid. A later failure of the factory
    /// ends the call with a body error.
    #[cfg(not(target_os = "unknown"))]
    fn body_from<F, Fut>(self, factory: F) -> impl Future<Output = io::Result<Self>> + Send
    where
        F: Fn(reqwest::RequestBuilder) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = io::Result<reqwest::RequestBuilder>> + Send + 'static;

    /// Streams the file at `path` as the body, with its `Content-Length`, and opens it again for
    /// each retry. If the file has changed by then, the call ends with a body error.
    ///
    /// # Errors
    ///
    /// If the file cannot be opened or is not a regular file, or the request is invalid.
    #[cfg(not(target_os = "unknown"))]
    fn file(self, path: impl AsRef<Path>) -> impl Future<Output = io::Result<Self>> + Send;

    /// Sends the request, and says how the call went even if it ended in an error.
    #[cfg(not(target_os = "unknown"))]
    fn send_with_report(self) -> impl Future<Output = (Result<Response>, Report)> + Send;

    /// Sends the request, and says how the call went. A response cannot carry a report on wasm.
    #[cfg(target_os = "unknown")]
    fn send_with_report(self) -> impl Future<Output = (Result<Response>, Report)>;

    /// Sends the request, and returns a response whose body continues after a transient failure.
    ///
    /// That takes a GET whose response has a strong validator; any other response is returned as it
    /// is. The GET asks for no compression, unless it has an `Accept-Encoding` of its own. The body
    /// yields the bytes of one version, or an error. Each new byte resets the count of retries.
    #[cfg(not(target_os = "unknown"))]
    fn send_resumable(self) -> impl Future<Output = Result<Response>> + Send;
}

impl RetryRequestExt for RequestBuilder {
    fn idempotent(mut self) -> Self {
        self.extensions().remove::<NotIdempotent>();
        choices::attach(self, Idempotent)
    }

    fn not_idempotent(self) -> Self {
        self.with_extension(NotIdempotent)
    }

    fn retry_scope(self, key: impl Hash) -> Self {
        self.with_extension(RetryScope::new(key))
    }

    fn no_retry(self) -> Self {
        self.with_extension(NoRetry)
    }

    fn retry_policy(mut self, policy: RetryPolicy) -> Self {
        self.extensions().remove::<NoRetry>();
        self.extensions().remove::<RetryPolicy>();
        choices::attach(self, policy)
    }

    #[cfg(not(target_os = "unknown"))]
    fn body_from<F, Fut>(self, factory: F) -> impl Future<Output = io::Result<Self>> + Send
    where
        F: Fn(reqwest::RequestBuilder) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = io::Result<reqwest::RequestBuilder>> + Send + 'static,
    {
        upload::with_factory(self, factory)
    }

    #[cfg(not(target_os = "unknown"))]
    fn file(self, path: impl AsRef<Path>) -> impl Future<Output = io::Result<Self>> + Send {
        let path = path.as_ref().to_owned();
        let first = std::sync::Arc::default();
        self.body_from(move |request| {
            upload::with_file(request, path.clone(), Clone::clone(&first))
        })
    }

    async fn send_with_report(self) -> (Result<Response>, Report) {
        let started = now();
        let unseen = |attempts, stop_reason| Report {
            attempts,
            elapsed: now() - started,
            stop_reason,
            may_have_been_applied: attempts > 0,
        };
        let (client, request, mut extensions) = match take_apart(self) {
            Ok(parts) => parts,
            Err(error) => return (Err(error.into()), unseen(0, StopReason::Permanent)),
        };
        let receipt = Receipt::new(&request);
        extensions.insert(receipt.clone());
        let result = client.execute_with_extensions(request, &mut extensions).await;
        let report = receipt.contents().report;
        (result, report.unwrap_or_else(|| unseen(1, StopReason::NoMiddleware)))
    }

    #[cfg(not(target_os = "unknown"))]
    async fn send_resumable(self) -> Result<Response> {
        download::send(self).await
    }
}
