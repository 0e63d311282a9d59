//! Bodies that outlive an attempt: uploads that are replayed, and responses that are read ahead.

#[cfg(feature = "reqwest")]
mod provenance;
mod read_ahead;
mod record;
mod replay;

pub use read_ahead::{ReadAhead, ReadBodies};
pub use replay::ReplayBody;

#[cfg(feature = "reqwest")]
pub(crate) use provenance::Provenance;
pub(crate) use replay::Recorder;
