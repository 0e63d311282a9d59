//! The loop: send, judge, wait, get ready, send again.

use std::borrow::BorrowMut;
use std::ops::ControlFlow::{self, Break, Continue};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use super::call::Circumstances;
use super::clock::{Timer, now};
use super::nesting::{self, Marks};
use super::{Call, Effect, Holding, Operation};
use crate::engine::{Step, StopReason, TimeoutError};

pin_project_lite::pin_project! {
    /// `A` is always `O::Attempt`. A bound here would make the compiler prove `O: Operation` for
    /// any lifetime whenever a user's future must be `Send`, which it cannot do for `BoxError`.
    pub(crate) struct Attempts<O, A, C = Call> {
        #[pin]
        attempt: Option<A>,
        state: State<O, C>,
    }
}

struct State<O, C> {
    operation: O,
    call: C,
    phase: Phase,
    timer: Timer,
    /// What loops inside the current attempt have done.
    inner: Marks,
}

#[derive(Clone, Copy)]
enum Phase {
    /// An attempt has been made and not yet polled.
    Started,
    Sending,
    /// An attempt failed before the loop began, and its outcome is set aside.
    Failed,
    /// Waiting without a retry from the budget, with the outcome kept.
    Queued,
    /// Waiting for a retry that is certain.
    Waiting,
    Readying,
}

impl<O, A, C> Attempts<O, A, C> {
    #[inline]
    pub fn new(operation: O, call: C, first: A) -> Self {
        Self::starting(operation, call, Some(first), Phase::Started)
    }

    /// Begins with the failure that `operation` has set aside.
    pub fn after_failure(operation: O, call: C) -> Self {
        Self::starting(operation, call, None, Phase::Failed)
    }

    #[inline]
    fn starting(operation: O, call: C, attempt: Option<A>, phase: Phase) -> Self {
        Self {
            attempt,
            state: State {
                operation,
                call,
                phase,
                timer: Timer::default(),
                inner: Marks::default(),
            },
        }
    }
}

impl<O: Operation<Attempt = A>, A, C: BorrowMut<Call>> Future for Attempts<O, A, C> {
    type Output = O::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<O::Output> {
        let this = self.project();
        let (mut attempt, state) = (this.attempt, this.state);
        loop {
            let flow = match state.phase {
                Phase::Started | Phase::Sending => ready!(state.poll_sending(attempt.as_mut(), cx)),
                Phase::Failed => state.with_kept(|state, outcome| state.judge(outcome, false)),
                Phase::Queued => ready!(state.poll_queued(cx)),
                Phase::Waiting => ready!(state.poll_waiting(cx)),
                Phase::Readying => ready!(state.poll_readying(attempt.as_mut(), cx)),
            };
            if let Break(output) = flow {
                return Poll::Ready(output);
            }
        }
    }
}

type Flow<O> = ControlFlow<<O as Operation>::Output>;

impl<O: Operation, C: BorrowMut<Call>> State<O, C> {
    #[inline]
    fn poll_sending(
        &mut self,
        mut slot: Pin<&mut Option<O::Attempt>>,
        cx: &mut Context<'_>,
    ) -> Poll<Flow<O>> {
        let Some(attempt) = slot.as_mut().as_pin_mut() else { return Poll::Pending };
        if matches!(self.phase, Phase::Started) && self.operation.effect() != Effect::Harmless {
            nesting::mark_write(true);
        }
        self.phase = Phase::Sending;
        let (outcome, hit_deadline) =
            match self.inner.observe(|| self.operation.poll_attempt(attempt, cx)) {
                Poll::Ready(outcome) => (outcome, false),
                Poll::Pending => {
                    let error = ready!(self.poll_limit(self.call.borrow().cutoff(), cx));
                    (self.operation.timed_out(error), error.is_deadline())
                }
            };
        // Frees whatever the attempt holds, such as a concurrency permit, before any wait.
        slot.set(None);
        Poll::Ready(self.judge(outcome, hit_deadline))
    }

    fn poll_queued(&mut self, cx: &mut Context<'_>) -> Poll<Flow<O>> {
        let call = self.call.borrow_mut();
        let holding = self.operation.poll_aside(cx);
        let step = if holding == Holding::TooLarge
            || !call.progress.set_pinning(holding == Holding::Socket)
        {
            Step::Stop(StopReason::Budget)
        } else {
            ready!(self.timer.poll_until(call.progress.wait_ends(), cx));
            call.after_queueing()
        };
        if matches!(step, Step::Queue) {
            return Poll::Ready(Continue(()));
        }
        call.progress.set_pinning(false);
        Poll::Ready(self.with_kept(|state, outcome| state.follow(step, outcome)))
    }

