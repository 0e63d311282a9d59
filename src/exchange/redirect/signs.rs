//! Records what happens to a request inside the client. It draws no conclusions.
//!
//! An attempt goes in *steps*: the service's `call` with the first poll, and then each later poll.
//! A *tag* in the request's extensions, and *witnesses* that own the bytes of its path and payload,
//! report when they are dropped. Each step has a waker of its own, which reports who woke it.

use std::cell::Cell;
use std::ptr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::task::{Id, try_id};

use super::awaits;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Moment {
    Step(u32),
    /// Between steps or on another thread, in this task if in any.
    Elsewhere(Option<Id>),
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Signs {
    /// The current step, and in the end the last.
    pub step: u32,
    pub was_polled: bool,
    /// What is dropped after the attempt has ended says nothing about it.
    pub has_ended: bool,
    /// The thread that is taking a step, or 0.
    pub stepping: usize,
    /// Whether only a connection drops the tag elsewhere. reqwest drops it on taking the request.
    pub tag_shows_send: bool,
    pub tags: u32,
    /// When the tag, or a clone of it, was first dropped.
    pub tag_dropped: Option<Moment>,
    pub tag_cloned_after_drop: bool,
    pub tag_outlived: bool,
    /// A clone of the tag may have outlasted the send. Such a copy keeps the witnesses alive.
    pub copy_held: bool,
    pub witnesses: u32,
    /// When the content type and a body that has bytes were dropped.
    pub payload_dropped: [Option<Moment>; 2],
    pub unkept_body_dropped: Option<Moment>,
    /// The first step in which the client let go of a part of the payload, and so had finished.
    pub released: Option<u32>,
    /// Whether the URI's path was dropped before the tag.
    pub path_left_first: bool,
    /// Whether each of these came before inner code could have had any answer.
    pub path_left_at_once: bool,
    pub tag_left_at_once: bool,
    pub ended_at_once: bool,
    /// The first steps that woke themselves after the tag was dropped, by reference and by value.
    pub yielded: Option<u32>,
    pub nudged: Option<u32>,
    /// The wakes of the latest step that has had any.
    pub wakes: (u32, Wakes),
    /// Those of the previous step.
    pub woken: Wakes,
    /// A task woke the attempt after the tag was dropped, and did not end it, as when a `Buffer`
    /// hands back the inner future, or a connection is made. A join handle wakes only once.
    pub handed_back: bool,
    /// A wake after the request was sent did not end the attempt.
    pub went_on: bool,
    /// About how many awaits finished after the tag's drop, other than to connect and for the answer.
    pub other_awaits: u8,
    /// How many awaits may yet finish in this step, if that is known: the answer's, or none.
    pub awaits_allowed: Option<usize>,
    /// More than that finished in the last step, which may have held another exchange.
    pub awaited_more: bool,
    /// How many sends by a retry loop inside this one may have been applied, if there is such a loop.
    pub inner_sends: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Wakes {
    pub after_send: bool,
    pub by_reference: bool,
    /// By a task that is known not to be one of the runtime's workers.
    pub by_spawned_task: bool,
    /// By the task that sent the request.
    pub by_sender: bool,
    /// Of the tasks that woke it, the one that was spawned last.
    pub newest_task: Option<Id>,
}

impl Signs {
    /// The task of the connection that took the request, once one is known to have.
    pub(super) fn sent_by(&self) -> Option<Option<Id>> {
        match self.tag_dropped.filter(|_| self.tag_shows_send).or(self.unkept_body_dropped) {
            Some(Moment::Elsewhere(task)) => Some(task),
            _ => None,
        }
    }

    pub(super) fn collect_wakes(&mut self) {
        if self.wakes.0.wrapping_add(1) == self.step {
            self.woken = self.wakes.1;
        }
    }

    /// Whether it is too soon for inner code to have had any answer.
    pub(super) fn is_at_once(&self) -> bool {
        self.moment() == Moment::Step(0)
            && (!self.was_polled || self.awaits_allowed.is_none() && awaits::are_at_most(0))
    }

    pub(super) fn moment(&self) -> Moment {
        if self.stepping == this_thread() {
            Moment::Step(self.step)
        } else {
            Moment::Elsewhere(current_task())
        }
    }
}

/// Watches one attempt.
#[derive(Clone)]
pub(crate) struct Watch(Arc<Mutex<Signs>>);

impl Watch {
    /// The first step begins at once, and lasts until the attempt is wrapped in `Watched`.
    pub(crate) fn new(tag_shows_send: bool) -> Self {
        let signs = Signs { stepping: this_thread(), tag_shows_send, tags: 1, ..Signs::default() };
        Self(Arc::new(Mutex::new(signs)))
    }

    pub(super) fn signs(&self) -> MutexGuard<'_, Signs> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// For a loop inside this one, which counts each send until it has proof of a refusal.
    pub(crate) fn count_inner_send(&self, change: i32) {
        let sends = &mut self.signs().inner_sends;
        *sends = Some(sends.unwrap_or(0).saturating_add_signed(change));
    }
}

pub(super) fn this_thread() -> usize {
    thread_local!(static MARKER: u8 = const { 0 });
    MARKER.with(|marker| ptr::from_ref(marker).addr())
}

thread_local!(static OLDEST_TASK: Cell<Option<Id>> = const { Cell::new(None) });

fn current_task() -> Option<Id> {
    let task = try_id()?;
    OLDEST_TASK.set(Some(OLDEST_TASK.get().map_or(task, |oldest| oldest.min(task))));
    Some(task)
}

/// The workers of a multi-thread runtime are tasks themselves, each the oldest on its thread.
pub(super) fn is_spawned(task: Id) -> bool {
    OLDEST_TASK.get().is_some_and(|oldest| oldest < task) || is_single_threaded()
}

pub(super) fn is_single_threaded() -> bool {
    Handle::try_current().is_ok_and(|it| it.runtime_flavor() == RuntimeFlavor::CurrentThread)
}
