//! Which responses can be resumed, which replies continue them, and which of their bytes are new.

mod head;
mod history;
mod version;

use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, IF_RANGE, RANGE};
use http::{HeaderMap, HeaderValue, StatusCode};

pub(crate) use head::ResponseHead;

use head::Span;
use history::{Checksum, Tail};
use version::Version;

/// Why a reply does not continue a download.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Mismatch {
    /// It is of another version, so no later reply will do either.
    Changed,
    /// Something is wrong with this reply, and the next may be better.
    Unusable(&'static str),
}

/// Asks for the bytes as they are stored, unless the caller chose an encoding. reqwest would ask
/// for gzip and decompress it, and offsets into decompressed bytes mean nothing to the server.
pub(crate) fn prefer_identity(headers: &mut HeaderMap) {
    if !headers.contains_key(ACCEPT_ENCODING) {
        // A map that is full costs only the chance to resume.
        let _ = headers.try_insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    }
}

/// The bytes of one version of a resource that the caller is still owed.
///
/// Give each chunk of a body to [`accept`](Self::accept), and report its clean end to
/// [`end_reply`](Self::end_reply). If the download is then incomplete, call [`cut`](Self::cut), send
/// a [`request`](Self::request), [`admit`](Self::admit) the reply, and go on with its body.
#[derive(Clone)]
pub(crate) struct Remainder {
    version: Version,
    /// Where the first response began.
    origin: u64,
    /// What has yet to be read.
    owed: Span,
    /// What the reply that is being read has yet to send.
    reply: Span,
    /// Without one, nothing shows that its bytes are the range that it named until it ends.
    reply_has_length: bool,
    /// reqwest removes the length when it decompresses, and leaves no other trace.
    may_be_decompressed: bool,
    tail: Tail,
    /// Kept only for a version that was not settled when the download began.
    checksum: Option<Checksum>,
}

impl Remainder {
    /// All of a first response's body, if it can be resumed safely.
    pub(crate) fn of(head: ResponseHead<'_>) -> Option<Self> {
        let (version, span) = (Version::of(head)?, head.span()?);
        head.marks_its_end().then(|| Self {
            checksum: (!version.is_settled()).then(Checksum::default),
            version,
            origin: span.start,
            owed: span,
            reply: span,
            reply_has_length: head.content_length().is_some(),
            may_be_decompressed: head.content_length().is_none(),
            tail: Tail::default(),
        })
    }

    /// How many bytes the caller has yet to be given, if the server has said.
    pub(crate) fn len(&self) -> Option<u64> {
        let repeats = self.checksum.as_ref().map_or(0, Checksum::left_to_verify);
        Some(self.owed.end?.saturating_sub(self.owed.start).saturating_sub(repeats))
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.owed.end == Some(self.owed.start)
            && self.checksum.as_ref().is_none_or(|checksum| checksum.left_to_verify() == 0)
    }

    pub(crate) fn has_entity_tag(&self) -> bool {
        self.version.has_entity_tag()
    }

    /// Takes the next chunk of the reply, and returns the part that is new to the caller. `None`
    /// means that it brought the download no further.
    pub(crate) fn accept(&mut self, mut chunk: Bytes) -> Result<Option<Bytes>, Mismatch> {
        let behind = self.owed.start.saturating_sub(self.reply.start);
        self.reply.start = self.reply.start.saturating_add(chunk.len() as u64);
        if self.reply.end.is_some_and(|end| self.reply.start > end) {
            return Err(Mismatch::Unusable("the server sent more than the range that it named"));
        }
        if !self.tail.agrees_with(&split_up_to(&mut chunk, behind), behind) {
            return Err(Mismatch::Unusable("the reply differs from the bytes before the cut"));
        }
        // A server that ignores `Range` can run past the end of the caller's own range.
        let wanted = self.owed.end.unwrap_or(u64::MAX).saturating_sub(self.owed.start);
        let mut chunk = split_up_to(&mut chunk, wanted);
        if chunk.is_empty() {
            return Ok(None);
        }
        self.owed.start += chunk.len() as u64;
        self.tail.push(&chunk);
        if let Some(checksum) = &mut self.checksum {
            chunk = checksum.strip_repeats(chunk)?;
            if self.version.is_settled() && checksum.left_to_verify() == 0 {
                self.checksum = None;
            }
        }
        // Bytes that are only verified count as progress once a cut can no longer undo them.
        Ok((!chunk.is_empty() || self.version.is_settled()).then_some(chunk))
    }

