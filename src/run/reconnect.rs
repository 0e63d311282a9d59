//! Paces the reconnections of a long-lived connection.

use std::fmt;
use std::future::ready;
use std::io;
use std::time::Duration;

use super::task::{self, Fault};
use super::{AsError, RunError};
use crate::driver::{Beginning, Call, Clock};
use crate::platform::{Instant, now};
use crate::policy::RetryPolicy;

/// Paces a connection of any protocol that must be made again whenever it drops.
///
/// Call [`connect`](Self::connect) if you have a connect function. If an event loop connects for
/// you, report to [`connected`](Self::connected) and [`disconnected`](Self::disconnected).
///
/// It reads the policy as a reconnect loop needs:
///
/// - It keeps trying unless `max_retries`, `deadline` or `max_retry_after` is set. They limit each
///   outage, and time spent connected does not count.
/// - An error that the classifier does not know is transient. To stop on one, such as bad
///   credentials, use [`Marked::permanent`](crate::Marked::permanent) or a rule.
/// - An outage ends only when a connection has stayed up for [`stable_after`](Self::stable_after),
///   so a peer that accepts and then drops meets ever longer waits.
///
/// Dropping a future cancels its wait at once, and keeps the place in the schedule.
///
/// ```no_run
/// use http_backoff::{Reconnect, RetryPolicy};
/// use tokio::net::TcpStream;
///
/// # async fn chat(stream: TcpStream) {}
/// # async fn example() -> Result<(), tower::BoxError> {
/// let mut reconnect = Reconnect::new(RetryPolicy::default());
/// loop {
///     let stream = reconnect.connect(|| TcpStream::connect("localhost:6667")).await?;
///     chat(stream).await;
/// }
/// # }
/// ```
pub struct Reconnect {
    policy: RetryPolicy,
    stable_after: Duration,
    outage: Option<Call>,
    connected_at: Option<Instant>,
}

impl Reconnect {
    /// A loop that follows `policy`.
    pub fn new(policy: RetryPolicy) -> Self {
        Self {
            policy: policy.for_reconnecting(),
            stable_after: Duration::from_secs(10),
            outage: None,
            connected_at: None,
        }
    }

    /// How long a connection must stay up before the schedule starts over. The default is 10 s.
    #[must_use]
    pub fn stable_after(self, uptime: Duration) -> Self {
        Self { stable_after: uptime, ..self }
    }

    /// Calls `connect` until it succeeds. The first try is made at once, unless the previous
    /// connection ended before it was stable, which counts as a failed try.
    ///
    /// # Errors
    ///
    /// On a permanent error, or at a limit. The next call starts a new outage.
    pub async fn connect<F, Fut, T, E, Kind>(&mut self, connect: F) -> Result<T, RunError<E>>
    where
        F: FnMut() -> Fut,
        Fut: Future<Output = Result<T, E>>,
        E: AsError<Kind>,
    {
        let (call, was_unstable) = self.current_outage();
        let beginning = if was_unstable {
            let dropped =
                io::Error::new(io::ErrorKind::ConnectionAborted, "the connection did not stay up");
            Beginning::Failure(Err(Fault::Ours(dropped.into())))
        } else if now() < call.progress.backoff_ends() {
            Beginning::RestOfWait
        } else {
            call.progress.time_attempt_from(now());
            Beginning::Attempt
        };
        let result = task::retry(connect, E::view, call, beginning).await;
        result.inspect(|_| self.connected()).inspect_err(|_| self.outage = None)
    }

    /// Reports that a connection is up. Repeating it changes nothing.
    pub fn connected(&mut self) {
        self.connected_at.get_or_insert_with(now);
    }

    /// Reports a lost connection or a failed try, and waits until it is time for the next try.
    ///
    /// # Errors
    ///
    /// Gives `error` back if it is permanent, or at a limit. The next call starts a new outage.
    pub async fn disconnected<E: AsError<Kind>, Kind>(
        &mut self,
        error: E,
    ) -> Result<(), RunError<E>> {
        // The caller makes the real try, so ours has nothing to do.
        let beginning = Beginning::Failure(Err(error.into()));
        task::retry(|| ready(Ok(())), E::view, self.current_outage().0, beginning)
            .await
            .inspect_err(|_| self.outage = None)
    }

    /// Also says whether a connection has just ended before it was stable.
    fn current_outage(&mut self) -> (&mut Call, bool) {
        let uptime = self.connected_at.take().map(|since| now() - since);
        let was_unstable = uptime.is_some_and(|uptime| uptime < self.stable_after);
        match (uptime, &mut self.outage) {
            (Some(uptime), Some(outage)) if was_unstable => outage.progress.discount(uptime),
            (Some(_), outage) => *outage = None,
            (None, _) => {}
        }
        (
            self.outage.get_or_insert_with(|| Call::new(Clock::Runtime, self.policy.clone())),
            was_unstable,
        )
    }
}

impl fmt::Debug for Reconnect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reconnect")
            .field("stable_after", &self.stable_after)
            .field("connected", &self.connected_at.is_some())
            .finish_non_exhaustive()
    }
}
