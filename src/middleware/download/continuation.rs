//! Retries the request for the rest of a download. An attempt succeeds only once it makes progress,
//! so a download that makes none runs out of retries, and each cut after some starts a new count.

use std::convert::Infallible;
use std::sync::Arc;

use tower::BoxError;

use super::fetch::{Download, Resumed, Setback};
use crate::driver::{Attempts, Call, Clock, Operation};
use crate::exchange::ResendCount;
use crate::middleware::BoxFuture;
use crate::policy::RetryPolicy;
use crate::rules::range::Remainder;
use crate::rules::{Address, Outcome, Target};

impl Download {
    pub(super) async fn resume(
        self: Arc<Self>,
        owed: Remainder,
        cut: BoxError,
    ) -> Result<Resumed, BoxError> {
        let (resuming, requesting) = self.policy.for_resuming();
        let call = Call::new(Clock::Runtime, resuming).in_scope(self.extensions.get().copied());
        let continuation = Continuation { download: self, owed, requesting };
        let (outcome, _) = Attempts::after(Err(Setback::Error(cut)), continuation, call).await;
        outcome.map_err(Setback::into_error)
    }
}

struct Continuation {
    download: Arc<Download>,
    owed: Remainder,
    requesting: RetryPolicy,
}

impl Operation for Continuation {
    type Attempt = BoxFuture<'static, Result<Resumed, Setback>>;
    type Value = Resumed;
    type Error = Setback;
    type Body = Infallible;

    fn target(&self) -> Option<Target<'_>> {
        let request = &self.download.request;
        Some(Target { method: request.method(), address: Address::Url(request.url()) })
    }

    fn start(&mut self, resend_count: u32) -> Self::Attempt {
        let mut extensions = self.download.extensions.clone();
        extensions.insert(self.requesting.clone());
        extensions.insert(ResendCount(resend_count));
        Box::pin(Arc::clone(&self.download).fetch(self.owed.clone(), extensions))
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
