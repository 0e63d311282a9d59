//! One HTTP request to one service, as an operation for the loop. The layer and the middleware
//! share it, and differ only in their request and response types.

mod redirect;
mod request;
mod response;
mod service_error;

use std::task::{Context, Poll, ready};

use tower::Service;

pub use request::ResendCount;
pub use service_error::ServiceError;

pub(crate) use redirect::Watched;
#[cfg(feature = "reqwest")]
pub(crate) use request::{BodyFactory, ReqwestCopy};
pub(crate) use request::{Cloned, HttpCopy, RequestCopy};
#[cfg(feature = "reqwest")]
pub(crate) use response::Head;
pub(crate) use response::Reply;

use crate::body::ReadAhead;
use crate::driver::{Attempts, Call, Evidence, Kept, Operation};
use crate::engine::{Report, Safety, TimeoutError};
use crate::rules::{Attempt, Outcome, Target};
use redirect::RedirectWatch;

pub(crate) struct Exchange<S, C> {
    service: S,
    copy: C,
    /// Present for a request that is not safe to repeat.
    watch: Option<RedirectWatch>,
}

/// The future of a whole call. `F` is the service's future, `T` its outcome and `B` the body of its
/// response.
pub(crate) type Exchanging<S, C, F, T, B> = Attempts<Exchange<S, C>, Watched<F>, T, B>;

/// Sets a call up, and sends `request` on `service`, which must be ready. Retries are rebuilt from
/// `copy`, and use a clone of the service that is made ready each time.
pub(crate) fn begin<S, C, T, B>(
    service: &mut S,
    call: Call,
    request: C::Request,
    copy: C,
) -> Exchanging<S, C, S::Future, T, B>
where
    S: Service<C::Request> + Clone,
    C: RequestCopy,
{
    let watch = (call.safety == Safety::Once).then(RedirectWatch::new);
    let first = send::<S, C>(service, request, watch.clone());
    Attempts::new(Exchange { service: service.clone(), copy, watch }, call, Some(first))
}

/// The outcome for the caller. A response carries the report if the call retried or gave up.
pub(crate) fn finish<R: Reply, E>((mut outcome, report): (Result<R, E>, Report)) -> Result<R, E> {
    if let (true, Ok(response)) = (report.is_eventful(), &mut outcome) {
        let inner = response.extensions().get().copied();
        response.extensions_mut().insert(report.or_inner(inner));
    }
    outcome
}

fn send<S: Service<C::Request>, C: RequestCopy>(
    service: &mut S,
    mut request: C::Request,
    watch: Option<RedirectWatch>,
) -> Watched<S::Future> {
    if let Some(watch) = &watch {
        C::plant_witness(&mut request, watch);
    }
    Watched::new(service.call(request), watch)
}

impl<S, C> Operation for Exchange<S, C>
where
    S: Service<C::Request, Response: Reply, Error: Into<C::Error>>,
    C: RequestCopy,
{
    type Attempt = Watched<S::Future>;
    type Value = S::Response;
    type Error = C::Error;
    type Body = <S::Response as Reply>::Body;

    fn target(&self) -> Option<Target<'_>> {
        Some(self.copy.target())
    }

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), C::Error>> {
        // The body comes first, so that no permit is held while it is made.
        ready!(self.copy.poll_body(cx))?;
        self.service.poll_ready(cx).map_err(Into::into)
    }

    fn start(&mut self, resend_count: u32) -> Self::Attempt {
        self.watch = self.watch.take().map(|_| RedirectWatch::new());
        send::<S, C>(&mut self.service, self.copy.rebuild(resend_count), self.watch.clone())
    }

    fn own_error(&self, error: TimeoutError) -> C::Error {
        self.copy.own_error(error)
    }

    fn describe<'a>(&self, outcome: &'a Result<S::Response, C::Error>) -> Option<Outcome<'a>> {
        Some(match outcome {
            Ok(response) => response.outcome(),
            Err(error) => Outcome::Error(Some(error.as_error())),
        })
    }

    fn evidence(&self, outcome: &Result<S::Response, C::Error>, attempt: &Attempt<'_>) -> Evidence {
        let response = outcome.as_ref().ok();
        let redirected = self.watch.as_ref().is_some_and(RedirectWatch::may_have_redirected)
            || response.is_some_and(|response| response.came_from_elsewhere(self.copy.target()));
        Evidence {
            refused: attempt.cause().is_unprocessed() && !redirected,
            body_lost: !self.copy.is_replayable(),
            inner_report: response.and_then(|response| response.extensions().get().copied()),
        }
    }

    fn reclaim_body(&mut self) -> bool {
        self.copy.reclaim_body()
    }

    fn keep(&self, response: S::Response) -> (S::Response, Kept<Self::Body>) {
        response.keep()
    }

    fn discard(&mut self, outcome: Result<S::Response, C::Error>) -> Option<ReadAhead<Self::Body>> {
        ReadAhead::draining(outcome.ok()?.into_body())
    }
}
