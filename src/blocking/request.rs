//! A request on reqwest's blocking client, as an operation for the loop.

use std::future::{Ready, ready};
use std::time::Instant;

use http::Extensions;
use reqwest::blocking::{self, Client, Request, RequestBuilder, Response};
use reqwest::{Body, Error, Result};
use tower::BoxError;

use crate::driver::park::block_on;
use crate::driver::{Attempts, Call, Clock, Evidence, Kept, Operation};
use crate::engine::Safety;
use crate::exchange::request::io_error;
use crate::exchange::request::reqwest::reqwest_error;
use crate::exchange::{self, Reply};
use crate::policy::RetryPolicy;
use crate::rules::{Address, Conditions, Outcome, Target};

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
        let mut template = request?;
        let stream = template.body_mut().take_if(|body| body.as_bytes().is_none());
        let target = target_of(&template);
        let safety = policy.safety(target, template.headers(), &Extensions::new(), false);
        let mut call = Call::on(Clock::Thread, policy.clone(), safety);
        let begins_now = call.approach(target);

        let mut sending = Sending {
            client,
            template,
            has_stream: stream.is_some(),
            stream,
            safety,
            cutoff: None,
        };
        sending.cut_off_at(call.cutoff().map(|(at, _)| at));
        let attempts = if begins_now {
            let first = sending.start(0);
            Attempts::new(sending, call, Some(first))
        } else {
            Attempts::paced(sending, call)
        };
        exchange::finish(block_on(attempts))
    }
}

struct Sending {
    client: Client,
    /// The request, less a body that cannot be cloned.
    template: Request,
    /// That body, until the first attempt takes it.
    stream: Option<blocking::Body>,
    has_stream: bool,
    safety: Safety,
    cutoff: Option<Instant>,
}

fn target_of(request: &Request) -> Target<'_> {
    Target { method: request.method(), address: Address::Url(request.url()) }
}

impl Operation for Sending {
    type Attempt = Ready<Result<Response>>;
    type Value = Response;
    type Error = Error;
    type Body = Body;

    fn target(&self) -> Option<Target<'_>> {
        Some(target_of(&self.template))
    }

    fn cut_off_at(&mut self, when: Option<Instant>) {
        self.cutoff = when;
    }

    fn start(&mut self, _resend_count: u32) -> Self::Attempt {
        let mut request = self.template.try_clone().expect("only a stream cannot be cloned");
        if let Some(stream) = self.stream.take() {
            *request.body_mut() = Some(stream);
        }
        let time_left = self.cutoff.map(|at| at.saturating_duration_since(Instant::now()));
        *request.timeout_mut() = request.timeout().copied().into_iter().chain(time_left).min();
        ready(self.client.execute(request))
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
        let names = self.template.headers().keys().map(|name| name.as_str().as_bytes());
        Evidence {
            refused: is_refusal && self.safety == Safety::Harmless,
            body_lost: self.has_stream,
            conditions: Conditions::of(names),
            inner_report: None,
        }
    }

    fn keep(&self, response: Response) -> (Response, Kept<Body>) {
        exchange::response::keep(response, exchange::read_reqwest_bodies())
    }
}
