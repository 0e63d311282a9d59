//! What a finished call says about itself.

use std::fmt;
use std::time::Duration;

/// How many attempts a call made, how long it took and why it stopped.
///
/// A response carries one in its extensions if the call retried or gave up.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Report {
    pub(crate) attempts: u32,
    pub(crate) elapsed: Duration,
    pub(crate) stop_reason: StopReason,
    pub(crate) may_have_been_applied: bool,
}

impl Report {
    /// The number of attempts, the first one included. It is 0 if the request was never sent.
    pub fn attempts(&self) -> u32 {
        self.attempts
    }

    /// The time from the start of the call to its final response head or error, waits included.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    /// Why no further attempt was made.
    pub fn stop_reason(&self) -> StopReason {
        self.stop_reason
    }

    /// Whether the server may have acted on any of the attempts. It is false only if there is proof
    /// that every one was turned away or never sent.
    pub fn may_have_been_applied(&self) -> bool {
        self.may_have_been_applied
    }

    /// Whether the call retried or gave up.
    pub(crate) fn is_eventful(&self) -> bool {
        self.attempts > 1 || self.stop_reason.gave_up()
    }

    /// A loop that made one attempt has less to say than the loop inside it.
    pub(crate) fn or_inner(self, inner: Option<Self>) -> Self {
        inner.filter(|_| self.attempts == 1).unwrap_or(self)
    }

    /// Whether a loop around this call must accept its failure. A call that was allowed no retries
    /// leaves them to that loop.
    pub(crate) fn binds_outer_loops(&self) -> bool {
        self.stop_reason.gave_up()
            && (self.stop_reason, self.attempts) != (StopReason::RetriesExhausted, 1)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { attempts, elapsed, stop_reason, .. } = self;
        let plural = if *attempts == 1 { "" } else { "s" };
        write!(f, "{attempts} attempt{plural} in {elapsed:.1?}: {stop_reason}")
    }
}

/// Why a call made no further attempt.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum StopReason {
    /// The last attempt gave a status below 400, or the operation returned `Ok`.
    Success,
    /// Trying again would not help, as with a 401 or a bad certificate.
    Permanent,
    /// All of `max_retries` were used.
    RetriesExhausted,
    /// The server may have acted on a request that is not safe to repeat, or whose resend then
    /// met a conflict that it may have caused itself.
    NotIdempotent,
    /// The streamed body outgrew `max_replay_bytes`, its source failed, or a clone of it could
    /// not be trusted.
    BodyNotReplayable,
    /// The server asked for a wait above `max_retry_after`.
    RetryAfterTooLong,
    /// The `deadline` ran out, or would have during the next wait.
    Deadline,
    /// The origin is failing so much that its retry budget withheld a retry.
    Budget,
    /// The call waited for its turn for all of `max_pace_wait`.
    PaceWait,
    /// The policy's rule said to stop.
    Rule,
    /// A retry loop inside this one had already given up.
    InnerGaveUp,
    /// `send_with_report` was used, but the request never reached a `RetryMiddleware`.
    NoMiddleware,
}

impl StopReason {
    /// A short fixed name for metrics and logs, such as `retries_exhausted`.
    pub fn label(self) -> &'static str {
        match self {
            Self::Success => "success",
            Self::Permanent => "permanent",
            Self::RetriesExhausted => "retries_exhausted",
            Self::NotIdempotent => "not_idempotent",
            Self::BodyNotReplayable => "body_not_replayable",
            Self::RetryAfterTooLong => "retry_after_too_long",
            Self::Deadline => "deadline",
            Self::Budget => "budget",
            Self::PaceWait => "pace_wait",
            Self::Rule => "rule",
            Self::InnerGaveUp => "inner_gave_up",
            Self::NoMiddleware => "no_middleware",
        }
    }

    /// The reason when the next attempt could not be prepared.
    pub(crate) fn of_unready(body_lost: bool) -> Self {
        if body_lost { Self::BodyNotReplayable } else { Self::Permanent }
    }

    /// Whether the call ended on a failure that was transient.
    pub(crate) fn gave_up(self) -> bool {
        !matches!(self, Self::Success | Self::Permanent | Self::NoMiddleware)
    }
}

impl fmt::Display for StopReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.label())
    }
}