    /// Notes that the reply ended cleanly, which is how a body of unknown length becomes whole.
    pub(crate) fn end_reply(&mut self) {
        if self.reply.end.is_none() && self.reply.start == self.owed.start {
            self.owed.end.get_or_insert(self.owed.start);
        }
    }

    /// Prepares for another request. Bytes that were read before the version settled may be of an
    /// earlier one with the same tag, so they are read again and compared.
    pub(crate) fn cut(&mut self) {
        if let Some(checksum) = self.checksum.as_mut().filter(|_| !self.version.is_settled()) {
            checksum.start_over();
            (self.owed.start, self.tail) = (self.origin, Tail::default());
        }
    }

    /// Makes a copy of the first request ask for these bytes.
    pub(crate) fn request(&self, headers: &mut HeaderMap) -> Result<(), http::Error> {
        let Span { mut start, end, total } = self.owed;
        // Where headers cannot show that the pieces fit, some bytes that we have are asked for again,
        // to see that they are the same. A 206 may omit both its date and its encoding.
        if self.may_be_decompressed || !self.reply_has_length || !self.has_entity_tag() {
            start -= self.tail.len();
        }
        // With nothing to compare, only the same request is sure to be decoded the same way.
        if self.may_be_decompressed && start == self.origin {
            return Ok(());
        }
        let range = match end.filter(|end| total != Some(*end)) {
            Some(end) => format!("bytes={start}-{}", end.saturating_sub(1)),
            None => format!("bytes={start}-"),
        };
        headers.try_insert(RANGE, range.try_into()?)?;
        headers.try_insert(IF_RANGE, self.version.condition().clone())?;
        if !self.may_be_decompressed && !self.version.is_encoded() {
            headers.try_insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"))?;
        }
        Ok(())
    }

    /// Checks that a reply is of this version and leaves no gap, and turns to reading it.
    pub(crate) fn admit(&mut self, head: ResponseHead<'_>) -> Result<(), Mismatch> {
        if !matches!(head.status, StatusCode::OK | StatusCode::PARTIAL_CONTENT) {
            return Err(Mismatch::Unusable("the server did not send the rest"));
        }
        self.version.confirm(head)?;
        let other_range = Mismatch::Unusable("the server sent a different range");
        let reply =
            head.span().filter(|reply| reply.start <= self.owed.start).ok_or(other_range)?;
        // Otherwise its offsets may count the bytes of another encoding, unless its total agrees.
        let is_plainly_ours = head.content_length().is_some() && self.version.is_encoded_as(head);
        match (self.owed.total, reply.total) {
            (Some(before), Some(now)) if before != now => {
                return Err(if is_plainly_ours { Mismatch::Changed } else { other_range });
            }
            (None, Some(now)) if now < self.owed.end.unwrap_or(self.owed.start) => {
                return Err(other_range);
            }
            (Some(_), None) if reply.end.is_some() && !is_plainly_ours => return Err(other_range),
            (None, None) if !head.marks_its_end() => return Err(other_range),
            _ => {}
        }
        self.owed.total = self.owed.total.or(reply.total);
        self.owed.end = self.owed.end.or(reply.total);
        self.reply = Span { end: reply.end.or(self.owed.total), ..reply };
        self.reply_has_length = head.content_length().is_some();
        Ok(())
    }
}

/// Splits off the first `count` bytes, or all if there are fewer.
fn split_up_to(chunk: &mut Bytes, count: u64) -> Bytes {
    chunk.split_to(usize::try_from(count).map_or(chunk.len(), |count| count.min(chunk.len())))
}