    fn poll_waiting(&mut self, cx: &mut Context<'_>) -> Poll<Flow<O>> {
        self.operation.poll_aside(cx);
        ready!(self.timer.poll_until(self.call.borrow().progress.wait_ends(), cx));
        self.operation.release();
        self.phase = Phase::Readying;
        Poll::Ready(Continue(()))
    }

    fn poll_readying(
        &mut self,
        mut slot: Pin<&mut Option<O::Attempt>>,
        cx: &mut Context<'_>,
    ) -> Poll<Flow<O>> {
        let deadline = self.call.borrow().deadline();
        let readiness = match deadline {
            Some((when, error)) if now() >= when => Err(error),
            _ => match self.operation.poll_ready(cx) {
                Poll::Ready(readiness) => Ok(readiness),
                Poll::Pending => Err(ready!(self.poll_limit(deadline, cx))),
            },
        };
        Poll::Ready(match readiness {
            Err(error) => self.stop(StopReason::Deadline, self.operation.timed_out(error)),
            Ok(Err(outcome)) if self.operation.is_replayable() => {
                self.stop(StopReason::Permanent, outcome)
            }
            Ok(Err(outcome)) => self.stop(StopReason::BodyNotReplayable, outcome),
            Ok(Ok(())) => {
                let progress = &mut self.call.borrow_mut().progress;
                let resend_count = progress.attempts();
                progress.begin_retry(now());
                slot.set(Some(self.operation.start(resend_count)));
                (self.phase, self.inner) = (Phase::Started, Marks::default());
                Continue(())
            }
        })
    }

    #[inline]
    fn poll_limit(
        &mut self,
        limit: Option<(Instant, TimeoutError)>,
        cx: &mut Context<'_>,
    ) -> Poll<TimeoutError> {
        limit.map_or(Poll::Pending, |(when, error)| self.timer.poll_limit(when, cx).map(|()| error))
    }

    #[inline]
    fn judge(&mut self, outcome: O::Outcome, hit_deadline: bool) -> Flow<O> {
        let (call, operation) = (self.call.borrow_mut(), &self.operation);
        let Some(attempt) = operation.inspect(&outcome, call.progress.attempts()) else {
            return self.stop(StopReason::Success, outcome);
        };
        let may_have_written = match operation.effect() {
            Effect::Harmless => false,
            Effect::Write if attempt.cause().is_unprocessed() => {
                nesting::mark_write(false);
                false
            }
            Effect::Write | Effect::RedirectedWrite => true,
        };
        let step = call.judge(&attempt, || Circumstances {
            hit_deadline,
            may_have_written,
            replayable: operation.is_replayable(),
            inner: self.inner,
            inner_report: operation.inner_report(&outcome),
        });
        self.follow(step, outcome)
    }

    #[inline]
    fn follow(&mut self, step: Step, outcome: O::Outcome) -> Flow<O> {
        match step {
            Step::Stop(reason) => return self.stop(reason, outcome),
            Step::Retry if !self.operation.reclaim() => {
                return self.stop(StopReason::BodyNotReplayable, outcome);
            }
            Step::Retry => {
                let call = self.call.borrow();
                if let Some(attempt) = self.operation.inspect(&outcome, call.progress.attempts()) {
                    call.announce_retry(&attempt);
                }
                self.phase = Phase::Waiting;
            }
            Step::Queue => self.phase = Phase::Queued,
        }
        self.operation.set_aside(outcome, matches!(step, Step::Queue));
        Continue(())
    }

    #[inline]
    fn stop(&mut self, reason: StopReason, outcome: O::Outcome) -> Flow<O> {
        let call = self.call.borrow_mut();
        if reason.gave_up() {
            if let Some(attempt) = self.operation.inspect(&outcome, call.progress.attempts()) {
                call.announce_give_up(&attempt, reason);
            }
        }
        // With no attempt in the slot, a further poll does nothing.
        self.phase = Phase::Sending;
        Break(self.operation.finish(outcome, call.end(reason)))
    }

    fn with_kept(&mut self, next: impl FnOnce(&mut Self, O::Outcome) -> Flow<O>) -> Flow<O> {
        self.phase = Phase::Readying;
        self.operation.take_back().map_or(Continue(()), |outcome| next(self, outcome))
    }
}
