//! The buckets of the origins that are failing, in bounded memory.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::OriginKey;
use super::bucket::Bucket;

/// Shards let a healthy origin skip the lock even while some other origin is failing.
const SHARDS: u64 = 64;
/// With [`SHARDS`], at most 16,384 origins are remembered beyond those that calls are waiting on.
const MAX_IDLE_PER_SHARD: usize = 256;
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
    buckets: HashMap<OriginKey, Bucket>,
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

    /// Changes the origin's bucket if it has one.
    pub(super) fn update<T>(
        &self,
        origin: OriginKey,
        change: impl FnOnce(&mut Bucket) -> T,
    ) -> Option<T> {
        let shard = self.shard(origin);
        if shard.len.load(Relaxed) == 0 {
            return None;
        }
        self.locked(shard, |entries| entries.update(origin, change))
    }

    pub(super) fn update_or_insert(
        &self,
        origin: OriginKey,
        now: Instant,
        change: impl FnOnce(&mut Bucket) -> bool,
    ) -> bool {
        self.locked(self.shard(origin), |entries| {
            entries.buckets.entry(origin).or_insert_with(|| {
                entries.idle += 1;
                Bucket::new(now)
            });
            entries.update(origin, change) == Some(true)
        })
    }

    /// Every few seconds, forgets the origins that nobody is calling any more.
    pub(super) fn expire(&self, now: Instant) {
        let second = now.saturating_duration_since(self.created).as_secs();
        let reschedule = |due| (second >= due).then_some(second + SECONDS_BETWEEN_SWEEPS);
        if self.next_sweep.fetch_update(Relaxed, Relaxed, reschedule).is_ok() {
            for shard in &self.shards {
                self.locked(shard, |entries| {
                    entries.evict(|bucket| bucket.silence(now) >= IDLE_LIFETIME)
                });
            }
        }
    }

    fn shard(&self, origin: OriginKey) -> &Shard {
        &self.shards[(origin.0 % SHARDS) as usize]
    }

    /// Runs `work` under the shard's lock, and keeps the lock-free counts in step with it.
    fn locked<T>(&self, shard: &Shard, work: impl FnOnce(&mut Entries) -> T) -> T {
        let mut entries = shard.entries.lock().unwrap_or_else(PoisonError::into_inner);
        let before = entries.buckets.len();
        let result = work(&mut entries);
        let after = entries.buckets.len();
        if after != before {
            shard.len.store(after, Relaxed);
            self.len.fetch_add(after.wrapping_sub(before), Relaxed);
        }
        result
    }
}

impl Entries {
    fn update<T>(&mut self, origin: OriginKey, change: impl FnOnce(&mut Bucket) -> T) -> Option<T> {
        let bucket = self.buckets.get_mut(&origin)?;
        self.idle -= usize::from(bucket.is_idle());
        let result = change(bucket);
        if bucket.is_idle() && bucket.is_full() {
            self.buckets.remove(&origin);
        } else if bucket.is_idle() {
            self.idle += 1;
        }
        if self.idle > MAX_IDLE_PER_SHARD {
            self.evict(|_| true);
        }
        Some(result)
    }

    /// Removes idle buckets only, so a bucket outlives every claim on it.
    fn evict(&mut self, unwanted: impl Fn(&Bucket) -> bool) {
        let before = self.buckets.len();
        self.buckets.retain(|_, bucket| !(bucket.is_idle() && unwanted(bucket)));
        self.idle -= before - self.buckets.len();
        self.buckets.shrink_to_fit();
    }
}
