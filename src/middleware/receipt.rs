//! How the sender of a request hears from the middleware, even when there is no response.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use http::{Extensions, Method};
use reqwest::{Request, Url};

use crate::engine::Report;
use crate::policy::RetryPolicy;
use crate::rules::Address;

/// An extension that the sender adds and the middleware fills in. Clones share their contents.
#[derive(Clone)]
pub(crate) struct Receipt(Arc<Mutex<Contents>>);

pub(crate) struct Contents {
    pub policy: Option<RetryPolicy>,
    pub report: Option<Report>,
    request: (Method, Url),
    /// Whether the middleware has seen that request. Until then it may have been rewritten.
    was_seen: bool,
    /// How many calls have signed.
    signed: u64,
}

/// One call's hold on the receipt.
pub(super) struct Signer {
    receipt: Receipt,
    signed_before: u64,
}

impl Receipt {
    pub(crate) fn new(request: &Request) -> Self {
        let request = (request.method().clone(), request.url().clone());
        let contents = Contents { policy: None, report: None, request, was_seen: false, signed: 0 };
        Self(Arc::new(Mutex::new(contents)))
    }

    /// `None` if there is no receipt, or `request` is a side request that shares the extensions.
    #[inline]
    pub(super) fn open(
        extensions: &Extensions,
        request: &Request,
        policy: &RetryPolicy,
    ) -> Option<Signer> {
        let receipt = extensions.get::<Self>()?;
        let mut contents = receipt.contents();
        let (method, url) = &contents.request;
        let is_ours = method == request.method() && Address::Url(url).is_resource_of(request.url());
        if is_ours && !contents.was_seen {
            (contents.policy, contents.report, contents.was_seen) = (None, None, true);
        }
        (is_ours || !contents.was_seen).then(|| {
            contents.policy.get_or_insert_with(|| policy.clone());
            Signer { receipt: receipt.clone(), signed_before: contents.signed }
        })
    }

    pub(crate) fn contents(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Signer {
    pub(super) fn sign(self, report: Report) {
        let mut contents = self.receipt.contents();
        let inner = contents.report.filter(|_| contents.signed > self.signed_before);
        let mut report = report.or_inner(inner);
        // Earlier middleware may have sent the request before, as when it renews a token.
        report.may_have_been_applied |= contents.report.is_some_and(|it| it.may_have_been_applied);
        (contents.report, contents.signed) = (Some(report), contents.signed + 1);
    }
}
