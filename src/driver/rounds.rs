//! The loop. Each round polls an attempt, judges it, waits, and gets ready for the next.

use std::borrow::BorrowMut;
use std::ops::ControlFlow::{self, Break, Continue};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use super::call::Circumstances;
use super::clock::{Timer, now};
use super::nesting::{self, Marks};
use super::{Call, Holding, Operation};
use crate::engine::{Step, StopReason, TimeoutError};

pub(crate) struct Rounds<O, C = Call> {
    pub operation: O,
    call: C,
    phase: Phase,
    timer: Timer,
    /// What loops inside the current attempt have done.
    inner: Marks,
}

#[derive(Clone, Copy, Eq, PartialEq)]
enum Phase {
    /// An attempt has been made and not yet polled.
    Started,
    Sending,
    /// An attempt failed before the loop began. Its outcome is set aside, if not yet judged.
    Failed,
    /// Waiting without a retry from the budget, with the outcome kept.
    Queued,
    /// Waiting for a retry that is certain.
    Waiting,
    Readying,
}

/// The call's result, or the resend count of the attempt that is now due.
type Round<O> = ControlFlow<<O as Operation>::Output, u32>;

impl<O, C> Rounds<O, C> {
    #[inline(always)]
    pub fn new(operation: O, call: C) -> Self {
        Self {
            operation,
            call,
            phase: Phase::Started,
            timer: Timer::default(),
            inner: Marks::default(),
        }
    }

    pub(super) fn after_failure(operation: O, call: C) -> Self {
        Self { phase: Phase::Failed, ..Self::new(operation, call) }
    }
}

impl<O: Operation, C: BorrowMut<Call>> Rounds<O, C> {
    /// `slot` holds the attempt in flight, and is emptied when it ends.
    #[inline(always)]
    pub fn poll_round(
        &mut self,
        mut slot: Pin<&mut Option<impl Future<Output = O::Raw>>>,
        cx: &mut Context<'_>,
    ) -> Poll<Round<O>> {
        if let Some(attempt) = slot.as_mut().as_pin_mut() {
            if self.phase == Phase::Started && self.operation.is_write() {
                nesting::mark_write(true);
            }
            self.phase = Phase::Sending;
            let before = Marks::current();
            let polled = self.operation.poll_attempt(attempt, cx);
            self.inner.add_since(before);
            let Poll::Ready(outcome) = polled else {
                let error = ready!(self.poll_limit(self.call.borrow().cutoff(), cx));
                slot.set(None);
                let outcome = self.operation.timed_out(error);
                let step = self.judge(&outcome, error.is_deadline());
                return self.poll_pause(Some((step, outcome)), cx);
            };
            // Frees whatever the attempt holds, such as a concurrency permit, before any wait.
            slot.set(None);
            match self.judge(&outcome, false) {
                Step::Stop(reason) => return Poll::Ready(Break(self.stop(reason, outcome))),
                step => return self.poll_pause(Some((step, outcome)), cx),
            }
        }
        self.poll_pause(None, cx)
    }

    #[inline(always)]
    fn judge(&mut self, outcome: &O::Outcome, hit_deadline: bool) -> Step {
        let (call, operation) = (self.call.borrow_mut(), &self.operation);
        let Some(attempt) = operation.inspect(outcome, call.progress.attempts()) else {
            return Step::Stop(StopReason::Success);
        };
        let mut may_have_written = operation.is_write();
        if may_have_written
            && attempt.cause().is_unprocessed()
            && !operation.was_redirected(outcome)
        {
            may_have_written = false;
            nesting::mark_write(false);
        }
        call.judge(&attempt, || Circumstances {
            hit_deadline,
            may_have_written,
            replayable: operation.is_replayable(),
            inner: self.inner,
            inner_report: operation.inner_report(outcome),
        })
    }

