//! One call's place in its schedule, and what it does next.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::budget::Claim;
use super::{Budget, Failure, Limits, OriginKey, Report, StopReason, TimeoutError};

/// Stands in for longer spans, which could overflow an `Instant` or a timer.
const FOREVER: Duration = Duration::from_secs(30 * 365 * 24 * 60 * 60);

/// Timers round up to this, which must not carry a wait into the deadline.
const TIMER_TICK: Duration = Duration::from_millis(1);

#[derive(Clone, Copy)]
pub(crate) enum Step {
    Stop(StopReason),
    /// The retry is certain, and follows the wait.
    Retry,
    /// The budget has no retry to give yet. Keep the outcome, wait, and ask again.
    Queue,
}

/// The answer to a call that asks for its turn.
pub(crate) enum Turn {
    Go,
    AskAgain(Instant),
    Stop(StopReason),
}

pub(crate) struct Progress {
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
    pub(crate) fn new(now: Instant) -> Self {
        Self { started: now, attempt_started: now, attempts: 1, setback: None }
    }

    pub(crate) fn attempts(&self) -> u32 {
        self.attempts
    }

    /// Returns how many attempts came before this one.
    pub(crate) fn begin_attempt(&mut self, now: Instant) -> u32 {
        let earlier = self.attempts;
        (self.attempts, self.attempt_started) = (earlier.saturating_add(1), now);
        earlier
    }

    pub(crate) fn time_attempt_from(&mut self, now: Instant) {
        self.attempt_started = now;
    }

    /// Leaves a span out of the call's time, and so out of its deadline.
    pub(crate) fn discount(&mut self, span: Duration) {
        self.started = after(self.started, span);
    }

    /// Also gives up the call's place in the budget, without waiting for its future to be dropped.
    pub(crate) fn end(&mut self, stop_reason: StopReason, now: Instant) -> Report {
        if let Some(setback) = &mut self.setback {
            setback.claim = None;
        }
        let elapsed = now.saturating_duration_since(self.started);
        Report { attempts: self.attempts, elapsed, stop_reason }
    }

    /// When the whole call is cut off.
    pub(crate) fn deadline(&self, limits: &Limits) -> Option<(Instant, TimeoutError)> {
        let limit = limits.deadline?;
        Some((after(self.started, limit), TimeoutError { limit, is_deadline: true }))
    }

    /// When the attempt in flight is cut off, by whichever limit comes first.
    pub(crate) fn cutoff(&self, limits: &Limits) -> Option<(Instant, TimeoutError)> {
        let attempt = limits.attempt_timeout.map(|limit| {
            (after(self.attempt_started, limit), TimeoutError { limit, is_deadline: false })
        });
        self.deadline(limits).into_iter().chain(attempt).min_by_key(|(at, _)| *at)
    }

    pub(crate) fn wait_ends(&self) -> Instant {
        self.setback.as_ref().map_or(self.started, |setback| setback.wait_ends)
    }

    /// The whole pause between the last failure and the retry.
    pub(crate) fn pause(&self) -> Duration {
        self.setback.as_ref().map_or(Duration::ZERO, |s| s.wait_ends - s.failed_at)
    }

    /// Pays the origin for an answer. A retry that only just beats the timeout does not earn its
    /// cost back, or retries would hold a server's queue at that length.
    pub(crate) fn after_answer(&self, origin: Option<(&Arc<Budget>, OriginKey)>, now: Instant) {
        let took = now.saturating_duration_since(self.attempt_started);
        let refund = self.setback.as_ref().filter(|it| it.claim.is_some() && took <= it.took / 2);
        if let Some((budget, origin)) = origin {
            budget.record_answer(origin, refund.map(|setback| setback.failure.strain), now);
        }
    }

    pub(crate) fn after_failure(
        &mut self,
        limits: &Limits,
        failure: Failure,
        budget: Option<(&Arc<Budget>, OriginKey)>,
        random: f64,
        now: Instant,
    ) -> Step {
        if let Some((budget, origin)) = budget.filter(|(budget, _)| !budget.all_healthy()) {
            budget.record_failure(origin, now);
        }
        if let Some(reason) = failure.obstacle(u64::from(self.attempts) <= limits.max_retries) {
            return Step::Stop(reason);
        }
        let time_left = self.time_left(limits, now);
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
        if let Err(reason) = setback.plan_wait(limits, time_left, random, now) {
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
    pub(crate) fn ask_for_turn(&mut self, limits: &Limits, random: f64, now: Instant) -> Turn {
        let time_left = self.time_left(limits, now);
        let Some(setback) = self.setback.as_mut().filter(|_| !time_left.is_zero()) else {
            return Turn::Stop(StopReason::Deadline);
        };
        if now >= setback.wait_ends {
            let (strain, pace) = (setback.failure.strain, limits.schedule.initial_delay);
            if setback.claim.as_ref().is_none_or(|claim| claim.withdraw(strain, pace, now)) {
                self.set_pinning(false);
                return Turn::Go;
            }
            if setback.plan_wait(limits, time_left, random, now).is_err() {
                return Turn::Stop(StopReason::Budget);
            }
        }
        Turn::AskAgain(setback.wait_ends)
    }

    /// Says whether the queued call's response pins a connection. False if too many already do.
    pub(crate) fn set_pinning(&mut self, pinning: bool) -> bool {
        let claim = self.setback.as_mut().and_then(|setback| setback.claim.as_mut());
        claim.is_none_or(|claim| claim.set_pinning(pinning))
    }

    fn time_left(&self, limits: &Limits, now: Instant) -> Duration {
        self.deadline(limits).map_or(Duration::MAX, |(at, _)| at.saturating_duration_since(now))
    }
}

impl Setback {
    fn plan_wait(
        &mut self,
        limits: &Limits,
        time_left: Duration,
        random: f64,
        now: Instant,
    ) -> Result<(), StopReason> {
        if self.waits >= limits.max_retries {
            // A budgeted call with retries left is here because queueing used up its schedule.
            return Err(if self.claim.is_some() {
                StopReason::Budget
            } else {
                StopReason::RetriesExhausted
            });
        }
        let mut wait = limits.schedule.delay(self.waits, random);
        if let Some(hint) = self.failure.hint.filter(|hint| !hint.is_zero()) {
            if hint > limits.max_retry_after {
                return Err(StopReason::RetryAfterTooLong);
            }
            // The spread takes at most half of the spare time, leaving the rest for the attempt.
            let latest = hint + time_left.saturating_sub(hint) / 2;
            wait =
                wait.max(limits.schedule.spread(hint, limits.max_retry_after.min(latest), random));
        }
        if wait.saturating_add(TIMER_TICK) > time_left {
            return Err(StopReason::Deadline);
        }
        self.waits += 1;
        self.wait_ends = after(now, wait);
        Ok(())
    }
}

fn after(start: Instant, span: Duration) -> Instant {
    start + span.min(FOREVER)
}
