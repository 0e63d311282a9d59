//! The watches that one attempt is under.

use super::RequestCopy;
use super::redirect::{Claim, Watch, Watched, is_bare_client};
use crate::engine::Safety;

#[derive(Default)]
pub(super) struct Watches {
    /// Absent if the request is no write, or its client needs no watching.
    own: Option<Watch>,
    /// That of a loop around this one, which is sending the same request.
    outer: Option<Watch>,
}

impl Watches {
    /// Prepares a request for the service `S`.
    #[inline(always)]
    pub(super) fn plant<C: RequestCopy, S>(request: &mut C::Request, safety: Safety) -> Self {
        let (own, outer) = if safety == Safety::Harmless {
            (None, None)
        } else if is_bare_client::<S>() {
            (None, C::take_watch(request))
        } else {
            let (own, outer) = C::watch(request);
            (Some(own), outer)
        };
        outer.iter().for_each(|outer| outer.count_inner_send(1));
        Self { own, outer }
    }

    /// Wraps the attempt that sends that request.
    #[inline]
    pub(super) fn around<F>(&self, attempt: F) -> Watched<F> {
        Watched::new(attempt, self.own.clone())
    }

    /// Whether a refusal is this attempt's own. If so, the loop around this one is told.
    pub(super) fn confirm(&self, claim: &Claim) -> bool {
        let is_own = self.own.as_ref().is_none_or(|watch| watch.vouches_for(claim));
        self.outer.iter().filter(|_| is_own).for_each(|outer| outer.count_inner_send(-1));
        is_own
    }
}
