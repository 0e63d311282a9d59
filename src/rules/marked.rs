//! Lets callers classify errors of their own.

use std::error::Error;
use std::fmt;
use std::time::Duration;

use tower::BoxError;

use super::Cause;

/// An error with the caller's verdict on it, which overrides the classifier.
///
/// Return one from an operation, a connect function or an inner service, alone or as the source of
/// another error. It displays as the error that it wraps. Marking a failure as transient does not
/// make a POST safe to repeat.
pub struct Marked {
    error: BoxError,
    verdict: Cause,
    wait: Option<Duration>,
}

impl Marked {
    /// Marks `error` as worth another attempt.
    pub fn transient(error: impl Into<BoxError>) -> Self {
        Self { error: error.into(), verdict: Cause::Transient, wait: None }
    }

    /// Marks `error` as worth another attempt after at least `wait`, which is treated like a
    /// `Retry-After`.
    pub fn retry_after(error: impl Into<BoxError>, wait: Duration) -> Self {
        Self { wait: Some(wait), ..Self::transient(error) }
    }

    /// Marks `error` as not worth another attempt.
    pub fn permanent(error: impl Into<BoxError>) -> Self {
        Self { error: error.into(), verdict: Cause::Permanent, wait: None }
    }

    /// The error that was marked.
    pub fn into_inner(self) -> BoxError {
        self.error
    }

    pub(super) fn verdict(&self) -> Cause {
        self.verdict
    }

    pub(super) fn wait(&self) -> Option<Duration> {
        self.wait
    }
}

// The wrapped error is left out, since reqwest's holds the URL.
impl fmt::Debug for Marked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Marked")
            .field("verdict", &self.verdict)
            .field("wait", &self.wait)
            .finish_non_exhaustive()
    }
}

impl fmt::Display for Marked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl Error for Marked {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.error.source()
    }
}
