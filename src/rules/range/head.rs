//! What the head of a response says about the bytes of its body.

use std::time::SystemTime;

use http::header::{CONTENT_LENGTH, CONTENT_RANGE, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, StatusCode};

#[derive(Clone, Copy)]
pub(crate) struct ResponseHead<'a> {
    pub status: StatusCode,
    pub protocol: http::Version,
    pub headers: &'a HeaderMap,
}

/// A run of bytes within a representation.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub start: u64,
    /// One past the last byte, if the server has said.
    pub end: Option<u64>,
    /// The length of the whole representation, if the server has said.
    pub total: Option<u64>,
}

impl<'a> ResponseHead<'a> {
    /// The bytes that the body holds, unless the head contradicts itself.
    pub(super) fn span(self) -> Option<Span> {
        let (length, range) = (self.content_length(), self.content_range());
        match self.status {
            // A whole body that claims to be a range could be either.
            StatusCode::OK if range.is_none_or(|span| span.start == 0 && span.total == length) => {
                Some(Span { start: 0, end: length, total: length })
            }
            StatusCode::PARTIAL_CONTENT => range.filter(|span| {
                length.is_none_or(|length| span.start.checked_add(length) == span.end)
            }),
            _ => None,
        }
    }

    /// False for an HTTP/1 body that ends when its connection does, where a cut looks like the end.
    /// One that had a length until reqwest decompressed it looks the same.
    pub(super) fn marks_its_end(self) -> bool {
        self.content_length().is_some()
            || self.headers.contains_key(TRANSFER_ENCODING)
            || self.protocol >= http::Version::HTTP_2
    }

    pub(super) fn content_length(self) -> Option<u64> {
        self.text(CONTENT_LENGTH)?.parse().ok()
    }

    pub(super) fn date(self, name: HeaderName) -> Option<SystemTime> {
        httpdate::parse_http_date(self.text(name)?).ok()
    }

    /// Reads `Content-Range: bytes first-last/total`.
    fn content_range(self) -> Option<Span> {
        let (unit, range) = self.text(CONTENT_RANGE)?.split_once(' ')?;
        let (range, total) = range.split_once('/')?;
        let (first, last) = range.split_once('-')?;
        let (start, end) = (first.parse().ok()?, last.parse::<u64>().ok()?.checked_add(1)?);
        let total = if total == "*" { None } else { Some(total.parse().ok()?) };
        let valid = unit.eq_ignore_ascii_case("bytes")
            && start < end
            && total.is_none_or(|total| end <= total);
        valid.then_some(Span { start, end: Some(end), total })
    }

    fn text(self, name: HeaderName) -> Option<&'a str> {
        self.headers.get(name)?.to_str().ok()
    }
}
