//! The layer among other tower layers.

use std::task::{Context, Poll};

use http::{Request, Response};
use http_backoff::{RetryLayer, RetryPolicy};
use reqwest::Body;
use tower::buffer::Buffer;
use tower::limit::ConcurrencyLimit;
use tower::{BoxError, Layer, Service, ServiceBuilder, ServiceExt};

use crate::support::*;

scenarios!(paused clock, every way:
    no_permit_is_held_during_a_wait,
    each_attempt_takes_a_token_from_a_buffered_rate_limit,
    a_shed_post_is_resent,
    an_inner_timeout_is_transient,
);

async fn no_permit_is_held_during_a_wait(way: Way) {
    let server = Memory::statuses(&[503, 503, 200]);
    // `ConcurrencyLimit` panics if it is called on an instance that was not made ready.
    let client = Client::over(ConcurrencyLimit::new(server.clone(), 1), way, exact());
    assert_eq!(tokio::join!(client.status(get(URL)), client.status(get(URL))), (200, 200));
    assert_eq!(server.arrivals(), [0, 0, 200, 200]);
}

async fn each_attempt_takes_a_token_from_a_buffered_rate_limit(way: Way) {
    let server = Memory::statuses(&[503, 503, 200]);
    let limited = ServiceBuilder::new().buffer(1).rate_limit(1, secs(1)).service(server.clone());
    assert_eq!(Client::over(limited, way, exact()).status(get(URL)).await, 200);
    assert_eq!(server.arrivals(), [0, 1000, 2000]);
}

async fn a_shed_post_is_resent(way: Way) {
    let server = Memory::new(|_, request| async move {
        tokio::time::sleep(ms(100)).await;
        drop(request);
        reply(200)
    });
    let client = Client::over(
        ServiceBuilder::new().load_shed().concurrency_limit(1).service(server.clone()),
        way,
        exact(),
    );
    assert_eq!(tokio::join!(client.status(post(URL)), client.status(post(URL))), (200, 200));
    assert_eq!(server.arrivals(), [0, 200]);
}

async fn an_inner_timeout_is_transient(way: Way) {
    let server = Memory::hanging();
    let client =
        Client::over(ServiceBuilder::new().timeout(secs(1)).service(server.clone()), way, exact());
    assert_eq!(client.send(get(URL)).await.unwrap_err().to_string(), "request timed out");
    assert_eq!(server.count(), 6);
}

#[tokio::test(start_paused = true)]
async fn a_service_that_fails_readiness_is_not_called_again() {
    #[derive(Clone)]
    struct Dying(Memory);
    impl Service<Request<Body>> for Dying {
        type Response = Response<Body>;
        type Error = BoxError;
        type Future = <Memory as Service<Request<Body>>>::Future;

        fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
            Poll::Ready(if self.0.count() == 0 {
                Ok(())
            } else {
                Err(tower::load_shed::error::Overloaded::new().into())
            })
        }

        fn call(&mut self, request: Request<Body>) -> Self::Future {
            self.0.call(request)
        }
    }
    let server = Memory::statuses(&[503]);
    assert!(
        Client::over(Dying(server.clone()), Way::HttpLayer, exact()).send(get(URL)).await.is_err()
    );
    assert_eq!((server.count(), server.clock()), (1, 200));
}

/// With `BoxError` inside, the compiler often cannot prove that such a task is `Send`.
#[tokio::test]
async fn calls_can_be_spawned_with_no_annotations() {
    let server = Server::scripted([Act::status(200)]);
    let (url, layer) = (server.url(), RetryLayer::new(RetryPolicy::default()));
    let task = tokio::spawn(async move {
        let hyper =
            hyper_util::client::legacy::Client::builder(hyper_util::rt::TokioExecutor::new())
                .build_http();
        let mut service = layer.layer(ServiceBuilder::new().timeout(secs(9)).service(hyper));
        let first =
            service.ready().await?.call(Request::get(&url).body(String::new())?).await?.status();

        let reqwest = Network::default().reqwest().build()?;
        let mut service = layer.layer(Buffer::new(reqwest.clone(), 1));
        let second = service.ready().await?.call(reqwest.get(&url).build()?).await?.status();

        let service = layer.layer(reqwest_middleware::ClientWithMiddleware::from(reqwest.clone()));
        let third: reqwest_middleware::Result<_> =
            service.oneshot(reqwest.get(&url).build()?).await;

        let router = axum::Router::new().route("/", axum::routing::get(|| async {}));
        let fourth = layer
            .streaming()
            .layer(router)
            .oneshot(Request::new(axum::body::Body::empty()))
            .await?;
        Ok::<_, BoxError>([first, second, third?.status(), fourth.status()])
    });
    assert_eq!(task.await.unwrap().unwrap(), [200; 4]);
}

/// Generic code can name the future, and the service may borrow and need not be `Send`.
#[tokio::test(start_paused = true)]
async fn a_local_service_has_a_future_with_a_name() {
    type Call<S> =
        http_backoff::future::RetryFuture<S, <S as Service<Request<()>>>::Future, (), Body>;
    fn call<S>(service: &mut http_backoff::Retry<S>) -> Call<S>
    where
        S: Service<Request<()>, Response = Response<Body>, Error = BoxError> + Clone,
    {
        service.call(Request::new(()))
    }
    let count = std::rc::Rc::new(std::cell::Cell::new(0));
    let inner = tower::service_fn(|_| async { reply([503, 200][count.replace(1)]) });
    let mut service = RetryLayer::default().layer(inner);
    assert_eq!(call(&mut service).await.unwrap().status(), 200);
    assert_eq!(service.into_inner().oneshot(Request::new(())).await.unwrap().status(), 200);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_shed_post_is_resent_on_many_threads() {
    let server = Memory::new(|_, _| async {
        tokio::time::sleep(ms(20)).await;
        reply(200)
    });
    let service = ServiceBuilder::new()
        .layer(http_backoff::RetryLayer::new(exact().build().unwrap()))
        .layer(tower::util::BoxCloneService::layer())
        .load_shed()
        .concurrency_limit(1)
        .map_request(|request: Request<String>| request.map(Body::from))
        .service(server.clone());
    let write = || service.clone().oneshot(Request::post(URL).body("a".to_owned()).unwrap());
    let (first, second) = tokio::join!(write(), write());
    assert!(first.is_ok() && second.is_ok() && server.count() == 2);
}

#[tokio::test]
async fn writes_to_a_service_that_is_always_ready_let_other_tasks_run() {
    let client = Client::over(Memory::statuses(&[200]), Way::HttpLayer, exact());
    let other = tokio::spawn(async {});
    for _ in 0..300 {
        assert_eq!(client.status(post(URL)).await, 200);
    }
    assert!(other.is_finished());
}

#[tokio::test]
async fn a_write_is_resent_though_its_task_has_done_much_without_yielding() {
    let server = Server::scripted([Act::status(429), Act::status(200)]);
    let client = Client::new(Way::Middleware, quick());
    for _ in 0..120 {
        tokio::task::coop::consume_budget().await;
    }
    assert_eq!(client.status(post(&server.url())).await, 200);
}
