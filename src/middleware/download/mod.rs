//! A response body that continues after a transient failure.

mod continuation;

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
use crate::exchange::Head;
use crate::rules::range::Remainder;
use continuation::{Download, Resumed, ended_early};

pub(super) async fn send(builder: RequestBuilder) -> reqwest_middleware::Result<Response> {
    let (client, request, mut extensions) = take_apart(builder)?;
    let repeat = (request.method() == Method::GET)
        .then(|| Some((request.try_clone()?, extensions.clone())))
        .flatten();
    let receipt = Receipt::default();
    extensions.insert(receipt.clone());
    let response = client.execute_with_extensions(request, &mut extensions).await?;

    let policy = receipt.contents().policy.take().filter(|policy| policy.limits().max_retries > 0);
    let owed = Remainder::of(response.status(), response.headers());
    let (Some((request, extensions)), Some(policy), Some(owed)) = (repeat, policy, owed) else {
        #[cfg(feature = "tracing")]
        crate::driver::telemetry::not_resumable();
        return Ok(response);
    };
    let download =
        Arc::new(Download { client, request, extensions, policy, url: response.url().clone() });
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
        let mut chunk = loop {
            match source {
                Source::Reading(body) => {
                    let cut = match ready!(Pin::new(body).poll_frame(cx))
                        .map(|frame| frame.map(Frame::into_data))
                    {
                        Some(Ok(Err(trailers))) if owed.len() == 0 => {
                            return Poll::Ready(Some(Ok(trailers)));
                        }
                        _ if owed.len() == 0 => return Poll::Ready(None),
                        Some(Ok(Ok(chunk))) => break chunk,
                        Some(Err(error)) => error.into(),
                        Some(Ok(Err(_))) | None => ended_early(),
                    };
                    *source =
                        Source::Resuming(Box::pin(Arc::clone(download).resume(owed.clone(), cut)));
                }
                Source::Resuming(resuming) => {
                    let resumed = ready!(resuming.as_mut().poll(cx));
                    *source = Source::Failed;
                    let (chunk, body) = resumed?;
                    *source = Source::Reading(body);
                    break chunk;
                }
                // Ending cleanly would make a short body look whole.
                Source::Failed => return Poll::Ready(Some(Err(ended_early()))),
            }
        };
        // A server that ignores `Range` can run past the end of the caller's own range.
        chunk.truncate(owed.advance(chunk.len()));
        Poll::Ready(Some(Ok(Frame::data(chunk))))
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.owed.len())
    }
}
