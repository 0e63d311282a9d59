//! Decides whether and when to try again. Failures and the time go in, a step comes out; nothing
//! here knows HTTP, awaits or reads a clock.

mod backoff;
mod budget;
mod pacing;
mod progress;
mod report;

pub use backoff::{Backoff, Jitter};
pub use pacing::TimeoutError;
pub use report::{Report, StopReason};

pub(crate) use backoff::Schedule;
pub(crate) use budget::{Budget, BudgetLimits, OriginKey, Strain};
pub(crate) use pacing::Pacing;
pub(crate) use progress::{Failure, Progress, Step};
