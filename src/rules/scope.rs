//! Divides an origin among tokens, tenants or models.

use std::fmt;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::LazyLock;

/// A request extension that gives the request a budget and a pace of its own within its origin,
/// shared with every request that has an equal key.
///
/// The key may be a secret. Only a keyed hash of it is kept, and that is never logged.
///
/// ```
/// let request = http::Request::get("http://localhost/models")
///     .extension(http_backoff::RetryScope::new("tenant-7"))
///     .body(())?;
/// # Ok::<_, http::Error>(())
/// ```
#[derive(Clone, Copy, Eq, Hash, PartialEq)]
pub struct RetryScope(u64);

impl RetryScope {
    /// The scope for `key`.
    pub fn new(key: impl Hash) -> Self {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        Self(HASHER.hash_one(key))
    }
}

impl fmt::Debug for RetryScope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RetryScope").finish_non_exhaustive()
    }
}
