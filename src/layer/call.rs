//! One call to a tower service.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use http_body::Body;
use tower::Service;

use crate::body::ReadBodies;
use crate::driver::{Call, Unready};
use crate::exchange::redirect::Watched;
use crate::exchange::{self, Exchange, Exchanging, Reply, RequestCopy, ServiceError};

pin_project_lite::pin_project! {
    /// `F` is the future of the service `S`, `R` its request, and `L` the loop.
    pub(super) struct ServiceCall<S, F, R, L> {
        #[pin]
        attempt: Option<Watched<F>>,
        service: S,
        // The caller's own request, while it waits for its turn.
        original: Option<Box<R>>,
        attempts: L,
    }
}

impl<S, C> ServiceCall<S, S::Future, C::Request, Exchanging<C, S::Response, C::Error>>
where
    S: Service<C::Request, Response: Reply<Body: Body>, Error: Into<C::Error>>,
    C: RequestCopy<Error: ServiceError>,
{
    /// `request` is sent on `service`, which must be ready, unless the call is paced. Every other
    /// attempt uses a clone of the service, which is made ready each time.
    #[inline(always)]
    pub(super) fn new(
        service: &mut S,
        request: C::Request,
        call: Call,
        copy: C,
        read_bodies: Option<ReadBodies<<S::Response as Reply>::Body>>,
    ) -> Self
    where
        S: Clone,
    {
        let mut attempts = Exchanging::begin(call, copy, read_bodies);
        let (attempt, original) = if attempts.is_sending() {
            (Some(attempts.send::<S, _>(request, |request| service.call(request))), None)
        } else {
            // Dropping the instance that was made ready frees any permit that it holds.
            *service = service.clone();
            (None, Some(Box::new(request)))
        };
        Self { attempt, service: service.clone(), original, attempts }
    }

    #[inline(always)]
    pub(super) fn poll(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<S::Response, C::Error>> {
        let mut this = self.project();
        loop {
            // The body comes first, so that no permit is held while it is made.
            let poll_ready = |exchange: &mut Exchange<C, _>, cx: &mut Context<'_>| {
                ready!(exchange.poll_body(cx))?;
                let polled = this.service.poll_ready(cx);
                polled.map_err(|error| Unready { error: error.into(), body_lost: false })
            };
            if let Some(mut outcome) =
                ready!(this.attempts.poll(this.attempt.as_mut(), poll_ready, cx))
            {
                exchange::attach_report(&mut outcome, this.attempts.call.report());
                return Poll::Ready(outcome);
            }
            let request = this.original.take().map_or_else(|| this.attempts.rebuild(), |it| *it);
            let attempt = this.attempts.send::<S, _>(request, |it| this.service.call(it));
            this.attempt.set(Some(attempt));
        }
    }
}
