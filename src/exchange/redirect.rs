//! Notices when a client below us follows a redirect.
//!
//! A POST that was answered with a 303 has run. If the next hop is then refused or answers 429, the
//! outcome can be the same as if the POST itself had been turned away, URL included. Two signs tell
//! them apart, and either one is enough to rule out a resend:
//!
//! - **A self-wake.** tower-http's `FollowRedirect`, which reqwest uses, yields after each hop by
//!   waking its own task. Sending a request never does that.
//! - **A dropped witness.** reqwest keeps a copy of the request until its future ends, and discards
//!   the payload when a redirect turns it into a GET. A witness that is gone before a poll means
//!   that, or that the request ran on another task, where we could not see its wakes.

use std::pin::{Pin, pin};
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Wake, Waker};

use tokio::task::coop::unconstrained;
use tokio::task::try_id;

/// Watches one attempt.
#[derive(Clone)]
pub(crate) struct RedirectWatch {
    signs: Arc<Signs>,
}

pin_project_lite::pin_project! {
    /// An attempt, under its watch if it has one.
    pub(crate) struct Watched<F> {
        #[pin]
        attempt: F,
        watch: Option<RedirectWatch>,
        trusts_witness: bool,
    }
}

struct Signs {
    task: Mutex<Waker>,
    /// The thread that is polling the attempt, or 0.
    poller: AtomicUsize,
    witness_dropped: AtomicBool,
    redirected: AtomicBool,
}

impl RedirectWatch {
    pub(super) fn new() -> Self {
        let signs = Signs {
            task: Mutex::new(Waker::noop().clone()),
            poller: AtomicUsize::new(0),
            witness_dropped: AtomicBool::new(false),
            redirected: AtomicBool::new(false),
        };
        Self { signs: Arc::new(signs) }
    }

    /// The bytes of `part`, which report when their last copy is dropped.
    #[cfg(feature = "reqwest")]
    pub(super) fn witness<T: Send + 'static>(
        &self,
        part: T,
        bytes: fn(&T) -> &[u8],
    ) -> bytes::Bytes {
        struct Witness<T>(T, fn(&T) -> &[u8], Arc<Signs>);
        impl<T> AsRef<[u8]> for Witness<T> {
            fn as_ref(&self) -> &[u8] {
                self.1(&self.0)
            }
        }
        impl<T> Drop for Witness<T> {
            fn drop(&mut self) {
                self.2.witness_dropped.store(true, std::sync::atomic::Ordering::Release);
            }
        }
        bytes::Bytes::from_owner(Witness(part, bytes, Arc::clone(&self.signs)))
    }

    pub(super) fn may_have_redirected(&self) -> bool {
        self.signs.redirected.load(Relaxed)
    }
}

impl<F> Watched<F> {
    /// A witness that did not outlive the service's `call` says nothing about what follows.
    pub(super) fn new(attempt: F, watch: Option<RedirectWatch>) -> Self {
        let trusts_witness =
            watch.as_ref().is_some_and(|it| !it.signs.witness_dropped.load(Acquire));
        Self { attempt, watch, trusts_witness }
    }
}

impl<F: Future> Future for Watched<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let attempt = this.attempt;
        let Some(RedirectWatch { signs }) = this.watch else { return attempt.poll(cx) };
        if *this.trusts_witness && signs.witness_dropped.load(Acquire) {
            signs.redirected.store(true, Relaxed);
        }
        signs.task().clone_from(cx.waker());
        let waker = Waker::from(Arc::clone(signs));
        signs.poller.store(this_thread(), Relaxed);
        let cx = &mut Context::from_waker(&waker);
        // Outside a task, tokio's cooperative yields are self-wakes too, so there they are off.
        let polled = if try_id().is_some() {
            attempt.poll(cx)
        } else {
            pin!(unconstrained(attempt)).poll(cx)
        };
        signs.poller.store(0, Relaxed);
        polled
    }
}

impl Signs {
    fn task(&self) -> MutexGuard<'_, Waker> {
        self.task.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Each kind of wake is passed on as the same kind, for the sake of a watch around this one.
impl Wake for Signs {
    fn wake(self: Arc<Self>) {
        let task = self.task().clone();
        task.wake();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.poller.load(Relaxed) == this_thread() {
            self.redirected.store(true, Relaxed);
        }
        let task = self.task().clone();
        task.wake_by_ref();
    }
}

fn this_thread() -> usize {
    thread_local!(static MARKER: u8 = const { 0 });
    MARKER.with(|marker| ptr::from_ref(marker).addr())
}
