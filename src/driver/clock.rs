//! Where a call gets the time, and how it waits.

use std::task::{Context, Poll};

use crate::engine::TimeoutError;
use crate::platform::{self, Instant, Sleep};

#[derive(Clone, Copy)]
pub(crate) enum Clock {
    /// That of tokio, or of JavaScript on wasm.
    Runtime,
    /// The system's, for a call that `park::block_on` drives.
    #[cfg(feature = "blocking")]
    Thread,
}

impl Clock {
    #[inline]
    pub(crate) fn now(self) -> Instant {
        match self {
            Self::Runtime => platform::now(),
            #[cfg(feature = "blocking")]
            Self::Thread => Instant::now(),
        }
    }
}

/// One timer for all of a call's waits and limits. Most calls never need it.
pub(super) struct Timer {
    clock: Clock,
    sleep: Sleep,
}

impl Timer {
    pub(super) fn on(clock: Clock) -> Self {
        Self { clock, sleep: Sleep::default() }
    }

    pub(super) fn poll_until(&mut self, when: Instant, cx: &mut Context<'_>) -> Poll<()> {
        match self.clock {
            Clock::Runtime => self.sleep.poll_until(when, cx),
            #[cfg(feature = "blocking")]
            Clock::Thread => super::park::poll_until(when),
        }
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
