//! The loop: send, ask the engine, wait, and send again.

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
use crate::engine::{Report, Step, StopReason, Turn};
use crate::platform::Instant;
use crate::rules::Peek;

/// Past this, a new connection is cheaper than the rest of a failed response.
const MAX_DRAINED_BYTES: usize = 256 * 1024;
/// How much of a body a rule is shown, and how long that may take to come.
const MAX_PEEKED_BYTES: usize = 64 * 1024;
const MAX_PEEK_TIME: Duration = Duration::from_secs(5);

// `A`, `T` and `B` are the operation's attempt, outcome and body. Naming them through a bound would
// make the compiler prove that bound for any lifetime whenever a user's future must be `Send`,
// which it cannot do for `BoxError`.
pin_project_lite::pin_project! {
    /// A whole call as one future, which yields its last outcome and a report.
    #[project = Loop]
    pub(crate) struct Attempts<O, A, T, B, C = Call> {
        #[pin]
        attempt: Option<A>,
        operation: O,
        call: C,
        state: State<T, B>,
        // A write's failure, to return in place of a conflict that it may have caused.
        earlier: Option<Box<Held<T, B>>>,
        timer: Timer,
        scope: Scope,
    }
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

impl<O, A, T, B, C: BorrowMut<Call>> Attempts<O, A, T, B, C> {
    /// Begins with the attempt `first`. Without one, a new call waits for its turn, and any other
    /// for what is left of its last backoff.
    #[inline(always)]
    pub(crate) fn new(operation: O, call: C, first: Option<A>) -> Self {
        let state = match (&first, call.borrow().progress.attempts()) {
            (Some(_), _) => State::Sending,
            (None, 0) => State::Paced,
            (None, _) => State::Draining(None),
        };
        let (timer, scope) = (Timer::on(call.borrow().clock), Scope::default());
        Self { attempt: first, operation, call, state, earlier: None, timer, scope }
    }

    /// Begins with an attempt that has already failed.
    pub(crate) fn after(failure: T, operation: O, call: C) -> Self {
        Self { state: State::Failed(Box::new(failure)), ..Self::new(operation, call, None) }
    }
}

type StateOf<O> = State<OutcomeOf<O>, <O as Operation>::Body>;
type NextOf<O> = Next<OutcomeOf<O>, <O as Operation>::Body>;
type HeldOf<O> = Box<Held<OutcomeOf<O>, <O as Operation>::Body>>;

impl<O, C, Raw> Future for Attempts<O, O::Attempt, OutcomeOf<O>, O::Body, C>
where
    O: Operation<Attempt: Future<Output = Result<O::Value, Raw>>>,
    Raw: Into<O::Error>,
    C: BorrowMut<Call>,
{
    type Output = (OutcomeOf<O>, Report);

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        loop {
            let next = match this.state {
                State::Sending => {
                    let outcome = ready!(this.send(cx));
                    match this.judge(&outcome, Peek::NotAsked) {
                        Some(Step::Stop(reason)) => return Poll::Ready(this.end(outcome, reason)),
                        step => this.take(step, outcome),
                    }
                }
                _ => this.wait(cx),
            };
            match next {
                Next::Go(state) => *this.state = state,
                Next::Stay(state) => {
                    *this.state = state;
                    return Poll::Pending;
                }
                Next::End(outcome, reason) => return Poll::Ready(this.end(outcome, reason)),
            }
        }
    }
}

