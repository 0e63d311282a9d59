//! A response body that continues after a transient failure.

mod continuation;
mod fetch;

use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::Method;
use http_body::{Frame, SizeHint};
use reqwest::{Body, Response};
use reqwest_middleware::RequestBuilder;
use tower::BoxError;

use super::{BoxFuture, Receipt, take_apart};
use crate::exchange::response::reqwest::Head;
use crate::rules::range::{Remainder, prefer_identity};
use fetch::{Download, Resumed, cannot_resume, ended_early, head_of};

pub(super) async fn send(builder: RequestBuilder) -> reqwest_middleware::Result<Response> {
    let (client, mut request, mut extensions) = take_apart(builder)?;
    let mut repeat = None;
    if request.method() == Method::GET {
        prefer_identity(request.headers_mut());
        repeat = request.try_clone().map(|request| (request, extensions.clone()));
    }
    let receipt = Receipt::new(&request);
    extensions.insert(receipt.clone());
    let response = client.execute_with_extensions(request, &mut extensions).await?;

    let policy = receipt.contents().policy.take().filter(|policy| policy.limits().max_retries > 0);
    let owed = Remainder::of(head_of(&response));
    let (Some((request, extensions)), Some(policy), Some(owed)) = (repeat, policy, owed) else {
        #[cfg(feature = "tracing")]
        crate::driver::telemetry::not_resumable();
        return Ok(response);
    };
    let (url, unusable_in_a_row) = (response.url().clone(), Default::default());
    let download =
        Arc::new(Download { client, request, extensions, policy, url, unusable_in_a_row });
    let (head, body) = Head::split(response);
    Ok(head.join(Body::wrap(ResumableBody {
        download,
        owed,
        source: Mutex::new(Source::Reading(body)),
    })))
}

struct ResumableBody {
    download: Arc<Download>,
    owed: Remainder,
    /// Never locked. It is here because reqwest wants a body to be `Sync`, and a future is not.
    source: Mutex<Source>,
}

enum Source {
    Reading(Body),
    Resuming(BoxFuture<'static, Result<Resumed, BoxError>>),
    Failed,
}

impl http_body::Body for ResumableBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let Self { download, owed, source } = self.get_mut();
        let source = source.get_mut().unwrap_or_else(PoisonError::into_inner);
        loop {
            match source {
                Source::Reading(body) => {
                    let polled = ready!(Pin::new(body).poll_frame(cx)).transpose();
                    let cut = match polled.map(|frame| frame.map(Frame::into_data)) {
                        Ok(Some(Ok(chunk))) => match owed.accept(chunk) {
                            Ok(Some(new)) if !new.is_empty() => return data(new),
                            Ok(_) if owed.is_complete() => return Poll::Ready(None),
                            Ok(_) => continue,
                            // Bytes of this reply have gone to the caller, and may be wrong.
                            Err(mismatch) => {
                                *source = Source::Failed;
                                return Poll::Ready(Some(Err(cannot_resume(mismatch))));
                            }
                        },
                        Ok(trailers) => {
                            owed.end_reply();
                            if owed.is_complete() {
                                return Poll::Ready(trailers.and_then(Result::err).map(Ok));
                            }
                            ended_early()
                        }
                        Err(_) if owed.is_complete() => return Poll::Ready(None),
                        Err(error) => error.into(),
                    };
                    owed.cut();
                    *source =
                        Source::Resuming(Box::pin(Arc::clone(download).resume(owed.clone(), cut)));
                }
                Source::Resuming(resuming) => {
                    let resumed = ready!(resuming.as_mut().poll(cx));
                    *source = Source::Failed;
                    let Resumed { new, rest, owed: still_owed } = resumed?;
                    (*source, *owed) = (Source::Reading(rest), still_owed);
                    if !new.is_empty() {
                        return data(new);
                    }
                }
                // Ending cleanly would make a short body look whole.
                Source::Failed => return Poll::Ready(Some(Err(ended_early()))),
            }
        }
    }

    fn size_hint(&self) -> SizeHint {
        self.owed.len().map_or_else(SizeHint::new, SizeHint::with_exact)
    }
}

fn data(chunk: Bytes) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
    Poll::Ready(Some(Ok(Frame::data(chunk))))
}
