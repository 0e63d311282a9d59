//! One HTTP request to one service, as an operation for the loop. The layer and the middleware
//! share it, and differ only in their request and response types.

pub(crate) mod redirect;
pub(crate) mod request;
pub(crate) mod response;
mod service_error;
mod watches;

use std::task::{Context, Poll};

use http::Method;
use http_body::Body;
use tower::BoxError;

pub use request::ResendCount;
pub use service_error::ServiceError;

pub(crate) use request::{Cloned, HttpCopy, RequestCopy};
#[cfg(feature = "reqwest")]
pub(crate) use request::{OwnError, ReqwestCopy};
pub(crate) use response::Reply;
#[cfg(feature = "reqwest")]
pub(crate) use response::reqwest::read_reqwest_bodies;

use crate::body::{ReadAhead, ReadBodies};
use crate::driver::{Attempts, Beginning, Call, Evidence, Kept, Operation, Unready};
use crate::engine::Report;
use crate::platform::local_port;
use crate::rules::{Outcome, Refusal, Target};
use redirect::{Claim, Watched};
use watches::Watches;

/// `C` copies the request, and `R` is the response.
pub(crate) struct Exchange<C, R: Reply> {
    copy: C,
    /// Those of the latest attempt.
    watches: Watches,
    /// Absent if the response's body cannot be made again once it has been read.
    read_bodies: Option<ReadBodies<R::Body>>,
}

/// The loop for an exchange whose error is `E`.
pub(crate) type Exchanging<C, R, E> = Attempts<Exchange<C, R>, Result<R, E>, <R as Reply>::Body>;

impl<C: RequestCopy<Error: ServiceError>, R: Reply<Body: Body>> Exchanging<C, R, C::Error> {
    /// Sets a call up. Unless it is paced, it is then at its first attempt.
    pub(crate) fn begin(call: Call, copy: C, read_bodies: Option<ReadBodies<R::Body>>) -> Self {
        let exchange = Exchange { copy, watches: Watches::default(), read_bodies };
        Self::new(exchange, call, Beginning::Attempt)
    }

    /// Starts an attempt on the service `S`, under a new watch if the request needs one.
    #[inline(always)]
    pub(crate) fn send<S, F>(
        &mut self,
        mut request: C::Request,
        start: impl FnOnce(C::Request) -> F,
    ) -> Watched<F> {
        self.operation.watches = Watches::plant::<C, S>(&mut request, self.call.safety);
        self.operation.watches.around(start(request))
    }

    pub(crate) fn rebuild(&mut self) -> C::Request {
        self.operation.copy.rebuild(self.call.resend_count())
    }
}

impl<C: RequestCopy, R: Reply> Exchange<C, R> {
    /// Makes the next attempt's body, if that takes time.
    pub(crate) fn poll_body(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Unready<C::Error>>> {
        self.copy.poll_body(cx).map_err(|error| Unready { error, body_lost: true })
    }
}

/// A response carries the report if the call retried or gave up.
pub(crate) fn attach_report<R: Reply, E>(outcome: &mut Result<R, E>, report: Report) {
    if report.is_eventful()
        && let Ok(Some(extensions)) = outcome.as_mut().map(R::extensions_mut)
    {
        let inner = extensions.get().copied();
        extensions.insert(report.or_inner(inner));
    }
}

impl<C: RequestCopy<Error: ServiceError>, R: Reply<Body: Body>> Operation for Exchange<C, R> {
    type Value = R;
    type Error = C::Error;
    type Body = R::Body;

    fn target(&self) -> Option<Target<'_>> {
        Some(self.copy.target())
    }

    fn own_error(&self, error: BoxError) -> C::Error {
        self.copy.own_error(error)
    }

    fn describe<'a>(&self, outcome: &'a Result<R, C::Error>) -> Option<Outcome<'a>> {
        Some(match outcome {
            Ok(response) => response.outcome(),
            Err(error) => Outcome::Error(Some(error.as_error())),
        })
    }

    fn evidence(&self, outcome: &Result<R, C::Error>, rejected: bool) -> Evidence {
        let target = self.copy.target();
        let refusal = self.describe(outcome).and_then(Outcome::refusal);
        let refusal = refusal.or(rejected.then_some(Refusal::TurnedAway)).filter(|refusal| {
            self.watches.confirm(&Claim {
                refusal: *refusal,
                source: match outcome {
                    Ok(response) => response.source(target),
                    Err(error) => response::source_of_error(error.as_error(), target),
                },
                is_post: target.method == Method::POST,
                stream_polled: self.copy.was_stream_polled(),
            })
        });
        Evidence {
            refused: refusal.is_some(),
            body_lost: refusal != Some(Refusal::Unsent) && !self.copy.is_replayable(),
            conditions: self.copy.conditions(),
            inner_report: outcome.as_ref().ok().and_then(|it| it.extensions()?.get().copied()),
        }
    }

    fn reclaim_body(&mut self) -> bool {
        self.copy.reclaim_body()
    }

    fn keep(&self, response: R) -> (R, Kept<R::Body>) {
        response::keep(response, self.read_bodies)
    }

    fn discard(
        &mut self,
        outcome: Result<R, C::Error>,
        reuse_connection: bool,
    ) -> Option<ReadAhead<R::Body>> {
        if !reuse_connection {
            let port = outcome.as_ref().ok().and_then(|it| local_port(it.extensions()?));
            self.copy.shun_connection(port);
            return None;
        }
        ReadAhead::draining(outcome.ok()?.into_body())
    }
}
