//! Counts the awaits that finish within one step.
//!
//! Where connections run on other threads, a whole exchange can fit into a step, and then no wake
//! shows it. But its answer takes a unit of tokio's cooperative budget. So each step is given a
//! budget of a known size, and what is left of that can be counted.

use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll, Waker, ready};
use std::{iter, mem};

use tokio::task::coop::{RestoreOnPending, has_budget_remaining, poll_proceed, unconstrained};

use crate::platform::USES_FETCH;

/// More than a step needs, even for a TLS handshake, and few enough to count quickly.
const UNITS: usize = 32;
/// A thread that can take this many has no budget at all.
const ENDLESS: usize = 256;

// A budget can be set only by dropping a guard that remembers it. This one remembers `UNITS + 1`.
thread_local!(static REFILL: RefCell<Option<RestoreOnPending>> = const { RefCell::new(None) });

/// Runs `step` on a budget of its own. That takes one unit of the task's, so the task still yields.
pub(super) fn on_own_budget<T>(
    cx: &mut Context<'_>,
    mut step: impl FnMut(&mut Context<'_>) -> Poll<T>,
) -> Poll<T> {
    if !USES_FETCH && !can_count() {
        let _ = REFILL.try_with(|refill| refill.replace(make_refill()));
    }
    ready!(poll_proceed(cx)).made_progress();
    let step = poll_fn(|cx| {
        count_from_here();
        step(cx)
    });
    pin!(unconstrained(step)).poll(cx)
}

/// Sets the budget to `UNITS`. Only for use within [`on_own_budget`].
pub(super) fn count_from_here() {
    let _ = REFILL.try_with(|refill| {
        if let Some(guard) = refill.take() {
            drop(guard);
            refill.replace(take_unit());
        }
    });
}

/// Whether at most `most` awaits have finished. False if they could not be counted.
pub(super) fn are_at_most(most: usize) -> bool {
    // This takes all but one of the units that should be left, and gives them back at the end.
    let _first = take_unit();
    (1..UNITS - most - 1).filter_map(|_| take_unit()).for_each(mem::forget);
    can_count() && has_budget_remaining()
}

fn can_count() -> bool {
    REFILL.try_with(|refill| refill.borrow().is_some()) == Ok(true)
}

/// `None` if the thread has no budget. Also if the task has too little left, which is then spent, so
/// that the task yields and comes back with more.
fn make_refill() -> Option<RestoreOnPending> {
    let mut units: Vec<_> = iter::from_fn(take_unit).take(ENDLESS).collect();
    if !(UNITS + 2..ENDLESS).contains(&units.len()) {
        units.iter().for_each(RestoreOnPending::made_progress);
        return None;
    }
    let refill = units.remove(units.len() - (UNITS + 1));
    // The first is dropped last, which restores the task's budget.
    units.reverse();
    Some(refill)
}

fn take_unit() -> Option<RestoreOnPending> {
    match poll_proceed(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(unit) => Some(unit),
        Poll::Pending => None,
    }
}
