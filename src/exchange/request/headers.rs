//! A copy of a request's headers in one buffer.
//!
//! Cloning a `HeaderMap` allocates for each fresh name and value, and nearly every copy is thrown
//! away unused.

use std::cell::Cell;
use std::mem;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue};

use crate::rules::Conditions;

pub(crate) struct FlatHeaders {
    /// Each header is its lengths and flags, then its name, then its value unless that is long.
    flat: Vec<u8>,
    /// Values such as signed tokens, which are cheaper to share than to copy.
    long: Vec<HeaderValue>,
}

const SENSITIVE: u8 = 1;
const LONG: u8 = 2;
const TYPICAL_HEADER_BYTES: usize = 56;
/// A larger buffer is not kept for the next call.
const MAX_SPARE_BYTES: usize = 2048;

// The buffer of the last call that ended on this thread.
thread_local!(static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) });

impl FlatHeaders {
    pub(crate) fn new(headers: &HeaderMap) -> Self {
        let (mut flat, mut long) = (SPARE.try_with(Cell::take).unwrap_or_default(), Vec::new());
        flat.clear();
        flat.reserve(headers.len() * TYPICAL_HEADER_BYTES);
        for (name, value) in headers {
            let (name, mut bytes) = (name.as_str().as_bytes(), value.as_bytes());
            let mut flags = u8::from(value.is_sensitive()) * SENSITIVE;
            if bytes.len() > u8::MAX.into() {
                long.push(value.clone());
                (flags, bytes) = (LONG, &[]);
            }
            // `http` keeps a name under 64 KiB.
            let [low, high] = (name.len() as u16).to_le_bytes();
            flat.extend_from_slice(&[low, high, bytes.len() as u8, flags]);
            flat.extend_from_slice(name);
            flat.extend_from_slice(bytes);
        }
        Self { flat, long }
    }

    pub(crate) fn conditions(&self) -> Conditions {
        Conditions::of(fields(&self.flat).map(|(name, ..)| name))
    }

    pub(crate) fn to_map(&self) -> HeaderMap {
        let (shared, mut long) = (Bytes::copy_from_slice(&self.flat), self.long.iter());
        let rebuilt = fields(&shared).map_while(|(name, value, flags)| {
            let mut value = HeaderValue::from_maybe_shared(shared.slice_ref(value)).ok()?;
            value.set_sensitive(flags == SENSITIVE);
            let value = if flags == LONG { long.next()?.clone() } else { value };
            Some((HeaderName::from_lowercase(name).ok()?, value))
        });
        let mut headers =
            HeaderMap::try_with_capacity(fields(&self.flat).count()).unwrap_or_default();
        for (name, value) in rebuilt {
            // The same headers have fitted in a map before.
            let _ = headers.try_append(name, value);
        }
        headers
    }
}

impl Drop for FlatHeaders {
    #[inline]
    fn drop(&mut self) {
        if self.flat.capacity() <= MAX_SPARE_BYTES {
            let _ = SPARE.try_with(|spare| spare.set(mem::take(&mut self.flat)));
        }
    }
}

/// The name, value and flags of each header.
fn fields(mut rest: &[u8]) -> impl Iterator<Item = (&[u8], &[u8], u8)> {
    std::iter::from_fn(move || {
        let (&[low, high, value_len, flags], tail) = rest.split_first_chunk()?;
        let (name, tail) = tail.split_at_checked(u16::from_le_bytes([low, high]).into())?;
        let (value, tail) = tail.split_at_checked(value_len.into())?;
        rest = tail;
        Some((name, value, flags))
    })
}
