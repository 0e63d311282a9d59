//! A batch meets nginx's `limit_req`, whose 429s carry no hint.

use std::fs;
use std::time::Instant;

use futures_util::future::try_join_all;
use http_backoff::{RetryMiddleware, RetryPolicy};
use reqwest_middleware::{ClientBuilder, Middleware};
use reqwest_retry::{RetryTransientMiddleware, policies::ExponentialBackoff};

use crate::daemon::Daemon;

const CALLS: usize = 1000;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs nginx"]
async fn a_paced_batch_loses_no_call() {
    let paced = RetryPolicy::builder().pace(true).build().unwrap();
    let peer = ExponentialBackoff::builder().build_with_max_retries(5);

    let saved = saved_by("pace(true)", RetryMiddleware::new(paced)).await;
    saved_by("default policy", RetryMiddleware::new(RetryPolicy::default())).await;
    saved_by("reqwest-retry", RetryTransientMiddleware::new_with_policy(peer)).await;
    assert_eq!(saved, CALLS);
}

/// Starts every call at once, against a fresh limit of 100 a second with a burst of 20.
async fn saved_by(name: &str, retries: impl Middleware) -> usize {
    let zone = "limit_req_zone $server_port zone=all:1m rate=100r/s; limit_req_status 429;";
    let mut nginx = Daemon::nginx(zone, "", "limit_req zone=all burst=20 nodelay;");
    nginx.start().await;
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let client = ClientBuilder::new(client).with(retries).build();

    let started = Instant::now();
    let calls = (0..CALLS).map(|_| {
        let request = client.get(nginx.url("page"));
        tokio::spawn(async { request.send().await.is_ok_and(|response| response.status() == 200) })
    });
    let saved = try_join_all(calls).await.unwrap().into_iter().filter(|saved| *saved).count();
    let time = started.elapsed();

    let refusals = fs::read_to_string(nginx.path("access.log")).unwrap().matches("\" 429 ").count();
    println!("{name:14} saved {saved:4} of {CALLS} in {time:.1?}, with {refusals} 429s");
    saved
}
