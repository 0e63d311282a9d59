//! A copy of a request's headers in one allocation.
//!
//! Cloning a `HeaderMap` allocates for each fresh name and value, and nearly every copy is thrown
//! away unused.

use http::{HeaderMap, HeaderName, HeaderValue};

/// Each header is its two lengths, with the sensitive flag in the first, then its name and value.
pub(super) struct FlatHeaders(Vec<u8>);

const TYPICAL_HEADER_BYTES: usize = 64;
const SENSITIVE: u64 = 1 << 16;
const VALUE_LEN_SHIFT: u32 = 17;

impl FlatHeaders {
    #[inline]
    pub fn new(headers: &HeaderMap) -> Self {
        if headers.is_empty() { Self(Vec::new()) } else { Self::flatten(headers) }
    }

    fn flatten(headers: &HeaderMap) -> Self {
        let mut flat = Vec::with_capacity(headers.len() * TYPICAL_HEADER_BYTES);
        for (name, value) in headers {
            let (name, bytes) = (name.as_str().as_bytes(), value.as_bytes());
            // A name is shorter than 64 KiB.
            let prefix = name.len() as u64
                | u64::from(value.is_sensitive()) * SENSITIVE
                | (bytes.len() as u64) << VALUE_LEN_SHIFT;
            flat.extend_from_slice(&prefix.to_ne_bytes());
            flat.extend_from_slice(name);
            flat.extend_from_slice(bytes);
        }
        Self(flat)
    }

    pub fn to_map(&self) -> HeaderMap {
        let mut headers = HeaderMap::new();
        let mut rest = self.0.as_slice();
        while let Some((name, value)) = take_header(&mut rest) {
            // The same headers have fitted in a map before.
            let _ = headers.try_append(name, value);
        }
        headers
    }
}

fn take_header(flat: &mut &[u8]) -> Option<(HeaderName, HeaderValue)> {
    let (prefix, rest) = flat.split_first_chunk()?;
    let prefix = u64::from_ne_bytes(*prefix);
    let (name, rest) = rest.split_at_checked((prefix % SENSITIVE) as usize)?;
    let (value, rest) = rest.split_at_checked((prefix >> VALUE_LEN_SHIFT) as usize)?;
    *flat = rest;
    let mut value = HeaderValue::from_bytes(value).ok()?;
    value.set_sensitive(prefix & SENSITIVE != 0);
    Some((HeaderName::from_lowercase(name).ok()?, value))
}
