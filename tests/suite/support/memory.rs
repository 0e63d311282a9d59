//! A service with no sockets, for tests on the paused clock.

use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use futures_util::future::{BoxFuture, FutureExt};
use http::{Request, Response};
use reqwest::Body;
use tokio::time::Instant;
use tower::{BoxError, Service};

type Answer = Result<Response<Body>, BoxError>;

#[derive(Clone)]
pub struct Memory {
    handler: Arc<dyn Fn(usize, Request<Body>) -> BoxFuture<'static, Answer> + Send + Sync>,
    epoch: Instant,
    arrivals: Arc<Mutex<Vec<u64>>>,
}

impl Memory {
    /// `handler` is given the number of earlier requests.
    pub fn new<F>(handler: impl Fn(usize, Request<Body>) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Answer> + Send + 'static,
    {
        let handler = Arc::new(move |earlier, request| handler(earlier, request).boxed());
        Self { handler, epoch: Instant::now(), arrivals: Arc::default() }
    }

    /// Answers with each status in turn, and then repeats the last.
    pub fn statuses(statuses: &[u16]) -> Self {
        let statuses = statuses.to_vec();
        Self::new(move |earlier, _| {
            std::future::ready(reply(statuses[earlier.min(statuses.len() - 1)]))
        })
    }

    /// Keeps each request, as a real client does, and never answers.
    pub fn hanging() -> Self {
        Self::new(|_, request| async move {
            let _request = request;
            std::future::pending().await
        })
    }

    /// When each request came, in milliseconds.
    pub fn arrivals(&self) -> Vec<u64> {
        self.arrivals.lock().unwrap().clone()
    }

    pub fn count(&self) -> usize {
        self.arrivals.lock().unwrap().len()
    }

    /// Milliseconds since the service was made.
    pub fn clock(&self) -> u64 {
        self.epoch.elapsed().as_millis() as u64
    }
}

impl Service<Request<Body>> for Memory {
    type Response = Response<Body>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Answer>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let mut arrivals = self.arrivals.lock().unwrap();
        arrivals.push(self.clock());
        (self.handler)(arrivals.len() - 1, request)
    }
}

/// A response whose body is its status.
pub fn reply(status: u16) -> Answer {
    reply_with(status, &[])
}

pub fn reply_with(status: u16, headers: &[(&str, &str)]) -> Answer {
    let response =
        headers.iter().fold(Response::builder().status(status), |response, (name, value)| {
            response.header(*name, value.as_bytes())
        });
    Ok(response.body(status.to_string().into())?)
}
