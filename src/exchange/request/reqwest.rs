//! The copy of a `reqwest::Request`.

use std::io;
use std::marker::PhantomData;
use std::mem;
use std::pin::Pin;
use std::sync::LazyLock;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use http::header::CONNECTION;
use http::{Extensions, HeaderValue, Method};
use http_body::{Body as _, Frame, SizeHint};
use reqwest::{Body, Request, Url};
use tower::BoxError;

use super::factory::{FreshBodies, record_stream};
use super::headers::FlatHeaders;
use super::{RequestCopy, Watch, io_error};
use crate::body::Recorder;
use crate::exchange::redirect::Witness;
use crate::policy::RetryPolicy;
use crate::rules::{Address, Conditions, Target};

pub(crate) use super::factory::BodyFactory;

/// What carries this crate's own errors.
pub(crate) type OwnError = reqwest::Error;

/// `E` is the error type of the service.
pub(crate) struct ReqwestCopy<E> {
    /// All but the headers and a streamed body. Only `try_clone` can copy the private extensions.
    template: Request,
    headers: FlatHeaders,
    body: BodySource,
    /// The local port of the last connection that was shunned, and whether it was used again.
    shunned: Option<(u16, bool)>,
    error: PhantomData<fn() -> E>,
}

enum BodySource {
    InTemplate,
    Recorded(Recorder<Body>),
    Fresh(Box<FreshBodies>),
}

impl<E> ReqwestCopy<E> {
    #[inline(always)]
    pub(crate) fn new(
        request: &mut Request,
        factory: Option<&BodyFactory>,
        policy: &RetryPolicy,
    ) -> Self {
        let body = match factory.filter(|factory| factory.is_for(request)) {
            Some(factory) => {
                BodySource::Fresh(Box::new(FreshBodies::new(factory.clone(), request)))
            }
            None => record_stream(request, policy.max_replay_bytes())
                .map_or(BodySource::InTemplate, BodySource::Recorded),
        };
        let headers = FlatHeaders::new(request.headers());
        Self { template: template_of(request), headers, body, shunned: None, error: PhantomData }
    }
}

/// What `try_clone` must not see is taken out, and put back.
#[inline(always)]
fn template_of(request: &mut Request) -> Request {
    let headers = mem::take(request.headers_mut());
    let stream = request.body_mut().take_if(|body| body.as_bytes().is_none());
    let template = clone_streamless(request);
    // The empty map owns nothing, and dropping it would cost a call.
    mem::forget(mem::replace(request.headers_mut(), headers));
    if stream.is_some() {
        *request.body_mut() = stream;
    }
    template
}

/// reqwest's error has no constructor, but a body that fails yields one.
pub(crate) fn reqwest_error(source: io::Error, url: &Url) -> reqwest::Error {
    let mut body = Body::wrap(FailingBody(Some(source)));
    match Pin::new(&mut body).poll_frame(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(Some(Err(error))) => error.with_url(url.clone()),
        _ => unreachable!("the body fails at its first poll"),
    }
}

/// Reaches the request's private extensions, which only a round trip through `http::Request` shows.
pub(crate) fn with_extensions<T>(
    request: &mut Request,
    work: impl FnOnce(&mut Extensions) -> T,
) -> T {
    // The trip is made with this in place of the URL, which could fail to convert or be changed.
    static STAND_IN: LazyLock<Url> = LazyLock::new(|| Url::parse("a:1").expect(VALID));
    const VALID: &str = "the stand-in is both a URL and a URI";

    let mut traveller = mem::replace(request, Request::new(Method::GET, STAND_IN.clone()));
    mem::swap(traveller.url_mut(), request.url_mut());
    let body = traveller.body_mut().take();
    let mut converted = http::Request::try_from(traveller).expect(VALID);
    let result = work(converted.extensions_mut());
    let mut traveller = Request::try_from(converted).expect(VALID);
    mem::swap(traveller.url_mut(), request.url_mut());
    *traveller.body_mut() = body;
    *request = traveller;
    result
}

#[inline]
fn clone_streamless(request: &Request) -> Request {
    request.try_clone().expect("only a streamed body cannot be cloned")
}

