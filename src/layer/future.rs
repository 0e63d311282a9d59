//! The public face of the loop.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use crate::driver::{Attempts, Restart};

pin_project_lite::pin_project! {
    /// A call through [`RetryLayer`](crate::RetryLayer). Dropping it cancels the attempt or the wait.
    ///
    /// Its parameters are private; name it as `<Retry<S> as Service<R>>::Future`.
    #[must_use = "futures do nothing unless polled"]
    pub struct ResponseFuture<O, A> {
        #[pin]
        attempts: Attempts<O, A>,
    }
}

impl<O, A> ResponseFuture<O, A> {
    #[inline]
    pub(super) fn new(attempts: Attempts<O, A>) -> Self {
        Self { attempts }
    }
}

impl<O: Restart<Attempt = A>, A: Future<Output = O::Raw>> Future for ResponseFuture<O, A> {
    type Output = O::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<O::Output> {
        self.project().attempts.poll(cx)
    }
}

impl<O, A> fmt::Debug for ResponseFuture<O, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
