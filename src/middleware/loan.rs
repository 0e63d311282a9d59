//! Lends a call's extensions to one attempt at a time.

use std::mem;
use std::sync::{Mutex, PoisonError};

use http::Extensions;

use crate::exchange::ResendCount;

/// The extensions, and how many attempts have had them.
type Lender<'a> = Mutex<(&'a mut Extensions, u32)>;

/// Gives the extensions back when it is dropped, even if the attempt was cut short.
pub(super) struct Loan<'a, 'b> {
    extensions: Extensions,
    lender: &'b Lender<'a>,
}

impl<'a, 'b> From<&'b Lender<'a>> for Loan<'a, 'b> {
    fn from(lender: &'b Lender<'a>) -> Self {
        let (home, earlier) = &mut *lender.lock().unwrap_or_else(PoisonError::into_inner);
        let mut extensions = mem::take(*home);
        if *earlier > 0 {
            extensions.insert(ResendCount(*earlier));
        }
        *earlier = earlier.saturating_add(1);
        Self { extensions, lender }
    }
}

impl Loan<'_, '_> {
    pub(super) fn extensions(&mut self) -> &mut Extensions {
        &mut self.extensions
    }
}

impl Drop for Loan<'_, '_> {
    fn drop(&mut self) {
        self.extensions.remove::<ResendCount>();
        *self.lender.lock().unwrap_or_else(PoisonError::into_inner).0 =
            mem::take(&mut self.extensions);
    }
}
