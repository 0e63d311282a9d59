//! What a download remembers of its bytes, to compare with a reply that repeats them.

use std::hash::{DefaultHasher, Hasher};

use bytes::Bytes;

use super::{Mismatch, split_up_to};

const TAIL_BYTES: usize = 64;

/// The last bytes that were read.
#[derive(Clone, Default)]
pub(super) struct Tail(Vec<u8>);

impl Tail {
    pub(super) fn len(&self) -> u64 {
        self.0.len() as u64
    }

    pub(super) fn push(&mut self, chunk: &[u8]) {
        self.0.extend_from_slice(&chunk[chunk.len().saturating_sub(TAIL_BYTES)..]);
        self.0.drain(..self.0.len().saturating_sub(TAIL_BYTES));
    }

    /// Compares bytes that begin `behind` bytes before the tail's end, where the two overlap.
    pub(super) fn agrees_with(&self, repeated: &[u8], behind: u64) -> bool {
        let gap = behind.saturating_sub(repeated.len() as u64);
        let ours = self.0.iter().rev().skip(usize::try_from(gap).unwrap_or(usize::MAX));
        ours.zip(repeated.iter().rev()).all(|(ours, theirs)| ours == theirs)
    }
}

/// A hash of all the bytes that were read.
#[derive(Clone, Default)]
pub(super) struct Checksum {
    hasher: DefaultHasher,
    len: u64,
    /// The length and hash of what the caller has, while it is being read again.
    delivered: Option<(u64, u64)>,
}

impl Checksum {
    pub(super) fn start_over(&mut self) {
        let delivered = self.delivered.unwrap_or((self.len, self.hasher.finish()));
        *self = Self { delivered: Some(delivered), ..Self::default() };
    }

    pub(super) fn left_to_verify(&self) -> u64 {
        self.delivered.map_or(0, |(len, _)| len - self.len)
    }

    /// Returns the part of the chunk that the caller lacks. There is none until all that the caller
    /// has was read again and found the same.
    pub(super) fn strip_repeats(&mut self, mut chunk: Bytes) -> Result<Bytes, Mismatch> {
        self.add(&split_up_to(&mut chunk, self.left_to_verify()));
        match self.delivered.take_if(|(len, _)| *len == self.len) {
            Some((_, hash)) if hash != self.hasher.finish() => return Err(Mismatch::Changed),
            _ => self.add(&chunk),
        }
        Ok(chunk)
    }

    fn add(&mut self, bytes: &[u8]) {
        self.hasher.write(bytes);
        self.len += bytes.len() as u64;
    }
}
