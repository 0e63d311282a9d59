//! The calls whose cost is counted and timed.

use std::fmt;

use http::Method;
use http_backoff::RetryPolicy;
use tracing::subscriber::DefaultGuard;

use super::clients::{Client, Interface, Retrier, client};
use super::shape::{GET, Headers, Shape};

#[derive(Clone)]
pub struct Case {
    pub name: &'static str,
    pub interface: Interface,
    pub retrier: Retrier,
    shape: Shape,
}

const LOGGED: &str = "two 503s, logged";

/// One row for each shape and interface: no retries, ours, and then the peers.
pub fn rows() -> Vec<Vec<Case>> {
    use Interface::{Layer, Middleware, ReqwestLayer, Run, StreamingLayer};
    let (main, all) = (&[Layer, Middleware][..], &[Layer, Middleware, ReqwestLayer][..]);
    let with = |headers| Shape { headers, ..GET };
    let sending = |method, body_bytes| Shape { method, body_bytes, ..GET };
    let shapes = [
        ("GET, no headers", with(Headers::Fresh(0)), all),
        ("GET, 8 fresh headers", GET, all),
        ("GET, 32 fresh headers", with(Headers::Fresh(32)), all),
        ("GET, 8 fresh values, constant names", with(Headers::FreshValues(8)), main),
        ("GET, 8 static headers", with(Headers::Static(8)), main),
        ("GET, 32 static headers", with(Headers::Static(32)), main),
        ("GET, 8 shared headers", with(Headers::Shared(8)), main),
        ("GET, 32 shared headers", with(Headers::Shared(32)), main),
        ("GET, 2 fresh headers", with(Headers::Fresh(2)), main),
        ("GET, 100 fresh headers", with(Headers::Fresh(100)), main),
        ("GET, 5 headers with a 2 KiB token", with(Headers::WithToken(5)), main),
        ("PUT, 1 KiB", sending(Method::PUT, 1024), &[Layer, Middleware, StreamingLayer][..]),
        ("PUT, 16 MiB", sending(Method::PUT, 16 << 20), main),
        ("POST, 1 KiB", sending(Method::POST, 1024), all),
        ("deadline set", Shape { deadline: true, ..GET }, &[Layer, Middleware, Run][..]),
        ("success", GET, &[Run][..]),
        ("two 503s", Shape { failures: 2, ..GET }, &[Layer, Middleware, Run][..]),
        (LOGGED, Shape { failures: 2, ..GET }, &[Middleware][..]),
    ];
    let mut rows = Vec::new();
    for (name, shape, interfaces) in shapes {
        for &interface in interfaces {
            let retriers = [Retrier::Bare, Retrier::Ours].iter().chain(interface.peers());
            rows.push(
                retriers
                    .map(|&retrier| Case { name, interface, retrier, shape: shape.clone() })
                    .collect(),
            );
        }
    }
    rows
}

impl Case {
    /// The guard keeps a subscriber that formats every event, if the case has one.
    pub fn client(&self) -> (Box<dyn Client>, Option<DefaultGuard>) {
        let subscribe = || {
            tracing::subscriber::set_default(
                tracing_subscriber::fmt().with_writer(std::io::sink).finish(),
            )
        };
        (
            client(self.interface, self.retrier, &self.shape, RetryPolicy::builder()),
            (self.name == LOGGED).then(subscribe),
        )
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} / {:?} / {:?}", self.name, self.interface, self.retrier)
    }
}
