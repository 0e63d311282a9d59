//! The requests that are measured, and an origin that answers them with no I/O.

use std::future::poll_fn;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::task::Poll;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode};
use http_body_util::Full;

#[derive(Clone, Copy, Debug)]
pub enum Headers {
    /// Names and values that were made for this request, as `.header("x-tag", id)` makes them.
    Fresh(usize),
    /// Fresh values under constant names.
    FreshValues(usize),
    Static(usize),
    /// Clones of values that outlive the request.
    Shared(usize),
    /// Fresh values, with a fresh 2 KiB token among them.
    WithToken(usize),
}

#[derive(Clone, Debug)]
pub struct Shape {
    pub method: Method,
    pub headers: Headers,
    pub body_bytes: usize,
    /// How many 503s come before each success.
    pub failures: u32,
    /// Sets a deadline, and makes the origin pend once so that the timer is really needed.
    pub deadline: bool,
}

pub const GET: Shape = Shape {
    method: Method::GET,
    headers: Headers::Fresh(8),
    body_bytes: 0,
    failures: 0,
    deadline: false,
};

const VALUE: &str = "0f8fad5b-d9cb-469f-a165-7086";

impl Shape {
    pub fn header_map(&self) -> HeaderMap {
        static NAMES: LazyLock<Vec<HeaderName>> = LazyLock::new(|| {
            let standard =
                ["authorization", "accept", "content-type", "user-agent", "cache-control"]
                    .into_iter();
            let custom = (0..100).map(|index| &*format!("x-request-tag-{index}").leak());
            standard.chain(custom).map(HeaderName::from_static).collect()
        });
        static SHARED: LazyLock<HeaderValue> = LazyLock::new(|| VALUE.parse().unwrap());
        let (Headers::Fresh(count)
        | Headers::FreshValues(count)
        | Headers::Static(count)
        | Headers::Shared(count)
        | Headers::WithToken(count)) = self.headers;
        let value = |index| match self.headers {
            Headers::WithToken(_) if index == 0 => HeaderValue::from_bytes(&[b'x'; 2048]).unwrap(),
            Headers::Fresh(_) | Headers::FreshValues(_) | Headers::WithToken(_) => {
                VALUE.parse().unwrap()
            }
            Headers::Static(_) => HeaderValue::from_static(VALUE),
            Headers::Shared(_) => SHARED.clone(),
        };
        let name = |index: usize| match self.headers {
            Headers::Fresh(_) => NAMES[index].as_str().parse().unwrap(),
            _ => NAMES[index].clone(),
        };
        (0..count).map(|index| (name(index), value(index))).collect()
    }

    pub fn body(&self) -> Bytes {
        static ZEROS: LazyLock<Bytes> = LazyLock::new(|| vec![0; 16 << 20].into());
        ZEROS.slice(..self.body_bytes)
    }
}

#[derive(Clone)]
pub struct Origin {
    failures: u32,
    pends: bool,
    failed: Arc<AtomicU32>,
}

impl Origin {
    pub fn new(shape: &Shape) -> Self {
        Self { failures: shape.failures, pends: shape.deadline, failed: Arc::default() }
    }

    pub fn respond(&self) -> impl Future<Output = Response<Full<Bytes>>> + use<> {
        let (fails, mut pends) = (
            self.failures > 0
                && self.failed.fetch_add(1, Relaxed) % (self.failures + 1) < self.failures,
            self.pends,
        );
        poll_fn(move |cx| {
            if std::mem::take(&mut pends) {
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
            let mut response = Response::default();
            if fails {
                (*response.status_mut(), *response.body_mut()) =
                    (StatusCode::SERVICE_UNAVAILABLE, vec![0; 1024].into());
            }
            Poll::Ready(response)
        })
    }
}
