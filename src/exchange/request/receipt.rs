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
    pub fn contents(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
