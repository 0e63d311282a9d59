//! Where the choices for one request are kept.
//!
//! Middleware may send side requests with a call's `Extensions`. So a choice that could make another
//! request less safe is tied to the request itself.

#[cfg_attr(target_os = "unknown", path = "own_wasm.rs")]
mod own;

use http::Extensions;
use reqwest::Request;
use reqwest_middleware::RequestBuilder;

use crate::driver::{Call, Clock};
use crate::engine::Safety;
use crate::policy::RetryPolicy;
use crate::rules::{Address, NotIdempotent, Target, marked_safe};

/// The extension that `no_retry` leaves.
#[derive(Clone)]
pub(super) struct NoRetry;

pub(super) fn attach<T: Clone + Send + Sync + 'static>(
    mut builder: RequestBuilder,
    choice: T,
) -> RequestBuilder {
    // A builder that has failed cannot be put together again, and only `Debug` shows that it has.
    if format!("{builder:?}").starts_with("RequestBuilder { inner: RequestBuilder { error:") {
        return builder;
    }
    let mut extensions = std::mem::take(builder.extensions());
    let mut builder = match builder.build_split() {
        (client, Ok(mut request)) => {
            own::insert(&mut request, &mut extensions, choice);
            RequestBuilder::from_parts(client, request)
        }
        (client, Err(_)) => client.get(""),
    };
    *builder.extensions() = extensions;
    builder
}

/// The call for a request on a client that has `client_policy`.
#[inline(always)]
pub(super) fn call_for(
    client_policy: &RetryPolicy,
    request: &mut Request,
    shared: &Extensions,
) -> Call {
    let own = own::read(request, shared, |own| (marked_safe(own), own.get().cloned()));
    let (is_safe, own_policy) = own.unwrap_or_default();
    let is_safe = shared.get::<NotIdempotent>().map(|_| false).or(is_safe);
    let shared_policy = shared.get::<RetryPolicy>();
    let mut policy = client_policy.overridden_by(shared_policy.or(own_policy.as_ref()));
    let target = Target { method: request.method(), address: Address::Url(request.url()) };
    let mut safety = policy.safety(target, request.headers(), is_safe);
    if shared_policy.is_some() && safety != Safety::Harmless {
        // It may have been meant for another request, so it cannot allow a resend by itself.
        safety = safety.max(client_policy.safety(target, request.headers(), is_safe));
        policy = policy.without_proof_by_rule();
    }
    if shared.get::<NoRetry>().is_some() {
        policy = policy.without_retries();
    }
    Call::for_request(Clock::Runtime, policy, safety, Some(target), shared.get().copied())
}
