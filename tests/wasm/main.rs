//! Every way in on wasm32-unknown-unknown, with a real `fetch` and real timers: `.ci/cross`.

#![cfg(target_os = "unknown")]

mod server;

use std::cell::Cell;
use std::future::ready;
use std::io;
use std::time::Duration;

use futures_util::future::{Either, join_all, select};
use gloo_timers::future::sleep;
use http::Extensions;
use http_backoff::{
    Cause, Decision, Jitter, Reconnect, RetryLayer, RetryMiddleware, RetryPolicy,
    RetryPolicyBuilder, RetryRequestExt, StopReason,
};
use reqwest::{Client, Request, Response, multipart};
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware, Middleware, Next, RequestBuilder};
use tower::{BoxError, Layer, Service, service_fn};
use wasm_bindgen_test::wasm_bindgen_test;
use web_time::web::SystemTimeExt;
use web_time::{Instant, SystemTime};

use server::Act::{Cut, Hang, Header, Reset, Status};
use server::Server;

fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

fn quick() -> RetryPolicyBuilder {
    RetryPolicy::builder().initial_delay(ms(2))
}

fn client(policy: RetryPolicyBuilder) -> ClientWithMiddleware {
    ClientBuilder::new(Client::new()).with(RetryMiddleware::new(policy.build().unwrap())).build()
}

/// The status if there was a response, the number of attempts, and why there were no more.
async fn ending(request: RequestBuilder) -> (Option<u16>, u32, StopReason) {
    let (result, report) = request.send_with_report().await;
    (result.ok().map(|it| it.status().as_u16()), report.attempts(), report.stop_reason())
}

fn reset() -> impl Future<Output = io::Result<()>> {
    ready(Err(io::ErrorKind::ConnectionReset.into()))
}

#[wasm_bindgen_test]
async fn failed_fetches_and_statuses_are_retried() {
    let server = Server::scripted([Reset, Status(503), Status(200), Status(404)]).await;
    let get = || ending(client(quick()).get(server.url()));
    assert_eq!(get().await, (Some(200), 3, StopReason::Success));
    assert_eq!(get().await, (Some(404), 1, StopReason::Permanent));
}

#[wasm_bindgen_test]
async fn no_retry_comes_before_a_hinted_date() {
    let date = httpdate::fmt_http_date(SystemTime::now().to_std() + ms(2000));
    let server = Server::scripted([Header(429, "retry-after", date.clone()), Status(200)]).await;
    assert_eq!(ending(client(quick()).get(server.url())).await.0, Some(200));
    assert!(SystemTime::now().to_std() >= httpdate::parse_http_date(&date).unwrap());
}

#[wasm_bindgen_test]
async fn nothing_proves_that_a_write_was_refused() {
    let server = Server::scripted([Header(303, "location", "/".into()), Status(429)]).await;
    let url = server.url();
    let post = || ending(client(quick()).post(&url).body("order"));
    assert_eq!(post().await, (Some(429), 1, StopReason::NotIdempotent));
    assert_eq!(server.methods(), ["POST", "GET"]);
    drop(server);
    assert_eq!(post().await, (None, 1, StopReason::NotIdempotent));
}

#[wasm_bindgen_test]
async fn a_write_that_is_safe_to_repeat_is_resent_unless_it_is_a_form() {
    let server = Server::scripted([Status(503)]).await;
    let post = || client(quick().max_retries(1)).post(server.url()).body("order");
    assert_eq!(ending(post().header("idempotency-key", "1")).await.1, 2);
    assert_eq!(ending(post().idempotent().retry_policy(quick().build().unwrap())).await.1, 6);
    let form = post().idempotent().multipart(multipart::Form::new().text("a", "b"));
    assert_eq!(ending(form).await, (Some(503), 1, StopReason::BodyNotReplayable));
}

#[wasm_bindgen_test]
async fn a_side_request_does_not_inherit_choices() {
    struct LogIn;

    #[async_trait::async_trait(?Send)]
    impl Middleware for LogIn {
        async fn handle(
            &self,
            request: Request,
            extensions: &mut Extensions,
            next: Next<'_>,
        ) -> reqwest_middleware::Result<Response> {
            let side = Request::new(http::Method::POST, request.url().join("token").unwrap());
            next.clone().run(side, extensions).await?;
            next.run(request, extensions).await
        }
    }

    let server = Server::scripted([Status(503)]).await;
    let retries = RetryMiddleware::new(quick().max_retries(2).build().unwrap());
    let client = ClientBuilder::new(Client::new()).with(LogIn).with(retries).build();
    assert_eq!(ending(client.post(server.url()).idempotent()).await.1, 3);
    assert_eq!(server.methods().len(), 1 + 3);
}

