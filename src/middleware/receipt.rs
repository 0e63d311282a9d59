//! How the sender of a reqwest request hears from the middleware, even when there is no response.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::engine::Report;
use crate::policy::RetryPolicy;

/// An extension that the sender adds and the middleware fills in. Clones share their contents.
#[derive(Clone, Default)]
pub(crate) struct Receipt(Arc<Mutex<Contents>>);

#[derive(Default)]
pub(crate) struct Contents {
    pub policy: Option<RetryPolicy>,
    pub report: Option<Report>,
}

impl Receipt {
    pub(super) fn open(extensions: &http::Extensions, policy: &RetryPolicy) -> Option<Self> {
        let receipt = extensions.get::<Self>()?;
        receipt.contents().policy.get_or_insert_with(|| policy.clone());
        Some(receipt.clone())
    }

    pub(super) fn close(&self, report: Report) {
        let mut contents = self.contents();
        contents.report = Some(report.or_inner(contents.report));
    }

    pub(super) fn contents(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
