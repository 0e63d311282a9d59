//! What an interface gives the loop.

use std::pin::Pin;
use std::task::{Context, Poll};

use super::Ending;
use crate::engine::{Report, TimeoutError};
use crate::rules::Attempt;

/// What an outcome that is set aside costs.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Holding {
    Memory,
    Socket,
    /// It cannot be kept readable, and must be returned now.
    TooLarge,
}

/// Something that can be attempted again. It states facts and decides nothing.
pub trait Operation {
    /// What an attempt's future yields.
    type Raw;
    /// That, or a timeout.
    type Outcome;
    /// The result of the whole call.
    type Output;

    /// Prepares a retry. A failure here ends the call.
    fn poll_ready(&mut self, _cx: &mut Context<'_>) -> Poll<Result<(), Self::Outcome>> {
        Poll::Ready(Ok(()))
    }

    fn poll_attempt(
        &mut self,
        attempt: Pin<&mut impl Future<Output = Self::Raw>>,
        cx: &mut Context<'_>,
    ) -> Poll<Self::Outcome>;

    fn timed_out(&self, error: TimeoutError) -> Self::Outcome;

    /// `None` for a success that has nothing to show.
    fn inspect<'a>(&'a self, outcome: &'a Self::Outcome, number: u32) -> Option<Attempt<'a>>;

    /// The report that a loop inside this one left on the outcome.
    fn inner_report(&self, _outcome: &Self::Outcome) -> Option<Report> {
        None
    }

    /// Whether an attempt may be repeated only if its outcome proves that the server did not act.
    fn is_write(&self) -> bool {
        false
    }

    /// Whether a write's outcome may come from a later hop, and so prove nothing.
    fn was_redirected(&self, _outcome: &Self::Outcome) -> bool {
        false
    }

    fn is_replayable(&self) -> bool {
        true
    }

    /// Takes the request's body away from the failed attempt. False if it was too late.
    fn reclaim(&mut self) -> bool {
        true
    }

    /// Stores a failed outcome for the length of a wait. Only one that is kept must stay whole.
    fn set_aside(&mut self, outcome: Self::Outcome, keep: bool);

    fn poll_aside(&mut self, _cx: &mut Context<'_>) -> Holding {
        Holding::Memory
    }

    fn take_back(&mut self) -> Option<Self::Outcome>;

    /// Lets go of an outcome that was not kept, now that its wait is over.
    fn release(&mut self) {}

    fn finish(&mut self, outcome: Self::Outcome, ending: Ending<'_>) -> Self::Output;
}

/// An operation that can start its own attempts.
pub trait Restart: Operation {
    type Attempt: Future<Output = Self::Raw>;

    fn start(&mut self, resend_count: u32) -> Self::Attempt;
}
