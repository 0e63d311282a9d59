//! What a way in gives the loop.

use std::task::{Context, Poll};

use crate::body::ReadAhead;
use crate::engine::{Report, TimeoutError};
use crate::rules::{Attempt, Outcome, Target};

/// Something that can be attempted again. It states facts and decides nothing.
pub(crate) trait Operation {
    /// The future of one attempt.
    type Attempt;
    type Value;
    type Error;
    /// The body of a response.
    type Body;

    /// The request, if the operation is one.
    fn target(&self) -> Option<Target<'_>>;

    /// Prepares an attempt. An error ends the call.
    fn poll_ready(&mut self, _cx: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn start(&mut self, resend_count: u32) -> Self::Attempt;

    /// One of this crate's errors, in the type that the caller expects.
    fn own_error(&self, error: TimeoutError) -> Self::Error;

    /// The outcome as rules see it, or `None` for a success that is not a response.
    fn describe<'a>(&self, outcome: &'a Result<Self::Value, Self::Error>) -> Option<Outcome<'a>>;

    fn evidence(&self, _outcome: &Result<Self::Value, Self::Error>, _: &Attempt<'_>) -> Evidence {
        Evidence::default()
    }

    /// Takes the request's body away from the failed attempt. False if part of it is lost.
    fn reclaim_body(&mut self) -> bool {
        true
    }

    /// Prepares a response that the call may yet return after a wait.
    fn keep(&self, value: Self::Value) -> (Self::Value, Kept<Self::Body>) {
        (value, Kept::Unread { pins_socket: false })
    }

    /// Lets go of an outcome whose retry is certain. Returns a body that is worth draining.
    fn discard(
        &mut self,
        _outcome: Result<Self::Value, Self::Error>,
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
    /// The report that a loop inside this one left on the response.
    pub inner_report: Option<Report>,
}

/// The body of a response that waits with its call.
pub(crate) enum Kept<B> {
    /// It is read into memory, which frees its connection.
    Read(ReadAhead<B>),
    /// A body of its type cannot be made again, so it is left as it is.
    Unread { pins_socket: bool },
}