impl<E: From<OwnError>> RequestCopy for ReqwestCopy<E> {
    type Request = Request;
    type Error = E;

    #[inline]
    fn target(&self) -> Target<'_> {
        Target { method: self.template.method(), address: Address::Url(self.template.url()) }
    }

    fn conditions(&self) -> Conditions {
        self.headers.conditions()
    }

    fn own_error(&self, error: BoxError) -> E {
        reqwest_error(io_error(error), self.template.url()).into()
    }

    /// It adds no header, so what is sent is unchanged.
    fn watch(request: &mut Request) -> (Watch, Option<Watch>) {
        let watch = Watch::new(false);
        watch.plant_in_content_type(request.headers_mut());
        let body = request.body_mut().get_or_insert_default();
        let in_memory =
            |kind, body| watch.witness(kind, body, |it: &Body| it.as_bytes().unwrap_or_default());
        *body = match body.as_bytes() {
            Some([]) => in_memory(Witness::UnkeptBody, mem::take(body)).into(),
            Some(_) => in_memory(Witness::Body, mem::take(body)).into(),
            None => {
                let witness = Some(watch.witness(Witness::UnkeptBody, (), |()| &[]));
                Body::wrap(WitnessedStream { stream: mem::take(body), witness })
            }
        };
        let outer = with_extensions(request, |extensions| watch.plant_tag(extensions));
        (watch, outer)
    }

    fn was_stream_polled(&self) -> Option<bool> {
        match &self.body {
            BodySource::InTemplate => None,
            BodySource::Recorded(recorder) => recorder.was_polled(),
            BodySource::Fresh(bodies) => bodies.was_polled(),
        }
    }

    fn is_replayable(&self) -> bool {
        match &self.body {
            BodySource::InTemplate => true,
            BodySource::Recorded(recorder) => recorder.is_replayable(),
            BodySource::Fresh(bodies) => bodies.is_replayable(),
        }
    }

    fn reclaim_body(&mut self) -> bool {
        match &mut self.body {
            BodySource::InTemplate => true,
            BodySource::Recorded(recorder) => recorder.rewind(),
            BodySource::Fresh(bodies) => bodies.reclaim(),
        }
    }

    fn poll_body(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), E>> {
        let BodySource::Fresh(bodies) = &mut self.body else { return Poll::Ready(Ok(())) };
        bodies.poll_next(cx).map_err(|error| reqwest_error(error, self.template.url()).into())
    }

    /// Dropping a response unread closes its connection only if the body is still coming.
    fn shun_connection(&mut self, local_port: Option<u16>) {
        let last = self.shunned.map(|(port, _)| port);
        self.shunned = local_port.map(|port| (port, last == Some(port)));
    }

    fn rebuild(&mut self, _resend_count: u32) -> Request {
        let mut request = clone_streamless(&self.template);
        *request.headers_mut() = self.headers.to_map();
        if self.shunned.is_some_and(|(_, was_used_again)| was_used_again) {
            // This one is about the connection and not the request, and hyper drops it on h2.
            let close = HeaderValue::from_static("close");
            let _ = request
                .headers_mut()
                .try_entry(CONNECTION)
                .map(|it| it.or_try_insert(close).is_ok());
        }
        match &mut self.body {
            BodySource::InTemplate => {}
            BodySource::Recorded(recorder) => {
                *request.body_mut() = Some(Body::wrap(recorder.body()))
            }
            BodySource::Fresh(bodies) => bodies.fit_next(&mut request),
        }
        request
    }
}

/// Drops its witness when it is first polled.
struct WitnessedStream {
    stream: Body,
    witness: Option<Bytes>,
}

impl http_body::Body for WitnessedStream {
    type Data = Bytes;
    type Error = reqwest::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<reqwest::Result<Frame<Bytes>>>> {
        self.witness = None;
        Pin::new(&mut self.stream).poll_frame(cx)
    }

    fn is_end_stream(&self) -> bool {
        self.stream.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.stream.size_hint()
    }
}

struct FailingBody(Option<io::Error>);

impl http_body::Body for FailingBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        Poll::Ready(self.0.take().map(Err))
    }
}
