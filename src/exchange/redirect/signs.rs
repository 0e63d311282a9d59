//! Records what happens to a request inside the client. It draws no conclusions.
//!
//! An attempt goes in *steps*: the service's `call` with the first poll, and then each later poll.
//! A [`Tag`] in the request's extensions, and *witnesses* that own the bytes of its payload, report
//! when they are dropped. Each step has a waker of its own, which reports who woke it.

use std::cmp::Ordering;
use std::pin::{Pin, pin};
use std::ptr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue};
use tokio::task::coop::unconstrained;
use tokio::task::{Id, try_id};

/// A step takes microseconds, unless its thread is descheduled.
const LONGEST_YIELD: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Moment {
    Step(u32),
    /// Between steps or on another thread, in this task if in any.
    Elsewhere(Option<Id>),
}

#[derive(Clone, Copy)]
pub(crate) enum Witness {
    ContentType,
    #[cfg(feature = "reqwest")]
    Body,
    /// A body of which reqwest need not keep a copy: an empty one, or a stream until it is polled.
    #[cfg(feature = "reqwest")]
    UnkeptBody,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Signs {
    /// The current step, and in the end the last.
    pub step: u32,
    /// What is dropped after the attempt has ended says nothing about it.
    has_ended: bool,
    /// The thread that is taking a step, or 0.
    stepping: usize,
    /// Whether only a connection drops the tag elsewhere. reqwest drops it on taking the request.
    pub tag_shows_send: bool,
    tags: u32,
    /// When the tag, or a clone of it, was first dropped.
    pub tag_dropped: Option<Moment>,
    pub tag_cloned_after_drop: bool,
    tag_outlived: bool,
    /// A clone of the tag may have outlasted the send. Such a copy keeps the witnesses alive.
    pub copy_held: bool,
    pub witnesses: u32,
    /// When the content type and a body that has bytes were dropped.
    pub payload_dropped: [Option<Moment>; 2],
    pub unkept_body_dropped: Option<Moment>,
    /// The first steps that woke themselves after the tag was dropped, by reference and by value.
    pub yielded: Option<u32>,
    pub nudged: Option<u32>,
    /// The wakes of the latest step that has had any.
    wakes: (u32, Wakes),
    /// Those of the previous step.
    pub woken: Wakes,
    /// A wake after the request was sent did not end the attempt.
    pub went_on: bool,
    /// How many sends by a retry loop inside this one may have been applied, if there is such a loop.
    pub inner_sends: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Wakes {
    pub by_a_task: bool,
    after_send: bool,
    /// By the task that sent the request, or by one that was spawned after it.
    pub by_sender: bool,
    pub by_newer_task: bool,
}

impl Signs {
    /// The task of the connection that took the request, once one is known to have.
    pub(super) fn sent_by(&self) -> Option<Option<Id>> {
        match self.tag_dropped.filter(|_| self.tag_shows_send).or(self.unkept_body_dropped) {
            Some(Moment::Elsewhere(task)) => Some(task),
            _ => None,
        }
    }

    fn collect_wakes(&mut self) {
        if self.wakes.0.wrapping_add(1) == self.step {
            self.woken = self.wakes.1;
        }
    }

    fn moment(&self) -> Moment {
        if self.stepping == this_thread() {
            Moment::Step(self.step)
        } else {
            Moment::Elsewhere(try_id())
        }
    }
}

/// Watches one attempt.
#[derive(Clone)]
pub(crate) struct Watch(Arc<Mutex<Signs>>);

impl Watch {
    /// The first step begins at once, and lasts until the attempt is wrapped in [`Watched`].
    pub(crate) fn new(tag_shows_send: bool) -> Self {
        let signs = Signs { stepping: this_thread(), tag_shows_send, tags: 1, ..Signs::default() };
        Self(Arc::new(Mutex::new(signs)))
    }

    pub(super) fn signs(&self) -> MutexGuard<'_, Signs> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A connection on another thread can be so quick that the answer is there within the step that
    /// sent the request, and then no wake shows where it came from. So it lets that step end first.
    fn signs_between_steps(&self) -> MutexGuard<'_, Signs> {
        let mut since = None;
        loop {
            let signs = self.signs();
            let may_go = [0, this_thread()].contains(&signs.stepping) || signs.sent_by().is_some();
            if may_go || since.get_or_insert_with(Instant::now).elapsed() > LONGEST_YIELD {
                return signs;
            }
            drop(signs);
            std::thread::yield_now();
        }
    }

    /// Tags a request. Returns the watch of a loop around this one that had tagged it.
    pub(crate) fn plant_tag(&self, extensions: &mut http::Extensions) -> Option<Self> {
        extensions.insert(Tag(self.clone())).map(|outer| outer.0.clone())
    }

    pub(crate) fn plant_in_content_type(&self, headers: &mut HeaderMap) {
        let Some(value) = headers.get_mut(CONTENT_TYPE) else { return };
        let original = std::mem::replace(value, HeaderValue::from_static(""));
        let is_sensitive = original.is_sensitive();
        let bytes = self.witness(Witness::ContentType, original, HeaderValue::as_bytes);
        // These bytes were a valid value a moment ago.
        if let Ok(witness) = HeaderValue::from_maybe_shared(bytes) {
            *value = witness;
            value.set_sensitive(is_sensitive);
        }
    }

    /// The bytes of `part`, which report when their last copy is dropped.
    pub(crate) fn witness<T: Send + 'static>(
        &self,
        kind: Witness,
        part: T,
        bytes: fn(&T) -> &[u8],
    ) -> Bytes {
        self.signs().witnesses += 1;
        Bytes::from_owner(Owner { part, bytes, kind, watch: self.clone() })
    }

