//! Runs the loop with no runtime, by parking the thread between polls.

use std::cell::Cell;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

use crate::platform::Instant;

// When the loop that was just polled wants its next poll. It has one timer, so one time is enough.
thread_local!(static ALARM: Cell<Option<Instant>> = const { Cell::new(None) });

/// Drives a call whose clock is [`Clock::Thread`](super::Clock::Thread).
pub(crate) fn block_on<F: Future>(call: F) -> F::Output {
    let mut call = pin!(call);
    // Most calls never wait, so they are spared the making of a waker.
    if let Poll::Ready(output) = call.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
        return output;
    }
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    loop {
        if let Poll::Ready(output) = call.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        match ALARM.take() {
            Some(when) => thread::park_timeout(when.saturating_duration_since(Instant::now())),
            None => thread::park(),
        }
    }
}

pub(super) fn poll_until(when: Instant) -> Poll<()> {
    if Instant::now() >= when {
        return Poll::Ready(());
    }
    ALARM.set(Some(when));
    Poll::Pending
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
