//! The limits on a call's retries and time.

use std::error::Error;
use std::fmt;
use std::time::Duration;

use super::Schedule;

/// The validated settings that the engine works from.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub schedule: Schedule,
    /// Wider than the setting, so that a reconnect loop can have a count it never reaches.
    pub max_retries: u64,
    pub max_retry_after: Duration,
    pub attempt_timeout: Option<Duration>,
    pub deadline: Option<Duration>,
}

/// The policy's `attempt_timeout` or `deadline` ran out.
///
/// Over `http::Request` the layer's `BoxError` downcasts to this type. On reqwest the caller gets
/// a `reqwest::Error` that answers `is_timeout()` instead.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct TimeoutError {
    pub(super) limit: Duration,
    pub(super) is_deadline: bool,
}

impl TimeoutError {
    /// Whether the whole call's `deadline` ran out, rather than one attempt's timeout.
    pub fn is_deadline(&self) -> bool {
        self.is_deadline
    }
}

impl fmt::Display for TimeoutError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let setting = if self.is_deadline { "deadline" } else { "attempt_timeout" };
        write!(f, "timed out: the {setting} of {:?} ran out", self.limit)
    }
}

impl Error for TimeoutError {}
