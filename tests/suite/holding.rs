//! What waiting calls hold, and which connection a retry takes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use futures_util::future::join_all;
use futures_util::{FutureExt, StreamExt, stream};
use http_backoff::RetryLayer;
use http_body_util::BodyExt;
use reqwest::Body;
use tokio::io::AsyncWriteExt;
use tokio::time::sleep;
use tower::{Layer, ServiceExt};

use crate::support::*;

scenarios!(paused clock, reqwest ways: no_size_of_page_costs_a_retry, a_page_is_whole_or_an_error);
scenarios!(real clock, every way:
    held_pages_leave_an_h2_connection_usable,
    small_pages_hold_no_sockets,
    stalled_pages_hold_few_sockets,
    a_bad_connection_is_left_after_two_failures,
);

/// Answers 503 with a page of this size for `seconds`, and then 200.
fn blip(bytes: usize, seconds: u64) -> Memory {
    let (back, page) = (tokio::time::Instant::now() + secs(seconds), noise(1, bytes));
    Memory::new(move |_, _| {
        let is_down = tokio::time::Instant::now() < back;
        let page = page.clone();
        async move { if is_down { Ok(reply(503)?.map(|_| page.into())) } else { reply(200) } }
    })
}

async fn no_size_of_page_costs_a_retry(way: Way) {
    for bytes in [100_000, 3_000_000] {
        let client = Client::over(blip(bytes, 2), way, exact());
        assert_eq!(join_all((0..1000).map(|_| client.status(get(URL)))).await, [200; 1000]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_layer_that_reads_bodies_holds_any_page() {
    let service = RetryLayer::default().read_bodies(Body::wrap).streaming().layer(
        blip(100_000, 2).map_request(|request: http::Request<http_backoff::ReplayBody<Body>>| {
            request.map(Body::wrap)
        }),
    );
    for response in join_all((0..1000).map(|_| service.clone().oneshot(get(URL)))).await {
        assert_eq!(response.unwrap().status(), 200);
    }
}

async fn a_page_is_whole_or_an_error(way: Way) {
    let client = Client::over(blip(100_000, 3600), way, exact());
    let mut whole = 0;
    for response in join_all((0..400).map(|_| client.send(get(URL)))).await {
        if let Ok(page) = response.unwrap().into_body().collect().await {
            assert!(page.to_bytes() == noise(1, 100_000));
            whole += 1;
        }
    }
    assert!((150..400).contains(&whole), "{whole}");
}

/// Lets a test wait until so many requests have come.
async fn until(condition: impl Fn() -> bool) {
    while !condition() {
        sleep(ms(5)).await;
    }
}

/// Long enough for every call to be waiting still when the test looks.
fn patient() -> http_backoff::RetryPolicyBuilder {
    exact().initial_delay(secs(3600))
}

async fn held_pages_leave_an_h2_connection_usable(way: Way) {
    let server = Server::http(|_, request| async move {
        let status = if request.uri().path() == "/healthy" { 200 } else { 503 };
        Ok(reply(status)?.map(|_| vec![0; 16_000].into()))
    });
    let client = Client::on(Network::H2, way, patient());
    let _calls: tokio::task::JoinSet<_> =
        (0..500).map(|_| client.send(get(&server.url())).map(drop)).collect();
    until(|| server.heads().len() == 500).await;
    // With the window full, this body would not come until the calls above had ended.
    assert_eq!(client.text(get(&format!("{}healthy", server.url()))).await.1.len(), 16_000);
}

async fn small_pages_hold_no_sockets(way: Way) {
    let server = Server::scripted([Act::status(503)]);
    let client = Client::new(way, patient().max_held_responses(50));
    let mut calls = tokio::task::JoinSet::new();
    for sent in 1..=200 {
        calls.spawn(client.send(get(&server.url())));
        until(|| server.heads().len() == sent).await;
    }
    assert_eq!(client.give_ups(), []);
}

async fn stalled_pages_hold_few_sockets(way: Way) {
    for framing in ["transfer-encoding: chunked", "content-length: 300", "content-length: 90000"] {
        let (open, seen) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
        let counts = (Arc::clone(&open), Arc::clone(&seen));
        let server = Server::raw(move |_, mut stream| {
            let (open, seen) = counts.clone();
            async move {
                read_request(&mut stream).await?;
                stream.write_all(format!("HTTP/1.1 503 X\r\n{framing}\r\n\r\n").as_bytes()).await?;
                open.fetch_add(1, SeqCst);
                seen.fetch_add(1, SeqCst);
                let _ = tokio::io::copy(&mut stream, &mut tokio::io::sink()).await;
                open.fetch_sub(1, SeqCst);
                Ok(())
            }
        });
        let client = Client::new(way, patient().max_held_responses(10).budget_burst(0));
        let calls = stream::iter(0..100).for_each_concurrent(None, async |_| {
            drop(client.send(get(&server.url())).await);
        });
        tokio::select! {
            () = calls => panic!("every call ended"),
            () = until(|| seen.load(SeqCst) == 100 && open.load(SeqCst) <= 21) => {}
        }
    }
}

async fn a_bad_connection_is_left_after_two_failures(way: Way) {
    for (h2, bytes) in [(false, 30_000), (false, 0), (false, 200_000), (true, 10)] {
        // reqwest has no way to leave an h2 connection.
        if h2 && way.is_reqwest() {
            continue;
        }
        let is_first = AtomicBool::new(true);
        let server = Server::raw(move |_, stream| {
            let status = if is_first.swap(false, SeqCst) { 503 } else { 200 };
            serve_http(
                stream,
                move |_| async move { Ok(reply(status)?.map(|_| vec![0; bytes].into())) },
            )
        });
        let client = Client::on(Network { h2, trusts: None }, way, exact().initial_delay(ms(20)));
        assert_eq!(client.status(get(&server.url())).await, 200, "h2 {h2}, {bytes} bytes");
    }
}
