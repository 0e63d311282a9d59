//! What calls to one origin share: tokens for retries, a learned pace, and the line in which they
//! wait for both.

mod bucket;
mod holdings;
mod line;
mod pacer;
mod queue;
mod table;

use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::{Arc, OnceLock};
use std::task::Waker;
use std::time::Duration;

pub(crate) use bucket::Strain;
pub(crate) use holdings::Footprint;
pub(super) use line::{News, Standing};
pub(super) use queue::Needs;

use line::{Line, Member};
use table::Table;

use crate::platform::Instant;

/// What each origin is allowed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BudgetLimits {
    pub burst: u32,
    pub max_waiting_calls: u32,
    pub max_held_responses: u32,
}

/// The lines of all origins. A healthy origin that is not paced has none.
pub(crate) struct Budget {
    limits: BudgetLimits,
    hasher: RandomState,
    table: OnceLock<Table>,
}

/// An origin and scope within a budget. The key is a keyed hash, which keeps entries small and
/// secrets out of them.
#[derive(Clone, Copy)]
pub(crate) struct Origin<'a> {
    budget: &'a Arc<Budget>,
    key: u64,
}

impl Budget {
    pub(crate) fn new(limits: BudgetLimits) -> Self {
        Self { limits, hasher: RandomState::new(), table: OnceLock::new() }
    }

    pub(crate) fn origin(self: &Arc<Self>, name: impl Hash) -> Origin<'_> {
        Origin { budget: self, key: self.hasher.hash_one(name) }
    }

    /// Whether any origin has a line. If not, a success has nothing to record.
    pub(crate) fn has_lines(&self) -> bool {
        self.table.get().is_some_and(|table| !table.is_empty())
    }

    fn table(&self, now: Instant) -> &Table {
        let table = self.table.get_or_init(|| Table::new(now));
        table.expire(now);
        table
    }
}

impl Origin<'_> {
    /// A ticket for the origin's line, which is made if there is none.
    pub(super) fn enter(self, now: Instant) -> Ticket {
        let make = || Line::new(self.budget.limits, now);
        self.budget.table(now).update_or_insert(self.key, make, Line::enter);
        self.ticket()
    }

    /// A ticket if the origin has a line.
    pub(super) fn enter_existing(self, now: Instant) -> Option<Ticket> {
        let table = self.budget.has_lines().then(|| self.budget.table(now))?;
        table.update(self.key, Line::enter).map(|()| self.ticket())
    }

    fn ticket(self) -> Ticket {
        Ticket { budget: Arc::clone(self.budget), key: self.key, member: Member::default() }
    }
}

/// One call's part in a line, which it keeps alive. Dropping it leaves the line.
pub(super) struct Ticket {
    budget: Arc<Budget>,
    key: u64,
    member: Member,
}

impl Ticket {
    pub(super) fn admit_retries(&mut self) -> bool {
        self.with_line(Line::admit_retries) == Some(true)
    }

    pub(super) fn reserve(&mut self, strain: Strain, attempts: u32) -> bool {
        self.with_line(|line, _| line.reserve(strain, attempts)) == Some(true)
    }

    pub(super) fn hold(&mut self, wanted: Footprint) -> bool {
        self.member.holds == wanted
            || self.with_line(|line, member| line.hold(member, wanted)) == Some(true)
    }

    pub(super) fn ask(&mut self, needs: Needs, waker: &Waker, now: Instant) -> Standing {
        self.with_line(|line, member| line.ask(member, needs, waker, now))
            .unwrap_or(Standing::Granted)
    }

    pub(super) fn record_send(&mut self, is_retry: bool, now: Instant) {
        self.with_line(|line, member| line.record_send(member, is_retry, now));
    }

    /// Says whether the origin is down.
    pub(super) fn record(&mut self, news: News, took: Duration, now: Instant) -> bool {
        self.with_line(|line, member| line.record(member, news, took, now)) == Some(true)
    }

    fn with_line<T>(&mut self, work: impl FnOnce(&mut Line, &mut Member) -> T) -> Option<T> {
        self.budget.table.get()?.update(self.key, |line| work(line, &mut self.member))
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.with_line(|line, member| line.leave(std::mem::take(member)));
    }
}
