//! The clients that are compared, each with its defaults but for a few settings.

use std::io;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, stream};
use http::{Extensions, Request, Response};
use http_backoff::{Jitter, RetryLayer, RetryMiddleware, RetryPolicy};
use http_body_util::{BodyExt, Full};
use reqwest_middleware::{ClientBuilder, Middleware, Next};
use reqwest_retry::RetryTransientMiddleware;
use reqwest_retry::policies::ExponentialBackoff;
use tower::retry::backoff::{self, Backoff, ExponentialBackoffMaker, MakeBackoff};
use tower::retry::budget::{Budget, TpsBudget};
use tower::{BoxError, Service, ServiceBuilder, ServiceExt, service_fn};

const URL: &str = "http://localhost/";

/// Makes one call, and says whether it succeeded.
pub type Client = Arc<dyn Fn() -> BoxFuture<'static, bool> + Send + Sync>;
pub type Answer = Response<Full<Bytes>>;

/// A server in memory, and the network that leads to it.
pub trait Origin: Send + Sync + 'static {
    fn respond(&self) -> impl Future<Output = Answer> + Send;
}

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub attempt_timeout: Option<Duration>,
    /// For this crate. The peers keep their own.
    pub jitter: Jitter,
    /// Neither peer has a default count.
    pub peer_retries: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Contender {
    Middleware,
    Layer,
    /// The middleware with `pace(true)`, and time to wait for its turn.
    Paced,
    NoRetries,
    NoBudget,
    ReqwestRetry,
    TowerBudget,
}

impl Contender {
    pub fn name(self) -> &'static str {
        match self {
            Self::Middleware => "middleware",
            Self::Layer => "layer",
            Self::Paced => "middleware, paced",
            Self::NoBudget => "ours, no budget",
            Self::NoRetries => "no retries",
            Self::ReqwestRetry => "reqwest-retry",
            Self::TowerBudget => "tower TpsBudget",
        }
    }

    pub fn client(self, origin: &Arc<impl Origin>, settings: Settings) -> Client {
        let mut policy = RetryPolicy::builder().jitter(settings.jitter);
        if let Some(timeout) = settings.attempt_timeout {
            policy = policy.attempt_timeout(timeout);
        }
        let timeout = settings.attempt_timeout.unwrap_or(Duration::MAX);
        let wire = |timeout| Wire { origin: Arc::clone(origin), timeout };
        let origin = Arc::clone(origin);
        let service = service_fn(move |_: Request<()>| {
            let origin = Arc::clone(&origin);
            async move { Ok::<_, BoxError>(origin.respond().await) }
        });
        let stack = ServiceBuilder::new();
        match self {
            Self::Middleware => {
                over_reqwest(RetryMiddleware::new(policy.build().unwrap()), wire(Duration::MAX))
            }
            Self::Paced => {
                // Some of the batches need longer than the default wait, even at the limit's full rate.
                let policy = policy.pace(true).max_pace_wait(Duration::from_secs(24 * 3600));
                over_reqwest(RetryMiddleware::new(policy.build().unwrap()), wire(Duration::MAX))
            }
            Self::Layer => {
                over_tower(stack.layer(RetryLayer::new(policy.build().unwrap())).service(service))
            }
            Self::NoRetries => over_tower(stack.timeout(timeout).service(service)),
            Self::NoBudget => over_tower(
                stack.layer(RetryLayer::new(policy.no_budget().build().unwrap())).service(service),
            ),
            Self::ReqwestRetry => {
                let policy =
                    ExponentialBackoff::builder().build_with_max_retries(settings.peer_retries);
                over_reqwest(RetryTransientMiddleware::new_with_policy(policy), wire(timeout))
            }
            Self::TowerBudget => {
                let backoff = ExponentialBackoffMaker::default().make_backoff();
                let policy =
                    Budgeted { budget: Arc::default(), backoff, left: settings.peer_retries };
                over_tower(stack.retry(policy).timeout(timeout).service(service))
            }
        }
    }
}

fn over_tower<S>(service: S) -> Client
where
    S: Service<Request<()>, Response = Answer, Future: Send> + Clone + Send + Sync + 'static,
{
    Arc::new(move || {
        let call = service.clone().oneshot(Request::get(URL).body(()).unwrap());
        call.map(|result| result.is_ok_and(|response| response.status().is_success())).boxed()
    })
}

fn over_reqwest(retries: impl Middleware, wire: Wire<impl Origin>) -> Client {
    static UNUSED: LazyLock<reqwest::Client> = LazyLock::new(reqwest::Client::new);
    let client = ClientBuilder::new(UNUSED.clone()).with(retries).with(wire).build();
    Arc::new(move || {
        client
            .get(URL)
            .send()
            .map(|result| result.is_ok_and(|response| response.status().is_success()))
            .boxed()
    })
}

/// Stands in for the network, and for the reqwest client's timeout.
struct Wire<O> {
    origin: Arc<O>,
    timeout: Duration,
}

#[async_trait::async_trait]
impl<O: Origin> Middleware for Wire<O> {
    async fn handle(
        &self,
        _: reqwest::Request,
        _: &mut Extensions,
        _: Next<'_>,
    ) -> reqwest_middleware::Result<reqwest::Response> {
        if let Ok(response) = tokio::time::timeout(self.timeout, self.origin.respond()).await {
            return Ok(response.map(reqwest::Body::wrap).into());
        }
        // reqwest-retry knows only reqwest's own errors, and a failing body makes one.
        let timed_out = stream::iter([Err::<String, _>(io::Error::from(io::ErrorKind::TimedOut))]);
        Err(reqwest::Body::wrap_stream(timed_out).collect().await.unwrap_err().into())
    }
}

#[derive(Clone)]
struct Budgeted {
    budget: Arc<TpsBudget>,
    backoff: backoff::ExponentialBackoff,
    left: u32,
}

impl tower::retry::Policy<Request<()>, Answer, BoxError> for Budgeted {
    type Future = tokio::time::Sleep;

    fn retry(
        &mut self,
        _: &mut Request<()>,
        result: &mut Result<Answer, BoxError>,
    ) -> Option<Self::Future> {
        if result.as_ref().is_ok_and(|response| response.status().is_success()) {
            self.budget.deposit();
            return None;
        }
        self.left = self.left.checked_sub(1)?;
        self.budget.withdraw().then(|| self.backoff.next_backoff())
    }

    fn clone_request(&mut self, request: &Request<()>) -> Option<Request<()>> {
        Some(request.clone())
    }
}
