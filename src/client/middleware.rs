//! Presents the rest of the middleware chain to the exchange as a service.

use std::sync::Mutex;

use http::Extensions;
use reqwest::{Request, Response};
use reqwest_middleware::{Error, Middleware, Next};
use tower::service_fn;

use super::BoxFuture;
use crate::exchange::{ReqwestCopy, ReqwestExchange, ResendCount};
use crate::policy::RetryPolicy;
use crate::rules::is_idempotent;

/// A reqwest-middleware [`Middleware`] that retries transient failures.
///
/// Middleware that is added after it runs once for each attempt. [`RetryRequestExt`] has the
/// choices for single requests.
///
/// ```no_run
/// use http_backoff::{RetryMiddleware, RetryPolicy};
///
/// let client = reqwest_middleware::ClientBuilder::new(reqwest::Client::new())
///     .with(RetryMiddleware::new(RetryPolicy::default()))
///     .build();
/// ```
///
/// [`RetryRequestExt`]: crate::RetryRequestExt
#[derive(Clone, Debug, Default)]
pub struct RetryMiddleware {
    policy: RetryPolicy,
}

/// The extension that `no_retry` leaves.
#[derive(Clone)]
pub(super) struct NoRetry;

impl RetryMiddleware {
    /// A middleware that follows `policy`.
    pub fn new(policy: RetryPolicy) -> Self {
        Self { policy }
    }

    fn policy_for(&self, extensions: &Extensions) -> RetryPolicy {
        let policy = self.policy.overridden_by(extensions.get());
        if extensions.get::<NoRetry>().is_some() { policy.without_retries() } else { policy }
    }
}

// The signature is what `#[async_trait]` expands to.
impl Middleware for RetryMiddleware {
    fn handle<'this, 'extensions, 'next, 'future>(
        &'this self,
        mut request: Request,
        extensions: &'extensions mut Extensions,
        next: Next<'next>,
    ) -> BoxFuture<'future, Result<Response, Error>>
    where
        'this: 'future,
        'extensions: 'future,
        'next: 'future,
    {
        Box::pin(async move {
            let policy = self.policy_for(extensions);
            let idempotent = is_idempotent(request.method(), request.headers(), extensions);
            let copy = ReqwestCopy::new(&mut request, extensions, &policy);
            let home = &Mutex::new(Some(extensions));
            let mut attempts_made = 0;
            let mut chain = service_fn(move |request| {
                let (mut loan, next) = (Loan::new(home, attempts_made), next.clone());
                attempts_made = attempts_made.saturating_add(1);
                async move { next.run(request, loan.extensions()).await }
            });
            ReqwestExchange::<_, Error>::begin(&mut chain, policy, idempotent, request, copy).await
        })
    }
}

type Home<'e> = Mutex<Option<&'e mut Extensions>>;

/// One attempt's use of the call's extensions. They go home even if a time limit drops the attempt.
struct Loan<'h, 'e> {
    home: &'h Home<'e>,
    extensions: Option<&'e mut Extensions>,
    is_retry: bool,
}

impl<'h, 'e> Loan<'h, 'e> {
    fn new(home: &'h Home<'e>, resend_count: u32) -> Self {
        let extensions = home.lock().ok().and_then(|mut home| home.take());
        let mut loan = Self { home, extensions, is_retry: resend_count > 0 };
        if loan.is_retry {
            loan.extensions().insert(ResendCount(resend_count));
        }
        loan
    }

    fn extensions(&mut self) -> &mut Extensions {
        self.extensions.as_mut().expect("the loop drops each attempt before it starts the next")
    }
}

impl Drop for Loan<'_, '_> {
    fn drop(&mut self) {
        if self.is_retry {
            self.extensions().remove::<ResendCount>();
        }
        if let Ok(mut home) = self.home.lock() {
            *home = self.extensions.take();
        }
    }
}
