//! Front page.

#![forbid(unsafe_code)]
#![warn(missing_docs)]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod body;
#[cfg(feature = "reqwest")]
mod client;
mod driver;
mod engine;
mod exchange;
mod layer;
mod policy;
mod rules;
mod task;

pub use body::ReplayBody;
#[cfg(feature = "reqwest")]
pub use client::{RetryMiddleware, RetryRequestExt};
pub use driver::Attempts;
pub use engine::{Backoff, Jitter, Report, StopReason, TimeoutError};
pub use exchange::ResendCount;
pub use layer::{Retry, RetryLayer, StreamingRetry, StreamingRetryLayer};
pub use policy::{ConfigError, RetryPolicy, RetryPolicyBuilder};
pub use rules::{Attempt, Cause, Decision, Idempotent, Marked};
pub use task::{AsError, Reconnect, RunError};
