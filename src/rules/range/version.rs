//! Tells one version of a resource from another, by its validators (RFC 9110, 8.8).

use std::time::{Duration, SystemTime};

use http::header::{CONTENT_ENCODING, DATE, ETAG, LAST_MODIFIED};
use http::{HeaderValue, StatusCode};

use super::{Mismatch, ResponseHead};

/// A file can change twice within the second that `Last-Modified` names, so the date identifies a
/// version only if the response was made well after it.
const AGE_OF_A_STRONG_DATE: Duration = Duration::from_secs(60);

/// nginx and others make a tag from the size and that same second, so a file can change under its
/// tag until the second is over. The extra one is for file systems that count in twos.
const AGE_OF_A_SETTLED_TAG: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(super) struct Version {
    tag: Option<HeaderValue>,
    modified: Option<SystemTime>,
    has_strong_date: bool,
    /// The validator to send as `If-Range`.
    condition: HeaderValue,
    encoding: Option<HeaderValue>,
    settled: bool,
}

impl Version {
    /// `None` without a strong validator.
    pub(super) fn of(head: ResponseHead<'_>) -> Option<Self> {
        let (tag, modified) = (head.headers.get(ETAG), head.date(LAST_MODIFIED));
        // A weak tag rules out the date as well.
        if tag.is_some_and(is_weak) {
            return None;
        }
        let age = age(modified, head);
        let has_strong_date = age.is_some_and(|age| age >= AGE_OF_A_STRONG_DATE);
        let date = head.headers.get(LAST_MODIFIED).filter(|_| has_strong_date);
        // A server may take a tag without quotes for a malformed date, and send everything.
        let quoted_tag = tag.filter(|tag| tag.as_bytes().starts_with(b"\""));
        Some(Self {
            tag: tag.cloned(),
            modified,
            has_strong_date,
            condition: quoted_tag.or(date).or(tag)?.clone(),
            encoding: encoding(head).cloned(),
            settled: age.is_none_or(|age| age >= AGE_OF_A_SETTLED_TAG),
        })
    }

    pub(super) fn has_entity_tag(&self) -> bool {
        self.tag.is_some()
    }

    /// Whether the latest reply came late enough that any further change will alter the validator.
    pub(super) fn is_settled(&self) -> bool {
        self.settled
    }

    pub(super) fn condition(&self) -> &HeaderValue {
        &self.condition
    }

    pub(super) fn is_encoded(&self) -> bool {
        self.encoding.is_some()
    }

    pub(super) fn is_encoded_as(&self, head: ResponseHead<'_>) -> bool {
        encoding(head) == self.encoding.as_ref()
    }

    /// Checks that a reply is of this version. A 206 to an `If-Range` must repeat the tag, and
    /// should omit the date and the encoding (RFC 9110, 15.3.7).
    pub(super) fn confirm(&mut self, head: ResponseHead<'_>) -> Result<(), Mismatch> {
        let is_partial = head.status == StatusCode::PARTIAL_CONTENT;
        let omits_encoding = is_partial && !head.headers.contains_key(CONTENT_ENCODING);
        if !self.is_encoded_as(head) && !omits_encoding {
            return Err(Mismatch::Unusable("the server sent a different encoding"));
        }
        let unproven = Mismatch::Unusable("the reply does not show its version");
        let same = match (&self.tag, head.headers.get(ETAG), head.date(LAST_MODIFIED)) {
            (Some(_), Some(theirs), _) if is_weak(theirs) => return Err(unproven),
            (Some(ours), Some(theirs), _) => opaque(ours) == opaque(theirs),
            (_, _, theirs @ Some(_)) if self.has_strong_date => theirs == self.modified,
            (None, _, _) if is_partial && !head.headers.contains_key(LAST_MODIFIED) => true,
            _ => return Err(unproven),
        };
        self.settled |= age(self.modified, head).is_some_and(|age| age >= AGE_OF_A_SETTLED_TAG);
        if same { Ok(()) } else { Err(Mismatch::Changed) }
    }
}

/// How long after `modified` the response was made, by the server's own clock.
fn age(modified: Option<SystemTime>, head: ResponseHead<'_>) -> Option<Duration> {
    Some(head.date(DATE)?.duration_since(modified?).unwrap_or_default())
}

fn encoding(head: ResponseHead<'_>) -> Option<&HeaderValue> {
    head.headers.get(CONTENT_ENCODING).filter(|name| *name != "identity")
}

/// An empty tag says no more than a weak one.
fn is_weak(tag: &HeaderValue) -> bool {
    matches!(tag.as_bytes(), [b'W' | b'w', b'/', ..]) || opaque(tag).is_empty()
}

/// The tag without its quotes, which some servers leave out.
fn opaque(tag: &HeaderValue) -> &[u8] {
    match tag.as_bytes() {
        [b'"', inside @ .., b'"'] => inside,
        bare => bare,
    }
}
