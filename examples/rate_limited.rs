//! A batch against a rate limit, with and without pacing: `cargo run --example rate_limited`.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use futures_util::{StreamExt, stream};
use http_backoff::{RetryMiddleware, RetryPolicy};
use indicatif::ProgressBar;
use wiremock::matchers::any;
use wiremock::{Mock, MockServer, Request, ResponseTemplate};

const CALLS: u64 = 500;
const WORKERS: usize = 200;
const CALLS_A_SECOND: f64 = 100.0;
const BURST: f64 = 20.0;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    println!(
        "{CALLS} POSTs by {WORKERS} workers, to a server that takes {CALLS_A_SECOND} a second"
    );
    for pace in [false, true] {
        let (server, refusals) = limited_server().await;
        // The policy is not told the limit.
        let policy = RetryPolicy::builder().pace(pace).build()?;
        let client = reqwest_middleware::ClientBuilder::new(reqwest::Client::new())
            .with(RetryMiddleware::new(policy))
            .build();

        let (bar, started) = (ProgressBar::new(CALLS), Instant::now());
        let saved = stream::iter(0..CALLS)
            .map(|call| client.post(server.uri()).body(call.to_string()).send())
            .buffer_unordered(WORKERS)
            .inspect(|_| bar.inc(1))
            .filter(|result| std::future::ready(result.as_ref().is_ok_and(|it| it.status() == 200)))
            .count()
            .await;
        bar.finish_and_clear();
        let (refusals, time) = (refusals.load(Relaxed), started.elapsed());
        println!("pace({pace}): {saved} calls saved, {refusals} answers of 429, {time:.1?}");
    }
    Ok(())
}

/// A token bucket that answers a bare 429 when it is empty, with its count of those.
async fn limited_server() -> (MockServer, Arc<AtomicU32>) {
    let (server, refusals) = (MockServer::start().await, Arc::new(AtomicU32::new(0)));
    let (bucket, count) = (Mutex::new((BURST, Instant::now())), Arc::clone(&refusals));
    let answer = move |_: &Request| {
        let (tokens, filled) = &mut *bucket.lock().unwrap();
        let earned =
            std::mem::replace(filled, Instant::now()).elapsed().as_secs_f64() * CALLS_A_SECOND;
        *tokens = BURST.min(*tokens + earned);
        if *tokens < 1.0 {
            count.fetch_add(1, Relaxed);
            return ResponseTemplate::new(429);
        }
        *tokens -= 1.0;
        ResponseTemplate::new(200)
    };
    Mock::given(any()).respond_with(answer).mount(&server).await;
    (server, refusals)
}
