//! One HTTP request to one service, as an operation for the loop. The layer and the middleware
//! share it, and differ only in their request and response types.

mod error;
mod redirect;
mod request;
mod response;
mod transport;

use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tower::Service;

pub use request::ResendCount;

pub(crate) use error::ServiceError;
#[cfg(feature = "reqwest")]
pub(crate) use request::{BodyFactory, Receipt, ReqwestCopy};
pub(crate) use request::{Cloned, HttpCopy, RequestCopy};
#[cfg(feature = "reqwest")]
pub(crate) use response::{Head, KeptResponse};

use crate::body::Drain;
use crate::driver::{Attempts, Call, Ending, Holding, Operation, Restart};
use crate::engine::{Report, TimeoutError};
use crate::policy::RetryPolicy;
use crate::rules::{Attempt, Outcome};
use redirect::RedirectWatch;
use response::Reply;
#[cfg(feature = "reqwest")]
pub(crate) use transport::Chain;
use transport::Transport;

/// `K` and `B` are the response's [`Reply::Kept`] and [`Reply::Body`].
pub struct Exchange<S, R, K, B, E> {
    service: S,
    request: R,
    /// Present for a request that is not safe to repeat.
    watch: Option<RedirectWatch>,
    aside: Aside<K, B, E>,
}

#[cfg(feature = "reqwest")]
pub(crate) type ReqwestExchange<S, E> = Exchange<S, ReqwestCopy, KeptResponse, reqwest::Body, E>;

enum Aside<K, B, E> {
    Nothing,
    Draining(Drain<B>),
    Response(Box<K>),
    Error(E),
}

impl<S, R: RequestCopy, K, B, E> Exchange<S, R, K, B, E> {
    #[cfg(feature = "reqwest")]
    #[inline(always)]
    pub(crate) fn new(service: S, repeatable: bool, copy: R) -> Self {
        let watch = (!repeatable).then(RedirectWatch::new);
        Self { service, request: copy, watch, aside: Aside::Nothing }
    }

    /// Sends `first` on `service`, which must be ready. Retries use a clone, made ready each time.
    #[inline(always)]
    pub(crate) fn begin(
        service: &mut S,
        policy: RetryPolicy,
        repeatable: bool,
        first: R::Request,
        copy: R,
    ) -> Attempts<Self, S::Future>
    where
        S: Service<R::Request> + Clone,
    {
        // The exchange is large, so it is put together last, where it will stay.
        let (call, mut watch) = (Call::new(policy), (!repeatable).then(RedirectWatch::new));
        let attempt = send_watched::<R, _>(&mut watch, first, |request| service.call(request));
        let service = service.clone();
        Attempts::new(Self { service, request: copy, watch, aside: Aside::Nothing }, call, attempt)
    }

    #[inline(always)]
    pub(crate) fn send<A>(
        &mut self,
        request: R::Request,
        call: impl FnOnce(&mut S, R::Request) -> A,
    ) -> A {
        send_watched::<R, _>(&mut self.watch, request, |request| call(&mut self.service, request))
    }

    pub(crate) fn next_request(&mut self, resend_count: u32) -> R::Request {
        self.watch = self.watch.take().map(|_| RedirectWatch::new());
        self.request.rebuild(resend_count)
    }
}

#[inline(always)]
fn send_watched<R: RequestCopy, A>(
    watch: &mut Option<RedirectWatch>,
    mut request: R::Request,
    call: impl FnOnce(R::Request) -> A,
) -> A {
    if let Some(watch) = watch {
        R::plant_witness(&mut request, watch);
    }
    let attempt = call(request);
    if let Some(watch) = watch {
        watch.arm();
    }
    attempt
}

impl<S, R, K, B, E> Restart for Exchange<S, R, K, B, E>
where
    Self: Operation<Raw = Result<S::Response, S::Error>>,
    S: Service<R::Request>,
    R: RequestCopy,
{
    type Attempt = S::Future;

    fn start(&mut self, resend_count: u32) -> S::Future {
        let request = self.next_request(resend_count);
        self.send(request, S::call)
    }
}

