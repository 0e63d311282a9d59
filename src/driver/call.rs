//! One call's policy and progress. It turns outcomes into facts for the engine, and tells hooks and
//! logs what was decided.

use std::time::{Duration, Instant, SystemTime};

use super::nesting::{self, Scope};
use super::{Operation, now};
use crate::engine::{Failure, Progress, Report, Safety, Step, StopReason, TimeoutError, Turn};
use crate::policy::{RetryPolicy, Verdict};
use crate::rules::Attempt;

pub(crate) struct Call {
    pub policy: RetryPolicy,
    pub safety: Safety,
    pub progress: Progress,
}

type Outcome<O> = Result<<O as Operation>::Value, <O as Operation>::Error>;

impl Call {
    /// A call whose first attempt begins now.
    pub(crate) fn new(policy: RetryPolicy, safety: Safety) -> Self {
        Self { policy, safety, progress: Progress::new(now()) }
    }

    pub(super) fn cutoff(&self) -> Option<(Instant, TimeoutError)> {
        self.progress.cutoff(self.policy.limits())
    }

    pub(super) fn deadline(&self) -> Option<(Instant, TimeoutError)> {
        self.progress.deadline(self.policy.limits())
    }

    pub(super) fn judge<O: Operation>(
        &mut self,
        operation: &O,
        outcome: &Outcome<O>,
        scope: &mut Scope,
        hit_deadline: bool,
    ) -> Step {
        let Some(attempt) = describe(operation, outcome, self.progress.attempts()) else {
            return Step::Stop(StopReason::Success);
        };
        let verdict = self.policy.verdict(&attempt);
        let origin = || {
            let (budget, target) = self.policy.budget().zip(attempt.target)?;
            Some((budget, budget.key(target.address)))
        };
        let evidence = if !attempt.cause().is_success() || verdict != Verdict::Final {
            operation.evidence(outcome, &attempt)
        } else {
            Default::default()
        };
        if evidence.refused {
            scope.retract_write();
        }
        let (vetoed, asked) = match verdict {
            Verdict::Transient(asked) => (false, asked),
            Verdict::Vetoed => (true, None),
            Verdict::Final => {
                // Only a response shows that the origin is well.
                if attempt.headers().is_some() && self.policy.is_tracking_origins() {
                    self.progress.after_answer(origin(), now());
                }
                return Step::Stop(StopReason::of_final_outcome(attempt.cause().is_success()));
            }
        };
        // A reconnect loop outlasts the calls that it makes, such as one for a token.
        let heeds_inner = !self.policy.is_reconnecting();
        let failure = Failure {
            hint: asked.max(attempt.hint(SystemTime::now)),
            strain: attempt.cause().strain(),
            hit_deadline,
            vetoed,
            safety: self.safety,
            refused: evidence.refused,
            body_lost: evidence.body_lost,
            inner_wrote: heeds_inner && scope.wrote(),
            inner_gave_up: heeds_inner && scope.gave_up()
                || evidence.inner_report.is_some_and(|report| report.binds_outer_loops()),
        };
        self.progress.after_failure(self.policy.limits(), failure, origin(), fastrand::f64(), now())
    }

    pub(super) fn ask_for_turn(&mut self) -> Turn {
        self.progress.ask_for_turn(self.policy.limits(), fastrand::f64(), now())
    }

    pub(super) fn why_unready<O: Operation>(operation: &O, outcome: &Outcome<O>) -> StopReason {
        let evidence = describe(operation, outcome, 0).map(|it| operation.evidence(outcome, &it));
        StopReason::of_unready(evidence.unwrap_or_default().body_lost)
    }

    pub(super) fn announce_retry<O: Operation>(&self, operation: &O, outcome: &Outcome<O>) {
        if let Some(attempt) = describe(operation, outcome, self.progress.attempts()) {
            let wait: Duration = self.progress.pause();
            #[cfg(feature = "tracing")]
            super::telemetry::retry(&attempt, wait);
            self.policy.notify_retry(&attempt, wait);
        }
    }

    pub(super) fn end<O: Operation>(
        &mut self,
        operation: &O,
        outcome: &Outcome<O>,
        reason: StopReason,
    ) -> Report {
        let report = self.progress.end(reason, now());
        let last = reason.gave_up().then(|| describe(operation, outcome, report.attempts()));
        if let Some(attempt) = last.flatten() {
            if report.binds_outer_loops() {
                nesting::record_give_up();
            }
            #[cfg(feature = "tracing")]
            super::telemetry::give_up(&attempt, &report);
            self.policy.notify_give_up(&attempt, &report);
        }
        report
    }
}

fn describe<'a, O: Operation>(
    operation: &'a O,
    outcome: &'a Outcome<O>,
    number: u32,
) -> Option<Attempt<'a>> {
    Some(Attempt::new(number, operation.target(), operation.describe(outcome)?))
}
