//! The one attempt loop, and the only code that sleeps or reads a clock.

mod attempts;
mod call;
mod clock;
mod nesting;
mod operation;
mod rounds;
#[cfg(feature = "tracing")]
pub(crate) mod telemetry;

pub use attempts::Attempts;

pub(crate) use call::{Call, Ending};
pub(crate) use clock::now;
pub(crate) use operation::{Holding, Operation, Restart};
#[cfg(feature = "reqwest")]
pub(crate) use rounds::Rounds;
