//! One call's policy and progress: joins the rules to the engine, and tells whoever is listening.

use std::time::{Duration, Instant, SystemTime};

use super::nesting::{self, Marks};
use super::now;
use crate::engine::{Failure, Progress, Report, Step, StopReason, TimeoutError};
use crate::policy::{RetryPolicy, Verdict};
use crate::rules::Attempt;

pub struct Call {
    policy: RetryPolicy,
    pub(super) progress: Progress,
}

/// What is known about a failed attempt beyond its outcome.
pub(super) struct Circumstances {
    pub hit_deadline: bool,
    pub may_have_written: bool,
    pub replayable: bool,
    pub inner: Marks,
    pub inner_report: Option<Report>,
}

/// How a call ended. Making the report reads the clock, so it is left to those who want one.
#[derive(Clone, Copy)]
pub struct Ending<'a> {
    call: &'a Call,
    reason: StopReason,
}

impl Ending<'_> {
    #[inline]
    pub(crate) fn is_eventful(self) -> bool {
        self.call.progress.attempts() > 1 || self.reason.gave_up()
    }

    pub(crate) fn report(self) -> Report {
        self.call.progress.report(self.reason, now())
    }
}

impl Call {
    /// A call whose first attempt begins now.
    #[inline]
    pub(crate) fn new(policy: RetryPolicy) -> Self {
        Self { policy, progress: Progress::new(now()) }
    }

    #[cfg(feature = "reqwest")]
    pub(crate) fn policy(&self) -> &RetryPolicy {
        &self.policy
    }

    pub(crate) fn discount(&mut self, span: Duration) {
        self.progress.discount(span);
    }

    /// Whether the call was put down during a wait that has yet to end.
    pub(crate) fn is_waiting(&self) -> bool {
        now() < self.progress.wait_ends()
    }

    /// For a call that was put down between a wait and its retry.
    pub(crate) fn restart_attempt_timeout(&mut self) {
        self.progress.time_attempt_from(now());
    }

    #[inline]
    pub(super) fn cutoff(&self) -> Option<(Instant, TimeoutError)> {
        self.progress.cutoff(self.policy.pacing())
    }

    pub(super) fn deadline(&self) -> Option<(Instant, TimeoutError)> {
        self.progress.deadline(self.policy.pacing())
    }

    #[inline]
    pub(super) fn judge(
        &mut self,
        attempt: &Attempt<'_>,
        circumstances: impl FnOnce() -> Circumstances,
    ) -> Step {
        match self.policy.verdict(attempt) {
            Verdict::Final => {
                if self.policy.budget().is_some_and(|budget| !budget.all_healthy()) {
                    self.credit(attempt);
                }
                Step::Stop(if attempt.cause().is_success() {
                    StopReason::Success
                } else {
                    StopReason::Permanent
                })
            }
            verdict => self.judge_failure(attempt, verdict, circumstances()),
        }
    }

    /// Only a response shows that the origin is well.
    #[cold]
    fn credit(&self, attempt: &Attempt<'_>) {
        if let (Some(budget), Some(target), Some(_)) =
            (self.policy.budget(), attempt.target, attempt.headers())
        {
            let now = now();
            budget.record_answer(budget.key(target.address), self.progress.refund(now), now);
        }
    }

    #[cold]
    fn judge_failure(
        &mut self,
        attempt: &Attempt<'_>,
        verdict: Verdict,
        known: Circumstances,
    ) -> Step {
        let (pacing, now) = (self.policy.pacing(), now());
        let budget = self
            .policy
            .budget()
            .zip(attempt.target)
            .map(|(budget, target)| (budget, budget.key(target.address)));
        if let Some((budget, origin)) = budget.filter(|(budget, _)| !budget.all_healthy()) {
            budget.record_failure(origin, now);
        }
        // A reconnect loop outlasts the calls that it makes, such as one for a token.
        let inner = if self.policy.is_reconnecting() { Marks::default() } else { known.inner };
        let inner_gave_up =
            inner.gave_up() || known.inner_report.is_some_and(|report| report.binds_outer_loops());
        let obstacles = [
            (known.hit_deadline, StopReason::Deadline),
            (matches!(verdict, Verdict::Vetoed), StopReason::Rule),
            (known.may_have_written || inner.wrote(), StopReason::NotIdempotent),
            (inner_gave_up, StopReason::InnerGaveUp),
            (!self.progress.has_retries_left(pacing), StopReason::RetriesExhausted),
            (!known.replayable, StopReason::BodyNotReplayable),
        ];
        if let Some((_, reason)) = obstacles.into_iter().find(|(applies, _)| *applies) {
            return Step::Stop(reason);
        }
        let asked = if let Verdict::Transient(wait) = verdict { wait } else { None };
        let failure = Failure {
            hint: asked.max(attempt.hint(SystemTime::now)),
            strain: attempt.cause().strain(),
        };
        self.progress.after_failure(pacing, failure, budget, now)
    }

    pub(super) fn after_queueing(&mut self) -> Step {
        self.progress.after_queueing(self.policy.pacing(), now())
    }

    pub(super) fn announce_retry(&self, attempt: &Attempt<'_>) {
        let wait = self.progress.pause();
        #[cfg(feature = "tracing")]
        super::telemetry::retry(attempt, wait);
        self.policy.notify_retry(attempt, wait);
    }

    pub(super) fn announce_give_up(&self, attempt: &Attempt<'_>, reason: StopReason) {
        let report = self.progress.report(reason, now());
        if report.binds_outer_loops() {
            nesting::mark_give_up();
        }
        #[cfg(feature = "tracing")]
        super::telemetry::give_up(attempt, &report);
        self.policy.notify_give_up(attempt, &report);
    }

    #[inline]
    pub(super) fn end(&mut self, reason: StopReason) -> Ending<'_> {
        self.progress.leave_budget();
        Ending { call: self, reason }
    }
}