#[wasm_bindgen_test]
async fn time_limits_cut_an_attempt() {
    let server = Server::scripted([Hang, Status(200), Hang]).await;
    let get = |policy| client(policy).get(server.url());
    assert_eq!(ending(get(quick().attempt_timeout(ms(1000)))).await.0, Some(200));

    let (result, report) = get(quick().deadline(ms(50))).send_with_report().await;
    assert_eq!(Cause::of(&result.unwrap_err()), Cause::Timeout);
    assert!(report.stop_reason() == StopReason::Deadline && report.elapsed() >= ms(50));

    let own_timeout = Client::new().get(server.url()).timeout(ms(20)).send().await;
    assert_eq!(Cause::of(&own_timeout.unwrap_err()), Cause::Timeout);
}

#[wasm_bindgen_test]
async fn calls_wait_in_line_and_keep_their_responses_whole() {
    let server = Server::scripted([Status(503), Status(503), Status(200)]).await;
    let paced = client(quick().max_in_flight(1));
    let endings = join_all((0..4).map(|_| ending(paced.get(server.url())))).await;
    assert!(endings.iter().all(|ending| ending.0 == Some(200)));
    assert_eq!(server.methods().len(), 6);

    let asks_for_body = client(quick().rule(|_| Decision::ReadBody));
    assert_eq!(asks_for_body.get(server.url()).send().await.unwrap().text().await.unwrap(), "200");
}

#[wasm_bindgen_test]
async fn the_layer_retries_a_reqwest_request() {
    let server = Server::scripted([Reset, Status(503), Status(200)]).await;
    let fetch = |request| async { Ok::<_, BoxError>(Client::new().execute(request).await?) };
    let mut service = RetryLayer::new(quick().build().unwrap()).layer(service_fn(fetch));
    let response = service.call(Client::new().get(server.url()).build().unwrap()).await;
    assert_eq!(response.unwrap().status(), 200);
}

#[wasm_bindgen_test]
async fn the_layers_retry_an_http_request_but_not_a_refused_write() {
    async fn fetch<B>(request: http::Request<B>) -> Result<http::Response<String>, BoxError> {
        let sending = Client::new().request(request.method().clone(), request.uri().to_string());
        Ok(http::Response::builder().status(sending.send().await?.status()).body(String::new())?)
    }
    let server = Server::scripted([Status(429)]).await;
    let layer = || RetryLayer::new(quick().max_retries(1).no_budget().build().unwrap());
    for method in ["GET", "POST"] {
        let request = http::Request::builder().method(method).uri(server.url());
        let request = request.body(String::new()).unwrap();
        layer().layer(service_fn(fetch)).call(request.clone()).await.unwrap();
        layer().streaming().layer(service_fn(fetch)).call(request).await.unwrap();
    }
    assert_eq!(server.methods(), ["GET", "GET", "GET", "GET", "POST", "POST"]);
}

#[wasm_bindgen_test]
async fn run_retries_a_cut_body_but_not_bad_json() {
    let server = Server::scripted([Cut, Status(200)]).await;
    let (policy, get) = (quick().build().unwrap(), || Client::new().get(server.url()).send());
    assert_eq!(policy.run(|| async { get().await?.text().await }).await.unwrap(), "200");
    let error = policy.run(|| async { get().await?.json::<String>().await }).await.unwrap_err();
    assert_eq!(error.report().stop_reason(), StopReason::Permanent);
    assert_eq!(server.methods().len(), 3);
}

#[wasm_bindgen_test]
async fn reconnect_waits_ever_longer() {
    let policy = quick().initial_delay(ms(20)).jitter(Jitter::None).max_retries(2);
    let (mut reconnect, started) = (Reconnect::new(policy.build().unwrap()), Instant::now());
    let connecting: &mut (dyn Future<Output = _> + Send + Unpin) =
        &mut Box::pin(reconnect.connect(reset));
    assert_eq!(connecting.await.unwrap_err().report().attempts(), 3);
    assert!(started.elapsed() >= ms(20 + 40));
}

#[wasm_bindgen_test]
async fn waits_of_zero_and_of_months_let_other_timers_fire() {
    for (wait, expected) in [(ms(0), 2..10_000), (Duration::from_secs(90 * 86_400), 1..2)] {
        let policy = quick().initial_delay(wait).max_delay(wait).jitter(Jitter::None);
        let (policy, attempts) = (policy.max_retries(10_000).build().unwrap(), Cell::new(0));
        let failing = Box::pin(policy.run(|| {
            attempts.set(attempts.get() + 1);
            reset()
        }));
        // It is set only once the first wait has begun.
        let other_timer = Box::pin(async { sleep(ms(50)).await });
        assert!(matches!(select(failing, other_timer).await, Either::Right(_)));
        assert!(expected.contains(&attempts.get()));
    }
}

/// Without the host's randomness, every page would start from this seed and retry in step.
#[wasm_bindgen_test]
fn jitter_does_not_come_from_a_fixed_seed() {
    let mut fixed = fastrand::Rng::with_seed(0xef6f79ed30ba75a);
    let next = fastrand::u64(..);
    assert!((0..100_000).all(|_| fixed.u64(..) != next));
}
