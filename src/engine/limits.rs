//! The limits on a call's retries and time.

use std::error::Error;
use std::fmt;
use std::time::Duration;

use super::Schedule;
use crate::platform::Instant;

/// Stands in for longer spans, which could overflow an `Instant` or a timer.
const FOREVER: Duration = Duration::from_secs(30 * 365 * 24 * 60 * 60);

pub(crate) fn after(start: Instant, span: Duration) -> Instant {
    start + span.min(FOREVER)
}

/// The validated settings that the engine works from.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub schedule: Schedule,
    /// Wider than the setting, so that a reconnect loop can have a count it never reaches.
    pub max_retries: u64,
    pub max_retry_after: Duration,
    pub attempt_timeout: Option<Duration>,
    pub deadline: Option<Duration>,
    /// Whether retries need tokens, and refused calls return at a learned pace.
    pub budgeted: bool,
    pub pacing: Pacing,
}

/// The settings that hold first attempts back.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pacing {
    pub pace: bool,
    pub max_in_flight: Option<u32>,
    pub max_wait: Duration,
}

impl Pacing {
    /// Whether every attempt waits for its turn.
    pub(crate) fn is_on(&self) -> bool {
        self.pace || self.max_in_flight.is_some()
    }
}

/// The policy's `attempt_timeout`, `deadline` or `max_pace_wait` ran out.
///
/// Over `http::Request` the layer's `BoxError` downcasts to this type. On reqwest the caller gets
/// a `reqwest::Error` that answers `is_timeout()` instead.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct TimeoutError {
    pub(super) limit: Duration,
    pub(super) setting: TimeLimit,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum TimeLimit {
    AttemptTimeout,
    Deadline,
    MaxPaceWait,
}

impl TimeoutError {
    /// Whether the whole call's `deadline` ran out, rather than another limit.
    pub fn is_deadline(&self) -> bool {
        self.setting == TimeLimit::Deadline
    }
}

impl fmt::Display for TimeoutError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let setting = match self.setting {
            TimeLimit::AttemptTimeout => "attempt_timeout",
            TimeLimit::Deadline => "deadline",
            TimeLimit::MaxPaceWait => "max_pace_wait",
        };
        write!(f, "timed out: the {setting} of {:?} ran out", self.limit)
    }
}

impl Error for TimeoutError {}
