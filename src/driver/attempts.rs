//! The rounds of a call as one future.

use std::borrow::BorrowMut;
use std::fmt;
use std::ops::ControlFlow::{Break, Continue};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::rounds::Rounds;
use super::{Call, Restart};

// `A` is always `O::Attempt`. A bound here would make the compiler prove `O: Restart` for any
// lifetime whenever a user's future must be `Send`, which it cannot do for `BoxError`.
pin_project_lite::pin_project! {
    /// The future of a call through [`RetryLayer`](crate::RetryLayer). Dropping it cancels the
    /// attempt or the wait.
    ///
    /// Its parameters are private; name it as `<Retry<S> as Service<R>>::Future`.
    #[must_use = "futures do nothing unless polled"]
    pub struct Attempts<O, A, C = Call> {
        #[pin]
        attempt: Option<A>,
        rounds: Rounds<O, C>,
    }
}

impl<O, A, C> Attempts<O, A, C> {
    #[inline]
    pub(crate) fn new(operation: O, call: C, first: A) -> Self {
        Self { attempt: Some(first), rounds: Rounds::new(operation, call) }
    }

    /// Begins with the failure that `operation` has set aside, or else with the call's last wait.
    pub(crate) fn after_failure(operation: O, call: C) -> Self {
        Self { attempt: None, rounds: Rounds::after_failure(operation, call) }
    }
}

impl<O: Restart<Attempt = A>, A: Future<Output = O::Raw>, C: BorrowMut<Call>> Future
    for Attempts<O, A, C>
{
    type Output = O::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<O::Output> {
        let mut this = self.project();
        loop {
            match ready!(this.rounds.poll_round(this.attempt.as_mut(), cx)) {
                Break(output) => return Poll::Ready(output),
                Continue(resend_count) => {
                    this.attempt.set(Some(this.rounds.operation.start(resend_count)))
                }
            }
        }
    }
}

impl<O, A, C> fmt::Debug for Attempts<O, A, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Attempts").finish_non_exhaustive()
    }
}
