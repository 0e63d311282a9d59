//! Request bodies that are made afresh for each attempt.

use std::io;
use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use reqwest::{Body, Request};

use crate::body::Recorder;

/// Yields a request that holds only a body and the headers that describe it.
type Making = Pin<Box<dyn Future<Output = io::Result<Request>> + Send>>;

/// The extension that `body_from` leaves for the middleware.
#[derive(Clone)]
pub(crate) struct BodyFactory(Arc<Factory>);

struct Factory {
    make: Box<dyn Fn() -> Making + Send + Sync>,
    /// The request that got the first body, with that body if it is in memory.
    first: Request,
    /// Tells whether a streamed first body still exists.
    first_stream: Option<Recorder<Body>>,
}

impl BodyFactory {
    /// Gives `request` its first body now, so that a client without the middleware still sends one.
    pub(crate) async fn attach(
        make: impl Fn() -> Making + Send + Sync + 'static,
        request: &mut Request,
    ) -> io::Result<Self> {
        fit(make().await?, request);
        let first_stream = record_stream(request, 0);
        let first = request
            .try_clone()
            .unwrap_or_else(|| Request::new(request.method().clone(), request.url().clone()));
        Ok(Self(Arc::new(Factory { make: Box::new(make), first, first_stream })))
    }

    /// Earlier middleware may send other requests with the same extensions, or replace the body.
    pub(super) fn is_for(&self, request: &Request) -> bool {
        let Factory { first, first_stream, .. } = &*self.0;
        (first.method(), first.url()) == (request.method(), request.url())
            && first.body().and_then(Body::as_bytes) == request.body().and_then(Body::as_bytes)
            && first_stream.as_ref().is_none_or(Recorder::is_being_sent)
    }
}

/// Moves a made body and its headers onto `request`.
fn fit(mut made: Request, request: &mut Request) {
    request.headers_mut().extend(mem::take(made.headers_mut()));
    *request.body_mut() = made.body_mut().take();
}

pub(super) struct FreshBodies {
    factory: BodyFactory,
    next: Next,
    /// Records nothing. It notices a failing source, and can stop the attempt that it belongs to.
    current: Option<Recorder<Body>>,
}

enum Next {
    Unmade,
    Making(Making),
    Made(Box<Request>),
    Failed,
}

impl FreshBodies {
    pub(super) fn new(factory: BodyFactory, first: &mut Request) -> Self {
        Self { factory, next: Next::Unmade, current: record_stream(first, 0) }
    }

    pub(super) fn has_failed(&self) -> bool {
        matches!(self.next, Next::Failed) || self.current.as_ref().is_some_and(Recorder::has_failed)
    }

    pub(super) fn abandon_current(&mut self) -> bool {
        self.current.take().is_none_or(|mut current| current.abandon())
    }

    pub(super) fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if matches!(self.next, Next::Unmade) {
            self.next = Next::Making((self.factory.0.make)());
        }
        if let Next::Making(making) = &mut self.next {
            let made = ready!(making.as_mut().poll(cx));
            self.next = Next::Failed;
            self.next = Next::Made(Box::new(made?));
        }
        Poll::Ready(Ok(()))
    }

    pub(super) fn fit_next(&mut self, request: &mut Request) {
        if let Next::Made(made) = mem::replace(&mut self.next, Next::Unmade) {
            fit(*made, request);
            self.current = record_stream(request, 0);
        }
    }
}

/// Puts a recorder on the body if it is a stream. A body in memory stays as it is, so that reqwest
/// can still follow a 307 with it.
pub(super) fn record_stream(request: &mut Request, cap: usize) -> Option<Recorder<Body>> {
    let source = request.body_mut().take_if(|body| body.as_bytes().is_none())?;
    let recorder = Recorder::new(source, request.headers(), cap);
    *request.body_mut() = Some(Body::wrap(recorder.body()));
    Some(recorder)
}
