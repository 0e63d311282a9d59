//! The loop: send, ask the engine, wait, and send again.

use std::borrow::BorrowMut;
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll};

use super::clock::{Timer, now};
use super::nesting::Scope;
use super::{Call, Kept, Operation};
use crate::body::ReadAhead;
use crate::engine::{Report, Step, StopReason, Turn};

/// Past this, a new connection is cheaper than the rest of a failed response.
const MAX_DRAINED_BYTES: usize = 256 * 1024;
const MAX_KEPT_BYTES: usize = 64 * 1024;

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
        timer: Timer,
        scope: Scope,
    }
}

/// What the call is waiting for.
enum State<T, B> {
    /// The operation to be ready for an attempt.
    Readying,
    /// The attempt in flight to end.
    Sending,
    /// Its first poll, to judge a failure that came before the loop began.
    Failed(Box<T>),
    /// The end of the backoff, after which the retry is certain. The failed response is drained.
    Draining(Option<ReadAhead<B>>),
    /// The end of the backoff, after which it must get a turn. The outcome is kept.
    BackingOff(Box<Held<T, B>>),
    /// Its turn to retry. The outcome is kept.
    InLine(Box<Held<T, B>>),
    Ended,
}

/// An outcome that the call returns if it gets no retry.
struct Held<T, B> {
    outcome: T,
    body: Kept<B>,
}

enum Next<T, B> {
    Go(State<T, B>),
    /// The task will be woken.
    Stay(State<T, B>),
    End(T, StopReason),
}

impl<O, A, T, B, C> Attempts<O, A, T, B, C> {
    /// Begins with an attempt, or with what is left of the call's last wait.
    pub(crate) fn new(operation: O, call: C, first: Option<A>) -> Self {
        let state = if first.is_some() { State::Sending } else { State::Draining(None) };
        let (timer, scope) = (Timer::default(), Scope::default());
        Self { attempt: first, operation, call, state, timer, scope }
    }

    /// Begins with an attempt that has already failed.
    pub(crate) fn after(failure: T, operation: O, call: C) -> Self {
        Self { state: State::Failed(Box::new(failure)), ..Self::new(operation, call, None) }
    }
}

type Outcome<O> = Result<<O as Operation>::Value, <O as Operation>::Error>;
type NextOf<O> = Next<Outcome<O>, <O as Operation>::Body>;
type HeldOf<O> = Box<Held<Outcome<O>, <O as Operation>::Body>>;

impl<O, C, Raw> Future for Attempts<O, O::Attempt, Outcome<O>, O::Body, C>
where
    O: Operation<Attempt: Future<Output = Result<O::Value, Raw>>>,
    Raw: Into<O::Error>,
    C: BorrowMut<Call>,
{
    type Output = (Outcome<O>, Report);

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        loop {
            let next = match mem::replace(this.state, State::Ended) {
                State::Readying => this.get_ready(cx),
                State::Sending => this.send(cx),
                State::Failed(outcome) => this.judge(*outcome, false),
                State::Draining(body) => this.drain(body, cx),
                State::BackingOff(held) => this.back_off(held, cx),
                State::InLine(held) => this.wait_in_line(held, cx),
                State::Ended => return Poll::Pending,
            };
            match next {
                Next::Go(state) => *this.state = state,
                Next::Stay(state) => {
                    *this.state = state;
                    return Poll::Pending;
                }
                Next::End(outcome, reason) => {
                    let call: &mut Call = (*this.call).borrow_mut();
                    let report = call.end(this.operation, &outcome, reason);
                    return Poll::Ready((outcome, report));
                }
            }
        }
    }
}

