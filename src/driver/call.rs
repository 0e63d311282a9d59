//! One call's policy and progress. It turns outcomes into facts for the engine, and tells hooks and
//! logs what was decided.

use std::task::Waker;
use std::time::Duration;

use http::StatusCode;

use super::nesting::{self, Scope};
use super::operation::OutcomeOf;
use super::{Clock, Evidence, Operation};
use crate::engine::{
    Failure, Origin, Progress, Report, Safety, Step, StopReason, Strain, TimeoutError, Turn, after,
};
use crate::platform::{Instant, calendar_time};
use crate::policy::{RetryPolicy, Verdict};
use crate::rules::{Attempt, Conflict, Peek, RetryScope, Target, hints};

pub(crate) struct Call {
    pub policy: RetryPolicy,
    pub safety: Safety,
    pub progress: Progress,
    pub(super) clock: Clock,
    scope: Option<RetryScope>,
    /// Whether even a success at the first attempt gets a report, which takes reading the clock.
    pub always_reports: bool,
    pub(super) last_failure: Aftermath,
}

/// What a write's failure means for the answer that the caller gets in the end.
#[derive(Clone, Copy, Default, Eq, PartialEq)]
pub(super) enum Aftermath {
    #[default]
    Nothing,
    /// It may have been applied, and a resend may then conflict with it.
    MayCauseConflict,
    /// It is a conflict that an earlier attempt may have caused, so it would mislead the caller.
    MayBeOwnConflict,
}

impl Call {
    /// A call that is not one request, and whose first attempt begins now.
    pub(crate) fn new(clock: Clock, policy: RetryPolicy) -> Self {
        Self::for_request(clock, policy, Safety::Harmless, None, None)
    }

    /// Its first attempt begins now, unless it must wait for a turn at `target`.
    #[inline(always)]
    pub(crate) fn for_request(
        clock: Clock,
        policy: RetryPolicy,
        safety: Safety,
        target: Option<Target<'_>>,
        scope: Option<RetryScope>,
    ) -> Self {
        let ticket_for = if policy.uses_lines() { origin(&policy, target, scope) } else { None };
        let progress = Progress::new(policy.limits(), ticket_for, clock.now());
        let (always_reports, last_failure) = (false, Aftermath::Nothing);
        Self { policy, safety, progress, clock, scope, always_reports, last_failure }
    }

    #[inline]
    pub(crate) fn report(&self) -> Report {
        self.progress.report()
    }

    /// For a call that was set up some time before its first attempt.
    #[cfg(feature = "reqwest")]
    #[inline]
    pub(crate) fn start_clock(&mut self) {
        self.progress.time_call_from(self.now());
    }

    /// How many attempts came before the current one.
    pub(crate) fn resend_count(&self) -> u32 {
        self.progress.attempts().saturating_sub(1)
    }

    #[inline]
    pub(super) fn now(&self) -> Instant {
        self.clock.now()
    }

    #[inline(always)]
    pub(crate) fn cutoff(&self) -> Option<(Instant, TimeoutError)> {
        self.progress.cutoff(self.policy.limits())
    }

    pub(super) fn deadline(&self) -> Option<(Instant, TimeoutError)> {
        self.progress.deadline(self.policy.limits())
    }

    pub(super) fn ask_for_turn(&mut self, waker: &Waker) -> Turn {
        self.progress.ask_for_turn(self.policy.limits(), waker, self.now())
    }

    /// `None` if a rule must see the body first.
    #[inline(always)]
    pub(super) fn judge<O: Operation>(
        &mut self,
        operation: &O,
        outcome: &OutcomeOf<O>,
        body: Peek<'_>,
        scope: &mut Scope,
    ) -> Option<Step> {
        self.last_failure = Aftermath::Nothing;
        let Some(attempt) = describe(operation, outcome, self.progress.attempts()) else {
            return Some(self.progress.after_final(true, false));
        };
        let attempt = attempt.with_body(body);
        let verdict = self.policy.verdict(&attempt)?;
        if matches!(verdict, Verdict::Final | Verdict::Accepted) && attempt.cause().is_success() {
            if self.policy.uses_lines() {
                self.credit(&attempt);
            }
            return Some(self.progress.after_final(true, false));
        }
        let evidence = operation.evidence(outcome, matches!(verdict, Verdict::Rejected(_)));
        if evidence.refused {
            scope.retract_write();
        }
        Some(self.judge_failure(&attempt, verdict, &evidence, scope))
    }

