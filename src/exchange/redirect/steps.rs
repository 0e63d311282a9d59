//! Polls a watched attempt step by step, and records who wakes it.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use super::awaits;
use super::signs::{Moment, Signs, Wakes, Watch, is_single_threaded, is_spawned, this_thread};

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
        awaits::on_own_budget(cx, |cx| {
            let step = self.signs().begin_step();
            let relay = Relay { task: cx.waker().clone(), step, watch: self.clone() };
            let waker = Waker::from(Arc::new(relay));
            let cx = &mut Context::from_waker(&waker);
            let polled = slot.as_mut().as_pin_mut().map_or(Poll::Pending, |it| it.poll(cx));
            if polled.is_ready() {
                slot.set(None);
                self.signs().end_attempt();
            } else {
                self.signs().end_step();
            }
            polled
        })
    }
}

impl Signs {
    fn begin_step(&mut self) -> u32 {
        (self.stepping, self.was_polled) = (this_thread(), true);
        self.woken = Wakes::default();
        self.collect_wakes();
        self.awaits_allowed = self.sent_by().map(|_| 1);
        self.step
    }

    fn end_step(&mut self) {
        let Wakes { after_send, by_reference, by_spawned_task, newest_task, .. } = self.woken;
        if self.tag_dropped.is_some() {
            self.handed_back |= newest_task.is_some();
            self.copy_held |= self.tags > 0;
            let has_awaited = !awaits::are_at_most(0);
            self.went_on |=
                after_send && by_reference || has_awaited && self.awaits_allowed.is_some();
            // On many threads, an answer can come within the step that connects.
            let only_connected =
                || self.step > 0 && !by_reference && !by_spawned_task && is_single_threaded();
            if has_awaited && !only_connected() {
                let awaits = if awaits::are_at_most(1) { 1 } else { 2 };
                self.other_awaits = self.other_awaits.saturating_add(awaits);
            }
        }
        (self.stepping, self.step) = (0, self.step.wrapping_add(1));
    }

    fn end_attempt(&mut self) {
        self.ended_at_once = self.is_at_once();
        (self.stepping, self.has_ended) = (0, true);
        // The answer may have come, and woken the previous step, during this one.
        self.collect_wakes();
        self.copy_held |= self.tag_outlived && self.tag_dropped == Some(Moment::Step(self.step));
        let may_be_held = self.tag_dropped.is_some() && (self.witnesses > 0 || self.copy_held);
        match self.awaits_allowed {
            Some(most) => self.awaited_more = !awaits::are_at_most(most),
            None if may_be_held && !awaits::are_at_most(1) => self.other_awaits = u8::MAX,
            None => {}
        }
    }
}

struct Relay {
    task: Waker,
    step: u32,
    watch: Watch,
}

impl Relay {
    fn record(&self, by_value: bool) {
        let mut signs = self.watch.signs();
        match signs.moment() {
            Moment::Step(step) if signs.tag_dropped.is_some() => {
                let first = if by_value { &mut signs.nudged } else { &mut signs.yielded };
                first.get_or_insert(step);
            }
            Moment::Elsewhere(task) if signs.wakes.0 <= self.step => {
                let sender = signs.sent_by();
                let mut wakes =
                    if signs.wakes.0 == self.step { signs.wakes.1 } else { Wakes::default() };
                wakes.after_send |= sender.is_some();
                wakes.by_reference |= !by_value;
                wakes.by_spawned_task |= task.is_some_and(is_spawned);
                wakes.by_sender |= task.is_some() && sender == Some(task);
                wakes.newest_task = wakes.newest_task.max(task);
                signs.wakes = (self.step, wakes);
            }
            _ => {}
        }
    }
}

/// Each kind of wake is passed on as the same kind, for the sake of a watch around this one.
impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        self.record(true);
        #[expect(clippy::waker_clone_wake)]
        self.task.clone().wake();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.record(false);
        self.task.wake_by_ref();
    }
}
