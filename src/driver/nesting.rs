//! How a loop learns what the loops inside it did, without touching their errors.
//!
//! An inner loop runs inside its outer loop's `poll`, even behind a `Buffer`, which hands the inner
//! future back to its caller. So inner loops count on the thread, and outer ones take the
//! difference across each poll.

use std::cell::Cell;

#[derive(Clone, Copy, Default)]
pub(super) struct Marks {
    give_ups: u32,
    /// Requests that are not safe to repeat, less those that are known to have had no effect.
    writes: u32,
}

thread_local! {
    static MARKS: Cell<Marks> = const { Cell::new(Marks { give_ups: 0, writes: 0 }) };
}

impl Marks {
    #[inline]
    pub fn current() -> Self {
        MARKS.get()
    }

    /// Adds the marks that were made on this thread since `before`.
    #[inline]
    pub fn add_since(&mut self, before: Self) {
        let after = MARKS.get();
        self.give_ups = self.give_ups.wrapping_add(after.give_ups.wrapping_sub(before.give_ups));
        self.writes = self.writes.wrapping_add(after.writes.wrapping_sub(before.writes));
    }

    pub fn gave_up(self) -> bool {
        self.give_ups != 0
    }

    pub fn wrote(self) -> bool {
        self.writes != 0
    }
}

pub(super) fn mark_give_up() {
    let marks = MARKS.get();
    MARKS.set(Marks { give_ups: marks.give_ups.wrapping_add(1), ..marks });
}

/// Marked before the request goes out, since an outer time limit may drop it in flight.
#[inline]
pub(super) fn mark_write(possible: bool) {
    let marks = MARKS.get();
    MARKS.set(Marks {
        writes: marks.writes.wrapping_add_signed(if possible { 1 } else { -1 }),
        ..marks
    });
}
