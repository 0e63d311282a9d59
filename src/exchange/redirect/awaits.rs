//! Counts the awaits that finish within one step.
//!
//! Where connections run on other threads, a whole exchange can fit into a step, and then no wake
//! shows it. But its answer takes a unit of tokio's cooperative budget. So each step is given a
//! budget of a known size, and what is left of that can be counted.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::{iter, mem};

use tokio::task::coop::{RestoreOnPending, has_budget_remaining, poll_proceed, unconstrained};

/// More than a step needs, and few enough to count quickly.
const UNITS: usize = 16;
/// A budget that is larger than this is no budget.
const MOST_UNITS: usize = 256;

// A budget can be set only by dropping a guard that remembers it. This one remembers `UNITS + 1`.
thread_local!(static REFILL: Cell<Option<RestoreOnPending>> = const { Cell::new(None) });

/// Runs `step` on a budget of its own, and leaves the task's as it was.
pub(super) fn on_own_budget<T>(
    cx: &mut Context<'_>,
    mut step: impl FnMut(&mut Context<'_>) -> Poll<T>,
) -> Poll<T> {
    let _ = REFILL.try_with(|refill| refill.set(refill.take().or_else(make_refill)));
    let step = poll_fn(|cx| {
        count_from_here();
        step(cx)
    });
    pin!(unconstrained(step)).poll(cx)
}

/// Only for use within [`on_own_budget`].
pub(super) fn count_from_here() {
    let _ = REFILL.try_with(|refill| {
        if refill.take().is_some() {
            refill.set(take_unit());
        }
    });
}

/// Whether at most `most` awaits have finished. False if they could not be counted.
pub(super) fn are_at_most(most: usize) -> bool {
    let is_counted = REFILL.try_with(|refill| {
        let guard = refill.take();
        let is_there = guard.is_some();
        refill.set(guard);
        is_there
    });
    let _restores_the_budget = take_unit();
    (most + 2..UNITS).filter_map(|_| take_unit()).for_each(mem::forget);
    is_counted == Ok(true) && has_budget_remaining()
}

/// `None` if the task's own budget is too low just now, or if it has none.
#[cold]
fn make_refill() -> Option<RestoreOnPending> {
    let _restores_the_budget = take_unit()?;
    let mut units: Vec<_> = iter::from_fn(take_unit).take(MOST_UNITS).collect();
    let index = units.len().checked_sub(UNITS + 1).filter(|_| units.len() < MOST_UNITS)?;
    Some(units.swap_remove(index))
}

#[inline]
fn take_unit() -> Option<RestoreOnPending> {
    match poll_proceed(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(unit) => Some(unit),
        Poll::Pending => None,
    }
}
