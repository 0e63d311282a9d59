//! Lets callers classify errors of their own.

use std::error::Error;
use std::fmt;
use std::time::Duration;

use tower::BoxError;

use super::Cause;

/// An error with the caller's verdict on it, which overrides the classifier.
///
/// Return one from an operation, a connect function or an inner service, alone or inside another
/// error. It displays as the error that it wraps. Marking a failure as transient does not make a
/// POST safe to repeat.
#[derive(Debug)]
pub struct Marked(Mark);

/// The verdict is a link of its own, since a transparent wrapper passes on only the `source()`.
pub(super) struct Mark {
    error: BoxError,
    pub verdict: Cause,
    pub wait: Option<Duration>,
}

impl Marked {
    /// Marks `error` as worth another attempt.
    pub fn transient(error: impl Into<BoxError>) -> Self {
        Self(Mark { error: error.into(), verdict: Cause::Transient, wait: None })
    }

    /// Marks `error` as worth another attempt after at least `wait`, which is treated like a
    /// `Retry-After`.
    pub fn retry_after(error: impl Into<BoxError>, wait: Duration) -> Self {
        Self(Mark { error: error.into(), verdict: Cause::Transient, wait: Some(wait) })
    }

    /// Marks `error` as not worth another attempt.
    pub fn permanent(error: impl Into<BoxError>) -> Self {
        Self(Mark { error: error.into(), verdict: Cause::Permanent, wait: None })
    }

    /// The error that was marked.
    pub fn into_inner(self) -> BoxError {
        self.0.error
    }
}

impl fmt::Display for Marked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.error.fmt(f)
    }
}

impl Error for Marked {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&self.0)
    }
}

// The wrapped error is left out, since reqwest's holds the URL.
impl fmt::Debug for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mark")
            .field("verdict", &self.verdict)
            .field("wait", &self.wait)
            .finish_non_exhaustive()
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "marked as {}", self.verdict)
    }
}

impl Error for Mark {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.error.source()
    }
}
