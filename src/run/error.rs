//! Why an operation or a reconnect loop failed.

use std::error::Error;
use std::fmt;

use tower::BoxError;

use super::as_error::{ErrorView, Viewer};
use crate::engine::{Report, TimeoutError};
use crate::rules::Cause;

/// The error of [`RetryPolicy::run`](crate::RetryPolicy::run) and [`Reconnect`](crate::Reconnect):
/// the caller's last error, or word that time ran out, with a report.
///
/// The caller's error is the `source()`. Its text is in neither `Display` nor `Debug`, since
/// reqwest's errors hold the URL.
pub struct RunError<E>(Box<Details<E>>);

struct Details<E> {
    last_error: Option<E>,
    /// Present if the last attempt did not end in an error of the caller's.
    own_error: Option<BoxError>,
    view: Viewer<E>,
    cause: Cause,
    report: Report,
}

impl<E> RunError<E> {
    pub(super) fn new(
        last_error: Option<E>,
        own_error: Option<BoxError>,
        view: Viewer<E>,
        cause: Cause,
        report: Report,
    ) -> Self {
        Self(Box::new(Details { last_error, own_error, view, cause, report }))
    }

    /// The last error that the caller's code returned. `None` if it never returned one, as when
    /// every attempt timed out, or a reconnect loop's connections kept dropping.
    pub fn last_error(&self) -> Option<&E> {
        self.0.last_error.as_ref()
    }

    /// Takes the [`last_error`](Self::last_error).
    pub fn into_last_error(self) -> Option<E> {
        self.0.last_error
    }

    /// Whether the policy's `attempt_timeout` or `deadline` cut the last attempt.
    pub fn is_timeout(&self) -> bool {
        self.0.own_error.as_ref().is_some_and(|error| error.is::<TimeoutError>())
    }

    /// How many attempts were made, and why there were no more.
    pub fn report(&self) -> Report {
        self.0.report
    }

    fn view(&self) -> Option<ErrorView<'_>> {
        let own = self.0.own_error.as_deref().map(|error| Ok(error as _));
        own.or_else(|| self.last_error().map(self.0.view))
    }
}

impl<E> fmt::Display for RunError<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "failed after {}; last error: ", self.0.report)?;
        match self.view() {
            // Plain text cannot be a source, and would otherwise be lost.
            Some(Err(text)) => f.write_str(text),
            _ if self.0.cause == Cause::Unknown => f.write_str("unclassified (see its source)"),
            _ => write!(f, "{} (see its source)", self.0.cause),
        }
    }
}

impl<E> fmt::Debug for RunError<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunError")
            .field("cause", &self.0.cause)
            .field("report", &self.0.report)
            .finish_non_exhaustive()
    }
}

impl<E> Error for RunError<E> {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.view()?.ok()
    }
}
