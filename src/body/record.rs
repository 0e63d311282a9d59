//! The part of an upload that has been sent, up to a cap.

use std::collections::VecDeque;
use std::mem;

use bytes::Bytes;
use http::HeaderMap;
use http_body::Frame;

/// Chunks are shared, not copied. But each one costs a handle and may pin a far larger buffer, so
/// after this many, small ones are packed together.
const SHARED_CHUNKS: usize = 256;
const PACK_BYTES: usize = 4096;

pub(super) struct Record {
    chunks: Vec<Bytes>,
    /// Follows the last of `chunks`.
    pack: Vec<u8>,
    trailers: Option<HeaderMap>,
    room: usize,
}

impl Record {
    pub(super) fn new(cap: usize) -> Self {
        Self { chunks: Vec::new(), pack: Vec::new(), trailers: None, room: cap }
    }

    /// False if the frame does not fit.
    pub(super) fn push(&mut self, frame: &Frame<Bytes>) -> bool {
        let Some(chunk) = frame.data_ref() else {
            self.trailers = frame.trailers_ref().cloned();
            return true;
        };
        let Some(room) = self.room.checked_sub(chunk.len()) else { return false };
        self.room = room;
        if self.pack.len() + chunk.len() > PACK_BYTES {
            self.seal();
        }
        if self.chunks.len() < SHARED_CHUNKS || chunk.len() > PACK_BYTES {
            self.chunks.push(chunk.clone());
        } else {
            self.pack.extend_from_slice(chunk);
        }
        true
    }

    pub(super) fn frames(&mut self) -> VecDeque<Frame<Bytes>> {
        self.seal();
        self.chunks
            .iter()
            .cloned()
            .map(Frame::data)
            .chain(self.trailers.clone().map(Frame::trailers))
            .collect()
    }

    fn seal(&mut self) {
        if !self.pack.is_empty() {
            self.chunks.push(mem::take(&mut self.pack).into_boxed_slice().into());
        }
    }
}