    /// For a loop inside this one, which counts each send until it has proof of a refusal.
    pub(crate) fn count_inner_send(&self, change: i32) {
        let sends = &mut self.signs().inner_sends;
        *sends = Some(sends.unwrap_or(0).saturating_add_signed(change));
    }
}

struct Tag(Watch);

impl Clone for Tag {
    fn clone(&self) -> Self {
        let mut signs = self.0.signs();
        signs.tags += 1;
        signs.tag_cloned_after_drop |= signs.tag_dropped.is_some();
        Self(self.0.clone())
    }
}

impl Drop for Tag {
    fn drop(&mut self) {
        let mut signs = self.0.signs_between_steps();
        if signs.has_ended {
            return;
        }
        let moment = signs.moment();
        signs.tags -= 1;
        signs.tag_outlived |= signs.tags > 0;
        signs.copy_held |= signs.tags > 0 && matches!(moment, Moment::Elsewhere(_));
        signs.tag_dropped.get_or_insert(moment);
    }
}

struct Owner<T> {
    part: T,
    bytes: fn(&T) -> &[u8],
    kind: Witness,
    watch: Watch,
}

impl<T> AsRef<[u8]> for Owner<T> {
    fn as_ref(&self) -> &[u8] {
        (self.bytes)(&self.part)
    }
}

impl<T> Drop for Owner<T> {
    fn drop(&mut self) {
        let mut signs = self.watch.signs_between_steps();
        if signs.has_ended {
            return;
        }
        let moment = Some(signs.moment());
        signs.witnesses -= 1;
        match self.kind {
            Witness::ContentType => signs.payload_dropped[0] = moment,
            #[cfg(feature = "reqwest")]
            Witness::Body => signs.payload_dropped[1] = moment,
            #[cfg(feature = "reqwest")]
            Witness::UnkeptBody => signs.unkept_body_dropped = moment,
        }
    }
}

pin_project_lite::pin_project! {
    /// An attempt, under its watch if it has one.
    pub(crate) struct Watched<F> {
        #[pin]
        attempt: Option<F>,
        watch: Option<Watch>,
    }
}

impl<F> Watched<F> {
    #[inline]
    pub(crate) fn new(attempt: F, watch: Option<Watch>) -> Self {
        if let Some(watch) = &watch {
            watch.signs().stepping = 0;
        }
        Self { attempt: Some(attempt), watch }
    }
}

impl<F: Future> Future for Watched<F> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        match this.watch {
            Some(watch) => watch.take_step(this.attempt, cx),
            None => this.attempt.as_pin_mut().map_or(Poll::Pending, |attempt| attempt.poll(cx)),
        }
    }
}

impl Watch {
    /// The last step includes dropping the attempt.
    fn take_step<F: Future>(
        &self,
        mut slot: Pin<&mut Option<F>>,
        cx: &mut Context<'_>,
    ) -> Poll<F::Output> {
        let Some(attempt) = slot.as_mut().as_pin_mut() else { return Poll::Pending };
        let mut signs = self.signs();
        let (step, is_sent) = (signs.step, signs.sent_by().is_some());
        signs.stepping = this_thread();
        signs.woken = Wakes::default();
        signs.collect_wakes();
        drop(signs);

        let relay = Relay { task: cx.waker().clone(), step, watch: self.clone() };
        let waker = Waker::from(Arc::new(relay));
        let cx = &mut Context::from_waker(&waker);
        // tokio's cooperative yields look like self-wakes outside a task, and like going on once
        // the request is sent.
        let polled = if is_sent || try_id().is_none() {
            pin!(unconstrained(attempt)).poll(cx)
        } else {
            attempt.poll(cx)
        };
        if polled.is_ready() {
            slot.set(None);
        }

        let mut signs = self.signs();
        signs.stepping = 0;
        if polled.is_pending() {
            signs.step = step.wrapping_add(1);
            signs.went_on |= signs.woken.after_send;
            signs.copy_held |= signs.tags > 0 && signs.tag_dropped.is_some();
        } else {
            signs.has_ended = true;
            // The answer may have come, and woken the previous step, during this one.
            signs.collect_wakes();
            signs.copy_held |= signs.tag_outlived && signs.tag_dropped == Some(Moment::Step(step));
        }
        polled
    }
}

struct Relay {
    task: Waker,
    step: u32,
    watch: Watch,
}

impl Relay {
    fn record(&self, self_wake: fn(&mut Signs) -> &mut Option<u32>) {
        let mut signs = self.watch.signs();
        match signs.moment() {
            Moment::Step(step) if signs.tag_dropped.is_some() => {
                self_wake(&mut signs).get_or_insert(step);
            }
            Moment::Elsewhere(task) if signs.wakes.0 <= self.step => {
                let sender = signs.sent_by();
                let order = task.zip(sender.flatten()).map(|(task, sender)| task.cmp(&sender));
                let mut wakes =
                    if signs.wakes.0 == self.step { signs.wakes.1 } else { Wakes::default() };
                wakes.by_a_task |= task.is_some();
                wakes.after_send |= sender.is_some();
                wakes.by_sender |= order == Some(Ordering::Equal);
                wakes.by_newer_task |= order == Some(Ordering::Greater);
                signs.wakes = (self.step, wakes);
            }
            _ => {}
        }
    }
}

/// Each kind of wake is passed on as the same kind, for the sake of a watch around this one.
impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        self.record(|signs| &mut signs.nudged);
        #[expect(clippy::waker_clone_wake)]
        self.task.clone().wake();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.record(|signs| &mut signs.yielded);
        self.task.wake_by_ref();
    }
}

fn this_thread() -> usize {
    thread_local!(static MARKER: u8 = const { 0 });
    MARKER.with(|marker| ptr::from_ref(marker).addr())
}
