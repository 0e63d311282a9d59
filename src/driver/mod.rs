//! The one attempt loop, and the only code that sleeps.

mod attempts;
mod awaiting;
mod call;
mod clock;
mod held;
mod nesting;
mod operation;
#[cfg(feature = "blocking")]
pub(crate) mod park;
#[cfg(feature = "tracing")]
pub(crate) mod telemetry;

pub(crate) use attempts::{Attempts, Beginning};
pub(crate) use call::Call;
pub(crate) use clock::Clock;
pub(crate) use held::Kept;
pub(crate) use operation::{Evidence, Operation, Unready};
