//! A streamed request body that a later attempt can take over.

use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};

use bytes::{Buf, Bytes};
use http::HeaderMap;
use http::header::CONTENT_LENGTH;
use http_body::{Body, Frame, SizeHint};
use tower::BoxError;

use super::record::Record;

/// The request body that [`RetryLayer::streaming`](crate::RetryLayer::streaming) gives its inner
/// service: what earlier attempts sent, then the rest of the source.
///
/// Once a retry is certain, the failed attempt's body yields an error, so it can neither take bytes
/// from the retry nor look complete.
pub struct ReplayBody<B> {
    /// `None` for a body that was empty from the start.
    upload: Option<Arc<Mutex<Upload<B>>>>,
    turn: u64,
    size: SizeHint,
}

/// The call's hold on an upload. Dropping it frees the record, and lets the last attempt go on.
pub(crate) struct Recorder<B>(ReplayBody<B>);

struct Upload<B> {
    /// `None` once it has ended or failed.
    source: Option<Pin<Box<B>>>,
    failed: bool,
    /// Whether the current attempt has polled its body.
    polled: bool,
    /// `None` once it has missed a frame.
    record: Option<Record>,
    /// Which attempt may read.
    turn: u64,
    /// What that attempt must send before it reads the source.
    backlog: VecDeque<Frame<Bytes>>,
    /// That attempt's task, while it waits for the source.
    reader: Option<Waker>,
}

impl<B: Body> Recorder<B> {
    pub(crate) fn new(source: B, headers: &HeaderMap, cap: usize) -> Self {
        let size = source.size_hint();
        let upload = (!source.is_end_stream()).then(|| {
            // A multipart form declares its size only in the header.
            let header =
                headers.get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
            let fits = size.lower().max(header.unwrap_or(0)) <= cap as u64;
            Arc::new(Mutex::new(Upload {
                source: Some(Box::pin(source)),
                failed: false,
                polled: false,
                record: Some(Record::new(if fits { cap } else { 0 })),
                turn: 0,
                backlog: VecDeque::new(),
                reader: None,
            }))
        });
        Self(ReplayBody { upload, turn: 0, size })
    }
}

impl<B> Recorder<B> {
    /// The body for the next attempt.
    pub(crate) fn body(&self) -> ReplayBody<B> {
        ReplayBody { upload: self.0.upload.clone(), turn: self.0.turn, size: self.0.size }
    }

    pub(crate) fn is_replayable(&self) -> bool {
        self.0.lock().is_none_or(|upload| upload.record.is_some())
    }

    /// Gives the upload to the next attempt, if all that was read of it is on record.
    pub(crate) fn rewind(&mut self) -> bool {
        self.take_over(|upload| upload.record.as_mut().map(Record::frames))
    }

    /// Fails the current attempt's body, unless its source has failed by itself.
    #[cfg(feature = "reqwest")]
    pub(crate) fn abandon(&mut self) -> bool {
        self.take_over(|upload| (!upload.failed).then(VecDeque::new))
    }

    /// Whether the current attempt has begun to send the body. `None` for an empty one.
    pub(crate) fn was_polled(&self) -> Option<bool> {
        self.0.lock().map(|upload| upload.polled)
    }

    #[cfg(feature = "reqwest")]
    pub(crate) fn has_failed(&self) -> bool {
        self.0.lock().is_some_and(|upload| upload.failed)
    }

    fn take_over(
        &mut self,
        backlog: impl FnOnce(&mut Upload<B>) -> Option<VecDeque<Frame<Bytes>>>,
    ) -> bool {
        let Some(mut upload) = self.0.lock() else { return true };
        let Some(backlog) = backlog(&mut upload) else { return false };
        (upload.backlog, upload.polled) = (backlog, false);
        upload.turn += 1;
        let reader = upload.reader.take();
        drop(upload);
        self.0.turn += 1;
        if let Some(reader) = reader {
            reader.wake();
        }
        true
    }
}

impl<B> Drop for Recorder<B> {
    fn drop(&mut self) {
        if let Some(mut upload) = self.0.lock() {
            upload.record = None;
        }
    }
}

impl<B> ReplayBody<B> {
    fn lock(&self) -> Option<MutexGuard<'_, Upload<B>>> {
        Some(self.upload.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl<B: Body<Error: Into<BoxError>>> Upload<B> {
    fn poll_frame(
        &mut self,
        turn: u64,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        if turn != self.turn {
            return Poll::Ready(Some(Err("the request body was taken over by a retry".into())));
        }
        self.polled = true;
        if self.failed {
            return Poll::Ready(Some(Err("the request body has already failed".into())));
        }
        if let Some(frame) = self.backlog.pop_front() {
            return Poll::Ready(Some(Ok(frame)));
        }
        let Some(source) = &mut self.source else { return Poll::Ready(None) };
        let Poll::Ready(frame) = source.as_mut().poll_frame(cx) else {
            self.reader = Some(cx.waker().clone());
            return Poll::Pending;
        };
        Poll::Ready(match frame {
            Some(Ok(frame)) => {
                // This shares the buffer if the data is `Bytes`.
                let frame = frame.map_data(|mut data| data.copy_to_bytes(data.remaining()));
                self.record.take_if(|record| !record.push(&frame));
                Some(Ok(frame))
            }
            Some(Err(error)) => {
                (self.source, self.record, self.failed) = (None, None, true);
                Some(Err(error.into()))
            }
            None => {
                self.source = None;
                None
            }
        })
    }
}

impl<B: Body<Error: Into<BoxError>>> Body for ReplayBody<B> {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let polled =
            self.lock().map_or(Poll::Ready(None), |mut upload| upload.poll_frame(self.turn, cx));
        if let Poll::Ready(Some(Ok(frame))) = &polled {
            let sent = frame.data_ref().map_or(0, Bytes::len) as u64;
            let (lower, upper) = (self.size.lower(), self.size.upper());
            self.size.set_lower(lower.saturating_sub(sent));
            if let Some(upper) = upper {
                self.size.set_upper(upper.saturating_sub(sent));
            }
        }
        polled
    }

    fn is_end_stream(&self) -> bool {
        self.lock().is_none_or(|upload| {
            let source_ended = upload.source.as_ref().is_none_or(Body::is_end_stream);
            upload.turn == self.turn && !upload.failed && upload.backlog.is_empty() && source_ended
        })
    }

    fn size_hint(&self) -> SizeHint {
        self.size
    }
}

/// An empty body, which a redirect layer needs for the GET that follows a 303.
impl<B> Default for ReplayBody<B> {
    fn default() -> Self {
        Self { upload: None, turn: 0, size: SizeHint::with_exact(0) }
    }
}

impl<B> fmt::Debug for ReplayBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReplayBody").field("size_hint", &self.size).finish_non_exhaustive()
    }
}