impl<S, R, K, B, E> Operation for Exchange<S, R, K, B, E>
where
    S: Transport<R::Request, Response: Reply<Kept = K, Body = B>, Error: Into<E>>,
    R: RequestCopy<Error: Into<E>>,
    B: http_body::Body,
    E: ServiceError,
{
    type Raw = Result<S::Response, S::Error>;
    type Outcome = Result<S::Response, E>;
    type Output = Self::Outcome;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Self::Outcome>> {
        // The body comes first, so that no permit is held while it is made.
        ready!(self.request.poll_body(cx)).map_err(|error| Err(error.into()))?;
        self.service.poll_ready(cx).map_err(|error| Err(error.into()))
    }

    #[inline]
    fn poll_attempt(
        &mut self,
        attempt: Pin<&mut impl Future<Output = Self::Raw>>,
        cx: &mut Context<'_>,
    ) -> Poll<Self::Outcome> {
        let polled = match &self.watch {
            None => attempt.poll(cx),
            Some(watch) => watch.poll(attempt, cx),
        };
        polled.map_err(Into::into)
    }

    fn timed_out(&self, error: TimeoutError) -> Self::Outcome {
        Err(self.request.timeout_error(error).into())
    }

    #[inline]
    fn inspect<'a>(&'a self, outcome: &'a Self::Outcome, number: u32) -> Option<Attempt<'a>> {
        let outcome = match outcome {
            Ok(response) => response.outcome(),
            Err(error) => Outcome::Error(Some(error.as_error())),
        };
        Some(Attempt::new(number, Some(self.request.target()), outcome))
    }

    fn inner_report(&self, outcome: &Self::Outcome) -> Option<Report> {
        outcome.as_ref().ok()?.extensions().get().copied()
    }

    #[inline]
    fn is_write(&self) -> bool {
        self.watch.is_some()
    }

    fn was_redirected(&self, outcome: &Self::Outcome) -> bool {
        self.watch.as_ref().is_some_and(RedirectWatch::may_have_redirected)
            || outcome
                .as_ref()
                .is_ok_and(|response| response.came_from_elsewhere(self.request.target()))
    }

    fn is_replayable(&self) -> bool {
        self.request.is_replayable()
    }

    fn reclaim(&mut self) -> bool {
        self.request.reclaim()
    }

    fn set_aside(&mut self, outcome: Self::Outcome, keep: bool) {
        self.aside = match outcome {
            Ok(response) if keep => Aside::Response(Box::new(response.keep())),
            Ok(response) => {
                Drain::new(response.into_body()).map_or(Aside::Nothing, Aside::Draining)
            }
            Err(error) if keep => Aside::Error(error),
            Err(_) => Aside::Nothing,
        };
    }

    fn poll_aside(&mut self, cx: &mut Context<'_>) -> Holding {
        match &mut self.aside {
            Aside::Response(kept) => return S::Response::poll_kept(kept, cx),
            Aside::Draining(drain) => {
                if drain.poll(cx).is_ready() {
                    self.release();
                }
            }
            Aside::Nothing | Aside::Error(_) => {}
        }
        Holding::Memory
    }

    fn take_back(&mut self) -> Option<Self::Outcome> {
        match mem::replace(&mut self.aside, Aside::Nothing) {
            Aside::Response(kept) => Some(Ok(Reply::restore(*kept))),
            Aside::Error(error) => Some(Err(error)),
            Aside::Nothing | Aside::Draining(_) => None,
        }
    }

    fn release(&mut self) {
        self.aside = Aside::Nothing;
    }

    #[inline]
    fn finish(&mut self, mut outcome: Self::Outcome, ending: Ending<'_>) -> Self::Outcome {
        self.request.conclude(ending);
        if let (true, Ok(response)) = (ending.is_eventful(), &mut outcome) {
            attach_report(response.extensions_mut(), ending);
        }
        outcome
    }
}

#[cold]
fn attach_report(extensions: &mut http::Extensions, ending: Ending<'_>) {
    extensions.insert(ending.report().or_inner(extensions.get().copied()));
}
