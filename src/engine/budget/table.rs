//! The lines of the origins that are failing or paced, in bounded memory.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Mutex, PoisonError};
use std::task::Waker;
use std::time::Duration;

use super::line::Line;
use crate::platform::Instant;

/// Shards let a healthy origin skip the lock even while some other origin is failing.
const SHARDS: u64 = 64;
/// With [`SHARDS`], at most 3,072 origins are remembered beyond those that calls are waiting on.
const MAX_IDLE_PER_SHARD: usize = 48;
/// An origin with no traffic for this long starts afresh.
const IDLE_LIFETIME: Duration = Duration::from_secs(30);
const SECONDS_BETWEEN_SWEEPS: u64 = 10;

pub(super) struct Table {
    shards: Box<[Shard]>,
    len: AtomicUsize,
    created: Instant,
    /// In seconds since `created`.
    next_sweep: AtomicU64,
}

#[derive(Default)]
struct Shard {
    /// Readable without the lock.
    len: AtomicUsize,
    entries: Mutex<Entries>,
}

#[derive(Default)]
struct Entries {
    lines: HashMap<u64, Box<Line>>,
    idle: usize,
}

impl Table {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            shards: (0..SHARDS).map(|_| Shard::default()).collect(),
            len: AtomicUsize::new(0),
            created: now,
            next_sweep: AtomicU64::new(SECONDS_BETWEEN_SWEEPS),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.len.load(Relaxed) == 0
    }

    /// Changes the origin's line if it has one, and then wakes whom that released.
    pub(super) fn update<T>(&self, key: u64, change: impl FnOnce(&mut Line) -> T) -> Option<T> {
        let shard = self.shard(key);
        if shard.len.load(Relaxed) == 0 {
            return None;
        }
        let (result, woken) = self.locked(shard, |entries| entries.update(key, change))?;
        woken.into_iter().for_each(Waker::wake);
        Some(result)
    }

    /// `change` must release no call.
    pub(super) fn update_or_insert(
        &self,
        key: u64,
        make: impl FnOnce() -> Line,
        change: impl FnOnce(&mut Line),
    ) {
        self.locked(self.shard(key), |entries| {
            entries.lines.entry(key).or_insert_with(|| {
                entries.idle += 1;
                Box::new(make())
            });
            entries.update(key, change);
        });
    }

    /// Every few seconds, forgets the origins that nobody is calling any more.
    pub(super) fn expire(&self, now: Instant) {
        let second = now.saturating_duration_since(self.created).as_secs();
        let reschedule = |due| (second >= due).then_some(second + SECONDS_BETWEEN_SWEEPS);
        if self.next_sweep.try_update(Relaxed, Relaxed, reschedule).is_ok() {
            for shard in &self.shards {
                self.locked(shard, |entries| {
                    entries.evict(|line| now >= line.quiet_since() + IDLE_LIFETIME)
                });
            }
        }
    }

    fn shard(&self, key: u64) -> &Shard {
        &self.shards[(key % SHARDS) as usize]
    }

    /// Runs `work` under the shard's lock, and keeps the lock-free counts in step with it.
    fn locked<T>(&self, shard: &Shard, work: impl FnOnce(&mut Entries) -> T) -> T {
        let mut entries = shard.entries.lock().unwrap_or_else(PoisonError::into_inner);
        let before = entries.lines.len();
        let result = work(&mut entries);
        let after = entries.lines.len();
        if after != before {
            shard.len.store(after, Relaxed);
            self.len.fetch_add(after.wrapping_sub(before), Relaxed);
        }
        result
    }
}

impl Entries {
    fn update<T>(
        &mut self,
        key: u64,
        change: impl FnOnce(&mut Line) -> T,
    ) -> Option<(T, Vec<Waker>)> {
        let line = self.lines.get_mut(&key)?;
        self.idle -= usize::from(line.is_idle());
        let result = (change(line), line.take_woken());
        if line.is_idle() && line.has_nothing_to_remember() {
            self.lines.remove(&key);
        } else if line.is_idle() {
            self.idle += 1;
        }
        if self.idle > MAX_IDLE_PER_SHARD {
            self.evict(|_| true);
        }
        Some(result)
    }

    /// Removes idle lines only, so a line outlives every ticket for it.
    fn evict(&mut self, unwanted: impl Fn(&Line) -> bool) {
        let before = self.lines.len();
        self.lines.retain(|_, line| !(line.is_idle() && unwanted(line)));
        self.idle -= before - self.lines.len();
        self.lines.shrink_to_fit();
    }
}
