//! The retries that ours are compared with.

use std::time::Duration;

use http::{Request, Response};
use reqwest_middleware::Middleware;
use reqwest_retry::RetryTransientMiddleware;
use reqwest_retry::policies::ExponentialBackoff;
use tower::retry::{Policy, Retry};

const RETRIES: u32 = 5;
const INITIAL_DELAY: Duration = Duration::from_millis(200);

pub fn reqwest_retry() -> impl Middleware {
    let policy = ExponentialBackoff::builder().build_with_max_retries(RETRIES);
    RetryTransientMiddleware::new_with_policy(policy)
}

pub fn tower_retry<S>(service: S) -> Retry<Doubling, S> {
    Retry::new(Doubling { retries: 0 }, service)
}

/// The least that a `tower::retry` policy can do: count, and double a wait.
#[derive(Clone)]
pub struct Doubling {
    retries: u32,
}

impl<B: Clone, R, E> Policy<Request<B>, Response<R>, E> for Doubling {
    type Future = tokio::time::Sleep;

    fn retry(
        &mut self,
        _: &mut Request<B>,
        result: &mut Result<Response<R>, E>,
    ) -> Option<Self::Future> {
        let failed = result.as_ref().is_ok_and(|response| response.status().is_server_error());
        (failed && self.retries < RETRIES).then(|| {
            self.retries += 1;
            tokio::time::sleep(INITIAL_DELAY * (1 << (self.retries - 1)))
        })
    }

    fn clone_request(&mut self, request: &Request<B>) -> Option<Request<B>> {
        Some(request.clone())
    }
}
