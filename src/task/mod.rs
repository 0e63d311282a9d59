//! The ways in for work that is not one HTTP exchange: whole operations and reconnect loops.

mod as_error;
mod error;
mod reconnect;
mod run;

use std::pin::Pin;
use std::task::{Context, Poll};

use tower::BoxError;

pub use as_error::AsError;
pub use error::RunError;
pub use reconnect::Reconnect;

use crate::driver::{Ending, Operation, Restart};
use crate::engine::TimeoutError;
use crate::rules::{Attempt, Outcome};
use as_error::{ErrorView, Viewer};

/// A function of the caller's, as an operation for the loop.
struct Task<F, E> {
    make: F,
    view: Viewer<E>,
    aside: Option<Fault<E>>,
    /// Outlives attempts that time out, so that the caller can still be given a real error.
    last_error: Option<E>,
}

enum Fault<E> {
    Theirs(E),
    /// A timeout, or a connection that did not last.
    Ours(BoxError),
}

impl<F, E> Task<F, E> {
    fn new(make: F, view: Viewer<E>, failed: Option<Fault<E>>) -> Self {
        Self { make, view, aside: failed, last_error: None }
    }
}

impl<F: FnMut() -> Fut, Fut: Future<Output = Result<T, E>>, T, E> Restart for Task<F, E> {
    type Attempt = Fut;

    fn start(&mut self, _resend_count: u32) -> Fut {
        (self.make)()
    }
}

impl<F: FnMut() -> Fut, Fut: Future<Output = Result<T, E>>, T, E> Operation for Task<F, E> {
    type Raw = Result<T, E>;
    type Outcome = Result<T, Fault<E>>;
    type Output = Result<T, RunError<E>>;

    #[inline]
    fn poll_attempt(
        &mut self,
        attempt: Pin<&mut impl Future<Output = Self::Raw>>,
        cx: &mut Context<'_>,
    ) -> Poll<Self::Outcome> {
        attempt.poll(cx).map_err(Fault::Theirs)
    }

    fn timed_out(&self, error: TimeoutError) -> Self::Outcome {
        Err(Fault::Ours(error.into()))
    }

    #[inline]
    fn inspect<'a>(&'a self, outcome: &'a Self::Outcome, number: u32) -> Option<Attempt<'a>> {
        Some(self.describe(outcome.as_ref().err()?, number))
    }

    fn set_aside(&mut self, outcome: Self::Outcome, _keep: bool) {
        if let Err(Fault::Theirs(error)) = outcome {
            self.last_error = Some(error);
        }
    }

    fn take_back(&mut self) -> Option<Self::Outcome> {
        self.aside.take().map(Err)
    }

    #[inline]
    fn finish(&mut self, outcome: Self::Outcome, ending: Ending<'_>) -> Self::Output {
        outcome.map_err(|fault| {
            let report = ending.report();
            let cause = self.describe(&fault, report.attempts()).cause();
            let (last_error, own_error) = match fault {
                Fault::Theirs(error) => (Some(error), None),
                Fault::Ours(error) => (self.last_error.take(), Some(error)),
            };
            RunError::new(last_error, own_error, self.view, cause, report)
        })
    }
}

impl<F, E> Task<F, E> {
    fn describe<'a>(&self, fault: &'a Fault<E>, number: u32) -> Attempt<'a> {
        let view = match fault {
            Fault::Theirs(error) => (self.view)(error),
            Fault::Ours(error) => ErrorView::Error(&**error),
        };
        Attempt::new(number, None, Outcome::Error(view.error()))
    }
}
