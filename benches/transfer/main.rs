//! Streamed uploads and resumable downloads beside bare reqwest: `cargo bench --bench transfer`.

mod loopback;

use std::time::{Duration, Instant};

use http::Request;
use http_backoff::{RetryLayer, RetryMiddleware, RetryPolicy, RetryRequestExt};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use reqwest::{Body, Response};
use tower::{Layer, ServiceExt};

#[global_allocator]
static HEAP: peak_alloc::PeakAlloc = peak_alloc::PeakAlloc;

/// Sizes, and how many pairs of transfers are timed at each.
const SIZES: [(&str, usize, usize); 3] =
    [("1 KiB", 1 << 10, 3001), ("1 MiB", 1 << 20, 2001), ("1 GiB", 1 << 30, 11)];

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let (base, bare) = (loopback::serve().await, loopback::client());
    let policy = RetryPolicy::builder().initial_delay(Duration::ZERO).build().unwrap();
    let middleware = reqwest_middleware::ClientBuilder::new(bare.clone())
        .with(RetryMiddleware::new(policy.clone()))
        .build();
    let layer = RetryLayer::new(policy.clone()).layer(bare.clone());
    let hyper = Client::builder(TokioExecutor::new()).build_http();
    let streaming = RetryLayer::new(policy)
        .streaming()
        .layer(Client::builder(TokioExecutor::new()).build_http());

    println!(
        "| Transfer | Size | Bare MiB/s | Ours, as a share | Extra KiB at peak |\n|---|---|---|---|---|"
    );
    for (size_name, size, rounds) in SIZES {
        let url = format!("{base}/{size}");
        let body = || loopback::chunks(size, loopback::shared_chunk);
        let put = || Request::put(&url).body::<Body>(body()).unwrap();
        let bare_upload = async || drop(bare.put(&url).body(body()).send().await.unwrap());
        let bare_download = async || read(bare.get(&url).send().await.unwrap(), size).await;
        let resumable = async |query| {
            read(middleware.get(format!("{url}{query}")).send_resumable().await.unwrap(), size)
                .await
        };
        let row = |name: &str, figures: String| println!("| {name} | {size_name} | {figures} |");

        let ours = async || drop(middleware.put(&url).body(body()).send().await.unwrap());
        row("Upload, middleware", compare(size, rounds, bare_upload, ours).await);
        let ours = async || {
            drop(layer.clone().oneshot(bare.put(&url).body(body()).build().unwrap()).await.unwrap())
        };
        row("Upload, layer over reqwest", compare(size, rounds, bare_upload, ours).await);
        let ours = async || drop(streaming.clone().oneshot(put()).await.unwrap());
        row(
            "Upload, streaming layer beside bare hyper",
            compare(size, rounds, async || drop(hyper.request(put()).await.unwrap()), ours).await,
        );
        // The record keeps these from being freed and reused, so here its memory shows.
        let fresh = || loopback::chunks(size, |length| vec![1; length].into());
        let bare_fresh = async || drop(bare.put(&url).body(fresh()).send().await.unwrap());
        let ours = async || drop(middleware.put(&url).body(fresh()).send().await.unwrap());
        row(
            "Upload of newly allocated chunks, middleware",
            compare(size, rounds, bare_fresh, ours).await,
        );
        row("Download", compare(size, rounds, bare_download, async || resumable("").await).await);
        if size >= 1 << 30 {
            row(
                "Download, cut halfway",
                compare(size, rounds, bare_download, async || resumable("?cut").await).await,
            );
        }
    }
}

async fn read(mut response: Response, mut size: usize) {
    while let Some(chunk) = response.chunk().await.unwrap() {
        size -= chunk.len();
    }
    assert_eq!(size, 0);
}

/// Takes turns and compares medians, so that a busy machine slows both alike.
async fn compare(size: usize, rounds: usize, bare: impl AsyncFn(), ours: impl AsyncFn()) -> String {
    let mut pairs = Vec::with_capacity(rounds);
    for _ in 0..rounds {
        pairs.push((measure(&bare).await, measure(&ours).await));
    }
    let median = |figure: fn(&(Sample, Sample)) -> f64| {
        let mut figures: Vec<_> = pairs.iter().map(figure).collect();
        figures.sort_by(f64::total_cmp);
        figures[rounds / 2]
    };
    let speed = size as f64 / f64::from(1 << 20) / median(|(bare, _)| bare.seconds);
    let share = median(|(bare, ours)| bare.seconds / ours.seconds);
    format!(
        "{speed:.0} | {:.0}% | {:.0}",
        100.0 * share,
        median(|(bare, ours)| ours.peak_kib - bare.peak_kib)
    )
}

struct Sample {
    seconds: f64,
    peak_kib: f64,
}

async fn measure(transfer: impl AsyncFn()) -> Sample {
    HEAP.reset_peak_usage();
    let (before, started) = (HEAP.current_usage(), Instant::now());
    transfer().await;
    Sample {
        seconds: started.elapsed().as_secs_f64(),
        peak_kib: (HEAP.peak_usage() - before) as f64 / 1024.0,
    }
}
