//! The tag and the witnesses, which are planted in a request and report when they are dropped.

use std::sync::MutexGuard;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue};

use super::signs::{Moment, Signs, Watch, this_thread};

/// A step takes microseconds, unless its thread is descheduled.
const LONGEST_YIELD: Duration = Duration::from_millis(50);

#[derive(Clone, Copy)]
pub(crate) enum Witness {
    ContentType,
    #[cfg(feature = "reqwest")]
    Body,
    /// A body of which reqwest need not keep a copy: an empty one, or a stream until it is polled.
    #[cfg(feature = "reqwest")]
    UnkeptBody,
}

impl Watch {
    /// A connection on another thread can be so quick that the answer is there within the step that
    /// sent the request, and then no wake shows where it came from. So it lets that step end first.
    fn signs_between_steps(&self) -> MutexGuard<'_, Signs> {
        let mut since = None;
        loop {
            let signs = self.signs();
            let may_go = [0, this_thread()].contains(&signs.stepping) || signs.sent_by().is_some();
            if may_go || since.get_or_insert_with(Instant::now).elapsed() > LONGEST_YIELD {
                return signs;
            }
            drop(signs);
            std::thread::yield_now();
        }
    }

    /// Tags a request. Returns the watch of a loop around this one that had tagged it.
    pub(crate) fn plant_tag(&self, extensions: &mut http::Extensions) -> Option<Self> {
        extensions.insert(Tag(self.clone())).map(|outer| outer.0.clone())
    }

    pub(crate) fn plant_in_content_type(&self, headers: &mut HeaderMap) {
        let Some(value) = headers.get_mut(CONTENT_TYPE) else { return };
        let original = std::mem::replace(value, HeaderValue::from_static(""));
        let is_sensitive = original.is_sensitive();
        let bytes = self.witness(Witness::ContentType, original, HeaderValue::as_bytes);
        // These bytes were a valid value a moment ago.
        if let Ok(witness) = HeaderValue::from_maybe_shared(bytes) {
            *value = witness;
            value.set_sensitive(is_sensitive);
        }
    }

    /// The bytes of `part`, which report when their last copy is dropped.
    pub(crate) fn witness<T: Send + 'static>(
        &self,
        kind: Witness,
        part: T,
        bytes: fn(&T) -> &[u8],
    ) -> Bytes {
        self.signs().witnesses += 1;
        Bytes::from_owner(Owner { part, bytes, kind, watch: self.clone() })
    }
}

struct Tag(Watch);

impl Clone for Tag {
    fn clone(&self) -> Self {
        let mut signs = self.0.signs();
        signs.tags += 1;
        signs.tag_cloned_after_drop |= signs.tag_dropped.is_some();
        Self(self.0.clone())
    }
}

impl Drop for Tag {
    fn drop(&mut self) {
        let mut signs = self.0.signs_between_steps();
        if signs.has_ended {
            return;
        }
        let moment = signs.moment();
        signs.tags -= 1;
        signs.tag_outlived |= signs.tags > 0;
        signs.copy_held |= signs.tags > 0 && matches!(moment, Moment::Elsewhere(_));
        signs.tag_dropped.get_or_insert(moment);
    }
}

struct Owner<T> {
    part: T,
    bytes: fn(&T) -> &[u8],
    kind: Witness,
    watch: Watch,
}

impl<T> AsRef<[u8]> for Owner<T> {
    fn as_ref(&self) -> &[u8] {
        (self.bytes)(&self.part)
    }
}

impl<T> Drop for Owner<T> {
    fn drop(&mut self) {
        let mut signs = self.watch.signs_between_steps();
        if signs.has_ended {
            return;
        }
        let moment = Some(signs.moment());
        signs.witnesses -= 1;
        match self.kind {
            Witness::ContentType => signs.payload_dropped[0] = moment,
            #[cfg(feature = "reqwest")]
            Witness::Body => signs.payload_dropped[1] = moment,
            #[cfg(feature = "reqwest")]
            Witness::UnkeptBody => signs.unkept_body_dropped = moment,
        }
    }
}
