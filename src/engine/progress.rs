//! One call's place in its schedule, and what it does next.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::budget::Claim;
use super::{Budget, OriginKey, Pacing, Report, StopReason, Strain, TimeoutError};

/// Stands in for longer spans, which could overflow an `Instant` or a timer.
const FOREVER: Duration = Duration::from_secs(30 * 365 * 24 * 60 * 60);

/// Timers round up to this, which must not carry a wait into the deadline.
const TIMER_TICK: Duration = Duration::from_millis(1);

/// A transient failure of something that is safe to repeat.
#[derive(Clone, Copy)]
pub(crate) struct Failure {
    /// The least wait that the server or the caller asked for.
    pub hint: Option<Duration>,
    pub strain: Strain,
}

#[derive(Clone, Copy)]
pub(crate) enum Step {
    Stop(StopReason),
    /// The retry is certain, and follows the wait.
    Retry,
    /// The budget has no retry to give yet. Keep the outcome, wait, and ask again.
    Queue,
}

pub struct Progress {
    started: Instant,
    attempt_started: Instant,
    attempts: u32,
    /// Boxed, since most calls never fail and should stay small.
    setback: Option<Box<Setback>>,
}

/// The state that only a call that has failed needs.
struct Setback {
    failure: Failure,
    /// How long the failed attempt ran.
    took: Duration,
    failed_at: Instant,
    wait_ends: Instant,
    /// Can exceed the retries made: a wait that ends without a token uses up its retry.
    waits: u64,
    claim: Option<Claim>,
}

impl Progress {
    /// A call whose first attempt begins at `now`.
    #[inline]
    pub fn new(now: Instant) -> Self {
        Self { started: now, attempt_started: now, attempts: 1, setback: None }
    }

    #[inline]
    pub fn attempts(&self) -> u32 {
        self.attempts
    }

    /// Returns how many attempts came before this one.
    pub fn begin_retry(&mut self, now: Instant) -> u32 {
        let earlier = self.attempts;
        (self.attempts, self.attempt_started) = (earlier.saturating_add(1), now);
        earlier
    }

    pub fn time_attempt_from(&mut self, now: Instant) {
        self.attempt_started = now;
    }

    /// Leaves a span out of the call's time, and so out of its deadline.
    pub fn discount(&mut self, span: Duration) {
        self.started = after(self.started, span);
    }

    pub fn report(&self, stop_reason: StopReason, now: Instant) -> Report {
        let elapsed = now.saturating_duration_since(self.started);
        Report { attempts: self.attempts, elapsed, stop_reason }
    }

    /// When the whole call is cut off.
    #[inline]
    pub fn deadline(&self, pacing: &Pacing) -> Option<(Instant, TimeoutError)> {
        let limit = pacing.deadline?;
        Some((after(self.started, limit), TimeoutError { limit, is_deadline: true }))
    }

    /// When the attempt in flight is cut off, by whichever limit comes first.
    #[inline]
    pub fn cutoff(&self, pacing: &Pacing) -> Option<(Instant, TimeoutError)> {
        let attempt = pacing.attempt_timeout.map(|limit| {
            (after(self.attempt_started, limit), TimeoutError { limit, is_deadline: false })
        });
        self.deadline(pacing).into_iter().chain(attempt).min_by_key(|(at, _)| *at)
    }

    pub fn wait_ends(&self) -> Instant {
        self.setback.as_ref().map_or(self.started, |setback| setback.wait_ends)
    }

    /// The whole pause between the last failure and the retry.
    pub fn pause(&self) -> Duration {
        self.setback.as_ref().map_or(Duration::ZERO, |s| s.wait_ends - s.failed_at)
    }

    /// The strain of the charge that an answer at `now` earns back. A retry that only just beats
    /// the timeout earns nothing back, or retries would hold a server's queue at that length.
    pub fn refund(&self, now: Instant) -> Option<Strain> {
        let setback = self.setback.as_ref().filter(|setback| setback.claim.is_some())?;
        let prompt = now.saturating_duration_since(self.attempt_started) <= setback.took / 2;
        prompt.then_some(setback.failure.strain)
    }

