//! What the exchange needs from a response, and how one is kept through a wait.

mod http;
#[cfg(feature = "reqwest")]
mod reqwest;

use std::task::Context;

use ::http::Extensions;

#[cfg(feature = "reqwest")]
pub(crate) use self::reqwest::{Head, KeptResponse};

use crate::driver::Holding;
use crate::rules::{Outcome, Target};

pub trait Reply {
    type Body;
    /// The response while its call waits on the budget, and may yet have to return it.
    type Kept;

    fn outcome(&self) -> Outcome<'_>;

    /// Whether the response names a URL other than the request's.
    fn came_from_elsewhere(&self, _target: Target<'_>) -> bool {
        false
    }

    fn extensions(&self) -> &Extensions;

    fn extensions_mut(&mut self) -> &mut Extensions;

    fn into_body(self) -> Self::Body;

    fn keep(self) -> Self::Kept;

    fn poll_kept(kept: &mut Self::Kept, cx: &mut Context<'_>) -> Holding;

    fn restore(kept: Self::Kept) -> Self;
}
