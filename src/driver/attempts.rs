//! The loop: see an attempt through, ask the engine, wait, and call for the next attempt.
//!
//! The way in (the layer, the middleware, `run` and so on) starts each attempt and owns its future,
//! since only it can lend an attempt what that borrows. The loop says when.

use std::borrow::BorrowMut;
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use super::call::Aftermath;
use super::clock::Timer;
use super::held::{Held, Room, hold};
use super::nesting::Scope;
use super::operation::OutcomeOf;
use super::{Call, Kept, Operation, Unready};
use crate::body::ReadAhead;
use crate::engine::{Step, StopReason, Turn};
use crate::platform::Instant;
use crate::rules::Peek;

/// Past this, a new connection is cheaper than the rest of a failed response.
const MAX_DRAINED_BYTES: usize = 256 * 1024;
/// How much of a body a rule is shown, and how long that may take to come.
const MAX_PEEKED_BYTES: usize = 64 * 1024;
const MAX_PEEK_TIME: Duration = Duration::from_secs(5);

// `T` and `B` are the operation's outcome and body. Naming them through a bound would make the
// compiler prove that bound for any lifetime whenever a user's future must be `Send`, which it cannot
// do for `BoxError`.
pub(crate) struct Attempts<O, T, B, C = Call> {
    pub operation: O,
    pub call: C,
    state: State<T, B>,
    /// A write's failure, to return in place of a conflict that it may have caused.
    earlier: Option<Box<Held<T, B>>>,
    timer: Timer,
    scope: Scope,
}

/// Where the loop picks a call up.
pub(crate) enum Beginning<T> {
    /// At an attempt that starts now or, if the call is paced, when it gets its turn.
    Attempt,
    /// In what is left of its last backoff.
    RestOfWait,
    /// At an attempt that has already failed.
    Failure(T),
}

/// What the call is waiting for.
enum State<T, B> {
    /// Its turn for a first attempt.
    Paced,
    /// The operation to be ready for an attempt.
    Readying,
    /// The attempt in flight to end.
    Sending,
    /// Its first poll, to judge a failure that came before the loop began.
    Failed(Box<T>),
    /// The start of the response's body, which a rule asked for.
    Peeking(Box<Held<T, B>>),
    /// The end of the backoff, after which the retry is certain. The failed response is drained.
    Draining(Option<ReadAhead<B>>),
    /// The end of the backoff, after which it must get a turn. The outcome is kept.
    BackingOff(Box<Held<T, B>>),
    /// Its turn to retry. The outcome is kept.
    InLine(Box<Held<T, B>>),
    Ended,
}

enum Next<T, B> {
    Go(State<T, B>),
    /// The task will be woken.
    Stay(State<T, B>),
    End(T, StopReason),
}

type StateOf<O> = State<OutcomeOf<O>, <O as Operation>::Body>;
type NextOf<O> = Next<OutcomeOf<O>, <O as Operation>::Body>;
type HeldOf<O> = Box<Held<OutcomeOf<O>, <O as Operation>::Body>>;
pub(super) type Readiness<O> = Poll<Result<(), Unready<<O as Operation>::Error>>>;

impl<O: Operation, C: BorrowMut<Call>> Attempts<O, OutcomeOf<O>, O::Body, C> {
    #[inline(always)]
    pub(crate) fn new(operation: O, call: C, beginning: Beginning<OutcomeOf<O>>) -> Self {
        let state = match beginning {
            Beginning::Attempt if call.borrow().progress.attempts() == 0 => State::Paced,
            Beginning::Attempt => State::Sending,
            Beginning::RestOfWait => State::Draining(None),
            Beginning::Failure(outcome) => State::Failed(Box::new(outcome)),
        };
        let (timer, scope) = (Timer::on(call.borrow().clock), Scope::default());
        Self { operation, call, state, earlier: None, timer, scope }
    }

    /// Whether the call is at an attempt, which its way in must start.
    pub(crate) fn is_sending(&self) -> bool {
        matches!(self.state, State::Sending)
    }

