//! The way in for reqwest-middleware clients.

mod choices;
#[cfg(not(target_os = "unknown"))]
mod download;
mod loan;
mod receipt;
mod request_ext;
#[cfg(not(target_os = "unknown"))]
mod upload;

use std::mem;
use std::sync::Mutex;

use http::Extensions;
use reqwest::{Request, Response};
use reqwest_middleware::{ClientWithMiddleware, Error, Middleware, Next, RequestBuilder};

pub use request_ext::RetryRequestExt;

use crate::exchange::{self, ReqwestCopy};
use crate::platform::BoxFuture;
use crate::policy::RetryPolicy;
use loan::Loan;
use receipt::Receipt;

/// A reqwest-middleware [`Middleware`] that retries transient failures.
///
/// Needs the `reqwest` feature. Middleware that is added after it runs once for each attempt.
/// [`RetryRequestExt`] has the choices for single requests.
///
/// ```no_run
/// use http_backoff::{RetryMiddleware, RetryPolicy};
///
/// let client = reqwest_middleware::ClientBuilder::new(reqwest::Client::new())
///     .with(RetryMiddleware::new(RetryPolicy::default()))
///     .build();
/// ```
#[derive(Clone, Debug, Default)]
pub struct RetryMiddleware {
    policy: RetryPolicy,
}

impl RetryMiddleware {
    /// A middleware that follows `policy`.
    pub fn new(policy: RetryPolicy) -> Self {
        Self { policy }
    }
}

// The signature is what `#[async_trait]` expands to.
impl Middleware for RetryMiddleware {
    fn handle<'this, 'extensions, 'next, 'future>(
        &'this self,
        mut request: Request,
        extensions: &'extensions mut Extensions,
        next: Next<'next>,
    ) -> BoxFuture<'future, Result<Response, Error>>
    where
        'this: 'future,
        'extensions: 'future,
        'next: 'future,
    {
        Box::pin(async move {
            let (lender, signer);
            // What is declared in this block takes no room in the future.
            let ending = {
                let mut call = choices::call_for(&self.policy, &mut request, extensions);
                signer = Receipt::open(extensions, &request, &call.policy);
                call.always_reports = signer.is_some();
                let copy = ReqwestCopy::<Error>::new(&mut request, extensions.get(), &call.policy);
                lender = Mutex::new((extensions, 0));
                // The rest of the chain as a service, whose future is boxed for the same reason.
                let mut chain = tower::service_fn(|request| {
                    let (mut loan, next) = (Loan::from(&lender), &next);
                    Box::pin(async move { next.clone().run(request, loan.extensions()).await })
                });
                let read_bodies = exchange::read_reqwest_bodies();
                exchange::begin(&mut chain, call, request, copy, read_bodies)
            }
            .await;
            if let Some(signer) = signer {
                signer.sign(ending.1);
            }
            exchange::finish(ending)
        })
    }
}

/// Unlike `build_split`, this keeps the extensions.
fn take_apart(
    mut builder: RequestBuilder,
) -> reqwest::Result<(ClientWithMiddleware, Request, Extensions)> {
    let extensions = mem::take(builder.extensions());
    let (client, request) = builder.build_split();
    Ok((client, request?, extensions))
}
