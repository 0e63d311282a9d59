//! The waits of a call that has failed, or that is held before its first attempt.

use std::time::Duration;

use super::limits::after;
use super::{Failure, Limits, StopReason, Strain};
use crate::platform::Instant;

/// Timers round up to this, which must not carry a wait into the deadline.
const TIMER_TICK: Duration = Duration::from_millis(1);

pub(super) struct Waits {
    /// Of the last failure.
    pub strain: Strain,
    pub failed_attempt_took: Duration,
    pub failed_at: Instant,
    pub backoff_ends: Instant,
    backoffs: u64,
    /// The sum of the backoffs, without what hints added to them.
    backed_off: Duration,
    /// The time spent in the line, but for the current stay, and how much of it was for tokens.
    in_line: Duration,
    for_tokens: Duration,
    joined_line: Option<Instant>,
}

impl Waits {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            strain: Strain::Light,
            failed_attempt_took: Duration::ZERO,
            failed_at: now,
            backoff_ends: now,
            backoffs: 0,
            backed_off: Duration::ZERO,
            in_line: Duration::ZERO,
            for_tokens: Duration::ZERO,
            joined_line: None,
        }
    }

    /// Sets the end of the backoff that follows `failure`, unless a limit rules the wait out.
    pub(super) fn plan(
        &mut self,
        limits: &Limits,
        failure: &Failure,
        time_left: Duration,
        random: f64,
        now: Instant,
    ) -> Result<(), StopReason> {
        let Limits { schedule, max_retry_after, .. } = limits;
        let mut backoff = schedule.delay(self.backoffs, random);
        if !self.for_tokens.is_zero() && failure.strain != Strain::Throttled {
            // Waiting for tokens has used up part of the schedule.
            backoff = backoff.min(self.schedule_left(limits).max(schedule.delay(0, random)));
        }
        let mut wait = backoff;
        if let Some(hint) = failure.hint.filter(|hint| !hint.is_zero()) {
            if hint > *max_retry_after && limits.deadline.is_none_or(|it| it > *max_retry_after) {
                return Err(StopReason::RetryAfterTooLong);
            }
            // The spread takes at most half of the spare time, leaving the rest for the attempt.
            let latest = hint + time_left.saturating_sub(hint) / 2;
            wait = wait.max(schedule.spread(hint, latest.min(*max_retry_after), random));
        }
        if wait.saturating_add(TIMER_TICK) > time_left {
            return Err(StopReason::Deadline);
        }
        self.backoffs += 1;
        self.backed_off = self.backed_off.saturating_add(backoff);
        (self.strain, self.failed_at, self.backoff_ends) = (failure.strain, now, after(now, wait));
        Ok(())
    }

    /// A call is overdue once its waits add up to its whole schedule without jitter.
    pub(super) fn is_overdue(&self, limits: &Limits) -> bool {
        !self.for_tokens.is_zero() && self.schedule_left(limits).is_zero()
    }

    /// Begins or goes on with a stay in the line. Returns when the call is overdue, and when it must
    /// leave whatever the line does.
    pub(super) fn stay_in_line(&mut self, limits: &Limits, now: Instant) -> (Instant, Instant) {
        let joined = *self.joined_line.get_or_insert(now);
        let allowed = if limits.pacing.is_on() {
            limits.pacing.max_wait
        } else {
            let schedule = limits.schedule.total(limits.max_retries);
            schedule.saturating_add(limits.max_retry_after).saturating_sub(self.backed_off)
        };
        (
            after(joined, self.schedule_left(limits)),
            after(joined, allowed.saturating_sub(self.in_line)),
        )
    }

    pub(super) fn leave_line(&mut self, was_for_token: bool, now: Instant) {
        let stay = self.joined_line.take().map(|joined| now.saturating_duration_since(joined));
        self.in_line += stay.unwrap_or_default();
        self.for_tokens += stay.filter(|_| was_for_token).unwrap_or_default();
        self.backoff_ends = self.backoff_ends.max(now);
    }

    fn schedule_left(&self, limits: &Limits) -> Duration {
        let spent = self.backed_off.saturating_add(self.for_tokens);
        limits.schedule.total(limits.max_retries).saturating_sub(spent)
    }
}