    /// Sees the `attempt` through, if the call is at one, and then waits. Yields the call's last
    /// outcome, or `None` when it is time for a new attempt, which `poll_ready` has prepared.
    #[inline(always)]
    pub(crate) fn poll<E: Into<O::Error>>(
        &mut self,
        mut attempt: Pin<&mut Option<impl Future<Output = Result<O::Value, E>>>>,
        poll_ready: impl FnMut(&mut O, &mut Context<'_>) -> Readiness<O>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<OutcomeOf<O>>> {
        let Some(future) = attempt.as_mut().as_pin_mut() else {
            let state = mem::replace(&mut self.state, State::Ended);
            return self.wait(Next::Go(state), poll_ready, cx);
        };
        let (call, operation) = (self.call.borrow(), &self.operation);
        let scope = self.scope.enter();
        let polled = future.poll(cx);
        scope.leave(call.safety, || operation.target());
        let mut outcome = if let Poll::Ready(outcome) = polled {
            outcome.map_err(Into::into)
        } else {
            let timeout = ready!(self.timer.poll_limit(call.cutoff(), cx));
            Err(operation.own_error(timeout.into()))
        };
        // Frees whatever the attempt holds, such as a concurrency permit, before any wait.
        attempt.set(None);
        match self.judge(&outcome, Peek::NotAsked) {
            Some(Step::Stop(reason)) => {
                self.end(&mut outcome, reason);
                Poll::Ready(Some(outcome))
            }
            step => {
                let next = self.take(step, outcome);
                self.wait(next, poll_ready, cx)
            }
        }
    }

    /// Goes through the states between two attempts.
    #[cold]
    fn wait(
        &mut self,
        mut next: NextOf<O>,
        mut poll_ready: impl FnMut(&mut O, &mut Context<'_>) -> Readiness<O>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<OutcomeOf<O>>> {
        loop {
            next = match next {
                Next::Go(State::Failed(outcome)) => {
                    let step = self.judge(&outcome, Peek::NotAsked);
                    self.take(step, *outcome)
                }
                Next::Go(State::Peeking(held)) => self.peek(held, cx),
                Next::Go(State::Draining(body)) => self.drain(body, cx),
                Next::Go(State::BackingOff(held)) => self.back_off(held, cx),
                Next::Go(State::InLine(held)) => self.wait_in_line(held, cx),
                Next::Go(State::Paced) => self.wait_to_begin(cx),
                Next::Go(State::Readying) => self.get_ready(&mut poll_ready, cx),
                Next::Go(State::Sending) => {
                    self.state = State::Sending;
                    return Poll::Ready(None);
                }
                Next::Go(state @ State::Ended) | Next::Stay(state) => {
                    self.state = state;
                    return Poll::Pending;
                }
                Next::End(mut outcome, reason) => {
                    self.end(&mut outcome, reason);
                    return Poll::Ready(Some(outcome));
                }
            }
        }
    }

    fn call(&mut self) -> &mut Call {
        self.call.borrow_mut()
    }

    fn wait_to_begin(&mut self, cx: &mut Context<'_>) -> NextOf<O> {
        match self.call().ask_for_turn(cx.waker()) {
            Turn::Go => Next::Go(State::Readying),
            Turn::Wait(until) => self.sleep(State::Paced, until, cx),
            Turn::Stop(reason, error) => {
                Next::End(Err(self.operation.own_error(error.into())), reason)
            }
        }
    }

    fn get_ready(
        &mut self,
        poll_ready: impl FnOnce(&mut O, &mut Context<'_>) -> Readiness<O>,
        cx: &mut Context<'_>,
    ) -> NextOf<O> {
        let deadline = self.call().deadline();
        if let Poll::Ready(error) = self.timer.poll_limit(deadline, cx) {
            return Next::End(Err(self.operation.own_error(error.into())), StopReason::Deadline);
        }
        match poll_ready(&mut self.operation, cx) {
            Poll::Pending => Next::Stay(State::Readying),
            Poll::Ready(Err(Unready { error, body_lost })) => {
                Next::End(Err(error), StopReason::of_unready(body_lost))
            }
            Poll::Ready(Ok(())) => {
                let now = self.call().now();
                self.call().progress.begin_attempt(now);
                self.scope = Scope::default();
                Next::Go(State::Sending)
            }
        }
    }

    #[inline(always)]
    fn judge(&mut self, outcome: &OutcomeOf<O>, body: Peek<'_>) -> Option<Step> {
        self.call.borrow_mut().judge(&self.operation, outcome, body, &mut self.scope)
    }

    /// No step means that a rule must see the body first.
    #[cold]
    fn take(&mut self, step: Option<Step>, outcome: OutcomeOf<O>) -> NextOf<O> {
        let now = self.call().now();
        match step {
            None => Next::Go(State::Peeking(hold(&self.operation, outcome, now))),
            Some(Step::Stop(reason)) => Next::End(outcome, reason),
            Some(Step::Retry) => self.commit_to_retry(outcome),
            Some(Step::Queue) => Next::Go(State::BackingOff(hold(&self.operation, outcome, now))),
        }
    }

    fn peek(&mut self, held: HeldOf<O>, cx: &mut Context<'_>) -> NextOf<O> {
        let Kept::Read(body) = &held.body else {
            #[cfg(feature = "tracing")]
            super::telemetry::unreadable_body();
            let step = self.judge(&held.outcome, Peek::Unreadable);
            return self.take(step, held.outcome);
        };
        let cutoff = self.call().cutoff().map(|(at, _)| at);
        let until = cutoff.into_iter().fold(held.since + MAX_PEEK_TIME, Instant::min);
        if body.poll_start(MAX_PEEKED_BYTES, cx).is_pending() && self.call().now() < until {
            return self.sleep(State::Peeking(held), until, cx);
        }
        let start = body.start(MAX_PEEKED_BYTES);
        let step = self.judge(&held.outcome, Peek::Start(&start));
        self.take(step, held.outcome)
    }

    fn back_off(&mut self, held: HeldOf<O>, cx: &mut Context<'_>) -> NextOf<O> {
        let Room::Yes(look_again) = held.poll_room(self.call(), cx) else {
            return Next::End(held.outcome, StopReason::Budget);
        };
        let backoff_ends = self.call().progress.backoff_ends();
        match look_again.filter(|when| *when < backoff_ends) {
            Some(when) => self.sleep(State::BackingOff(held), when, cx),
            None if self.timer.poll_until(backoff_ends, cx).is_ready() => {
                Next::Go(State::InLine(held))
            }
            None => Next::Stay(State::BackingOff(held)),
        }
    }

    fn wait_in_line(&mut self, held: HeldOf<O>, cx: &mut Context<'_>) -> NextOf<O> {
        let Room::Yes(look_again) = held.poll_room(self.call(), cx) else {
            return Next::End(held.outcome, StopReason::Budget);
        };
        match self.call().ask_for_turn(cx.waker()) {
            Turn::Go => self.commit_to_retry(held.outcome),
            Turn::Wait(until) => self.sleep(
                State::InLine(held),
                look_again.into_iter().fold(until, Instant::min),
                cx,
            ),
            Turn::Stop(reason, _) => Next::End(held.outcome, reason),
        }
    }

    fn commit_to_retry(&mut self, mut outcome: OutcomeOf<O>) -> NextOf<O> {
        if !self.operation.reclaim_body() {
            return Next::End(outcome, StopReason::BodyNotReplayable);
        }
        let call: &mut Call = self.call.borrow_mut();
        call.announce_retry(&self.operation, &outcome);
        if mem::take(&mut call.last_failure) == Aftermath::MayCauseConflict
            && self.earlier.is_none()
        {
            let held = hold(&self.operation, outcome, call.now());
            if held.is_cheap() {
                self.earlier = Some(held);
                return Next::Go(State::Draining(None));
            }
            outcome = held.outcome;
        }
        let reuse_connection = !call.progress.distrusts_connection();
        Next::Go(State::Draining(self.operation.discard(outcome, reuse_connection)))
    }

    /// Reading a failed response to its end lets its connection be used again.
    fn drain(&mut self, mut body: Option<ReadAhead<O::Body>>, cx: &mut Context<'_>) -> NextOf<O> {
        body.take_if(|body| body.poll_fill(MAX_DRAINED_BYTES, cx).is_ready());
        let backoff_ends = self.call().progress.backoff_ends();
        let is_over = self.timer.poll_until(backoff_ends, cx).is_ready();
        self.earlier.iter().for_each(|earlier| earlier.settle(is_over, cx));
        if is_over { Next::Go(State::Readying) } else { Next::Stay(State::Draining(body)) }
    }

    /// Stays in `state` until the task is woken, or the time has come.
    fn sleep(&mut self, state: StateOf<O>, until: Instant, cx: &mut Context<'_>) -> NextOf<O> {
        if self.timer.poll_until(until, cx).is_ready() {
            Next::Go(state)
        } else {
            Next::Stay(state)
        }
    }

    #[inline(always)]
    fn end(&mut self, outcome: &mut OutcomeOf<O>, reason: StopReason) {
        self.state = State::Ended;
        if self.call().last_failure == Aftermath::MayBeOwnConflict {
            self.replace_conflict(outcome);
        }
        self.call.borrow_mut().end(&self.operation, outcome, reason);
    }

    #[cold]
    fn replace_conflict(&mut self, outcome: &mut OutcomeOf<O>) {
        let unknown = "an attempt may have been applied, and its resend then met a conflict";
        let own_error = || Err(self.operation.own_error(unknown.into()));
        *outcome = self.earlier.take().map_or_else(own_error, |earlier| earlier.outcome);
    }
}
