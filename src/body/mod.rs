//! Bodies that outlive an attempt: uploads that are replayed, and failed responses that are read
//! during a wait.

#[cfg(feature = "reqwest")]
mod buffered;
mod drain;
mod record;
mod replay;

pub use replay::ReplayBody;

#[cfg(feature = "reqwest")]
pub(crate) use buffered::Buffered;
pub(crate) use drain::Drain;
pub(crate) use replay::Recorder;

/// What a frame counts for at least, so that an endless run of tiny ones reaches a cap soon.
const LEAST_FRAME_COST: usize = 64;
