//! Bodies that outlive an attempt: uploads that are replayed, and responses that are read ahead.

#[cfg(all(feature = "reqwest", not(target_os = "unknown")))]
mod provenance;
mod read_ahead;
mod record;
mod replay;

pub use read_ahead::{ReadAhead, ReadBodies};
pub use replay::ReplayBody;

#[cfg(all(feature = "reqwest", not(target_os = "unknown")))]
pub(crate) use provenance::Provenance;
pub(crate) use replay::Recorder;
