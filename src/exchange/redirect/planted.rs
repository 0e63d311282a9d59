//! The tag and the witnesses, which are planted in a request and report when they are dropped.

use std::sync::MutexGuard;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderValue, Uri};

use super::awaits;
use super::signs::{Moment, Signs, Watch, this_thread};

/// A step takes microseconds, unless its thread is descheduled.
const LONGEST_YIELD: Duration = Duration::from_millis(50);

#[derive(Clone, Copy)]
pub(crate) enum Witness {
    Path,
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

    /// Takes the tag of a loop around this one out of a request that needs none.
    pub(crate) fn take_tag(extensions: &mut http::Extensions) -> Option<Self> {
        extensions.remove::<Tag>().map(|outer| outer.0.clone())
    }

    pub(crate) fn plant_in_path(&self, uri: &mut Uri) {
        let mut parts = uri.clone().into_parts();
        let Some(path) = parts.path_and_query else { return };
        let bytes = self.witness(Witness::Path, path, |path| path.as_str().as_bytes());
        parts.path_and_query = PathAndQuery::from_maybe_shared(bytes).ok();
        // These parts were a valid URI a moment ago.
        if let Ok(witnessed) = Uri::from_parts(parts) {
            *uri = witnessed;
        }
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
        if !matches!(kind, Witness::Path) {
            self.signs().witnesses += 1;
        }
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
        if signs.tag_dropped.is_none() {
            signs.tag_dropped = Some(moment);
            signs.tag_left_at_once = signs.tag_shows_send && signs.is_at_once();
        }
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
        let (moment, was_taken) = (signs.moment(), signs.tag_dropped.is_some());
        match self.kind {
            Witness::Path => {
                signs.path_left_first = !was_taken;
                signs.path_left_at_once = !was_taken && signs.is_at_once();
                return;
            }
            Witness::ContentType => signs.payload_dropped[0] = Some(moment),
            #[cfg(feature = "reqwest")]
            Witness::Body => signs.payload_dropped[1] = Some(moment),
            #[cfg(feature = "reqwest")]
            Witness::UnkeptBody => signs.unkept_body_dropped = Some(moment),
        }
        signs.witnesses -= 1;
        if let Moment::Step(step) = moment
            && was_taken
            && signs.released.is_none()
            && !signs.is_at_once()
        {
            signs.released = Some(step);
            if signs.awaits_allowed.is_none() && signs.tags == 0 && !signs.copy_held {
                signs.awaits_allowed = Some(0);
                awaits::count_from_here();
            }
        }
    }
}
