//! Where a call gets the time, and how it waits.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Instant;

use tokio::time::{Sleep, sleep_until};

use crate::engine::TimeoutError;

#[inline]
pub(crate) fn now() -> Instant {
    tokio::time::Instant::now().into_std()
}

#[derive(Clone, Copy)]
pub(crate) enum Clock {
    /// That of the async runtime, which tests can pause.
    Runtime,
    /// The system's, for a call that `park::block_on` drives.
    #[cfg(feature = "blocking")]
    Thread,
}

impl Clock {
    #[inline]
    pub(crate) fn now(self) -> Instant {
        match self {
            Self::Runtime => now(),
            #[cfg(feature = "blocking")]
            Self::Thread => Instant::now(),
        }
    }
}

/// One timer for all of a call's waits and limits. Most calls never need it.
pub(super) struct Timer {
    clock: Clock,
    sleep: Option<Pin<Box<Sleep>>>,
}

impl Timer {
    pub(super) fn on(clock: Clock) -> Self {
        Self { clock, sleep: None }
    }

    /// Always goes through the runtime, which makes even a loop of zero waits yield to other tasks.
    pub(super) fn poll_until(&mut self, when: Instant, cx: &mut Context<'_>) -> Poll<()> {
        #[cfg(feature = "blocking")]
        if let Clock::Thread = self.clock {
            return super::park::poll_until(when);
        }
        let when = when.into();
        let sleep = self.sleep.get_or_insert_with(|| Box::pin(sleep_until(when)));
        if sleep.deadline() != when {
            sleep.as_mut().reset(when);
        }
        sleep.as_mut().poll(cx)
    }

    /// Also fires for a task whose attempt uses up tokio's cooperative budget on every poll.
    #[inline]
    pub(super) fn poll_limit(
        &mut self,
        limit: Option<(Instant, TimeoutError)>,
        cx: &mut Context<'_>,
    ) -> Poll<TimeoutError> {
        match limit {
            Some((at, error)) if self.poll_until(at, cx).is_ready() || self.clock.now() >= at => {
                Poll::Ready(error)
            }
            _ => Poll::Pending,
        }
    }
}
