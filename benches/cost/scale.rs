//! Memory and time for each waiting call, as calls and origins grow: `cargo bench --bench scale`.

#[expect(dead_code, reason = "the other benchmarks use the rest")]
mod clients;
#[expect(dead_code, reason = "the other benchmarks use the rest")]
mod shape;

use std::time::{Duration, Instant};

use http_backoff::{RetryPolicy, RetryPolicyBuilder};
use tokio::task::JoinSet;

use clients::{Interface, Retrier, client, paused_runtime};
use shape::{GET, Shape};

#[global_allocator]
static HEAP: peak_alloc::PeakAlloc = peak_alloc::PeakAlloc;

const DOWN: Shape = Shape { failures: u32::MAX - 1, ..GET };

fn main() {
    let roomy = || RetryPolicy::builder().max_waiting_calls(u32::MAX).max_held_responses(u32::MAX);
    println!(
        "| Waiting after a 1 KiB 503 | Calls | Origins | Bytes a call | µs a call |\n|---|---|---|---|---|"
    );
    for (interface, peer) in
        [(Interface::Middleware, Retrier::ReqwestRetry), (Interface::Layer, Retrier::TowerRetry)]
    {
        let row = |name: &str, retrier, policy: RetryPolicyBuilder, calls, origins| {
            let runs = [(); 5].map(|()| hold(interface, retrier, policy.clone(), calls, origins));
            let (bytes, time) = (runs[4].0, runs.iter().map(|run| run.1).min().unwrap());
            println!(
                "| {interface:?}, {name} | {calls} | {origins} | {bytes} | {:.1} |",
                time.as_secs_f64() * 1e6
            );
        };
        for calls in [10_000, 100_000] {
            row(&format!("{peer:?}"), peer, roomy(), calls, 1);
            row("retry granted", Retrier::Ours, roomy().budget_burst(u32::MAX), calls, 1);
            row("budget empty", Retrier::Ours, roomy(), calls, 1);
        }
        row("retry granted", Retrier::Ours, roomy(), 100_000, 100_000);
    }
    println!(
        "\nAfter a crawl over 1,000,000 failing hosts the budget holds {} bytes.",
        crawl(1_000_000)
    );
}

/// Starts the calls, and measures them once all are in their first wait.
fn hold(
    interface: Interface,
    retrier: Retrier,
    policy: RetryPolicyBuilder,
    calls: u32,
    origins: u32,
) -> (usize, Duration) {
    let client = client(interface, retrier, &DOWN, policy);
    paused_runtime().block_on(async {
        let (mut tasks, before, started) = (JoinSet::new(), HEAP.current_usage(), Instant::now());
        (0..calls).for_each(|call| client.spawn(&mut tasks, &url(call % origins)));
        tokio::time::sleep(Duration::from_millis(1)).await;
        ((HEAP.current_usage() - before) / calls as usize, started.elapsed() / calls)
    })
}

/// The most that is held between batches, when no call is waiting.
fn crawl(hosts: u32) -> usize {
    let policy = RetryPolicy::builder().max_retries(1).max_delay(Duration::from_millis(1));
    let client = client(Interface::Layer, Retrier::Ours, &DOWN, policy);
    paused_runtime().block_on(async {
        let (before, mut most) = (HEAP.current_usage(), 0);
        for first in (0..hosts).step_by(500) {
            let mut tasks = JoinSet::new();
            // A second call to each host spends a token, so that there is something to remember.
            (first..first + 500)
                .flat_map(|host| [host; 2])
                .for_each(|host| client.spawn(&mut tasks, &url(host)));
            tasks.join_all().await;
            most = most.max(HEAP.current_usage().saturating_sub(before));
        }
        most
    })
}

fn url(host: u32) -> String {
    format!("http://host-{host:07}.localhost/v1/items?page=2")
}
