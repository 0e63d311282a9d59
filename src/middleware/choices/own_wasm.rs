//! On wasm a request has no extensions. Its own choices travel in the call's, and are tied to its
//! method, origin and path.

use http::{Extensions, Method};
use reqwest::{Request, Url};

use crate::rules::Address;

#[derive(Clone)]
struct OwnChoices {
    method: Method,
    url: Url,
    choices: Extensions,
}

impl OwnChoices {
    fn are_for(&self, request: &Request) -> bool {
        self.method == request.method() && Address::Url(&self.url).is_resource_of(request.url())
    }
}

pub(super) fn insert<T>(request: &mut Request, shared: &mut Extensions, choice: T)
where
    T: Clone + Send + Sync + 'static,
{
    let earlier = shared.remove::<OwnChoices>().filter(|own| own.are_for(request));
    let mut choices = earlier.map(|own| own.choices).unwrap_or_default();
    choices.insert(choice);
    let (method, url) = (request.method().clone(), request.url().clone());
    shared.insert(OwnChoices { method, url, choices });
}

/// `None` if the request has none.
pub(super) fn read<T>(
    request: &mut Request,
    shared: &Extensions,
    read: impl FnOnce(&Extensions) -> T,
) -> Option<T> {
    shared.get::<OwnChoices>().filter(|own| own.are_for(request)).map(|own| read(&own.choices))
}
