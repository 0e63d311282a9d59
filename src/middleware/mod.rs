//! The way in for reqwest-middleware clients.

mod choices;
#[cfg(not(target_os = "unknown"))]
mod download;
mod receipt;
mod request_ext;
#[cfg(not(target_os = "unknown"))]
mod upload;

use std::mem;
use std::pin::Pin;

use http::Extensions;
use reqwest::{Request, Response};
use reqwest_middleware::{ClientWithMiddleware, Error, Middleware, Next, RequestBuilder, Result};

pub use request_ext::RetryRequestExt;

use crate::exchange::{self, Exchange, Exchanging, ReqwestCopy, ResendCount};
use crate::platform::BoxFuture;
use crate::policy::RetryPolicy;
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
    ) -> BoxFuture<'future, Result<Response>>
    where
        'this: 'future,
        'extensions: 'future,
        'next: 'future,
    {
        let mut call = choices::call_for(&self.policy, &mut request, extensions);
        let signer = Receipt::open(extensions, &request, &call.policy);
        call.always_reports = signer.is_some();
        let copy = ReqwestCopy::<Error>::new(&mut request, extensions.get(), &call.policy);
        let mut attempts = Exchanging::begin(call, copy, exchange::read_reqwest_bodies());
        let mut original = Some(request);

        // Setting up out here keeps the future small, but its time starts when it is first polled.
        Box::pin(async move {
            attempts.call.start_clock();
            let mut lent = Lent { extensions, has_count: false };
            loop {
                let mut attempt = attempts.is_sending().then(|| {
                    let request = original.take().unwrap_or_else(|| {
                        lent.count(attempts.call.resend_count());
                        attempts.rebuild()
                    });
                    attempts
                        .send::<Next<'_>, _>(request, |it| next.clone().run(it, lent.extensions))
                });
                let advance = attempts.advance(Pin::new(&mut attempt), Exchange::poll_body);
                if let Some(mut outcome) = advance.await {
                    if let Some(signer) = signer {
                        signer.sign(attempts.call.report());
                    }
                    exchange::attach_report(&mut outcome, attempts.call.report());
                    return outcome;
                }
            }
        })
    }
}

/// The caller's extensions. A [`ResendCount`] does not outlive the call, even if that is cancelled.
struct Lent<'a> {
    extensions: &'a mut Extensions,
    has_count: bool,
}

impl Lent<'_> {
    fn count(&mut self, resends: u32) {
        self.extensions.insert(ResendCount(resends));
        self.has_count = true;
    }
}

impl Drop for Lent<'_> {
    fn drop(&mut self) {
        if self.has_count {
            self.extensions.remove::<ResendCount>();
        }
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
