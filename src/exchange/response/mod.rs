//! What the exchange needs from a response, and how one is kept through a wait.

mod http;
#[cfg(feature = "reqwest")]
mod reqwest;

use ::http::Extensions;

#[cfg(feature = "reqwest")]
pub(crate) use self::reqwest::Head;

use crate::driver::Kept;
use crate::rules::{Outcome, Target};

pub(crate) trait Reply: Sized {
    type Body: http_body::Body;

    fn outcome(&self) -> Outcome<'_>;

    /// Whether the response names a URL other than the request's.
    fn came_from_elsewhere(&self, _target: Target<'_>) -> bool {
        false
    }

    fn extensions(&self) -> &Extensions;

    fn extensions_mut(&mut self) -> &mut Extensions;

    fn into_body(self) -> Self::Body;

    fn keep(self) -> (Self, Kept<Self::Body>);
}
