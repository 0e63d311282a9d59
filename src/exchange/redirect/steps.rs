//! Polls a watched attempt step by step, and records who wakes it.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use tokio::task::coop::unconstrained;

use super::signs::{Moment, Wakes, Watch, current_task, is_spawned, this_thread};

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
        let polled = if current_task().is_none() || is_sent {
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
            signs.handed_back |= signs.woken.newest_task.is_some() && signs.tag_dropped.is_some();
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