    pub fn has_retries_left(&self, pacing: &Pacing) -> bool {
        u64::from(self.attempts) <= pacing.max_retries
    }

    pub fn after_failure(
        &mut self,
        pacing: &Pacing,
        failure: Failure,
        budget: Option<(&Arc<Budget>, OriginKey)>,
        now: Instant,
    ) -> Step {
        let time_left = self.time_left(pacing, now);
        let took = now.saturating_duration_since(self.attempt_started);
        let setback = self.setback.get_or_insert_with(|| {
            Box::new(Setback {
                failure,
                took,
                failed_at: now,
                wait_ends: now,
                waits: 0,
                claim: None,
            })
        });
        (setback.failure, setback.took, setback.failed_at) = (failure, took, now);
        if let Err(reason) = setback.plan_wait(pacing, time_left, now) {
            return Step::Stop(reason);
        }
        let Some((budget, origin)) = budget else { return Step::Retry };
        if setback.claim.is_none() {
            setback.claim = budget.enroll(origin, now);
        }
        match &setback.claim {
            None => Step::Stop(StopReason::Budget),
            Some(claim) if claim.reserve(failure.strain) => Step::Retry,
            Some(_) => Step::Queue,
        }
    }

    /// Asks the budget again at the end of a wait that began with [`Step::Queue`].
    pub fn after_queueing(&mut self, pacing: &Pacing, now: Instant) -> Step {
        let time_left = self.time_left(pacing, now);
        let Some(setback) = self.setback.as_mut().filter(|_| !time_left.is_zero()) else {
            return Step::Stop(StopReason::Deadline);
        };
        let (strain, pace) = (setback.failure.strain, pacing.schedule.initial_delay);
        if setback.claim.as_ref().is_none_or(|claim| claim.withdraw(strain, pace, now)) {
            return Step::Retry;
        }
        match setback.plan_wait(pacing, time_left, now) {
            Ok(()) => Step::Queue,
            Err(_) => Step::Stop(StopReason::Budget),
        }
    }

    /// Says whether the queued call's response pins a connection. False if too many already do.
    pub fn set_pinning(&mut self, pinning: bool) -> bool {
        let claim = self.setback.as_mut().and_then(|setback| setback.claim.as_mut());
        claim.is_none_or(|claim| claim.set_pinning(pinning))
    }

    /// Gives up the call's place in the budget, which must not wait for its future to be dropped.
    #[inline]
    pub fn leave_budget(&mut self) {
        if let Some(setback) = &mut self.setback {
            setback.claim = None;
        }
    }

    fn time_left(&self, pacing: &Pacing, now: Instant) -> Duration {
        self.deadline(pacing).map_or(Duration::MAX, |(at, _)| at.saturating_duration_since(now))
    }
}

impl Setback {
    fn plan_wait(
        &mut self,
        pacing: &Pacing,
        time_left: Duration,
        now: Instant,
    ) -> Result<(), StopReason> {
        if self.waits >= pacing.max_retries {
            // A budgeted call with retries left is here because queueing used up its schedule.
            return Err(if self.claim.is_some() {
                StopReason::Budget
            } else {
                StopReason::RetriesExhausted
            });
        }
        let mut wait = pacing.schedule.delay(self.waits);
        if let Some(hint) = self.failure.hint.filter(|hint| !hint.is_zero()) {
            if hint > pacing.max_retry_after {
                return Err(StopReason::RetryAfterTooLong);
            }
            // The spread takes at most half of the spare time, leaving the rest for the attempt.
            let latest = hint + time_left.saturating_sub(hint) / 2;
            wait = wait.max(pacing.schedule.spread(hint, pacing.max_retry_after.min(latest)));
        }
        if wait.saturating_add(TIMER_TICK) > time_left {
            return Err(StopReason::Deadline);
        }
        self.waits += 1;
        self.wait_ends = after(now, wait);
        Ok(())
    }
}

#[inline]
fn after(start: Instant, span: Duration) -> Instant {
    start + span.min(FOREVER)
}
