//! How a loop learns what the loops inside it did, without touching their errors.
//!
//! An inner loop runs inside its outer loop's `poll`, even behind a `Buffer`, which hands the inner
//! future back to its caller. So each attempt lends its record to the thread while it is polled.

use std::cell::Cell;

use super::Operation;
use crate::engine::Safety;

/// What happened inside one attempt.
#[derive(Default)]
pub(super) struct Scope {
    record: Record,
    /// Whether the scope around this one counts this attempt as a write.
    is_counted: bool,
}

#[derive(Clone, Copy, Default)]
struct Record {
    writes: u32,
    gave_up: bool,
}

thread_local!(static CURRENT: Cell<Record> = const { Cell::new(Record { writes: 0, gave_up: false }) });

impl Scope {
    /// Polls the attempt. A write is counted before it ends, since an outer limit may cut it.
    pub(super) fn enter<T>(
        &mut self,
        safety: Safety,
        _: &impl Operation,
        poll: impl FnOnce() -> T,
    ) -> T {
        let mut outer = CURRENT.replace(self.record);
        let polled = poll();
        self.record = CURRENT.get();
        if !self.is_counted && (safety == Safety::Once || self.wrote()) {
            (self.is_counted, outer.writes) = (true, outer.writes.saturating_add(1));
        }
        CURRENT.set(outer);
        polled
    }

    /// Says that the server did not act on this attempt.
    pub(super) fn retract_write(&mut self) {
        let outer = CURRENT.get();
        let writes = outer.writes.saturating_sub(std::mem::take(&mut self.is_counted).into());
        CURRENT.set(Record { writes, ..outer });
    }

    pub(super) fn wrote(&self) -> bool {
        self.record.writes > 0
    }

    pub(super) fn gave_up(&self) -> bool {
        self.record.gave_up
    }
}

pub(super) fn record_give_up() {
    CURRENT.set(Record { gave_up: true, ..CURRENT.get() });
}
