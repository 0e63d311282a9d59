//! What a way in gives the loop.

use tower::BoxError;

use super::Kept;
use crate::body::ReadAhead;
use crate::engine::{Footprint, Report};
use crate::rules::{Conditions, Outcome, Target};

pub(super) type OutcomeOf<O> = Result<<O as Operation>::Value, <O as Operation>::Error>;

/// Something that can be attempted again. It states facts and decides nothing.
pub(crate) trait Operation {
    type Value;
    type Error;
    /// The body of a response.
    type Body;

    /// The request, if the operation is one.
    fn target(&self) -> Option<Target<'_>>;

    /// One of this crate's errors, in the type that the caller expects.
    fn own_error(&self, error: BoxError) -> Self::Error;

    /// The outcome as rules see it, or `None` for a success that is not a response.
    fn describe<'a>(&self, outcome: &'a Result<Self::Value, Self::Error>) -> Option<Outcome<'a>>;

    /// Asked once for each attempt that is not a success. `rejected` is a rule's word that the
    /// outcome is a refusal.
    fn evidence(&self, _outcome: &Result<Self::Value, Self::Error>, _rejected: bool) -> Evidence {
        Evidence::default()
    }

    /// Takes the request's body away from the failed attempt. False if part of it is lost.
    fn reclaim_body(&mut self) -> bool {
        true
    }

    /// Prepares a response that the call may yet return after a wait.
    fn keep(&self, value: Self::Value) -> (Self::Value, Kept<Self::Body>) {
        (value, Kept::Unread(Footprint::default()))
    }

    /// Lets go of an outcome whose retry is certain. Returns a body that is worth draining.
    fn discard(
        &mut self,
        _outcome: Result<Self::Value, Self::Error>,
        _reuse_connection: bool,
    ) -> Option<ReadAhead<Self::Body>> {
        None
    }
}

/// What an operation knows about a failed attempt, beyond its outcome.
#[derive(Default)]
pub(crate) struct Evidence {
    /// There is proof that the server did not act.
    pub refused: bool,
    /// The request's body cannot be sent again.
    pub body_lost: bool,
    pub conditions: Conditions,
    /// The report that a loop inside this one left on the response.
    pub inner_report: Option<Report>,
}

/// Why an attempt could not be prepared.
pub(crate) struct Unready<E> {
    pub error: E,
    pub body_lost: bool,
}
