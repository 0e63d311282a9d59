//! tokio's clock, so that tests can pause it.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Instant;

use tokio::time::{Sleep, sleep_until};

use crate::engine::TimeoutError;

#[inline]
pub(crate) fn now() -> Instant {
    tokio::time::Instant::now().into_std()
}

/// One timer for all of a call's waits and limits. Most calls never need it.
#[derive(Default)]
pub(super) struct Timer(Option<Pin<Box<Sleep>>>);

impl Timer {
    /// Always goes through tokio, which makes even a loop of zero waits yield to other tasks.
    pub(super) fn poll_until(&mut self, when: Instant, cx: &mut Context<'_>) -> Poll<()> {
        let when = when.into();
        let sleep = self.0.get_or_insert_with(|| Box::pin(sleep_until(when)));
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
            Some((when, error)) if self.poll_until(when, cx).is_ready() || now() >= when => {
                Poll::Ready(error)
            }
            _ => Poll::Pending,
        }
    }
}
