//! One call's place in its schedule, and what it does next.
//!
//! The order of calls is: [`Progress::new`]; for each attempt one of [`Progress::after_final`] and
//! [`Progress::after_failure`]; and at last [`Progress::end`]. Every wait ends in
//! [`Progress::begin_attempt`], after [`Progress::ask_for_turn`] if the call is paced or its step was
//! to queue.

use std::task::Waker;
use std::time::Duration;

use super::budget::{Needs, News, Standing, Ticket};
use super::limits::{TimeLimit, after};
use super::waits::Waits;
use super::{Failure, Footprint, Limits, Origin, Report, StopReason, Strain, TimeoutError};
use crate::platform::Instant;

/// A gateway that reports a timeout this soon has not waited on an overloaded server.
const QUICK_FAILURE: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Step {
    Stop(StopReason),
    /// The retry is certain, and follows the backoff.
    Retry,
    /// Keep the outcome, and after the backoff ask for a turn.
    Queue,
}

/// The answer to a call that asks for its turn.
#[derive(Debug, Eq, PartialEq)]
pub(crate) enum Turn {
    Go,
    /// Ask again when woken, or at this time.
    Wait(Instant),
    /// The error is for a call that has no outcome of its own to return.
    Stop(StopReason, TimeoutError),
}

pub(crate) struct Progress {
    started: Instant,
    attempt_started: Instant,
    /// Its time and stop reason are filled in at the end.
    report: Report,
    // These two are boxed, since most calls need neither and should stay small.
    waits: Option<Box<Waits>>,
    ticket: Option<Box<Ticket>>,
}

impl Progress {
    /// Begins the first attempt, unless the call is paced. A paced call makes the origin's line, and
    /// any other joins one that is there, to be counted.
    #[inline(always)]
    pub(crate) fn new(limits: &Limits, origin: Option<Origin<'_>>, now: Instant) -> Self {
        let is_paced = origin.is_some() && limits.pacing.is_on();
        let mut ticket = origin.and_then(|origin| ticket(origin, is_paced, now));
        if let (false, Some(ticket)) = (is_paced, &mut ticket) {
            ticket.record_send(false, now);
        }
        Self {
            started: now,
            attempt_started: now,
            report: Report {
                attempts: (!is_paced).into(),
                elapsed: Duration::ZERO,
                stop_reason: StopReason::Success,
                may_have_been_applied: false,
            },
            waits: None,
            ticket,
        }
    }

    pub(crate) fn attempts(&self) -> u32 {
        self.report.attempts
    }

    pub(crate) fn report(&self) -> Report {
        self.report
    }

    /// Joins the origin's line, unless the call is in it already.
    fn take_ticket(&mut self, origin: Origin<'_>, makes_line: bool, now: Instant) {
        self.ticket = self.ticket.take().or_else(|| ticket(origin, makes_line, now));
    }

    /// Begins an attempt that follows a wait.
    pub(crate) fn begin_attempt(&mut self, now: Instant) {
        (self.report.attempts, self.attempt_started) =
            (self.report.attempts.saturating_add(1), now);
        if let Some(ticket) = &mut self.ticket {
            ticket.record_send(self.report.attempts > 1, now);
        }
    }

    #[cfg(feature = "reqwest")]
    pub(crate) fn time_call_from(&mut self, now: Instant) {
        (self.started, self.attempt_started) = (now, now);
    }

    /// For a reconnect loop that was put down between a wait and the attempt that it counted.
    pub(crate) fn time_attempt_from(&mut self, now: Instant) {
        self.attempt_started = now;
    }

    /// Leaves a span out of the call's time, and so out of its deadline.
    pub(crate) fn discount(&mut self, span: Duration) {
        self.started = after(self.started, span);
    }

    /// When the whole call is cut off.
    #[inline]
    pub(crate) fn deadline(&self, limits: &Limits) -> Option<(Instant, TimeoutError)> {
        let limit = limits.deadline?;
        Some((after(self.started, limit), TimeoutError { limit, setting: TimeLimit::Deadline }))
    }

    /// When the attempt in flight is cut off, by whichever limit comes first.
    #[inline]
    pub(crate) fn cutoff(&self, limits: &Limits) -> Option<(Instant, TimeoutError)> {
        let Some(limit) = limits.attempt_timeout else { return self.deadline(limits) };
        let (at, setting) = (after(self.attempt_started, limit), TimeLimit::AttemptTimeout);
        self.deadline(limits)
            .filter(|(deadline, _)| *deadline <= at)
            .or(Some((at, TimeoutError { limit, setting })))
    }

    pub(crate) fn backoff_ends(&self) -> Instant {
        self.waits.as_ref().map_or(self.started, |waits| waits.backoff_ends)
    }

    /// The whole pause between the last failure and the retry.
    pub(crate) fn pause(&self) -> Duration {
        self.waits.as_ref().map_or(Duration::ZERO, |waits| waits.backoff_ends - waits.failed_at)
    }

    /// After two failures the connection itself may be at fault, unless a rate limit is.
    pub(crate) fn distrusts_connection(&self) -> bool {
        self.report.attempts > 1
            && self.waits.as_ref().is_some_and(|it| it.strain != Strain::Throttled)
    }

    /// Ends the call on an outcome that is not a transient failure.
    #[inline]
    pub(crate) fn after_final(&mut self, is_success: bool, refused: bool) -> Step {
        self.report.may_have_been_applied |= !refused;
        Step::Stop(if is_success { StopReason::Success } else { StopReason::Permanent })
    }

