//! JavaScript's clock and timers. Those of std and tokio panic here.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, SystemTime};

use gloo_timers::future::TimeoutFuture;
use send_wrapper::SendWrapper;
use web_time::web::SystemTimeExt;

pub(crate) use web_time::Instant;

/// `setTimeout` fires at once if it is given more, so a longer wait takes several.
const LONGEST_TIMEOUT: Duration = Duration::from_millis(i32::MAX as u64);

/// Not `Send`, since a fetch is not.
pub(crate) type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + 'a>>;

pub(crate) fn now() -> Instant {
    Instant::now()
}

pub(crate) fn calendar_time() -> SystemTime {
    web_time::SystemTime::now().to_std()
}

/// `fetch` does not show its connections.
pub(crate) fn local_port(_response: &http::Extensions) -> Option<u16> {
    None
}

#[derive(Default)]
pub(crate) struct Sleep {
    until: Option<Instant>,
    /// Wrapped so that a call which is `Send` on other platforms is so here too.
    timeout: Option<SendWrapper<TimeoutFuture>>,
}

impl Sleep {
    /// Sets a timeout even for a wait of zero, so that a loop of them cannot freeze the page.
    pub(crate) fn poll_until(&mut self, when: Instant, cx: &mut Context<'_>) -> Poll<()> {
        if self.until.replace(when) != Some(when) {
            self.timeout = Some(timeout_at(when));
        }
        while let Some(timeout) = &mut self.timeout {
            ready!(Pin::new(&mut **timeout).poll(cx));
            // A timeout can fire a little early.
            self.timeout = (now() < when).then(|| timeout_at(when));
        }
        Poll::Ready(())
    }
}

fn timeout_at(when: Instant) -> SendWrapper<TimeoutFuture> {
    let wait = when.saturating_duration_since(now()).min(LONGEST_TIMEOUT);
    SendWrapper::new(TimeoutFuture::new(wait.as_micros().div_ceil(1000) as u32))
}
