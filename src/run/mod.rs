//! The ways in for work that is not one HTTP request: `run` and reconnect loops.

mod as_error;
mod error;
mod reconnect;
pub(crate) mod task;

pub use as_error::{AsError, kind};
pub use error::RunError;
pub use reconnect::Reconnect;

use crate::driver::{Beginning, Call, Clock};
use crate::policy::RetryPolicy;

impl RetryPolicy {
    /// Retries an async operation. **Calling this asserts that the operation is safe to repeat.**
    ///
    /// Errors are classified by [`Cause::of`](crate::Cause::of), and one that it does not know is
    /// permanent; [`Marked`](crate::Marked) or a rule can say otherwise. The operation is not
    /// repeated if a layer or middleware of this crate inside it gave up, or sent a write that may
    /// have been acted on. There is no budget, since there is no origin.
    ///
    /// ```no_run
    /// use http_backoff::RetryPolicy;
    ///
    /// # async fn example(client: reqwest::Client) -> Result<(), tower::BoxError> {
    /// // This covers a body that is cut short, which a middleware never sees.
    /// let page = RetryPolicy::default()
    ///     .run(|| async {
    ///         let response = client.get("http://localhost:8080/").send().await?;
    ///         response.error_for_status()?.text().await
    ///     })
    ///     .await?;
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// When the operation fails permanently, or a limit is reached.
    pub fn run<F, Fut, T, E, Kind>(
        &self,
        operation: F,
    ) -> impl Future<Output = Result<T, RunError<E>>> + use<F, Fut, T, E, Kind>
    where
        F: FnMut() -> Fut,
        Fut: Future<Output = Result<T, E>>,
        E: AsError<Kind>,
    {
        let policy = self.clone();
        async move {
            let mut call = Call::new(Clock::Runtime, policy);
            task::retry(operation, E::view, &mut call, Beginning::Attempt).await
        }
    }
}
