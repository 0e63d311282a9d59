//! The ways in for code that has no async runtime. They run the same loop, on the thread's clock.

#[cfg(feature = "reqwest")]
mod request;
#[cfg(feature = "reqwest")]
mod response;

use std::cell::RefCell;

#[cfg(feature = "reqwest")]
pub use request::BlockingRetryExt;

use crate::driver::park::block_on;
use crate::driver::{Beginning, Call, Clock};
use crate::policy::RetryPolicy;
use crate::run::task;
use crate::run::{AsError, RunError};

impl RetryPolicy {
    /// Retries a blocking operation as [`run`](Self::run) does an async one, and sleeps on this
    /// thread in between. **Calling this asserts that the operation is safe to repeat.**
    ///
    /// Needs the `blocking` feature, and no runtime. Nothing can interrupt the operation, so
    /// `attempt_timeout` has no effect, and the `deadline` only keeps a later attempt from starting.
    ///
    /// ```no_run
    /// use http_backoff::RetryPolicy;
    /// use std::net::TcpStream;
    ///
    /// let stream = RetryPolicy::default().run_blocking(|| TcpStream::connect("localhost:5432"))?;
    /// # Ok::<_, tower::BoxError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// When the operation fails permanently, or a limit is reached.
    pub fn run_blocking<F, T, E, Kind>(&self, operation: F) -> Result<T, RunError<E>>
    where
        F: FnMut() -> Result<T, E>,
        E: AsError<Kind>,
    {
        // The work is done when the attempt is polled, since only then are inner loops noticed.
        let operation = RefCell::new(operation);
        let attempt = || async { operation.borrow_mut()() };
        let mut call = Call::new(Clock::Thread, self.clone());
        block_on(task::retry(attempt, E::view, &mut call, Beginning::Attempt))
    }
}