impl<O, C, Raw> Loop<'_, O, O::Attempt, OutcomeOf<O>, O::Body, C>
where
    O: Operation<Attempt: Future<Output = Result<O::Value, Raw>>>,
    Raw: Into<O::Error>,
    C: BorrowMut<Call>,
{
    fn call(&mut self) -> &mut Call {
        (*self.call).borrow_mut()
    }

    /// Every state but that of an attempt in flight, which is the only one that most calls have.
    #[cold]
    fn wait(&mut self, cx: &mut Context<'_>) -> NextOf<O> {
        match mem::replace(self.state, State::Ended) {
            State::Paced => self.wait_to_begin(cx),
            State::Readying => self.get_ready(cx),
            State::Failed(outcome) => {
                let step = self.judge(&outcome, Peek::NotAsked);
                self.take(step, *outcome)
            }
            State::Peeking(held) => self.peek(held, cx),
            State::Draining(body) => self.drain(body, cx),
            State::BackingOff(held) => self.back_off(held, cx),
            State::InLine(held) => self.wait_in_line(held, cx),
            state @ (State::Sending | State::Ended) => Next::Stay(state),
        }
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

    fn get_ready(&mut self, cx: &mut Context<'_>) -> NextOf<O> {
        let deadline = self.call().deadline();
        if let Poll::Ready(error) = self.timer.poll_limit(deadline, cx) {
            return Next::End(Err(self.operation.own_error(error.into())), StopReason::Deadline);
        }
        match self.operation.poll_ready(cx) {
            Poll::Pending => Next::Stay(State::Readying),
            Poll::Ready(Err(Unready { error, body_lost })) => {
                Next::End(Err(error), StopReason::of_unready(body_lost))
            }
            Poll::Ready(Ok(())) => {
                let call: &mut Call = (*self.call).borrow_mut();
                let resend_count = call.progress.begin_attempt(Some(call.now()));
                *self.scope = Scope::default();
                self.operation.cut_off_at(call.cutoff().map(|(at, _)| at));
                self.attempt.set(Some(self.operation.start(resend_count)));
                Next::Go(State::Sending)
            }
        }
    }

    #[inline(always)]
    fn send(&mut self, cx: &mut Context<'_>) -> Poll<OutcomeOf<O>> {
        let Some(attempt) = self.attempt.as_mut().as_pin_mut() else { return Poll::Pending };
        let (call, operation): (&Call, &O) = ((*self.call).borrow(), self.operation);
        let polled = self.scope.enter(call.safety, || operation.target(), || attempt.poll(cx));
        let outcome = if let Poll::Ready(outcome) = polled {
            outcome.map_err(Into::into)
        } else {
            let timeout = ready!(self.timer.poll_limit(call.cutoff(), cx));
            Err(operation.own_error(timeout.into()))
        };
        // Frees whatever the attempt holds, such as a concurrency permit, before any wait.
        self.attempt.set(None);
        Poll::Ready(outcome)
    }

    #[inline(always)]
    fn judge(&mut self, outcome: &OutcomeOf<O>, body: Peek<'_>) -> Option<Step> {
        (*self.call).borrow_mut().judge(self.operation, outcome, body, self.scope)
    }

    /// No step means that a rule must see the body first.
    #[cold]
    fn take(&mut self, step: Option<Step>, outcome: OutcomeOf<O>) -> NextOf<O> {
        let now = self.call().now();
        match step {
            None => Next::Go(State::Peeking(hold(self.operation, outcome, now))),
            Some(Step::Stop(reason)) => Next::End(outcome, reason),
            Some(Step::Retry) => self.commit_to_retry(outcome),
            Some(Step::Queue) => Next::Go(State::BackingOff(hold(self.operation, outcome, now))),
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
        let call: &mut Call = (*self.call).borrow_mut();
        call.announce_retry(self.operation, &outcome);
        if mem::take(&mut call.last_failure) == Aftermath::MayCauseConflict
            && self.earlier.is_none()
        {
            let held = hold(self.operation, outcome, call.now());
            if held.is_cheap() {
                *self.earlier = Some(held);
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
    fn end(&mut self, mut outcome: OutcomeOf<O>, reason: StopReason) -> (OutcomeOf<O>, Report) {
        if self.call().last_failure == Aftermath::MayBeOwnConflict {
            self.replace_conflict(&mut outcome);
        }
        let report = (*self.call).borrow_mut().end(self.operation, &outcome, reason);
        (outcome, report)
    }

    #[cold]
    fn replace_conflict(&mut self, outcome: &mut OutcomeOf<O>) {
        let unknown = "an attempt may have been applied, and its resend then met a conflict";
        let own_error = || Err(self.operation.own_error(unknown.into()));
        *outcome = self.earlier.take().map_or_else(own_error, |earlier| earlier.outcome);
    }
}
