//! Fetches the rest of a download. An attempt succeeds only once it has a new byte, so a download
//! that makes no progress runs out of retries, and each cut after progress starts a new count.

use std::convert::Infallible;
use std::io;
use std::mem;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use http::{Extensions, HeaderMap, StatusCode};
use reqwest::{Body, Request, Response, Url};
use reqwest_middleware::ClientWithMiddleware;
use tower::BoxError;

use crate::driver::{Attempts, Call, Operation};
use crate::engine::{Safety, TimeoutError};
use crate::exchange::ResendCount;
use crate::middleware::BoxFuture;
use crate::policy::RetryPolicy;
use crate::rules::range::Remainder;
use crate::rules::{Address, Outcome, Target};

/// What it takes to ask again.
pub(super) struct Download {
    pub client: ClientWithMiddleware,
    pub request: Request,
    pub extensions: Extensions,
    pub policy: RetryPolicy,
    /// Where the first response came from, after redirects.
    pub url: Url,
}

/// The first new bytes, and the body that follows them.
pub(super) type Resumed = (Bytes, Body);

enum Setback {
    Error(BoxError),
    /// A reply that does not continue the download, and why.
    Reply(StatusCode, Box<HeaderMap>, &'static str),
}

impl<E: Into<BoxError>> From<E> for Setback {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

impl Download {
    pub(super) async fn resume(
        self: Arc<Self>,
        owed: Remainder,
        cut: BoxError,
    ) -> Result<Resumed, BoxError> {
        let (resuming, requesting) = self.policy.for_resuming();
        let call = Call::new(resuming, Safety::Repeatable);
        let continuation = Continuation { download: self, owed, requesting };
        let (outcome, _) = Attempts::after(Err(Setback::Error(cut)), continuation, call).await;
        outcome.map_err(|setback| match setback {
            Setback::Error(error) => error,
            Setback::Reply(status, _, why) => {
                cut_short(format!("the download was cut and cannot be resumed: {why} ({status})"))
            }
        })
    }

    async fn fetch(
        self: Arc<Self>,
        owed: Remainder,
        mut extensions: Extensions,
    ) -> Result<Resumed, Setback> {
        let mut request = self.request.try_clone().ok_or("the request cannot be repeated")?;
        owed.request(request.headers_mut())?;
        let mut reply = self.client.execute_with_extensions(request, &mut extensions).await?;
        let mut skip = self.locate(&owed, &reply).map_err(|why| {
            Setback::Reply(reply.status(), Box::new(mem::take(reply.headers_mut())), why)
        })?;
        loop {
            let mut chunk = reply.chunk().await?.ok_or_else(ended_early)?;
            match skip.checked_sub(chunk.len() as u64) {
                Some(left) => skip = left,
                None => {
                    chunk.advance(skip as usize);
                    return Ok((chunk, reply.into()));
                }
            }
        }
    }

    /// A validator means something only within one resource. A redirect to a signed URL changes the
    /// query every time, which is let pass if an entity tag vouches for the content.
    fn locate(&self, owed: &Remainder, reply: &Response) -> Result<u64, &'static str> {
        let skip = owed.locate(reply.status(), reply.headers())?;
        let (now, before) = (reply.url(), &self.url);
        let same_query = now.query() == before.query() || owed.has_entity_tag();
        if (now.origin(), now.path()) == (before.origin(), before.path()) && same_query {
            Ok(skip)
        } else {
            Err("the resource has moved")
        }
    }
}

pub(super) fn ended_early() -> BoxError {
    cut_short("the body ended early".to_owned())
}

fn cut_short(message: String) -> BoxError {
    io::Error::new(io::ErrorKind::UnexpectedEof, message).into()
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

    fn own_error(&self, error: TimeoutError) -> Setback {
        error.into()
    }

    fn describe<'a>(&self, outcome: &'a Result<Resumed, Setback>) -> Option<Outcome<'a>> {
        Some(match outcome.as_ref().err()? {
            Setback::Error(error) => Outcome::Error(Some(&**error)),
            Setback::Reply(status, headers, _) => Outcome::Response(*status, headers),
        })
    }
}
