//! Decides whether and when to try again. Failures and the time go in, a step comes out; nothing
//! here knows HTTP, awaits or reads a clock.

mod backoff;
mod budget;
mod failure;
mod limits;
mod progress;
mod report;
#[cfg(test)]
mod tests;
mod waits;

pub use backoff::{Backoff, Jitter};
pub use limits::TimeoutError;
pub use report::{Report, StopReason};

pub(crate) use backoff::Schedule;
pub(crate) use budget::{Budget, BudgetLimits, Footprint, Origin, Strain};
pub(crate) use failure::{Failure, Safety};
pub(crate) use limits::{Limits, Pacing, after};
pub(crate) use progress::{Progress, Step, Turn};
