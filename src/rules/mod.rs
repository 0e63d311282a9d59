//! What HTTP means for a retry: which outcomes are transient, which requests are safe to repeat,
//! how long the server asked us to wait, and which bytes continue a download. No I/O.

mod attempt;
mod cause;
mod classify;
mod conflict;
pub(crate) mod error_chain;
pub(crate) mod hints;
mod idempotency;
mod marked;
mod proof;
#[cfg(feature = "reqwest")]
pub(crate) mod range;
mod scope;
mod target;

pub use attempt::{Attempt, Decision};
pub use cause::Cause;
pub use idempotency::{Idempotent, NotIdempotent};
pub use marked::Marked;
pub use scope::RetryScope;

pub(crate) use attempt::{Outcome, Peek};
pub(crate) use classify::is_certificate_early;
pub(crate) use conflict::Conflict;
pub(crate) use idempotency::{Conditions, marked_safe, safety};
pub(crate) use proof::Refusal;
pub(crate) use target::{Address, Target};

/// A borrowed error of any type.
pub(crate) type AnyError<'a> = &'a (dyn std::error::Error + 'static);
