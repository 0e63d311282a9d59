//! Memory and time for each waiting call, as calls and origins grow: `cargo bench --bench scale`.
//!
//! The origin is in memory, so that no client's buffers are counted, and is always down.

mod peers;
#[expect(dead_code, reason = "the instruction counts use the other shapes")]
mod requests;

use std::convert::Infallible;
use std::future::ready;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::{Extensions, Request, Response};
use http_backoff::{RetryLayer, RetryMiddleware, RetryPolicy};
use http_body_util::Full;
use reqwest_middleware::{ClientBuilder, Middleware, Next};
use tokio::task::JoinSet;
use tower::{Layer, Service, service_fn};

use requests::Shape;

#[global_allocator]
static HEAP: peak_alloc::PeakAlloc = peak_alloc::PeakAlloc;

const SHAPE: Shape = Shape::Fresh(8);

#[derive(Clone, Copy)]
struct Crowd {
    calls: usize,
    origins: usize,
    /// When the heap is measured, on a paused clock.
    after: Duration,
}

/// For each call.
struct Usage {
    bytes: usize,
    time: Duration,
}

fn main() {
    println!(
        "| Waiting after a 1 KiB 503 | Calls | Origins | Bytes a call | The peer's | Share | µs a call | The peer's |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    let roomy = || RetryPolicy::builder().max_waiting_calls(u32::MAX).max_held_responses(u32::MAX);
    let (in_first_backoff, past_it) = (Duration::from_millis(1), Duration::from_millis(250));
    let cases = [
        ("retry granted", roomy().budget_burst(u32::MAX), 10_000, 1, in_first_backoff),
        ("retry granted", roomy(), 100_000, 100_000, in_first_backoff),
        ("budget empty", roomy(), 10_000, 1, past_it),
        ("budget empty", roomy(), 100_000, 1, past_it),
    ];
    for (state, policy, calls, origins, after) in cases {
        let (crowd, policy) = (Crowd { calls, origins, after }, || policy.clone().build().unwrap());
        let row = |interface, ours: Usage, peer: Usage| {
            let share = ours.bytes as f64 / peer.bytes as f64;
            let [our_time, peer_time] = [ours.time, peer.time].map(|time| time.as_secs_f64() * 1e6);
            println!(
                "| {interface}, {state} | {calls} | {origins} | {} | {} | {share:.2} | {our_time:.1} | {peer_time:.1} |",
                ours.bytes, peer.bytes
            );
        };
        row(
            "Middleware beside reqwest-retry",
            crowd.over_reqwest(RetryMiddleware::new(policy())),
            crowd.over_reqwest(peers::reqwest_retry()),
        );
        let down = service_fn(|_| ready(Ok::<_, Infallible>(unavailable())));
        row(
            "Layer beside `tower::retry`",
            crowd.over_tower(RetryLayer::new(policy()).layer(down)),
            crowd.over_tower(peers::tower_retry(down)),
        );
    }
}

impl Crowd {
    fn over_reqwest(self, retries: impl Middleware) -> Usage {
        let client =
            Arc::new(ClientBuilder::new(reqwest::Client::new()).with(retries).with(Down).build());
        self.measure(|url| {
            let (client, request) = (Arc::clone(&client), SHAPE.for_reqwest(url));
            async move { client.execute(request).await }
        })
    }

    /// The service must always be ready.
    fn over_tower<S>(self, mut service: S) -> Usage
    where
        S: Service<
                Request<Full<Bytes>>,
                Response: Send + 'static,
                Error: Send + 'static,
                Future: Send + 'static,
            >,
    {
        self.measure(|url| service.call(SHAPE.for_tower(url)))
    }

    fn measure<F: Future<Output: Send> + Send + 'static>(
        self,
        mut call: impl FnMut(&str) -> F,
    ) -> Usage {
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        runtime.unwrap().block_on(async {
            let (mut tasks, before, started) =
                (JoinSet::new(), HEAP.current_usage(), Instant::now());
            for host in (0..self.origins).cycle().take(self.calls) {
                tasks.spawn(call(&format!("http://host-{host:07}.localhost/v1/items?page=2")));
            }
            tokio::time::sleep(self.after).await;
            assert!(tasks.try_join_next().is_none(), "a call gave up, so not all are waiting");
            Usage {
                bytes: (HEAP.current_usage() - before) / self.calls,
                time: started.elapsed().div_f64(self.calls as f64),
            }
        })
    }
}

fn unavailable() -> Response<Full<Bytes>> {
    Response::builder().status(503).body(vec![0; 1024].into()).unwrap()
}

struct Down;

#[async_trait::async_trait]
impl Middleware for Down {
    async fn handle(
        &self,
        _: reqwest::Request,
        _: &mut Extensions,
        _: Next<'_>,
    ) -> reqwest_middleware::Result<reqwest::Response> {
        Ok(unavailable().map(reqwest::Body::wrap).into())
    }
}
