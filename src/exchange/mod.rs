//! One HTTP request to one service, as an operation for the loop. The layer and the middleware
//! share it, and differ only in their request and response types.

pub(crate) mod redirect;
pub(crate) mod request;
pub(crate) mod response;
mod service_error;

use std::mem;
use std::task::{Context, Poll, ready};

use http::Method;
use tower::{BoxError, Service};

pub use request::ResendCount;
pub use service_error::ServiceError;

pub(crate) use request::{Cloned, HttpCopy, RequestCopy};
#[cfg(feature = "reqwest")]
pub(crate) use request::{OwnError, ReqwestCopy};
pub(crate) use response::Reply;
#[cfg(feature = "reqwest")]
pub(crate) use response::reqwest::{ReqwestBody, read_reqwest_bodies};

use crate::body::{ReadAhead, ReadBodies};
use crate::driver::{Attempts, Call, Evidence, Kept, Operation, Unready};
use crate::engine::{Report, Safety};
use crate::platform::local_port;
use crate::rules::{Outcome, Refusal, Target};
use redirect::{Claim, Watch, Watched};

/// `C` copies the request `R`, and `B` is the body of the response.
pub(crate) struct Exchange<S, R, C, B> {
    service: S,
    /// The caller's own request, while it waits for its turn.
    original: Option<Box<R>>,
    copy: C,
    watches: Watches,
    /// Absent if a body of type `B` cannot be made again once it has been read.
    read_bodies: Option<ReadBodies<B>>,
}

#[derive(Default)]
struct Watches {
    is_write: bool,
    latest: Option<Watch>,
    /// That of a loop around this one, which is sending the same request.
    outer: Option<Watch>,
}

/// The future of a whole call. `F` is the service's future, and `T` the call's outcome.
pub(crate) type Exchanging<S, R, C, B, F, T> = Attempts<Exchange<S, R, C, B>, Watched<F>, T, B>;

/// Sets a call up. `request` is sent on `service`, which must be ready, unless the call is paced.
/// Every other attempt uses a clone of the service, which is made ready each time.
#[inline(always)]
pub(crate) fn begin<S, C, B, T>(
    service: &mut S,
    mut call: Call,
    request: C::Request,
    copy: C,
    read_bodies: Option<ReadBodies<B>>,
) -> Exchanging<S, C::Request, C, B, S::Future, T>
where
    S: Service<C::Request> + Clone,
    C: RequestCopy,
{
    let mut watches = Watches { is_write: call.safety != Safety::Harmless, ..Watches::default() };
    let (first, original) = if call.approach(copy.target()) {
        (Some(watches.send::<S, C>(service, request)), None)
    } else {
        // Dropping the instance that was made ready frees any permit that it holds.
        drop(mem::replace(service, service.clone()));
        (None, Some(Box::new(request)))
    };
    Attempts::new(
        Exchange { service: service.clone(), original, copy, watches, read_bodies },
        call,
        first,
    )
}

/// The outcome for the caller. A response carries the report if the call retried or gave up.
#[inline(always)]
pub(crate) fn finish<R: Reply, E>((mut outcome, report): (Result<R, E>, Report)) -> Result<R, E> {
    if report.is_eventful() {
        attach(report, &mut outcome);
    }
    outcome
}

#[cold]
fn attach<R: Reply, E>(report: Report, outcome: &mut Result<R, E>) {
    if let Ok(Some(extensions)) = outcome.as_mut().map(R::extensions_mut) {
        let inner = extensions.get().copied();
        extensions.insert(report.or_inner(inner));
    }
}

impl Watches {
    #[inline(always)]
    fn send<S: Service<C::Request>, C: RequestCopy>(
        &mut self,
        service: &mut S,
        mut request: C::Request,
    ) -> Watched<S::Future> {
        if self.is_write {
            let (watch, outer) = C::watch(&mut request);
            outer.iter().for_each(|outer| outer.count_inner_send(1));
            (self.latest, self.outer) = (Some(watch), outer);
        }
        Watched::new(service.call(request), self.latest.clone())
    }
}

impl<S, C, B> Operation for Exchange<S, C::Request, C, B>
where
    S: Service<C::Request, Response: Reply<Body = B>, Error: Into<C::Error>>,
    C: RequestCopy<Error: ServiceError>,
    B: http_body::Body,
{
    type Attempt = Watched<S::Future>;
    type Value = S::Response;
    type Error = C::Error;
    type Body = B;

    #[inline]
    fn target(&self) -> Option<Target<'_>> {
        Some(self.copy.target())
    }

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Unready<C::Error>>> {
        // The body comes first, so that no permit is held while it is made.
        if self.original.is_none() {
            ready!(self.copy.poll_body(cx)).map_err(|error| Unready { error, body_lost: true })?;
        }
        self.service
            .poll_ready(cx)
            .map_err(|error| Unready { error: error.into(), body_lost: false })
    }

    fn start(&mut self, resend_count: u32) -> Self::Attempt {
        let request =
            self.original.take().map_or_else(|| self.copy.rebuild(resend_count), |it| *it);
        self.watches.send::<S, C>(&mut self.service, request)
    }

    fn own_error(&self, error: BoxError) -> C::Error {
        self.copy.own_error(error)
    }

    #[inline]
    fn describe<'a>(&self, outcome: &'a Result<S::Response, C::Error>) -> Option<Outcome<'a>> {
        Some(match outcome {
            Ok(response) => response.outcome(),
            Err(error) => Outcome::Error(Some(error.as_error())),
        })
    }

    fn evidence(&self, outcome: &Result<S::Response, C::Error>, rejected: bool) -> Evidence {
        let target = self.copy.target();
        let refusal = self.describe(outcome).and_then(Outcome::refusal);
        let refusal = refusal.or(rejected.then_some(Refusal::TurnedAway)).filter(|refusal| {
            self.watches.latest.as_ref().is_none_or(|watch| {
                watch.vouches_for(&Claim {
                    refusal: *refusal,
                    source: match outcome {
                        Ok(response) => response.source(target),
                        Err(error) => response::source_of_error(error.as_error(), target),
                    },
                    is_post: target.method == Method::POST,
                    stream_polled: self.copy.was_stream_polled(),
                })
            })
        });
        if let (Some(_), Some(outer)) = (refusal, &self.watches.outer) {
            outer.count_inner_send(-1);
        }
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

    fn keep(&self, response: S::Response) -> (S::Response, Kept<B>) {
        response::keep(response, self.read_bodies)
    }

    fn discard(
        &mut self,
        outcome: Result<S::Response, C::Error>,
        reuse_connection: bool,
    ) -> Option<ReadAhead<B>> {
        if !reuse_connection {
            let port = outcome.as_ref().ok().and_then(|it| local_port(it.extensions()?));
            self.copy.shun_connection(port);
            return None;
        }
        ReadAhead::draining(outcome.ok()?.into_body())
    }
}