    /// Pays the origin for a final response, whose quota is used up for `exhausted`.
    pub(crate) fn credit(&mut self, origin: Origin<'_>, exhausted: Option<Duration>, now: Instant) {
        let took = now.saturating_duration_since(self.attempt_started);
        // A retry that only just beats the timeout does not earn its cost back, or retries would
        // hold a server's queue at that length.
        let prompt = self.waits.as_ref().filter(|waits| {
            took <= waits.failed_attempt_took / 2 || waits.failed_attempt_took <= QUICK_FAILURE
        });
        let news = News::Answered { refund: prompt.map(|waits| waits.strain), exhausted };
        self.take_ticket(origin, false, now);
        if let Some(ticket) = &mut self.ticket {
            ticket.record(news, took, now);
        }
    }

    /// `origin` is `None` for a call that has no budget. `random` is uniform between 0 and 1.
    pub(crate) fn after_failure(
        &mut self,
        limits: &Limits,
        failure: &Failure,
        origin: Option<Origin<'_>>,
        random: f64,
        now: Instant,
    ) -> Step {
        self.report.may_have_been_applied |= !failure.refused;
        let took = now.saturating_duration_since(self.attempt_started);
        let time_left = self
            .deadline(limits)
            .map_or(Duration::MAX, |(at, _)| at.saturating_duration_since(now));
        let waits = self.waits.get_or_insert_with(|| Box::new(Waits::new(now)));
        waits.failed_attempt_took = took;
        let is_overdue = failure.strain != Strain::Throttled && waits.is_overdue(limits);
        let planned = match failure.obstacle(u64::from(self.report.attempts) <= limits.max_retries)
        {
            Some(reason) => Err(reason),
            None => waits.plan(limits, failure, time_left, random, now),
        };

        if let Some(origin) = origin {
            self.take_ticket(origin, planned.is_ok(), now);
        }
        // A hint that is too long for this call would strand the others, unless they are paced.
        let hint =
            failure.hint.filter(|hint| limits.pacing.pace || *hint <= limits.max_retry_after);
        let news = News::Failed { strain: failure.strain, hint };
        let is_down = self.ticket.as_mut().is_some_and(|ticket| ticket.record(news, took, now));

        match (planned, &mut self.ticket) {
            (Err(reason), _) => Step::Stop(reason),
            (Ok(()), None) => Step::Retry,
            (Ok(()), Some(ticket)) => {
                if limits.budgeted && (is_overdue && is_down || !ticket.admit_retries()) {
                    Step::Stop(StopReason::Budget)
                } else if !limits.pacing.is_on()
                    && ticket.reserve(failure.strain, self.report.attempts)
                {
                    Step::Retry
                } else {
                    Step::Queue
                }
            }
        }
    }

    /// Says what the call's kept response ties up. False if the origin has no room for that.
    pub(crate) fn hold(&mut self, footprint: Footprint) -> bool {
        self.ticket.as_mut().is_none_or(|ticket| ticket.hold(footprint))
    }

    pub(crate) fn ask_for_turn(&mut self, limits: &Limits, waker: &Waker, now: Instant) -> Turn {
        let deadline = self.deadline(limits);
        if let Some((_, error)) = deadline.filter(|(at, _)| now >= *at) {
            return Turn::Stop(StopReason::Deadline, error);
        }
        let Some(ticket) = &mut self.ticket else { return Turn::Go };
        let waits = self.waits.get_or_insert_with(|| Box::new(Waits::new(now)));
        let (overdue, latest) = waits.stay_in_line(limits, now);
        let is_throttled = waits.strain == Strain::Throttled;
        let needs_token = limits.budgeted && self.report.attempts > 0 && !is_throttled;
        let needs = Needs {
            attempts: self.report.attempts,
            token: needs_token.then_some(waits.strain),
            follows_pace: limits.pacing.pace || limits.budgeted && is_throttled,
            max_in_flight: limits.pacing.max_in_flight.unwrap_or(u32::MAX),
            initial_delay: limits.schedule.initial_delay,
            overdue: needs_token.then_some(overdue),
        };
        match ticket.ask(needs, waker, now) {
            Standing::Granted => {
                waits.leave_line(needs_token, now);
                Turn::Go
            }
            Standing::Waiting(ask_again) if now < latest => {
                Turn::Wait(deadline.map_or(latest, |(at, _)| at.min(latest)).min(ask_again))
            }
            standing => {
                let is_paced_out = limits.pacing.is_on() && standing != Standing::Dismissed;
                let error =
                    TimeoutError { limit: limits.pacing.max_wait, setting: TimeLimit::MaxPaceWait };
                Turn::Stop(
                    if is_paced_out { StopReason::PaceWait } else { StopReason::Budget },
                    error,
                )
            }
        }
    }

    /// Also leaves the line, which must not wait for the call's future to be dropped. `now` is
    /// `None` if nobody will read the report.
    #[inline]
    pub(crate) fn end(&mut self, stop_reason: StopReason, now: Option<Instant>) {
        if self.ticket.is_some() {
            self.ticket = None;
        }
        self.report.stop_reason = stop_reason;
        self.report.elapsed =
            now.map_or(Duration::ZERO, |now| now.saturating_duration_since(self.started));
    }
}

fn ticket(origin: Origin<'_>, makes_line: bool, now: Instant) -> Option<Box<Ticket>> {
    if makes_line { Some(origin.enter(now)) } else { origin.enter_existing(now) }.map(Box::new)
}
