//! Each interface with no retries, with ours and with each peer's.

use std::convert::Infallible;
use std::hint::black_box;
use std::io;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use bytes::Bytes;
use futures_util::FutureExt;
use http::{Extensions, Request, Response};
use http_backoff::{RetryLayer, RetryMiddleware, RetryPolicy, RetryPolicyBuilder};
use http_body_util::{BodyExt, Full};
use reqwest_middleware::{ClientBuilder, Middleware, Next};
use reqwest_retry::RetryTransientMiddleware;
use reqwest_retry::policies::ExponentialBackoff;
use tokio::runtime::Runtime;
use tokio::task::JoinSet;
use tower::{Layer, Service, ServiceExt, service_fn};

use super::shape::{Origin, Shape};

const DEADLINE: Duration = Duration::from_secs(3600);
const PEER_DELAY: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Interface {
    Layer,
    StreamingLayer,
    ReqwestLayer,
    Middleware,
    Run,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Retrier {
    Bare,
    Ours,
    TowerRetry,
    TowerResilience,
    Backon,
    ReqwestRetry,
}

impl Interface {
    pub fn peers(self) -> &'static [Retrier] {
        match self {
            Self::Layer => &[Retrier::TowerRetry, Retrier::TowerResilience, Retrier::Backon],
            // No peer replays a stream, so this one clones the body instead.
            Self::StreamingLayer | Self::ReqwestLayer => &[Retrier::TowerRetry],
            Self::Middleware => &[Retrier::ReqwestRetry],
            Self::Run => &[Retrier::Backon],
        }
    }
}

pub trait Client: Send + Sync {
    /// Makes calls one after another.
    fn repeat(&self, runtime: &Runtime, calls: u32);
    fn spawn(&self, tasks: &mut JoinSet<()>, url: &str);
}

impl<F: Fn(&str) -> Fut + Send + Sync, Fut: Future + Send + 'static> Client for F {
    fn repeat(&self, runtime: &Runtime, calls: u32) {
        runtime.block_on(async {
            for _ in 0..calls {
                black_box(&self("http://localhost/v1/items?page=2").await);
            }
        });
    }

    fn spawn(&self, tasks: &mut JoinSet<()>, url: &str) {
        tasks.spawn(self(url).map(drop));
    }
}

pub fn paused_runtime() -> Runtime {
    tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap()
}

pub fn client(
    interface: Interface,
    retrier: Retrier,
    shape: &Shape,
    policy: RetryPolicyBuilder,
) -> Box<dyn Client> {
    let policy = if shape.deadline { policy.deadline(DEADLINE) } else { policy }.build().unwrap();
    let kit = Kit { retrier, shape: shape.clone(), origin: Origin::new(shape), policy };
    match interface {
        Interface::Layer => kit.layer(),
        Interface::StreamingLayer => kit.streaming_layer(),
        Interface::ReqwestLayer => kit.reqwest_layer(),
        Interface::Middleware => kit.middleware(),
        Interface::Run => kit.run(),
    }
}

struct Kit {
    retrier: Retrier,
    shape: Shape,
    origin: Origin,
    policy: RetryPolicy,
}

impl Kit {
    fn layer(&self) -> Box<dyn Client> {
        let origin = self.origin.clone();
        let inner = service_fn(move |request: Request<Full<Bytes>>| {
            black_box(&request);
            origin.respond().map(Ok::<_, Infallible>)
        });
        let failed = |response: &Response<Full<Bytes>>| response.status().is_server_error();
        match self.retrier {
            Retrier::Ours => {
                self.serving(RetryLayer::new(self.policy.clone()).layer(inner), http_request)
            }
            Retrier::TowerRetry => {
                self.serving(tower::retry::Retry::new(Simple(0), inner), http_request)
            }
            Retrier::TowerResilience => {
                let layer = tower_resilience_retry::RetryLayer::builder()
                    .exponential_backoff(PEER_DELAY)
                    .retry_on_response(failed);
                self.serving(layer.build().layer(inner), http_request)
            }
            Retrier::Backon => {
                let retrying = service_fn(move |request: Request<Full<Bytes>>| {
                    let inner = inner.clone();
                    let check = move |Ok(response): Result<_, Infallible>| {
                        if failed(&response) { Err(()) } else { Ok(response) }
                    };
                    (move || inner.clone().oneshot(request.clone()).map(check))
                        .retry(ExponentialBuilder::new())
                });
                self.serving(retrying, http_request)
            }
            _ => self.serving(inner, http_request),
        }
    }

    fn streaming_layer(&self) -> Box<dyn Client> {
        async fn receive<B: http_body::Body + Unpin>(
            origin: Origin,
            mut request: Request<B>,
        ) -> Result<Response<Full<Bytes>>, Infallible> {
            while black_box(request.frame().await).is_some() {}
            Ok(origin.respond().await)
        }
        let origin = self.origin.clone();
        match self.retrier {
            Retrier::Ours => {
                let inner = service_fn(move |request| receive(origin.clone(), request));
                self.serving(
                    RetryLayer::new(self.policy.clone()).streaming().layer(inner),
                    http_request,
                )
            }
            Retrier::Bare => self
                .serving(service_fn(move |request| receive(origin.clone(), request)), http_request),
            _ => self.serving(
                tower::retry::Retry::new(
                    Simple(0),
                    service_fn(move |request| receive(origin.clone(), request)),
                ),
                http_request,
            ),
        }
    }

