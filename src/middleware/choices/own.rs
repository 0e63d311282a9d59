//! A request's own choices travel inside it.

use http::Extensions;
use reqwest::Request;

use crate::exchange::request::reqwest::with_extensions;

/// Says that some request has choices inside it, which are too costly to look for in every one.
#[derive(Clone)]
struct HasOwnChoices;

pub(super) fn insert<T>(request: &mut Request, shared: &mut Extensions, choice: T)
where
    T: Clone + Send + Sync + 'static,
{
    shared.insert(HasOwnChoices);
    with_extensions(request, |own| own.insert(choice));
}

/// `None` if the request has none.
#[inline(always)]
pub(super) fn read<T>(
    request: &mut Request,
    shared: &Extensions,
    read: impl FnOnce(&Extensions) -> T,
) -> Option<T> {
    shared.get::<HasOwnChoices>().map(|_| with_extensions(request, |own| read(own)))
}
