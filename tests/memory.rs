//! Whatever can grow stays under its stated limit. It is one test, since the allocator's counts
//! are shared by the whole process.

use std::future::ready;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{Request, Response};
use http_backoff::{ReplayBody, RetryLayer, RetryPolicy};
use http_body::{Body, Frame, SizeHint};
use http_body_util::{BodyExt, Full, StreamBody};
use tower::{BoxError, Layer, ServiceExt, service_fn};

#[global_allocator]
static HEAP: peak_alloc::PeakAlloc = peak_alloc::PeakAlloc;

const MIB: usize = 1024 * 1024;

#[tokio::test(start_paused = true)]
async fn memory_is_bounded() {
    for (chunk, chunks) in [(1, 1_200_000), (100, 100_000), (5000, 10_000), (64 * 1024, 4000)] {
        let peak = peak_of(upload_with_no_length(chunk, chunks)).await;
        assert!(peak < MIB + 128 * 1024, "{peak} bytes for chunks of {chunk}");
    }
    let peak = peak_of(upload(Understated(4000))).await;
    assert!(peak < MIB + 128 * 1024, "{peak} bytes for a size hint that lies");
    let peak = peak_of(crawl_failing_hosts(200_000)).await;
    assert!(peak < 2 * MIB, "{peak} bytes for a crawl");
    let peak = peak_of(blip_with_large_pages(5000)).await;
    assert!(peak < 64 * MIB, "{peak} bytes for a blip");
}

async fn peak_of(work: impl Future) -> usize {
    HEAP.reset_peak_usage();
    let before = HEAP.current_usage();
    work.await;
    HEAP.peak_usage() - before
}

async fn upload_with_no_length(chunk: usize, chunks: usize) {
    let source = stream::iter(0..chunks)
        .map(move |_| io::Result::Ok(Frame::data(Bytes::from(vec![0; chunk]))));
    upload(StreamBody::new(source)).await;
}

async fn upload(body: impl Body<Error = io::Error>) {
    let sink = service_fn(|mut request: Request<ReplayBody<_>>| async move {
        while request.frame().await.transpose()?.is_some() {}
        Ok::<_, BoxError>(Response::new(String::new()))
    });
    RetryLayer::default().streaming().layer(sink).oneshot(Request::new(body)).await.unwrap();
}

/// So many chunks of 64 KiB, which claim to be 10 bytes in all.
struct Understated(usize);

impl Body for Understated {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        self.0 = self.0.saturating_sub(1);
        Poll::Ready((self.0 > 0).then(|| Ok(Frame::data(vec![0; 64 * 1024].into()))))
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(10)
    }
}

/// Many at a time, so that the crawl ends before any entry expires.
async fn crawl_failing_hosts(hosts: u32) {
    // Two calls to each host leave its bucket in debt, or there would be nothing to remember.
    let down = service_fn(|_| ready(Response::builder().status(503).body(String::new())));
    let policy =
        RetryPolicy::builder().max_retries(1).initial_delay(std::time::Duration::from_millis(1));
    let service = RetryLayer::new(policy.build().unwrap()).layer(down);
    let call = |host| {
        service.clone().oneshot(Request::get(format!("http://{host}.localhost/")).body(()).unwrap())
    };
    stream::iter((0..hosts).flat_map(|host| [host, host]))
        .map(call)
        .buffer_unordered(50)
        .count()
        .await;
}

/// Each call gets an error page of 100 kB, and waits until the server is back.
async fn blip_with_large_pages(calls: usize) {
    let back = tokio::time::Instant::now() + std::time::Duration::from_secs(2);
    let server = service_fn(move |_| {
        let (status, size) =
            if tokio::time::Instant::now() < back { (503, 100_000) } else { (200, 0) };
        let page = Full::new(Bytes::from(vec![0; size])).map_err(BoxError::from).boxed();
        ready(Response::builder().status(status).body(page))
    });
    let service = RetryLayer::default().read_bodies(BodyExt::boxed).layer(server);
    let call = |_| service.clone().oneshot(Request::new(()));
    let answers = stream::iter(0..calls).map(call).buffer_unordered(calls);
    assert!(answers.all(|answer| ready(answer.unwrap().status() == 200)).await);
}
