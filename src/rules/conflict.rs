//! Answers to a resend that an earlier attempt of the same write may have caused.

use http::{Method, StatusCode};

use super::Conditions;

#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) enum Conflict {
    /// The earlier attempt may have changed or removed the resource.
    Lasting,
    /// The server is still working on the request with this key.
    StillRunning,
}

impl Conflict {
    pub(crate) fn of(method: &Method, status: StatusCode, has_key: bool) -> Option<Self> {
        match status.as_u16() {
            409 if has_key => Some(Self::StillRunning),
            409 | 412 => Some(Self::Lasting),
            404 | 410 if method == Method::DELETE => Some(Self::Lasting),
            _ => None,
        }
    }

    /// Whether the request itself shows that a resend is apt to meet one.
    pub(crate) fn is_likely(method: &Method, conditions: Conditions) -> bool {
        conditions.has_key || conditions.has_precondition || method == Method::DELETE
    }
}
