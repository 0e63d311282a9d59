//! The copy of a `reqwest::Request`.

use std::io;
use std::marker::PhantomData;
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use http::HeaderValue;
use http::header::CONTENT_TYPE;
use http_body::{Body as _, Frame};
use reqwest::{Body, Request};

use super::factory::{FreshBodies, record_stream};
use super::headers::FlatHeaders;
use super::{BodyFactory, RedirectWatch, RequestCopy, ServiceError};
use crate::body::Recorder;
use crate::engine::TimeoutError;
use crate::policy::RetryPolicy;
use crate::rules::{Address, Target};

/// `E` is the error type of the service.
pub(crate) struct ReqwestCopy<E> {
    /// All but the headers and a streamed body. Only `try_clone` can copy the private extensions.
    template: Request,
    headers: FlatHeaders,
    body: BodySource,
    error: PhantomData<fn() -> E>,
}

enum BodySource {
    InTemplate,
    Recorded(Recorder<Body>),
    Fresh(Box<FreshBodies>),
}

impl<E> ReqwestCopy<E> {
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
        // What `try_clone` must not see is taken out, and put back.
        let mut map = mem::take(request.headers_mut());
        let stream = request.body_mut().take_if(|body| body.as_bytes().is_none());
        let template = clone_streamless(request);
        mem::swap(request.headers_mut(), &mut map);
        if stream.is_some() {
            *request.body_mut() = stream;
        }
        Self { template, headers, body, error: PhantomData }
    }

    /// reqwest's error has no constructor, but a body that fails yields one.
    fn error(&self, source: io::Error) -> reqwest::Error {
        let mut body = Body::wrap(FailingBody(Some(source)));
        match Pin::new(&mut body).poll_frame(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(Some(Err(error))) => error.with_url(self.template.url().clone()),
            _ => unreachable!("the body fails at its first poll"),
        }
    }
}

fn clone_streamless(request: &Request) -> Request {
    request.try_clone().expect("only a streamed body cannot be cloned")
}

impl<E: ServiceError + From<reqwest::Error>> RequestCopy for ReqwestCopy<E> {
    type Request = Request;
    type Error = E;

    fn target(&self) -> Target<'_> {
        Target { method: self.template.method(), address: Address::Url(self.template.url()) }
    }

    fn own_error(&self, error: TimeoutError) -> E {
        self.error(io::Error::new(io::ErrorKind::TimedOut, error)).into()
    }

    /// Prefers the parts that a redirect discards. It adds no header, so the request is unchanged.
    fn plant_witness(request: &mut Request, watch: &RedirectWatch) {
        let plant = |value: &mut HeaderValue| {
            let original = mem::replace(value, HeaderValue::from_static(""));
            let sensitive = original.is_sensitive();
            if let Ok(witness) =
                HeaderValue::from_maybe_shared(watch.witness(original, HeaderValue::as_bytes))
            {
                *value = witness;
                value.set_sensitive(sensitive);
            }
        };
        // reqwest keeps no copy of a body that is empty or streamed.
        let is_copied = |body: &mut Body| body.as_bytes().is_some_and(|bytes| !bytes.is_empty());
        if let Some(content_type) = request.headers_mut().get_mut(CONTENT_TYPE) {
            plant(content_type);
        } else if let Some(body) = request.body_mut().take_if(is_copied) {
            *request.body_mut() =
                Some(watch.witness(body, |body| body.as_bytes().unwrap_or_default()).into());
        } else if let Some(value) = request.headers_mut().values_mut().next() {
            plant(value);
        }
    }

    fn is_replayable(&self) -> bool {
        match &self.body {
            BodySource::InTemplate => true,
            BodySource::Recorded(recorder) => recorder.is_replayable(),
            BodySource::Fresh(bodies) => !bodies.has_failed(),
        }
    }

    fn reclaim_body(&mut self) -> bool {
        match &mut self.body {
            BodySource::InTemplate => true,
            BodySource::Recorded(recorder) => recorder.rewind(),
            BodySource::Fresh(bodies) => bodies.abandon_current(),
        }
    }

    fn poll_body(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), E>> {
        let BodySource::Fresh(bodies) = &mut self.body else { return Poll::Ready(Ok(())) };
        bodies.poll_next(cx).map_err(|error| self.error(error).into())
    }

    fn rebuild(&mut self, _resend_count: u32) -> Request {
        let mut request = clone_streamless(&self.template);
        *request.headers_mut() = self.headers.to_map();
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
