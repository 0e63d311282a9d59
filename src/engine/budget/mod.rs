//! The retry budget: answers from an origin pay for retries to it.

mod bucket;
mod table;

use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

pub(crate) use bucket::Strain;
use table::Table;

/// A keyed hash of an origin, so that an entry's size does not depend on the host's name.
#[derive(Clone, Copy, Eq, Hash, PartialEq)]
pub(crate) struct OriginKey(u64);

/// What each origin is allowed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BudgetLimits {
    pub burst: u32,
    pub max_waiting_calls: u32,
    pub max_held_responses: u32,
}

pub(crate) struct Budget {
    limits: BudgetLimits,
    hasher: RandomState,
    /// Made at the first failure.
    table: OnceLock<Table>,
}

impl Budget {
    pub(crate) fn new(limits: BudgetLimits) -> Self {
        Self { limits, hasher: RandomState::new(), table: OnceLock::new() }
    }

    pub(crate) fn key(&self, origin: impl Hash) -> OriginKey {
        OriginKey(self.hasher.hash_one(origin))
    }

    /// Whether no origin has an entry, in which case there is nothing to record.
    pub(crate) fn all_healthy(&self) -> bool {
        self.table.get().is_none_or(Table::is_empty)
    }

    /// Records an answer that is not a transient failure.
    pub(crate) fn record_answer(&self, origin: OriginKey, refund: Option<Strain>, now: Instant) {
        self.table(now).update(origin, |bucket| bucket.earn(refund, now));
    }

    pub(crate) fn record_failure(&self, origin: OriginKey, now: Instant) {
        self.table(now).update(origin, |bucket| bucket.touch(now));
    }

    /// Admits a call that wants to retry, unless too many are already waiting on the origin.
    pub(crate) fn enroll(self: &Arc<Self>, origin: OriginKey, now: Instant) -> Option<Claim> {
        let admitted =
            self.table(now).update_or_insert(origin, now, |bucket| bucket.admit(&self.limits));
        admitted.then(|| Claim { budget: Arc::clone(self), origin, pinning: false })
    }

    fn table(&self, now: Instant) -> &Table {
        let table = self.table.get_or_init(|| Table::new(now));
        table.expire(now);
        table
    }
}

/// One call's place among those retrying an origin. Dropping it gives the place up.
pub(crate) struct Claim {
    budget: Arc<Budget>,
    origin: OriginKey,
    pinning: bool,
}

impl Claim {
    /// Asks for a retry before the wait, so that the failed response can be let go.
    pub(crate) fn reserve(&self, strain: Strain) -> bool {
        self.ask(|bucket, limits| bucket.reserve(strain, limits))
    }

    /// Asks for a retry that would be sent now, by a call whose first wait is `pace`.
    pub(crate) fn withdraw(&self, strain: Strain, pace: Duration, now: Instant) -> bool {
        self.ask(|bucket, limits| bucket.withdraw(strain, pace, now, limits))
    }

    pub(crate) fn set_pinning(&mut self, pinning: bool) -> bool {
        if pinning != self.pinning && self.ask(|bucket, limits| bucket.count_pin(pinning, limits)) {
            self.pinning = pinning;
        }
        self.pinning == pinning
    }

    fn ask(&self, question: impl FnOnce(&mut bucket::Bucket, &BudgetLimits) -> bool) -> bool {
        let Budget { table, limits, .. } = &*self.budget;
        let answer =
            table.get().and_then(|t| t.update(self.origin, |bucket| question(bucket, limits)));
        answer == Some(true)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.set_pinning(false);
        if let Some(table) = self.budget.table.get() {
            table.update(self.origin, bucket::Bucket::dismiss);
        }
    }
}
