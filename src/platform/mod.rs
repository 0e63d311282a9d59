//! What the platform supplies: the time, a timer, a connection's port and a boxed future.
//!
//! Throughout the crate, `target_os = "unknown"` picks out wasm32-unknown-unknown. JavaScript is
//! the host there, and every request goes through its `fetch`.

#[cfg_attr(target_os = "unknown", path = "wasm.rs")]
#[cfg_attr(not(target_os = "unknown"), path = "native.rs")]
mod host;

pub(crate) use host::*;

/// `fetch` shows neither the redirects that it followed nor the reason why it failed.
pub(crate) const USES_FETCH: bool = cfg!(target_os = "unknown");
