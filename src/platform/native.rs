//! A platform with sockets. The clock is tokio's, so that tests can pause it.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::SystemTime;

use hyper_util::client::legacy::connect::HttpInfo;
use tokio::time::sleep_until;

pub(crate) use std::time::Instant;

#[cfg(feature = "reqwest")]
pub(crate) type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

pub(crate) fn now() -> Instant {
    tokio::time::Instant::now().into_std()
}

pub(crate) fn calendar_time() -> SystemTime {
    SystemTime::now()
}

/// Our port on the connection that brought a response, if hyper-util's connector made it.
pub(crate) fn local_port(response: &http::Extensions) -> Option<u16> {
    response.get::<HttpInfo>().map(|connection| connection.local_addr().port())
}

#[derive(Default)]
pub(crate) struct Sleep(Option<Pin<Box<tokio::time::Sleep>>>);

impl Sleep {
    /// Always goes through tokio, which makes even a loop of zero waits yield to other tasks.
    pub(crate) fn poll_until(&mut self, when: Instant, cx: &mut Context<'_>) -> Poll<()> {
        let when = when.into();
        let sleep = self.0.get_or_insert_with(|| Box::pin(sleep_until(when)));
        if sleep.deadline() != when {
            sleep.as_mut().reset(when);
        }
        sleep.as_mut().poll(cx)
    }
}
