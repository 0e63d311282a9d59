//! A function of the caller's, as an operation for the loop.

use std::convert::Infallible;
use std::marker::PhantomData;

use tower::BoxError;

use super::RunError;
use super::as_error::Viewer;
use crate::body::ReadAhead;
use crate::driver::{Attempts, Beginning, Call, Operation};
use crate::rules::{Cause, Outcome, Target};

pub(crate) enum Fault<E> {
    Theirs(E),
    /// A timeout, or a connection that did not last.
    Ours(BoxError),
}

impl<E> From<E> for Fault<E> {
    fn from(error: E) -> Self {
        Self::Theirs(error)
    }
}

pub(crate) async fn retry<F, Fut, T, E>(
    mut make: F,
    view: Viewer<E>,
    call: &mut Call,
    beginning: Beginning<Result<T, Fault<E>>>,
) -> Result<T, RunError<E>>
where
    F: FnMut() -> Fut,
    Fut: Future<Output = Result<T, E>>,
{
    let mut attempts =
        Attempts::new(Task { view, last_error: None, value: PhantomData }, call, beginning);
    let outcome = attempts.run(|_, _| make()).await;
    let (last_error, report) = (attempts.operation.last_error, attempts.call.report());
    outcome.map_err(|fault| {
        let cause = describe(view, &fault).map_or(Cause::Unknown, Cause::of);
        match fault {
            Fault::Theirs(error) => RunError::new(Some(error), None, view, cause, report),
            Fault::Ours(error) => RunError::new(last_error, Some(error), view, cause, report),
        }
    })
}

fn describe<E>(view: Viewer<E>, fault: &Fault<E>) -> Option<crate::rules::AnyError<'_>> {
    match fault {
        Fault::Theirs(error) => view(error).ok(),
        Fault::Ours(error) => Some(&**error),
    }
}

struct Task<T, E> {
    view: Viewer<E>,
    /// Outlives attempts that time out, so that the caller can still be given a real error.
    last_error: Option<E>,
    value: PhantomData<fn() -> T>,
}

impl<T, E> Operation for Task<T, E> {
    type Value = T;
    type Error = Fault<E>;
    type Body = Infallible;

    fn target(&self) -> Option<Target<'_>> {
        None
    }

    fn own_error(&self, error: BoxError) -> Fault<E> {
        Fault::Ours(error)
    }

    fn describe<'a>(&self, outcome: &'a Result<T, Fault<E>>) -> Option<Outcome<'a>> {
        Some(Outcome::Error(describe(self.view, outcome.as_ref().err()?)))
    }

    fn discard(&mut self, outcome: Result<T, Fault<E>>, _: bool) -> Option<ReadAhead<Infallible>> {
        if let Err(Fault::Theirs(error)) = outcome {
            self.last_error = Some(error);
        }
        None
    }
}