    fn reqwest_layer(&self) -> Box<dyn Client> {
        let origin = self.origin.clone();
        let inner = service_fn(move |request: reqwest::Request| {
            black_box(&request);
            origin.respond().map(|response| {
                Ok::<reqwest::Response, reqwest::Error>(response.map(reqwest::Body::wrap).into())
            })
        });
        match self.retrier {
            Retrier::Ours => {
                self.serving(RetryLayer::new(self.policy.clone()).layer(inner), reqwest_request)
            }
            Retrier::Bare => self.serving(inner, reqwest_request),
            _ => self.serving(tower::retry::Retry::new(Simple(0), inner), reqwest_request),
        }
    }

    fn middleware(&self) -> Box<dyn Client> {
        static UNUSED: LazyLock<reqwest::Client> = LazyLock::new(reqwest::Client::new);
        let builder = ClientBuilder::new(UNUSED.clone());
        let builder = match self.retrier {
            Retrier::Ours => builder.with(RetryMiddleware::new(self.policy.clone())),
            Retrier::Bare => builder,
            _ => builder.with(reqwest_retry()),
        };
        let (client, shape) =
            (Arc::new(builder.with(self.origin.clone()).build()), self.shape.clone());
        self.bounded(move |url| {
            let (client, request) = (Arc::clone(&client), reqwest_request(&shape, url));
            async move { client.execute(request).await }
        })
    }

    fn run(&self) -> Box<dyn Client> {
        let (origin, policy) = (self.origin.clone(), self.policy.clone());
        let check = |response: Response<_>| {
            if response.status().is_success() {
                Ok(())
            } else {
                Err(io::Error::from(io::ErrorKind::ConnectionReset))
            }
        };
        let operation = move || origin.respond().map(check);
        match self.retrier {
            Retrier::Ours => self.bounded(move |_| policy.run(operation.clone())),
            Retrier::Bare => self.bounded(move |_| operation.clone()()),
            _ => self.bounded(move |_| operation.clone().retry(ExponentialBuilder::new())),
        }
    }

    /// Each call borrows the one service, so that no clone of the stack is counted.
    fn serving<R: 'static, S>(&self, service: S, request: fn(&Shape, &str) -> R) -> Box<dyn Client>
    where
        S: Service<R, Future: Send + 'static> + Send + 'static,
    {
        // Every service here is always ready.
        let (service, shape) = (std::sync::Mutex::new(service), self.shape.clone());
        self.bounded(move |url| {
            let request = request(&shape, url);
            service.lock().unwrap().call(request)
        })
    }

    /// The peers have no deadline that cuts an attempt, so they get tokio's.
    fn bounded<Fut: Future + Send + 'static>(
        &self,
        call: impl Fn(&str) -> Fut + Send + Sync + 'static,
    ) -> Box<dyn Client> {
        if self.shape.deadline && !matches!(self.retrier, Retrier::Ours | Retrier::Bare) {
            Box::new(move |url: &str| tokio::time::timeout(DEADLINE, call(url)))
        } else {
            Box::new(call)
        }
    }
}

pub fn reqwest_retry() -> impl Middleware {
    RetryTransientMiddleware::new_with_policy(
        ExponentialBackoff::builder().build_with_max_retries(5),
    )
}

fn http_request(shape: &Shape, url: &str) -> Request<Full<Bytes>> {
    let mut request =
        Request::builder().method(&shape.method).uri(url).body(shape.body().into()).unwrap();
    *request.headers_mut() = shape.header_map();
    request
}

pub fn reqwest_request(shape: &Shape, url: &str) -> reqwest::Request {
    let mut request = reqwest::Request::new(shape.method.clone(), url.parse().unwrap());
    *request.headers_mut() = shape.header_map();
    *request.body_mut() = (shape.body_bytes > 0).then(|| shape.body().into());
    request
}

#[async_trait::async_trait]
impl Middleware for Origin {
    async fn handle(
        &self,
        request: reqwest::Request,
        _: &mut Extensions,
        _: Next<'_>,
    ) -> reqwest_middleware::Result<reqwest::Response> {
        black_box(&request);
        Ok(self.respond().await.map(reqwest::Body::wrap).into())
    }
}

/// The least that a `tower::retry` policy can do: count, and double a wait.
#[derive(Clone)]
struct Simple(u32);

impl Simple {
    fn wait(&mut self, failed: bool) -> Option<tokio::time::Sleep> {
        self.0 += 1;
        (failed && self.0 <= 5).then(|| tokio::time::sleep(PEER_DELAY * (1 << self.0)))
    }
}

impl<B: Clone, E> tower::retry::Policy<Request<B>, Response<B>, E> for Simple {
    type Future = tokio::time::Sleep;

    fn retry(
        &mut self,
        _: &mut Request<B>,
        result: &mut Result<Response<B>, E>,
    ) -> Option<Self::Future> {
        self.wait(result.as_ref().is_ok_and(|response| response.status().is_server_error()))
    }

    fn clone_request(&mut self, request: &Request<B>) -> Option<Request<B>> {
        Some(request.clone())
    }
}

impl<E> tower::retry::Policy<reqwest::Request, reqwest::Response, E> for Simple {
    type Future = tokio::time::Sleep;

    fn retry(
        &mut self,
        _: &mut reqwest::Request,
        result: &mut Result<reqwest::Response, E>,
    ) -> Option<Self::Future> {
        self.wait(result.as_ref().is_ok_and(|response| response.status().is_server_error()))
    }

    fn clone_request(&mut self, request: &reqwest::Request) -> Option<reqwest::Request> {
        request.try_clone()
    }
}
