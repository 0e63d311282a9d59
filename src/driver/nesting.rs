//! How a loop learns what the loops inside it did, without touching their errors.
//!
//! An inner loop runs inside its outer loop's `poll`, even behind a `Buffer`, which hands the inner
//! future back to its caller. So each attempt has a scope, which it lends to the thread while it is
//! polled.

use std::cell::Cell;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::mem::{self, ManuallyDrop};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::engine::Safety;
use crate::platform::Instant;
use crate::rules::{Cause, Target};

/// Past this many, an attempt's writes are no longer told apart.
const MAX_WRITES: usize = 64;

/// One attempt's view of the loops inside it, and its own entry in the loop around it.
#[derive(Default)]
pub(super) struct Scope {
    inner: Option<Box<Record>>,
    own_write: Option<u64>,
    has_begun: bool,
}

#[derive(Default)]
struct Record {
    /// Those that may have been applied. Each has an id, and its request if no loop may resend that.
    writes: Vec<(u64, Option<RequestId>)>,
    has_more_writes: bool,
    /// The call that last gave up, until another begins.
    gave_up: Option<(Option<RequestId>, Cause)>,
    /// The latest time that a server asked not to be called before.
    not_before: Option<Instant>,
}

/// Tells the request that is being retried from side requests.
#[derive(Clone, Copy, Eq, PartialEq)]
struct RequestId(u64);

impl From<Target<'_>> for RequestId {
    fn from(target: Target<'_>) -> Self {
        let mut hasher = DefaultHasher::new();
        (target.method, target.address, target.address.path()).hash(&mut hasher);
        Self(hasher.finish())
    }
}

/// `None` outside any attempt. The record is made when there is something to record.
type Lent = Option<Option<Box<Record>>>;

// It is always taken back, so it needs no destructor, which would slow every use.
thread_local!(static CURRENT: Cell<ManuallyDrop<Lent>> = const { Cell::new(ManuallyDrop::new(None)) });

#[inline]
fn lend(record: Lent) -> Lent {
    ManuallyDrop::into_inner(CURRENT.replace(ManuallyDrop::new(record)))
}

/// Changes the record of the attempt around this call, if there is one.
fn tell_outer(change: impl FnOnce(&mut Option<Box<Record>>)) {
    let mut outer = lend(None);
    outer.as_mut().map(change);
    lend(outer);
}

/// A scope while its attempt is being polled. It takes the record back even after a panic.
pub(super) struct Entered<'a> {
    scope: &'a mut Scope,
    outer: Lent,
}

impl Entered<'_> {
    /// A write is recorded before it ends, since an outer limit may cut it.
    #[inline(always)]
    pub(super) fn leave<'a>(self, safety: Safety, target: impl FnOnce() -> Option<Target<'a>>) {
        let mut this = ManuallyDrop::new(self);
        let is_nested = this.outer.is_some();
        this.take_back();
        if is_nested {
            this.scope.update_outer(safety, target());
        }
        this.scope.has_begun = true;
    }

    #[inline(always)]
    fn take_back(&mut self) {
        mem::forget(mem::replace(&mut self.scope.inner, lend(self.outer.take()).flatten()));
    }
}

impl Drop for Entered<'_> {
    fn drop(&mut self) {
        self.take_back();
    }
}

impl Scope {
    #[inline(always)]
    pub(super) fn enter(&mut self) -> Entered<'_> {
        Entered { outer: lend(Some(self.inner.take())), scope: self }
    }

    /// A request answers for its side requests, and anything else passes their writes on.
    #[cold]
    fn update_outer(&mut self, safety: Safety, target: Option<Target<'_>>) {
        let is_write = match target {
            Some(_) => !self.has_begun && matches!(safety, Safety::Once | Safety::Keyed),
            None => self.wrote(None),
        };
        if !is_write && target.is_none() {
            self.retract_write();
        }
        tell_outer(|outer| {
            if let (false, Some(outer)) = (self.has_begun, &mut *outer) {
                outer.gave_up = None;
            }
            if is_write && self.own_write.is_none() {
                static IDS: AtomicU64 = AtomicU64::new(0);
                let (id, outer) = (IDS.fetch_add(1, Relaxed), outer.get_or_insert_default());
                outer.has_more_writes |= outer.writes.len() == MAX_WRITES;
                outer.writes.truncate(MAX_WRITES - 1);
                outer.writes.push((id, target.filter(|_| safety == Safety::Once).map(Into::into)));
                self.own_write = Some(id);
            }
        });
        self.not_before().into_iter().for_each(record_hint);
    }

    /// Says that the server did not act on this attempt. It excuses no other.
    pub(super) fn retract_write(&mut self) {
        if let Some(id) = mem::take(&mut self.own_write) {
            tell_outer(|outer| {
                outer.iter_mut().for_each(|it| it.writes.retain(|write| write.0 != id))
            });
        }
    }

    /// Whether another attempt would repeat a write: for a request, that same request; else any.
    pub(super) fn wrote(&self, target: Option<Target<'_>>) -> bool {
        self.inner.as_ref().is_some_and(|inner| match target.map(RequestId::from) {
            None => inner.has_more_writes || !inner.writes.is_empty(),
            request => inner.writes.iter().any(|write| write.1 == request),
        })
    }

    /// Whether this attempt's failure is one that an inner loop gave up on. An error that the
    /// caller made may stand for any.
    pub(super) fn gave_up(&self, target: Option<Target<'_>>, cause: Cause) -> bool {
        self.inner.as_ref().and_then(|inner| inner.gave_up).is_some_and(|(request, inner_cause)| {
            cause == inner_cause
                || matches!(cause, Cause::Transient | Cause::Unknown)
                || request.is_some() && request == target.map(Into::into)
        })
    }

    pub(super) fn not_before(&self) -> Option<Instant> {
        self.inner.as_ref()?.not_before
    }
}

pub(super) fn is_nested() -> bool {
    let mut is_nested = false;
    tell_outer(|_| is_nested = true);
    is_nested
}

pub(super) fn record_give_up(target: Option<Target<'_>>, cause: Cause) {
    tell_outer(|outer| {
        outer.get_or_insert_default().gave_up = Some((target.map(Into::into), cause))
    });
}

pub(super) fn record_hint(not_before: Instant) {
    tell_outer(|outer| {
        let outer = outer.get_or_insert_default();
        outer.not_before = outer.not_before.max(Some(not_before));
    });
}