    /// Everything between two attempts. `next` is a step that has yet to be taken.
    #[cold]
    fn poll_pause(
        &mut self,
        mut next: Option<(Step, O::Outcome)>,
        cx: &mut Context<'_>,
    ) -> Poll<Round<O>> {
        loop {
            match next {
                Some((Step::Stop(reason), outcome)) => {
                    return Poll::Ready(Break(self.stop(reason, outcome)));
                }
                Some((Step::Retry, outcome)) if !self.operation.reclaim() => {
                    return Poll::Ready(Break(self.stop(StopReason::BodyNotReplayable, outcome)));
                }
                Some((Step::Retry, outcome)) => {
                    let call = self.call.borrow();
                    if let Some(attempt) =
                        self.operation.inspect(&outcome, call.progress.attempts())
                    {
                        call.announce_retry(&attempt);
                    }
                    self.operation.set_aside(outcome, false);
                    self.phase = Phase::Waiting;
                }
                Some((Step::Queue, outcome)) => {
                    self.operation.set_aside(outcome, true);
                    self.phase = Phase::Queued;
                }
                None => {}
            }
            next = match self.phase {
                Phase::Failed => {
                    self.take_back().map(|outcome| (self.judge(&outcome, false), outcome))
                }
                Phase::Queued => {
                    let step = ready!(self.poll_queued(cx));
                    self.take_back().map(|outcome| (step, outcome))
                }
                Phase::Waiting => {
                    self.operation.poll_aside(cx);
                    ready!(self.timer.poll_until(self.call.borrow().progress.wait_ends(), cx));
                    self.operation.release();
                    self.phase = Phase::Readying;
                    None
                }
                Phase::Readying => match ready!(self.poll_readying(cx)) {
                    Ok(()) => return Poll::Ready(Continue(self.begin_retry())),
                    Err((reason, outcome)) => Some((Step::Stop(reason), outcome)),
                },
                // With no attempt to poll, the call has ended.
                Phase::Started | Phase::Sending => return Poll::Pending,
            };
        }
    }

    /// Waits until the budget gives a retry or the call must stop.
    fn poll_queued(&mut self, cx: &mut Context<'_>) -> Poll<Step> {
        let call = self.call.borrow_mut();
        let holding = self.operation.poll_aside(cx);
        if holding == Holding::TooLarge || !call.progress.set_pinning(holding == Holding::Socket) {
            return Poll::Ready(Step::Stop(StopReason::Budget));
        }
        loop {
            ready!(self.timer.poll_until(call.progress.wait_ends(), cx));
            let step = call.after_queueing();
            if !matches!(step, Step::Queue) {
                call.progress.set_pinning(false);
                return Poll::Ready(step);
            }
        }
    }

    fn poll_readying(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), (StopReason, O::Outcome)>> {
        let deadline = self.call.borrow().deadline();
        let error = match deadline {
            Some((when, error)) if now() >= when => error,
            _ => match self.operation.poll_ready(cx) {
                Poll::Pending => ready!(self.poll_limit(deadline, cx)),
                Poll::Ready(readiness) => {
                    let reason = if self.operation.is_replayable() {
                        StopReason::Permanent
                    } else {
                        StopReason::BodyNotReplayable
                    };
                    return Poll::Ready(readiness.map_err(|outcome| (reason, outcome)));
                }
            },
        };
        Poll::Ready(Err((StopReason::Deadline, self.operation.timed_out(error))))
    }

    #[inline]
    fn poll_limit(
        &mut self,
        limit: Option<(Instant, TimeoutError)>,
        cx: &mut Context<'_>,
    ) -> Poll<TimeoutError> {
        limit.map_or(Poll::Pending, |(when, error)| self.timer.poll_limit(when, cx).map(|()| error))
    }

    fn take_back(&mut self) -> Option<O::Outcome> {
        self.phase = Phase::Waiting;
        self.operation.take_back()
    }

    fn begin_retry(&mut self) -> u32 {
        (self.phase, self.inner) = (Phase::Started, Marks::default());
        self.call.borrow_mut().progress.begin_retry(now())
    }

    #[inline(always)]
    fn stop(&mut self, reason: StopReason, outcome: O::Outcome) -> O::Output {
        if reason.gave_up() {
            self.announce_give_up(reason, &outcome);
        }
        self.phase = Phase::Sending;
        self.operation.finish(outcome, self.call.borrow_mut().end(reason))
    }

    #[cold]
    fn announce_give_up(&self, reason: StopReason, outcome: &O::Outcome) {
        let call = self.call.borrow();
        if let Some(attempt) = self.operation.inspect(outcome, call.progress.attempts()) {
            call.announce_give_up(&attempt, reason);
        }
    }
}
