//! Reads a failed response to its end, so that its connection can be used again.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Buf;
use http_body::Body;

use super::LEAST_FRAME_COST;

/// Past this, a new connection is cheaper than the rest of the body.
const MAX_BYTES: usize = 256 * 1024;

pub struct Drain<B> {
    body: Pin<Box<B>>,
    read: usize,
}

impl<B: Body> Drain<B> {
    /// `None` if the body has nothing to read, or too much.
    pub fn new(body: B) -> Option<Self> {
        let worthwhile = !body.is_end_stream() && body.size_hint().lower() <= MAX_BYTES as u64;
        worthwhile.then(|| Self { body: Box::pin(body), read: 0 })
    }

    pub fn poll(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        while self.read <= MAX_BYTES {
            let Some(Ok(frame)) = ready!(self.body.as_mut().poll_frame(cx)) else { break };
            self.read = self
                .read
                .saturating_add(frame.data_ref().map_or(0, Buf::remaining).max(LEAST_FRAME_COST));
        }
        Poll::Ready(())
    }
}
