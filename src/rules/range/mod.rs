//! Which responses can be resumed, and which replies continue them.

use std::time::Duration;

use http::header::{
    ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_RANGE, DATE, ETAG, IF_RANGE,
    LAST_MODIFIED, RANGE,
};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

/// A file can change twice within the second that `Last-Modified` names, so the date identifies a
/// version only if the response was made well after it.
const AGE_OF_A_STRONG_DATE: Duration = Duration::from_secs(60);

/// A run of bytes within a representation.
#[derive(Clone, Copy)]
struct Span {
    start: u64,
    /// One past the last byte.
    end: u64,
    /// The length of the whole representation, if the server knows it.
    total: Option<u64>,
}

/// The bytes of one version of a resource that the caller is still owed.
#[derive(Clone)]
pub(crate) struct Remainder {
    validator: (HeaderName, HeaderValue),
    encoding: Option<HeaderValue>,
    span: Span,
}

impl Remainder {
    /// All of a first response's body, if it can be resumed safely.
    pub(crate) fn of(status: StatusCode, headers: &HeaderMap) -> Option<Self> {
        // reqwest removes the length when it decompresses, and leaves no other trace. Offsets into
        // decompressed bytes mean nothing to the server.
        content_length(headers)?;
        Some(Self {
            validator: strong_validator(headers)?,
            encoding: headers.get(CONTENT_ENCODING).cloned(),
            span: Span::of(status, headers)?,
        })
    }

    pub(crate) fn len(&self) -> u64 {
        self.span.end - self.span.start
    }

    pub(crate) fn has_entity_tag(&self) -> bool {
        self.validator.0 == ETAG
    }

    /// Counts bytes as delivered, and says how many of them were owed.
    pub(crate) fn advance(&mut self, bytes: usize) -> usize {
        let owed = usize::try_from(self.len()).map_or(bytes, |len| len.min(bytes));
        self.span.start += owed as u64;
        owed
    }

    /// Makes a request ask for these bytes.
    pub(crate) fn request(&self, headers: &mut HeaderMap) -> Result<(), http::Error> {
        let Span { start, end, total } = self.span;
        let range = if total == Some(end) {
            format!("bytes={start}-")
        } else {
            format!("bytes={start}-{}", end - 1)
        };
        headers.try_insert(RANGE, range.try_into()?)?;
        headers.try_insert(IF_RANGE, self.validator.1.clone())?;
        if self.encoding.is_none() {
            headers.try_insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"))?;
        }
        Ok(())
    }

    /// How many bytes of a reply to skip before the ones owed, or why it has none of them.
    pub(crate) fn locate(
        &self,
        status: StatusCode,
        headers: &HeaderMap,
    ) -> Result<u64, &'static str> {
        if !matches!(status, StatusCode::OK | StatusCode::PARTIAL_CONTENT) {
            return Err("the server did not send the rest");
        }
        let (name, value) = &self.validator;
        if headers.get(name) != Some(value)
            || headers.get(CONTENT_ENCODING) != self.encoding.as_ref()
        {
            return Err("the resource has changed");
        }
        let owed = self.span;
        let continues = |reply: &Span| match (status, reply.total.zip(owed.total)) {
            (_, Some((now, before))) if now != before => false,
            // With no length to compare, the reply may have been decompressed.
            (_, None) if content_length(headers).is_none() => false,
            (StatusCode::OK, _) => reply.end >= owed.end,
            _ => reply.start == owed.start,
        };
        let reply = Span::of(status, headers)
            .filter(continues)
            .ok_or("the server sent a different range")?;
        Ok(owed.start - reply.start)
    }
}

impl Span {
    fn of(status: StatusCode, headers: &HeaderMap) -> Option<Self> {
        let length = content_length(headers);
        match status {
            // A whole body that claims to be a range could be either.
            StatusCode::OK
                if Self::parse(headers)
                    .is_none_or(|span| span.start == 0 && span.total == length) =>
            {
                Some(Self { start: 0, end: length?, total: length })
            }
            StatusCode::PARTIAL_CONTENT => Self::parse(headers)
                .filter(|span| length.is_none_or(|length| length == span.end - span.start)),
            _ => None,
        }
    }

    /// Reads `Content-Range: bytes first-last/total`.
    fn parse(headers: &HeaderMap) -> Option<Self> {
        let (unit, range) = text(headers, CONTENT_RANGE)?.split_once(' ')?;
        let (range, total) = range.split_once('/')?;
        let (first, last) = range.split_once('-')?;
        let (start, end) = (first.parse().ok()?, last.parse::<u64>().ok()?.checked_add(1)?);
        let total = if total == "*" { None } else { Some(total.parse().ok()?) };
        let valid = unit.eq_ignore_ascii_case("bytes")
            && start < end
            && total.is_none_or(|total| end <= total);
        valid.then_some(Self { start, end, total })
    }
}

fn strong_validator(headers: &HeaderMap) -> Option<(HeaderName, HeaderValue)> {
    if let Some(tag) = headers.get(ETAG) {
        // A weak tag starts with `W/`, and rules out the date as well.
        return matches!(tag.as_bytes(), [b'"', .., b'"']).then(|| (ETAG, tag.clone()));
    }
    let date = |name| httpdate::parse_http_date(text(headers, name)?).ok();
    let age = date(DATE)?.duration_since(date(LAST_MODIFIED)?).ok()?;
    (age >= AGE_OF_A_STRONG_DATE).then_some((LAST_MODIFIED, headers.get(LAST_MODIFIED)?.clone()))
}

fn content_length(headers: &HeaderMap) -> Option<u64> {
    text(headers, CONTENT_LENGTH)?.parse().ok()
}

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}
