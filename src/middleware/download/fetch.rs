//! One try at the rest of a download.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::{io, mem};

use bytes::Bytes;
use http::{Extensions, HeaderMap, StatusCode};
use reqwest::{Body, Request, Response, Url};
use reqwest_middleware::ClientWithMiddleware;
use tower::BoxError;

use crate::policy::RetryPolicy;
use crate::rules::Cause;
use crate::rules::range::{Mismatch, Remainder, ResponseHead};

/// After this many unusable replies in a row, the server's ranges are taken to be broken, and the
/// next try repeats the first request and skips what the caller has.
const UNUSABLE_BEFORE_STARTING_OVER: u32 = 2;

/// What it takes to ask again.
pub(super) struct Download {
    pub client: ClientWithMiddleware,
    /// Always sent to the caller's own URL. Sent straight to the target of a redirect, it would
    /// carry the caller's credentials there.
    pub request: Request,
    pub extensions: Extensions,
    pub policy: RetryPolicy,
    /// Where the first response came from, after redirects.
    pub url: Url,
    pub unusable_in_a_row: AtomicU32,
}

/// A reply that has brought the download further.
pub(super) struct Resumed {
    pub new: Bytes,
    pub rest: Body,
    pub owed: Remainder,
}

pub(super) enum Setback {
    Error(BoxError),
    /// A reply that the policy judges by its status, and the error to give if it is the last.
    Reply(StatusCode, Box<HeaderMap>, BoxError),
}

impl Setback {
    pub(super) fn into_error(self) -> BoxError {
        let (Self::Error(error) | Self::Reply(.., error)) = self;
        error
    }
}

impl<E: Into<BoxError>> From<E> for Setback {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

impl Download {
    pub(super) async fn fetch(
        self: Arc<Self>,
        mut owed: Remainder,
        mut extensions: Extensions,
    ) -> Result<Resumed, Setback> {
        let mut request = self.request.try_clone().ok_or("the request cannot be repeated")?;
        if self.unusable_in_a_row.load(Relaxed) < UNUSABLE_BEFORE_STARTING_OVER {
            owed.request(request.headers_mut())?;
        } else {
            self.unusable_in_a_row.store(0, Relaxed);
        }
        let mut reply = self.client.execute_with_extensions(request, &mut extensions).await?;
        if reply.status().is_success() && !self.is_same_resource(&owed, reply.url()) {
            return Err(cannot_resume(Mismatch::Unusable("the reply came from another URL")).into());
        }
        match read_until_progress(&mut owed, &mut reply).await? {
            Ok(new) => {
                self.unusable_in_a_row.store(0, Relaxed);
                Ok(Resumed { new, rest: reply.into(), owed })
            }
            Err(mismatch) => Err(self.setback(reply, mismatch)),
        }
    }

    /// A validator means something only within one resource. A redirect to a signed URL changes the
    /// query every time, which is let pass if an entity tag vouches for the content.
    fn is_same_resource(&self, owed: &Remainder, now: &Url) -> bool {
        let same_query = now.query() == self.url.query() || owed.has_entity_tag();
        (now.origin(), now.path()) == (self.url.origin(), self.url.path()) && same_query
    }

    /// An error status follows the policy, and a new version is final. Any other reply that cannot
    /// be used is a failed try, like a cut.
    fn setback(&self, mut reply: Response, mismatch: Mismatch) -> Setback {
        let status = reply.status();
        let is_error = status.as_u16() >= 400 && status != StatusCode::RANGE_NOT_SATISFIABLE;
        let error = if is_error {
            cut_short(format!("the download cannot be resumed: the server answered {status}"))
        } else {
            cannot_resume(mismatch)
        };
        if is_error || matches!(mismatch, Mismatch::Changed) {
            Setback::Reply(status, Box::new(mem::take(reply.headers_mut())), error)
        } else {
            self.unusable_in_a_row.fetch_add(1, Relaxed);
            Setback::Error(error)
        }
    }
}

/// The outer error is the connection's, and the inner one the reply's.
async fn read_until_progress(
    owed: &mut Remainder,
    reply: &mut Response,
) -> reqwest::Result<Result<Bytes, Mismatch>> {
    if let Err(mismatch) = owed.admit(head_of(reply)) {
        return Ok(Err(mismatch));
    }
    loop {
        match reply.chunk().await {
            Ok(Some(chunk)) => {
                if let Some(outcome) = owed.accept(chunk).transpose() {
                    return Ok(outcome);
                }
            }
            Ok(None) => {
                owed.end_reply();
                let nothing_new = Mismatch::Unusable("the reply had no new bytes");
                return Ok(owed.is_complete().then(Bytes::new).ok_or(nothing_new));
            }
            Err(error) if Cause::of(&error).is_transient() => return Err(error),
            // As when reqwest tries to decompress a range from the middle of a gzip file.
            Err(_) => return Ok(Err(Mismatch::Unusable("the reply could not be decoded"))),
        }
    }
}

pub(super) fn head_of(response: &Response) -> ResponseHead<'_> {
    let (status, protocol) = (response.status(), response.version());
    ResponseHead { status, protocol, headers: response.headers() }
}

pub(super) fn cannot_resume(mismatch: Mismatch) -> BoxError {
    let why = match mismatch {
        Mismatch::Changed => "the resource has changed",
        Mismatch::Unusable(why) => why,
    };
    cut_short(format!("the download cannot be resumed: {why}"))
}

pub(super) fn ended_early() -> BoxError {
    cut_short("the body ended early".to_owned())
}

/// The classifier reads this kind as a lost connection, so a loop around the download starts over.
fn cut_short(message: String) -> BoxError {
    io::Error::new(io::ErrorKind::UnexpectedEof, message).into()
}
