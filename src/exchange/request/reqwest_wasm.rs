//! The copy of a `reqwest::Request` on wasm, whose body is either bytes or a multipart form.

use std::marker::PhantomData;

use reqwest::Request;
use tower::BoxError;

use super::{RequestCopy, Watch, io_error};
use crate::policy::RetryPolicy;
use crate::rules::{Address, Conditions, Target};

/// What carries this crate's own errors. Nothing but reqwest can make a `reqwest::Error` here.
pub(crate) type OwnError = reqwest_middleware::Error;

/// There is no `body_from` here.
pub(crate) enum BodyFactory {}

/// `E` is the error type of the service.
pub(crate) struct ReqwestCopy<E> {
    template: Request,
    /// A form cannot be cloned, so the template lacks it.
    has_form: bool,
    error: PhantomData<fn() -> E>,
}

impl<E> ReqwestCopy<E> {
    pub(crate) fn new(request: &mut Request, _: Option<&BodyFactory>, _: &RetryPolicy) -> Self {
        let form = request.body_mut().take_if(|body| body.as_bytes().is_none());
        let (template, has_form) = (clone_formless(request), form.is_some());
        if has_form {
            *request.body_mut() = form;
        }
        Self { template, has_form, error: PhantomData }
    }
}

fn clone_formless(request: &Request) -> Request {
    request.try_clone().expect("only a form cannot be cloned")
}

impl<E: From<OwnError>> RequestCopy for ReqwestCopy<E> {
    type Request = Request;
    type Error = E;

    fn target(&self) -> Target<'_> {
        Target { method: self.template.method(), address: Address::Url(self.template.url()) }
    }

    fn conditions(&self) -> Conditions {
        Conditions::of(self.template.headers().keys().map(|name| name.as_str().as_bytes()))
    }

    fn own_error(&self, error: BoxError) -> E {
        OwnError::middleware(io_error(error)).into()
    }

    /// Nothing is planted in the request, since no watch can see inside `fetch`.
    fn watch(_: &mut Request) -> (Watch, Option<Watch>) {
        (Watch::new(false), None)
    }

    fn was_stream_polled(&self) -> Option<bool> {
        None
    }

    fn is_replayable(&self) -> bool {
        !self.has_form
    }

    fn reclaim_body(&mut self) -> bool {
        !self.has_form
    }

    /// `fetch` chooses its own connections.
    fn shun_connection(&mut self, _local_port: Option<u16>) {}

    fn rebuild(&mut self, _resend_count: u32) -> Request {
        clone_formless(&self.template)
    }
}
