//! Reads a response's body before its caller does, or in place of a caller who never will.

use std::mem;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use http_body::{Body, Frame, SizeHint};
use tower::BoxError;

/// What a frame counts for at least, so that an endless run of tiny ones reaches a limit soon.
const LEAST_FRAME_COST: usize = 64;

type NextFrame = Poll<Option<Result<Frame<Bytes>, BoxError>>>;

/// A response body that yields what was read ahead, and then the rest.
pub(crate) struct ReadAhead<B>(Arc<Mutex<Buffer<B>>>);

struct Buffer<B> {
    /// A copy, since a chunk can pin its connection's whole buffer. `None` when draining.
    read: Option<Vec<u8>>,
    cost: usize,
    rest: Rest<B>,
    /// The length that the response declared, less what the caller has read.
    length: Option<u64>,
    /// Stands in for bounds on `B`, which a drained body need not meet.
    poll: fn(Pin<&mut B>, &mut Context<'_>) -> NextFrame,
}

enum Rest<B> {
    Unread(Pin<Box<B>>),
    /// Trailers or an error.
    Last(Result<Frame<Bytes>, BoxError>),
    Ended,
}

impl<B: Body> ReadAhead<B> {
    #[cfg(feature = "reqwest")]
    pub(crate) fn keeping(body: B) -> Self
    where
        B::Error: Into<BoxError>,
    {
        Self::new(body, Some(Vec::new()), |body, cx| poll_bytes(body, cx).map_err(Into::into))
    }

    /// Throws away what it reads. `None` if there is nothing to read.
    pub(crate) fn draining(body: B) -> Option<Self> {
        let poll =
            |body: Pin<&mut B>, cx: &mut Context<'_>| poll_bytes(body, cx).map_err(|_| "".into());
        (!body.is_end_stream()).then(|| Self::new(body, None, poll))
    }

    fn new(
        body: B,
        read: Option<Vec<u8>>,
        poll: fn(Pin<&mut B>, &mut Context<'_>) -> NextFrame,
    ) -> Self {
        let (length, rest) = (body.size_hint().exact(), Rest::Unread(Box::pin(body)));
        Self(Arc::new(Mutex::new(Buffer { read, cost: 0, rest, length, poll })))
    }
}

fn poll_bytes<B: Body>(
    body: Pin<&mut B>,
    cx: &mut Context<'_>,
) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
    body.poll_frame(cx).map_ok(|frame| frame.map_data(|mut it| it.copy_to_bytes(it.remaining())))
}

impl<B> ReadAhead<B> {
    /// Another handle to the same body, for the response to carry.
    #[cfg(feature = "reqwest")]
    pub(crate) fn share(&self) -> Self {
        Self(Arc::clone(&self.0))
    }

    /// Reads until the body ends or is known to be over `limit` bytes, and says whether it ended.
    pub(crate) fn poll_fill(&self, limit: usize, cx: &mut Context<'_>) -> Poll<bool> {
        let Buffer { read, cost, rest, length, poll } = &mut *self.lock();
        while let Rest::Unread(body) = rest {
            if *cost > limit || length.is_some_and(|length| length > limit as u64) {
                return Poll::Ready(false);
            }
            match ready!(poll(body.as_mut(), cx)).map(|frame| frame.map(Frame::into_data)) {
                Some(Ok(Ok(chunk))) => {
                    *cost = cost.saturating_add(chunk.len().max(LEAST_FRAME_COST));
                    read.iter_mut().for_each(|read| read.extend_from_slice(&chunk));
                }
                Some(Ok(Err(trailers))) => *rest = Rest::Last(Ok(trailers)),
                Some(Err(error)) => *rest = Rest::Last(Err(error)),
                None => *rest = Rest::Ended,
            }
        }
        Poll::Ready(true)
    }

    fn lock(&self) -> MutexGuard<'_, Buffer<B>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<B> Body for ReadAhead<B> {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> NextFrame {
        let Buffer { read, rest, length, poll, .. } = &mut *self.lock();
        let frame = match (read.take().filter(|read| !read.is_empty()), rest) {
            (Some(read), _) => Some(Ok(Frame::data(read.into()))),
            (None, Rest::Unread(body)) => ready!(poll(body.as_mut(), cx)),
            (None, rest) => match mem::replace(rest, Rest::Ended) {
                Rest::Last(last) => Some(last),
                _ => None,
            },
        };
        let delivered = frame.as_ref().and_then(|frame| frame.as_ref().ok()?.data_ref());
        *length = length.map(|left| left.saturating_sub(delivered.map_or(0, Bytes::len) as u64));
        Poll::Ready(frame)
    }

    fn size_hint(&self) -> SizeHint {
        self.lock().length.map(SizeHint::with_exact).unwrap_or_default()
    }
}
