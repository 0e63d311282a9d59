//! The loop for ways in that are `async` blocks.

use std::borrow::BorrowMut;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};

use super::attempts::Readiness;
use super::operation::OutcomeOf;
use super::{Attempts, Call, Operation};

impl<O: Operation, C: BorrowMut<Call>> Attempts<O, OutcomeOf<O>, O::Body, C> {
    /// The whole call, for attempts that need no preparation and borrow nothing from `start`.
    pub(crate) async fn run<A, E>(
        &mut self,
        mut start: impl FnMut(&mut O, &Call) -> A,
    ) -> OutcomeOf<O>
    where
        A: Future<Output = Result<O::Value, E>>,
        E: Into<O::Error>,
    {
        loop {
            let attempt = self.is_sending().then(|| start(&mut self.operation, self.call.borrow()));
            let is_ready = |_: &mut O, _: &mut Context<'_>| Poll::Ready(Ok(()));
            if let Some(outcome) = self.advance(pin!(attempt), is_ready).await {
                return outcome;
            }
        }
    }

    /// [`poll`](Self::poll) as a future.
    pub(crate) fn advance<'a, A, R>(
        &'a mut self,
        attempt: Pin<&'a mut Option<A>>,
        poll_ready: R,
    ) -> Advance<'a, Self, A, R> {
        Advance(self, attempt, poll_ready)
    }
}

/// Unlike `poll_fn`, this can be inlined, which spares the outcome a move.
pub(crate) struct Advance<'a, L, A, R>(&'a mut L, Pin<&'a mut Option<A>>, R);

impl<O, C, A, E, R> Future for Advance<'_, Attempts<O, OutcomeOf<O>, O::Body, C>, A, R>
where
    O: Operation,
    C: BorrowMut<Call>,
    A: Future<Output = Result<O::Value, E>>,
    E: Into<O::Error>,
    R: FnMut(&mut O, &mut Context<'_>) -> Readiness<O> + Unpin,
{
    type Output = Option<OutcomeOf<O>>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self(attempts, attempt, poll_ready) = self.get_mut();
        attempts.poll(attempt.as_mut(), poll_ready, cx)
    }
}
