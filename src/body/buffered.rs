//! Reads a small response ahead of its caller. That frees its connection, and keeps reqwest's own
//! timeout from spoiling it during a long wait.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};

use super::LEAST_FRAME_COST;

const MAX_BYTES: usize = 64 * 1024;

pub(crate) struct Buffered {
    frames: VecDeque<reqwest::Result<Frame<Bytes>>>,
    cost: usize,
    /// `None` once it has ended or failed.
    rest: Option<reqwest::Body>,
    /// The length that the response declared, less what the caller has read.
    length: Option<u64>,
}

impl Buffered {
    pub fn new(body: reqwest::Body) -> Self {
        Self {
            frames: VecDeque::new(),
            cost: 0,
            length: body.size_hint().exact(),
            rest: Some(body),
        }
    }

    /// Reads ahead, and says whether the whole body fitted.
    pub fn poll_fill(&mut self, cx: &mut Context<'_>) -> Poll<bool> {
        while self.cost <= MAX_BYTES && self.length.is_none_or(|length| length <= MAX_BYTES as u64)
        {
            let Some(frame) = ready!(self.poll_rest(cx)) else { return Poll::Ready(true) };
            self.cost += data_len(&frame).max(LEAST_FRAME_COST);
            self.frames.reserve_exact(usize::from(self.frames.is_empty()));
            self.frames.push_back(frame);
        }
        Poll::Ready(false)
    }

    fn poll_rest(&mut self, cx: &mut Context<'_>) -> Poll<Option<reqwest::Result<Frame<Bytes>>>> {
        let Some(rest) = &mut self.rest else { return Poll::Ready(None) };
        let frame = ready!(Pin::new(rest).poll_frame(cx));
        if !matches!(frame, Some(Ok(_))) {
            self.rest = None;
        }
        Poll::Ready(frame)
    }
}

impl Body for Buffered {
    type Data = Bytes;
    type Error = reqwest::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<reqwest::Result<Frame<Bytes>>>> {
        let frame = match self.frames.pop_front() {
            None => ready!(self.poll_rest(cx)),
            frame => frame,
        };
        let delivered = frame.as_ref().map_or(0, data_len) as u64;
        self.length = self.length.map(|length| length.saturating_sub(delivered));
        Poll::Ready(frame)
    }

    fn size_hint(&self) -> SizeHint {
        self.length.map(SizeHint::with_exact).unwrap_or_default()
    }
}

fn data_len(frame: &reqwest::Result<Frame<Bytes>>) -> usize {
    frame.as_ref().ok().and_then(Frame::data_ref).map_or(0, Bytes::len)
}