    #[cold]
    fn judge_failure(
        &mut self,
        attempt: &Attempt<'_>,
        verdict: Verdict,
        evidence: &Evidence,
        scope: &Scope,
    ) -> Step {
        let (now, status, mut conditions) = (self.now(), attempt.status(), evidence.conditions);
        conditions.has_key |= self.safety == Safety::Keyed;
        let write = attempt.method().filter(|_| self.safety != Safety::Harmless);
        let conflict = write
            .filter(|_| self.report().may_have_been_applied())
            .and_then(|method| Conflict::of(method, status?, conditions.has_key));
        // Only the client that sent early data may send it again (RFC 8470, 5.2).
        let is_too_early = conditions.is_early_data && status == Some(StatusCode::TOO_EARLY);
        let is_final = verdict == Verdict::Final && conflict.is_none()
            || verdict == Verdict::Accepted
            || is_too_early;

        let own_hint = (!is_final || nesting::is_nested()).then(|| attempt.hint(calendar_time));
        let hint = verdict.wait().max(own_hint.flatten());
        hint.into_iter().for_each(|hint| nesting::record_hint(after(now, hint)));
        if is_final {
            self.credit(attempt);
            return self.progress.after_final(false, evidence.refused);
        }

        let is_cheap_to_keep = attempt.headers().is_none();
        if conflict.is_some() {
            self.last_failure = Aftermath::MayBeOwnConflict;
        } else if !evidence.refused
            && write.is_some_and(|it| is_cheap_to_keep || Conflict::is_likely(it, conditions))
        {
            self.last_failure = Aftermath::MayCauseConflict;
        }
        // A reconnect loop outlasts the calls that it makes, such as one for a token.
        let heeds_inner = !self.policy.is_reconnecting();
        let failure = Failure {
            hint: hint.max(scope.not_before().map(|when| when.saturating_duration_since(now))),
            strain: match verdict {
                Verdict::Rejected(_) => Strain::Throttled,
                // A refusal that no wait will cure says nothing about the rate.
                Verdict::Vetoed if hint.is_none() => Strain::Light,
                _ => attempt.cause().strain(),
            },
            hit_deadline: attempt.headers().is_none()
                && self.deadline().is_some_and(|(at, _)| now >= at),
            vetoed: verdict == Verdict::Vetoed,
            safety: self.safety,
            refused: evidence.refused,
            own_conflict: verdict == Verdict::Final && conflict == Some(Conflict::Lasting),
            body_lost: evidence.body_lost,
            inner_wrote: heeds_inner && scope.wrote(attempt.target),
            inner_gave_up: heeds_inner && scope.gave_up(attempt.target, attempt.cause())
                || evidence.inner_report.is_some_and(|report| report.binds_outer_loops()),
        };
        let origin = origin(&self.policy, attempt.target, self.scope);
        self.progress.after_failure(self.policy.limits(), &failure, origin, fastrand::f64(), now)
    }

    /// Only a response shows that the origin is well.
    #[cold]
    fn credit(&mut self, attempt: &Attempt<'_>) {
        let Some(headers) = attempt.headers().filter(|_| self.policy.uses_lines()) else { return };
        if let Some(origin) = origin(&self.policy, attempt.target, self.scope) {
            let is_paced = self.policy.limits().pacing.pace;
            let exhausted = is_paced.then(|| hints::exhausted_for(headers, calendar_time));
            self.progress.credit(origin, exhausted.flatten(), self.now());
        }
    }

    pub(super) fn announce_retry<O: Operation>(&self, operation: &O, outcome: &OutcomeOf<O>) {
        if let Some(attempt) = describe(operation, outcome, self.progress.attempts()) {
            let wait: Duration = self.progress.pause();
            #[cfg(feature = "tracing")]
            super::telemetry::retry(&attempt, wait);
            self.policy.notify_retry(&attempt, wait);
        }
    }

    #[inline(always)]
    pub(super) fn end<O: Operation>(
        &mut self,
        operation: &O,
        outcome: &OutcomeOf<O>,
        reason: StopReason,
    ) {
        let is_plain = reason == StopReason::Success && self.progress.attempts() == 1;
        self.progress.end(reason, (self.always_reports || !is_plain).then(|| self.now()));
        if reason.gave_up() {
            self.announce_give_up(operation, outcome);
        }
    }

    #[cold]
    fn announce_give_up<O: Operation>(&self, operation: &O, outcome: &OutcomeOf<O>) {
        let report = self.report();
        if let Some(attempt) = describe(operation, outcome, report.attempts()) {
            if report.binds_outer_loops() {
                nesting::record_give_up(attempt.target, attempt.cause());
            }
            #[cfg(feature = "tracing")]
            super::telemetry::give_up(&attempt, &report);
            self.policy.notify_give_up(&attempt, &report);
        }
    }
}

fn origin<'a>(
    policy: &'a RetryPolicy,
    target: Option<Target<'_>>,
    scope: Option<RetryScope>,
) -> Option<Origin<'a>> {
    Some(policy.budget()?.origin((target?.address, scope)))
}

#[inline(always)]
fn describe<'a, O: Operation>(
    operation: &'a O,
    outcome: &'a OutcomeOf<O>,
    number: u32,
) -> Option<Attempt<'a>> {
    Some(Attempt::new(number, operation.target(), operation.describe(outcome)?))
}
