//! Tells whether a request still has the very stream that it was given, since a `reqwest::Body`
//! hides what it wraps.

use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Body as _, Frame, SizeHint};
use reqwest::Body;

#[derive(Clone, Default)]
pub(crate) struct Provenance(Arc<Mutex<Trace>>);

#[derive(Default)]
struct Trace {
    /// The bounds that the marked stream last gave for its size.
    hint: Option<(u64, Option<u64>)>,
    /// The chunk that has left the marked stream and has yet to reach the check.
    in_transit: Option<Bytes>,
    altered: bool,
}

impl Provenance {
    pub(crate) fn mark(&self, body: Body) -> Body {
        Body::wrap(Traced { body, provenance: self.clone(), is_source: true })
    }

    /// Whether `body` takes its size from the marked stream. A wrapper that adds or removes bytes
    /// cannot.
    pub(crate) fn is_source_of(&self, body: &Body) -> bool {
        self.trace().hint = None;
        let hint = body.size_hint();
        self.trace().hint == Some((hint.lower(), hint.upper()))
    }

    /// Compares what `body` yields with what the marked stream did, to catch a wrapper that keeps
    /// the size, as a cipher may.
    pub(crate) fn check(&self, body: Body) -> Body {
        Body::wrap(Traced { body, provenance: self.clone(), is_source: false })
    }

    pub(crate) fn was_altered(&self) -> bool {
        let trace = self.trace();
        trace.altered || trace.in_transit.is_some()
    }

    fn trace(&self) -> MutexGuard<'_, Trace> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Traced {
    body: Body,
    provenance: Provenance,
    is_source: bool,
}

impl http_body::Body for Traced {
    type Data = Bytes;
    type Error = reqwest::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<reqwest::Result<Frame<Bytes>>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx));
        if let Some(chunk) = frame.as_ref().and_then(|frame| frame.as_ref().ok()?.data_ref()) {
            let mut trace = self.provenance.trace();
            trace.altered |= if self.is_source {
                trace.in_transit.replace(chunk.clone()).is_some()
            } else {
                trace.in_transit.take().is_none_or(|sent| !std::ptr::eq(&*sent, &**chunk))
            };
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        let hint = self.body.size_hint();
        if self.is_source {
            self.provenance.trace().hint = Some((hint.lower(), hint.upper()));
        }
        hint
    }
}
