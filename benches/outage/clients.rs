//! The clients that are compared, each with a 1 s attempt timeout and otherwise its defaults.

use std::io;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, stream};
use http::{Extensions, Request, Response};
use http_backoff::{RetryLayer, RetryMiddleware, RetryPolicy};
use http_body_util::BodyExt;
use reqwest_middleware::{ClientBuilder, Middleware, Next};
use reqwest_retry::RetryTransientMiddleware;
use reqwest_retry::policies::ExponentialBackoff;
use tower::retry::backoff::{self, Backoff, ExponentialBackoffMaker, MakeBackoff};
use tower::retry::budget::{Budget, TpsBudget};
use tower::{BoxError, Service, ServiceBuilder, ServiceExt, service_fn};

use super::server::Server;

const URL: &str = "http://localhost/";
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(1);
/// Neither peer has a default count.
const PEER_RETRIES: u32 = 3;

/// Makes one call, and says whether it succeeded.
pub type Client = Arc<dyn Fn() -> BoxFuture<'static, bool> + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Contender {
    Middleware,
    Layer,
    NoRetries,
    NoBudget,
    ReqwestRetry,
    TowerBudget,
}

impl Contender {
    pub fn client(self, server: &Arc<Server>) -> Client {
        let policy = RetryPolicy::builder().attempt_timeout(ATTEMPT_TIMEOUT);
        let origin = Arc::clone(server);
        let service = service_fn(move |_: Request<()>| {
            let origin = Arc::clone(&origin);
            async move { Ok::<_, BoxError>(origin.respond().await) }
        });
        let stack = ServiceBuilder::new();
        match self {
            Self::Middleware => {
                over_reqwest(RetryMiddleware::new(policy.build().unwrap()), server, Duration::MAX)
            }
            Self::Layer => {
                over_tower(stack.layer(RetryLayer::new(policy.build().unwrap())).service(service))
            }
            Self::NoRetries => over_tower(stack.timeout(ATTEMPT_TIMEOUT).service(service)),
            Self::NoBudget => over_tower(
                stack.layer(RetryLayer::new(policy.no_budget().build().unwrap())).service(service),
            ),
            Self::ReqwestRetry => {
                let policy = ExponentialBackoff::builder().build_with_max_retries(PEER_RETRIES);
                over_reqwest(
                    RetryTransientMiddleware::new_with_policy(policy),
                    server,
                    ATTEMPT_TIMEOUT,
                )
            }
            Self::TowerBudget => {
                let backoff = ExponentialBackoffMaker::default().make_backoff();
                let policy = Budgeted { budget: Arc::default(), backoff, left: PEER_RETRIES };
                over_tower(stack.retry(policy).timeout(ATTEMPT_TIMEOUT).service(service))
            }
        }
    }
}

fn over_tower<S>(service: S) -> Client
where
    S: Service<Request<()>, Response = Response<String>, Future: Send>
        + Clone
        + Send
        + Sync
        + 'static,
{
    Arc::new(move || {
        let call = service.clone().oneshot(Request::get(URL).body(()).unwrap());
        call.map(|result| result.is_ok_and(|response| response.status().is_success())).boxed()
    })
}

fn over_reqwest(retries: impl Middleware, server: &Arc<Server>, timeout: Duration) -> Client {
    static UNUSED: LazyLock<reqwest::Client> = LazyLock::new(reqwest::Client::new);
    let client = ClientBuilder::new(UNUSED.clone())
        .with(retries)
        .with(Wire(Arc::clone(server), timeout))
        .build();
    Arc::new(move || {
        client
            .get(URL)
            .send()
            .map(|result| result.is_ok_and(|response| response.status().is_success()))
            .boxed()
    })
}

/// Stands in for the network, and for the reqwest client's timeout.
struct Wire(Arc<Server>, Duration);

#[async_trait::async_trait]
impl Middleware for Wire {
    async fn handle(
        &self,
        _: reqwest::Request,
        _: &mut Extensions,
        _: Next<'_>,
    ) -> reqwest_middleware::Result<reqwest::Response> {
        if let Ok(response) = tokio::time::timeout(self.1, self.0.respond()).await {
            return Ok(response.into());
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

impl tower::retry::Policy<Request<()>, Response<String>, BoxError> for Budgeted {
    type Future = tokio::time::Sleep;

    fn retry(
        &mut self,
        _: &mut Request<()>,
        result: &mut Result<Response<String>, BoxError>,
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
