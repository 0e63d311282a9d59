//! Clients for each way in, and servers that fail on cue.

mod client;
mod fault;
mod memory;
mod socket;
mod tls;

use std::time::Duration;

use http::{Method, Request};
use http_backoff::{Jitter, RetryPolicy, RetryPolicyBuilder};
use reqwest::Body;

pub use client::{AnyService, Client, Network, Way};
pub use fault::{Direction, Fault, Harm};
pub use memory::{Memory, reply, reply_with};
pub use socket::{Act, ClosedPort, Server, read_request, serve_http};
pub use tls::Identity;

/// For in-memory services, which never open it.
pub const URL: &str = "http://localhost/";

/// The table of scenarios: runs each one through each listed way, on the given clock.
macro_rules! scenarios {
    ($clock:ident clock, every way: $($scenario:ident),+ $(,)?) => {
        scenarios!($clock clock, [middleware: Middleware, http_layer: HttpLayer, streaming_layer: StreamingLayer, reqwest_layer: ReqwestLayer]: $($scenario),+);
    };
    ($clock:ident clock, ways with extensions: $($scenario:ident),+ $(,)?) => {
        scenarios!($clock clock, [middleware: Middleware, http_layer: HttpLayer, streaming_layer: StreamingLayer]: $($scenario),+);
    };
    ($clock:ident clock, ways with streams: $($scenario:ident),+ $(,)?) => {
        scenarios!($clock clock, [middleware: Middleware, streaming_layer: StreamingLayer, reqwest_layer: ReqwestLayer]: $($scenario),+);
    };
    ($clock:ident clock, reqwest ways: $($scenario:ident),+ $(,)?) => {
        scenarios!($clock clock, [middleware: Middleware, reqwest_layer: ReqwestLayer]: $($scenario),+);
    };
    ($clock:ident clock, $ways:tt: $($scenario:ident),+) => {
        $(scenarios!(@module $clock $scenario $ways);)+
    };
    (@module $clock:ident $scenario:ident [$($test:ident: $way:ident),+]) => {
        mod $scenario {
            $(crate::support::scenarios!(@test $clock $test super::$scenario(crate::support::Way::$way));)+
        }
    };
    (@test real $test:ident $run:expr) => {
        #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
        async fn $test() {
            tokio::time::timeout(std::time::Duration::from_secs(120), $run).await.expect("the scenario hung");
        }
    };
    (@test paused $test:ident $run:expr) => {
        #[tokio::test(start_paused = true)]
        async fn $test() {
            $run.await;
        }
    };
}
pub(crate) use scenarios;

/// Short waits, for tests on the real clock.
pub fn quick() -> RetryPolicyBuilder {
    RetryPolicy::builder().initial_delay(ms(2))
}

/// Waits of exactly 200, 400, 800, 1,600 and 3,200 ms.
pub fn exact() -> RetryPolicyBuilder {
    RetryPolicy::builder().jitter(Jitter::None)
}

pub fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

pub fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub fn request(method: Method, url: &str, body: impl Into<Body>) -> Request<Body> {
    Request::builder().method(method).uri(url).body(body.into()).unwrap()
}

pub fn get(url: &str) -> Request<Body> {
    request(Method::GET, url, "")
}

pub fn post(url: &str) -> Request<Body> {
    request(Method::POST, url, "order")
}

/// The first error of type `E` in the chain, including what `io::Error` hides from `source`.
pub fn find<'a, E: std::error::Error + 'static>(
    error: &'a (dyn std::error::Error + 'static),
) -> Option<&'a E> {
    match (
        error.downcast_ref::<reqwest_middleware::Error>(),
        error.downcast_ref::<std::io::Error>(),
    ) {
        _ if error.is::<E>() => error.downcast_ref(),
        (Some(reqwest_middleware::Error::Reqwest(inner)), _) => find(inner),
        (Some(reqwest_middleware::Error::Middleware(inner)), _) => find(inner.as_ref()),
        (_, Some(io)) => find(io.get_ref()?),
        _ => find(error.source()?),
    }
}

/// Bytes in which any misplaced run would show.
pub fn noise(seed: u64, length: usize) -> bytes::Bytes {
    let mut data = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut data);
    data.into()
}
