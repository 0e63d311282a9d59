//! Safe HTTP retries with exponential backoff, for reqwest and tower.
//!
//! Add `RetryMiddleware` to a reqwest-middleware client, or [`RetryLayer`] to a tower service.
//! Transient failures, such as a 503 or a reset connection, are retried. Permanent ones, such as a
//! 400 or a bad certificate, pass straight through. It runs on tokio, with the timer enabled, or
//! on wasm32-unknown-unknown with JavaScript's timers.
//!
//! ```no_run
//! use http_backoff::{RetryMiddleware, RetryPolicy, RetryRequestExt};
//! use std::time::Duration;
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let policy = RetryPolicy::builder()
//!     .max_retries(5)
//!     .max_delay(Duration::from_secs(5))
//!     .deadline(Duration::from_secs(10))
//!     .build()?;
//! let client = reqwest_middleware::ClientBuilder::new(reqwest::Client::new())
//!     .with(RetryMiddleware::new(policy))
//!     .build();
//!
//! let page = client.get("http://localhost:8080/").send().await?;
//! // A POST is resent only if the server cannot have acted on it, unless you say it is safe.
//! let hits = client.post("http://localhost:8080/search").idempotent().send().await?;
//! # Ok(())
//! # }
//! ```
//!
//! # What is retried
//!
//! A request is idempotent if its method is, or it has an `Idempotency-Key` header, or it is
//! marked as [`Idempotent`].
//!
//! | Outcome | Idempotent | Other |
//! |---|---|---|
//! | Never sent, as when the connection is refused; 425; 429 | retry | retry, unless redirected first |
//! | Lost or timed out after sending; 408; 5xx but 501, 505, 506, 510 and 511 | retry | return |
//! | Any other status or error | return | return |
//!
//! By default there are five retries, after jittered waits that start at 200 ms and double, and
//! none comes before a `Retry-After`. In an outage, calls wait in a line at their origin, and go
//! through as soon as it answers again. The caller gets the last real response or error.
//!
//! # Where to look
//!
//! The [manual] covers each subject in turn.
//!
//! | To | Use |
//! |---|---|
//! | Change a setting, add a rule or count retries | [`RetryPolicyBuilder`] |
//! | Stay under a rate limit | [`RetryPolicyBuilder::pace`] |
//! | Choose for one reqwest request, upload a file or resume a download | `RetryRequestExt` |
//! | Retry a proxy's or a gRPC client's streamed bodies | [`RetryLayer::streaming`] |
//! | Retry sending, reading and parsing as one | [`RetryPolicy::run`] |
//! | Retry without async | `BlockingRetryExt` and `RetryPolicy::run_blocking` |
//! | Keep a long-lived connection up | [`Reconnect`] |
//! | Learn why a call stopped | [`Report`] |
//!
//! # Features
//!
//! | Feature | Default | Adds |
//! |---|---|---|
//! | `reqwest` | yes | `RetryMiddleware`, `RetryRequestExt`, and the layer over `reqwest::Request` |
//! | `tracing` | yes | an event for each retry and for giving up |
//! | `serde` | no | `Deserialize` for [`RetryPolicy`] |
//! | `blocking` | no | `RetryPolicy::run_blocking`, and with `reqwest`, `BlockingRetryExt` |
//!
//! No feature turns on a TLS backend.

#![forbid(unsafe_code)]
#![warn(missing_docs, unnameable_types, unreachable_pub)]
// What only serves files, streams or redirect proofs is unused on wasm. Other builds check for it.
#![cfg_attr(target_os = "unknown", allow(dead_code))]
#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg(all(feature = "blocking", not(target_os = "unknown")))]
mod blocking;
mod body;
mod driver;
mod engine;
mod exchange;
mod layer;
#[cfg(feature = "reqwest")]
mod middleware;
mod platform;
mod policy;
mod rules;
mod run;

#[cfg(all(feature = "blocking", feature = "reqwest", not(target_os = "unknown")))]
pub use blocking::BlockingRetryExt;
pub use body::{ReadAhead, ReadBodies, ReplayBody};
pub use engine::{Backoff, Jitter, Report, StopReason, TimeoutError};
pub use exchange::{ResendCount, ServiceError};
pub use layer::{
    CloneBody, ResponseBodies, Retry, RetryLayer, StreamingRetry, StreamingRetryLayer, future,
};
#[cfg(feature = "reqwest")]
pub use middleware::{RetryMiddleware, RetryRequestExt};
pub use policy::{ConfigError, RetryPolicy, RetryPolicyBuilder};
pub use rules::{Attempt, Cause, Decision, Idempotent, Marked, NotIdempotent, RetryScope};
pub use run::{AsError, Reconnect, RunError, kind};

// Its snippets are doctests, which need every feature.
#[cfg(any(
    all(doc, not(doctest)),
    all(doctest, feature = "blocking", feature = "reqwest", feature = "serde")
))]
pub mod manual;
