//! Retries the request for the rest of a download. An attempt succeeds only once it makes progress,
//! so a download that makes none runs out of retries, and each cut after some starts a new count.

use std::convert::Infallible;
use std::sync::Arc;

use reqwest::Request;
use tower::BoxError;

use super::fetch::{Download, Resumed, Setback};
use crate::driver::{Attempts, Beginning, Call, Clock, Operation};
use crate::engine::Safety;
use crate::exchange::ResendCount;
use crate::rules::range::Remainder;
use crate::rules::{Address, Outcome, Target};

impl Download {
    pub(super) async fn resume(
        self: Arc<Self>,
        owed: Remainder,
        cut: BoxError,
    ) -> Result<Resumed, BoxError> {
        let (resuming, requesting) = self.policy.for_resuming();
        let scope = self.extensions.get().copied();
        let call = Call::for_request(Clock::Runtime, resuming, Safety::Harmless, None, scope);
        let cut = Beginning::Failure(Err(Setback::Error(cut)));
        let fetch = |_: &mut _, call: &Call| {
            let mut extensions = self.extensions.clone();
            extensions.insert(requesting.clone());
            extensions.insert(ResendCount(call.resend_count()));
            Arc::clone(&self).fetch(owed.clone(), extensions)
        };
        let outcome = Attempts::new(Continuation(&self.request), call, cut).run(fetch).await;
        outcome.map_err(Setback::into_error)
    }
}

struct Continuation<'a>(&'a Request);

impl Operation for Continuation<'_> {
    type Value = Resumed;
    type Error = Setback;
    type Body = Infallible;

    fn target(&self) -> Option<Target<'_>> {
        Some(Target { method: self.0.method(), address: Address::Url(self.0.url()) })
    }

    fn own_error(&self, error: BoxError) -> Setback {
        error.into()
    }

    fn describe<'a>(&self, outcome: &'a Result<Resumed, Setback>) -> Option<Outcome<'a>> {
        Some(match outcome.as_ref().err()? {
            Setback::Error(error) => Outcome::Error(Some(&**error)),
            Setback::Reply(status, headers, _) => Outcome::Response(*status, headers),
        })
    }
}
