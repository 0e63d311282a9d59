//! The exchange, sent down the rest of a middleware chain.

use std::future::poll_fn;
use std::ops::ControlFlow::{Break, Continue};
use std::pin::Pin;

use http::Extensions;
use reqwest::{Request, Response};
use reqwest_middleware::{Error, Middleware, Next};

use super::BoxFuture;
use crate::driver::{Call, Rounds};
use crate::exchange::{Chain, ReqwestCopy, ReqwestExchange, ResendCount};
use crate::policy::RetryPolicy;

/// A reqwest-middleware [`Middleware`] that retries transient failures.
///
/// Needs the `reqwest` feature. Middleware that is added after it runs once for each attempt.
/// [`RetryRequestExt`] has the choices for single requests.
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

    #[inline]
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
            let repeatable = policy.may_repeat(request.method(), request.headers(), extensions);
            let call = Call::new(policy);
            let copy = ReqwestCopy::new(&mut request, extensions, call.policy());
            let mut rounds =
                Rounds::new(ReqwestExchange::<_, Error>::new(Chain, repeatable, copy), call);
            // Each attempt borrows `extensions`, so only this block can start one.
            loop {
                let (exchange, next) = (&mut rounds.operation, next.clone());
                let mut attempt = Some(exchange.send(request, |_, it| next.run(it, extensions)));
                let round = poll_fn(|cx| rounds.poll_round(Pin::new(&mut attempt), cx)).await;
                drop(attempt);
                match round {
                    Break(result) => {
                        extensions.remove::<ResendCount>();
                        return result;
                    }
                    Continue(resend_count) => {
                        extensions.insert(ResendCount(resend_count));
                        request = rounds.operation.next_request(resend_count);
                    }
                }
            }
        })
    }
}
