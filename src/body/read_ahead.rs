//! Reads a response's body before its caller does, or in place of a caller who never will.

use std::fmt;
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

/// A response body that yields what was read ahead, and then the rest. See
/// [`RetryLayer::read_bodies`](crate::RetryLayer::read_bodies).
pub struct ReadAhead<B>(Arc<Mutex<Buffer<B>>>);

/// The choice that [`RetryLayer::read_bodies`](crate::RetryLayer::read_bodies) makes.
pub struct ReadBodies<B> {
    wrap: fn(ReadAhead<B>) -> B,
    read: fn(B) -> ReadAhead<B>,
}

impl<B> ReadBodies<B> {
    pub(crate) fn new(wrap: fn(ReadAhead<B>) -> B) -> Self
    where
        B: Body<Error: Into<BoxError>>,
    {
        let read = |body| {
            ReadAhead::new(body, Some(Vec::new()), |body, cx| {
                poll_bytes(body, cx).map_err(Into::into)
            })
        };
        Self { wrap, read }
    }

    /// A body for the response to carry, and a handle that reads ahead in it.
    pub(crate) fn share(self, body: B) -> (B, ReadAhead<B>) {
        let handle = (self.read)(body);
        ((self.wrap)(ReadAhead(Arc::clone(&handle.0))), handle)
    }
}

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
    /// Reads until the body ends or is known to be over `limit` bytes, and says whether it ended.
    pub(crate) fn poll_fill(&self, limit: usize, cx: &mut Context<'_>) -> Poll<bool> {
        let buffer = self.lock();
        if matches!(buffer.rest, Rest::Unread(_))
            && buffer.length.is_some_and(|it| it > limit as u64)
        {
            return Poll::Ready(false);
        }
        drop(buffer);
        self.poll_start(limit, cx)
    }

    /// Reads until the body ends or over `limit` bytes have come, and says whether it ended.
    pub(crate) fn poll_start(&self, limit: usize, cx: &mut Context<'_>) -> Poll<bool> {
        let Buffer { read, cost, rest, poll, .. } = &mut *self.lock();
        while let Rest::Unread(body) = rest {
            if *cost > limit {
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
        read.iter_mut().for_each(Vec::shrink_to_fit);
        Poll::Ready(true)
    }

    /// A copy of up to `limit` bytes of what has been read.
    pub(crate) fn start(&self, limit: usize) -> Vec<u8> {
        self.lock()
            .read
            .as_ref()
            .map_or_else(Vec::new, |read| read[..read.len().min(limit)].to_vec())
    }

    pub(crate) fn memory(&self) -> usize {
        self.lock().read.as_ref().map_or(0, Vec::capacity)
    }

    /// Lets go of the body. Reading it then fails, so that it cannot pass for a short one.
    pub(crate) fn cut(&self) {
        let mut buffer = self.lock();
        let error =
            "this failed response's body was too large or too slow to keep while its call waited";
        (buffer.read, buffer.rest) = (None, Rest::Last(Err(error.into())));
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

impl<B> Clone for ReadBodies<B> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<B> Copy for ReadBodies<B> {}

impl<B> fmt::Debug for ReadBodies<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReadBodies").finish_non_exhaustive()
    }
}

impl<B> fmt::Debug for ReadAhead<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReadAhead").finish_non_exhaustive()
    }
}
