//! Bodies that outlive an attempt: uploads that are replayed, and responses that are read ahead.

mod read_ahead;
mod record;
mod replay;

pub use replay::ReplayBody;

pub(crate) use read_ahead::ReadAhead;
pub(crate) use replay::Recorder;
