//! A request on reqwest's blocking client, as an operation for the loop.

use std::future::ready;
use std::mem;
use std::time::Instant;

use reqwest::blocking::{Client, Request, RequestBuilder, Response};
use reqwest::{Body, Error, Result};
use tower::BoxError;

use crate::driver::park::block_on;
use crate::driver::{Attempts, Beginning, Call, Clock, Evidence, Kept, Operation};
use crate::engine::Safety;
use crate::exchange::request::headers::FlatHeaders;
use crate::exchange::request::io_error;
use crate::exchange::request::reqwest::reqwest_error;
use crate::exchange::{self, Reply};
use crate::policy::RetryPolicy;
use crate::rules::{Address, Outcome, Target};

/// Retries for reqwest's blocking client.
///
/// Needs the `blocking` and `reqwest` features.
///
/// ```no_run
/// use http_backoff::{BlockingRetryExt, RetryPolicy};
///
/// let (client, policy) = (reqwest::blocking::Client::new(), RetryPolicy::default());
/// let page = client.get("http://localhost:8080/").send_retrying(&policy)?.text()?;
/// # Ok::<_, reqwest::Error>(())
/// ```
pub trait BlockingRetryExt {
    /// Sends the request, and retries transient failures, sleeping on this thread in between. If it
    /// retried or gave up, the response has a [`Report`](crate::Report) in its extensions.
    ///
    /// A write that is not idempotent is sent once, even if it meets a 429 or a refused connection,
    /// since this client does not show whether it was redirected first. So is a body that comes
    /// from a reader, a file or a multipart form.
    ///
    /// The policy's `attempt_timeout` and `deadline` become each attempt's
    /// [`timeout`](RequestBuilder::timeout), unless the request has a shorter one. That **replaces
    /// the client's timeout, and also covers the reading of the response's body**.
    ///
    /// # Errors
    ///
    /// The last attempt's error, or a timeout if a limit ran out before an attempt could start.
    fn send_retrying(self, policy: &RetryPolicy) -> Result<Response>;
}

impl BlockingRetryExt for RequestBuilder {
    fn send_retrying(self, policy: &RetryPolicy) -> Result<Response> {
        let (client, request) = self.build_split();
        let request = request?;
        let target = target_of(&request);
        let safety = policy.safety(target, request.headers(), None);
        let call = Call::for_request(Clock::Thread, policy.clone(), safety, Some(target), None);
        let sending = Sending::new(client, request, safety);
        let mut attempts = Attempts::new(sending, call, Beginning::Attempt);
        let mut outcome = block_on(attempts.run(|sending, call| ready(sending.send(call))));
        exchange::attach_report(&mut outcome, attempts.call.report());
        outcome
    }
}

struct Sending {
    client: Client,
    /// The caller's own request, until the first attempt takes it.
    original: Option<Request>,
    /// All but the headers and a streamed body.
    template: Request,
    headers: FlatHeaders,
    has_stream: bool,
    safety: Safety,
}

impl Sending {
    fn new(client: Client, mut request: Request, safety: Safety) -> Self {
        // The headers are taken out, since a flat copy is cheaper than their clone.
        let map = mem::take(request.headers_mut());
        let (clone, headers) = (request.try_clone(), FlatHeaders::new(&map));
        *request.headers_mut() = map;
        let has_stream = clone.is_none();
        let template =
            clone.unwrap_or_else(|| Request::new(request.method().clone(), request.url().clone()));
        Self { client, original: Some(request), template, headers, has_stream, safety }
    }

    /// A send that blocks cannot be dropped at a time limit, so the client is told the limit.
    fn send(&mut self, call: &Call) -> Result<Response> {
        let mut request = self.original.take().unwrap_or_else(|| self.rebuild());
        if let Some((cutoff, _)) = call.cutoff() {
            let left = cutoff.saturating_duration_since(Instant::now());
            *request.timeout_mut() = Some(request.timeout().map_or(left, |own| left.min(*own)));
        }
        self.client.execute(request)
    }

    fn rebuild(&self) -> Request {
        let mut request = self.template.try_clone().expect("the template has no stream");
        *request.headers_mut() = self.headers.to_map();
        request
    }
}

fn target_of(request: &Request) -> Target<'_> {
    Target { method: request.method(), address: Address::Url(request.url()) }
}

impl Operation for Sending {
    type Value = Response;
    type Error = Error;
    type Body = Body;

    fn target(&self) -> Option<Target<'_>> {
        Some(target_of(&self.template))
    }

    fn own_error(&self, error: BoxError) -> Error {
        reqwest_error(io_error(error), self.template.url())
    }

    fn describe<'a>(&self, outcome: &'a Result<Response>) -> Option<Outcome<'a>> {
        Some(outcome.as_ref().map_or_else(|error| Outcome::Error(Some(error)), Reply::outcome))
    }

    /// The client sends from a thread of its own, where no redirect can be seen. So a refusal of a
    /// write may be that of a later hop, after the first has acted.
    fn evidence(&self, outcome: &Result<Response>, rejected: bool) -> Evidence {
        let is_refusal = rejected || self.describe(outcome).and_then(Outcome::refusal).is_some();
        Evidence {
            refused: is_refusal && self.safety == Safety::Harmless,
            body_lost: self.has_stream,
            conditions: self.headers.conditions(),
            inner_report: None,
        }
    }

    fn keep(&self, response: Response) -> (Response, Kept<Body>) {
        exchange::response::keep(response, exchange::read_reqwest_bodies())
    }
}