impl<O, C, Raw> Loop<'_, O, O::Attempt, Outcome<O>, O::Body, C>
where
    O: Operation<Attempt: Future<Output = Result<O::Value, Raw>>>,
    Raw: Into<O::Error>,
    C: BorrowMut<Call>,
{
    fn call(&mut self) -> &mut Call {
        (*self.call).borrow_mut()
    }

    fn get_ready(&mut self, cx: &mut Context<'_>) -> NextOf<O> {
        let deadline = self.call().deadline();
        if let Poll::Ready(error) = self.timer.poll_limit(deadline, cx) {
            return Next::End(Err(self.operation.own_error(error)), StopReason::Deadline);
        }
        match self.operation.poll_ready(cx) {
            Poll::Pending => Next::Stay(State::Readying),
            Poll::Ready(Err(error)) => {
                let outcome = Err(error);
                let reason = Call::why_unready(self.operation, &outcome);
                Next::End(outcome, reason)
            }
            Poll::Ready(Ok(())) => {
                let resend_count = self.call().progress.begin_attempt(now());
                *self.scope = Scope::default();
                self.attempt.set(Some(self.operation.start(resend_count)));
                Next::Go(State::Sending)
            }
        }
    }

    fn send(&mut self, cx: &mut Context<'_>) -> NextOf<O> {
        let Some(attempt) = self.attempt.as_mut().as_pin_mut() else {
            return Next::Go(State::Readying);
        };
        let call: &Call = (*self.call).borrow();
        let polled = self.scope.enter(call.safety, self.operation, || attempt.poll(cx));
        let (outcome, hit_deadline) = match polled {
            Poll::Ready(outcome) => (outcome.map_err(Into::into), false),
            Poll::Pending => match self.timer.poll_limit(call.cutoff(), cx) {
                Poll::Ready(error) => (Err(self.operation.own_error(error)), error.is_deadline()),
                Poll::Pending => return Next::Stay(State::Sending),
            },
        };
        // Frees whatever the attempt holds, such as a concurrency permit, before any wait.
        self.attempt.set(None);
        self.judge(outcome, hit_deadline)
    }

    fn judge(&mut self, outcome: Outcome<O>, hit_deadline: bool) -> NextOf<O> {
        let call: &mut Call = (*self.call).borrow_mut();
        match call.judge(self.operation, &outcome, self.scope, hit_deadline) {
            Step::Stop(reason) => Next::End(outcome, reason),
            Step::Retry => self.commit_to_retry(outcome),
            Step::Queue => Next::Go(State::BackingOff(self.hold(outcome))),
        }
    }

    fn commit_to_retry(&mut self, outcome: Outcome<O>) -> NextOf<O> {
        if !self.operation.reclaim_body() {
            return Next::End(outcome, StopReason::BodyNotReplayable);
        }
        (*self.call).borrow().announce_retry(self.operation, &outcome);
        Next::Go(State::Draining(self.operation.discard(outcome)))
    }

    /// Reading a failed response to its end lets its connection be used again.
    fn drain(&mut self, mut body: Option<ReadAhead<O::Body>>, cx: &mut Context<'_>) -> NextOf<O> {
        body.take_if(|body| body.poll_fill(MAX_DRAINED_BYTES, cx).is_ready());
        match self.poll_backoff(cx) {
            Poll::Ready(()) => Next::Go(State::Readying),
            Poll::Pending => Next::Stay(State::Draining(body)),
        }
    }

    fn back_off(&mut self, held: HeldOf<O>, cx: &mut Context<'_>) -> NextOf<O> {
        if !self.may_keep(&held.body, cx) {
            return Next::End(held.outcome, StopReason::Budget);
        }
        match self.poll_backoff(cx) {
            Poll::Ready(()) => Next::Go(State::InLine(held)),
            Poll::Pending => Next::Stay(State::BackingOff(held)),
        }
    }

    fn wait_in_line(&mut self, held: HeldOf<O>, cx: &mut Context<'_>) -> NextOf<O> {
        if !self.may_keep(&held.body, cx) {
            return Next::End(held.outcome, StopReason::Budget);
        }
        match self.call().ask_for_turn() {
            Turn::Go => self.commit_to_retry(held.outcome),
            Turn::Stop(reason) => Next::End(held.outcome, reason),
            Turn::AskAgain(when) => match self.timer.poll_until(when, cx) {
                Poll::Ready(()) => Next::Go(State::InLine(held)),
                Poll::Pending => Next::Stay(State::InLine(held)),
            },
        }
    }

    fn poll_backoff(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let wait_ends = self.call().progress.wait_ends();
        self.timer.poll_until(wait_ends, cx)
    }

    fn hold(&self, outcome: Outcome<O>) -> HeldOf<O> {
        Box::new(match outcome.map(|value| self.operation.keep(value)) {
            Ok((value, body)) => Held { outcome: Ok(value), body },
            Err(error) => Held { outcome: Err(error), body: Kept::Unread { pins_socket: false } },
        })
    }

    /// Reads ahead in a kept response, and asks whether the origin has room for it.
    fn may_keep(&mut self, body: &Kept<O::Body>, cx: &mut Context<'_>) -> bool {
        let pins_socket = match body {
            Kept::Unread { pins_socket } => *pins_socket,
            Kept::Read(body) => match body.poll_fill(MAX_KEPT_BYTES, cx) {
                Poll::Ready(false) => return false,
                filled => filled.is_pending(),
            },
        };
        self.call().progress.set_pinning(pins_socket)
    }
}
