//! What HTTP means for a retry: which outcomes are transient, which requests are safe to repeat,
//! how long the server asked us to wait, and which bytes continue a download. No I/O.

mod attempt;
mod cause;
mod classify;
mod error_chain;
pub(crate) mod hints;
mod idempotency;
mod marked;
#[cfg(feature = "reqwest")]
pub(crate) mod range;
mod target;

pub use attempt::{Attempt, Decision};
pub use cause::Cause;
pub use idempotency::Idempotent;
pub use marked::Marked;

pub(crate) use attempt::Outcome;
pub(crate) use idempotency::is_idempotent;
pub(crate) use target::{Address, Target};

/// A borrowed error of any type.
pub(crate) type AnyError<'a> = &'a (dyn std::error::Error + 'static);
