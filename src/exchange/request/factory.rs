//! Request bodies that are made afresh for each attempt.

use std::io;
use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use http::HeaderMap;
use reqwest::{Body, Request};

use crate::body::{Provenance, Recorder};

/// Yields a request that holds only a body and the headers that describe it.
type Making = Pin<Box<dyn Future<Output = io::Result<Request>> + Send>>;

/// The extension that `body_from` leaves for the middleware.
#[derive(Clone)]
pub(crate) struct BodyFactory(Arc<Factory>);

struct Factory {
    make: Box<dyn Fn() -> Making + Send + Sync>,
    first_headers: HeaderMap,
    first_body: FirstBody,
}

/// Earlier middleware may send other requests with the same extensions, or replace the body, or
/// wrap it. This tells the factory's own body from those.
enum FirstBody {
    /// With the request that got it, since two requests can have the same bytes.
    InMemory(Box<Request>),
    Stream(Provenance),
}

impl BodyFactory {
    /// Gives `request` its first body now, so that a client without the middleware still sends one.
    pub(crate) async fn attach(
        make: impl Fn() -> Making + Send + Sync + 'static,
        request: &mut Request,
    ) -> io::Result<Self> {
        let mut made = make().await?;
        let first_headers = made.headers().clone();
        request.headers_mut().extend(first_headers.clone());
        let first_body = match made.try_clone() {
            Some(copy) => FirstBody::InMemory(Box::new(copy)),
            None => {
                let provenance = Provenance::default();
                *made.body_mut() = made.body_mut().take().map(|body| provenance.mark(body));
                FirstBody::Stream(provenance)
            }
        };
        *request.body_mut() = made.body_mut().take();
        Ok(Self(Arc::new(Factory { make: Box::new(make), first_headers, first_body })))
    }

    pub(super) fn is_for(&self, request: &Request) -> bool {
        match &self.0.first_body {
            FirstBody::Stream(provenance) => {
                request.body().is_some_and(|it| provenance.is_source_of(it))
            }
            FirstBody::InMemory(first) => {
                let bytes = |request| Request::body(request).map(Body::as_bytes);
                (first.method(), first.url(), bytes(first))
                    == (request.method(), request.url(), bytes(request))
            }
        }
    }
}

pub(super) struct FreshBodies {
    factory: BodyFactory,
    next: Next,
    /// Records nothing. It notices a failing source, and can stop the attempt that it belongs to.
    current: Option<Recorder<Body>>,
    /// Those that came with the current body, unless that is the first.
    headers: HeaderMap,
}

enum Next {
    Unmade,
    Making(Making),
    Made(Box<Request>),
    /// The current body serves, unless it has yielded something.
    Current,
}

impl FreshBodies {
    pub(super) fn new(factory: BodyFactory, first: &mut Request) -> Self {
        if let FirstBody::Stream(provenance) = &factory.0.first_body {
            *first.body_mut() = first.body_mut().take().map(|body| provenance.check(body));
        }
        Self {
            factory,
            next: Next::Current,
            current: record_stream(first, 0),
            headers: HeaderMap::new(),
        }
    }

    pub(super) fn is_replayable(&self) -> bool {
        let is_altered =
            matches!(&self.factory.0.first_body, FirstBody::Stream(it) if it.was_altered());
        !is_altered && !self.current.as_ref().is_some_and(Recorder::has_failed)
    }

    pub(super) fn was_polled(&self) -> Option<bool> {
        self.current.as_ref()?.was_polled()
    }

    /// Until some of a body has been read, nothing shows whether it was wrapped.
    pub(super) fn reclaim(&mut self) -> bool {
        if self.current.as_mut().is_some_and(Recorder::rewind) {
            return true;
        }
        self.next = Next::Unmade;
        self.current.take().is_none_or(|mut current| current.abandon()) && self.is_replayable()
    }

    pub(super) fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if matches!(self.next, Next::Unmade) {
            self.next = Next::Making((self.factory.0.make)());
        }
        if let Next::Making(making) = &mut self.next {
            self.next = Next::Made(Box::new(ready!(making.as_mut().poll(cx))?));
        }
        Poll::Ready(Ok(()))
    }

    /// `request` has the headers of the first attempt.
    pub(super) fn fit_next(&mut self, request: &mut Request) {
        if let Next::Made(mut made) = mem::replace(&mut self.next, Next::Current) {
            self.headers = mem::take(made.headers_mut());
            *request.body_mut() = made.body_mut().take();
            self.current = record_stream(request, 0);
        } else {
            *request.body_mut() = self.current.as_ref().map(|current| Body::wrap(current.body()));
        }
        renew_headers(request.headers_mut(), &self.factory.0.first_headers, &self.headers);
    }
}

/// Replaces the values that came with the first body, such as a form's boundary, and leaves those
/// that anyone set since.
fn renew_headers(headers: &mut HeaderMap, first: &HeaderMap, current: &HeaderMap) {
    for name in current.keys() {
        let mut changes = first.get_all(name).into_iter().zip(current.get_all(name)).peekable();
        if let http::header::Entry::Occupied(values) = headers.entry(name) {
            for value in values {
                if let Some((_, new)) = changes.next_if(|(old, _)| **old == *value) {
                    value.clone_from(new);
                }
            }
        }
    }
}

/// Puts a recorder on the body if it is a stream. A body in memory stays as it is, so that reqwest
/// can still follow a 307 with it.
#[inline(always)]
pub(super) fn record_stream(request: &mut Request, cap: usize) -> Option<Recorder<Body>> {
    let source = request.body_mut().take_if(|body| body.as_bytes().is_none())?;
    let recorder = Recorder::new(source, request.headers(), cap);
    *request.body_mut() = Some(Body::wrap(recorder.body()));
    Some(recorder)
}
