//! The way in for reqwest-middleware clients.

mod choices;
mod download;
mod receipt;
mod request_ext;
mod upload;

use std::mem;
use std::pin::Pin;

use http::Extensions;
use reqwest::{Request, Response};
use reqwest_middleware::{ClientWithMiddleware, Error, Middleware, Next, RequestBuilder};
use tokio::sync::Mutex;

pub use request_ext::RetryRequestExt;

use crate::body::ReadBodies;
use crate::exchange::{self, ReqwestCopy, ResendCount};
use crate::policy::RetryPolicy;
use receipt::Receipt;

type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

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
            let call = choices::call_for(&self.policy, &mut request, extensions);
            let receipt = Receipt::open(extensions, &request, &call.policy);
            let copy = ReqwestCopy::<Error>::new(&mut request, extensions.get(), &call.policy);

            // The rest of the chain as a service. Each attempt borrows the extensions in turn.
            let shared = Mutex::new((extensions, 0));
            let mut chain = tower::service_fn(|request| async {
                let (extensions, earlier) = &mut *shared.lock().await;
                if *earlier > 0 {
                    extensions.insert(ResendCount(*earlier));
                }
                *earlier = earlier.saturating_add(1);
                next.clone().run(request, extensions).await
            });
            let read_bodies = Some(ReadBodies::new(reqwest::Body::wrap));
            let (outcome, report) =
                exchange::begin(&mut chain, call, request, copy, read_bodies).await;

            shared.into_inner().0.remove::<ResendCount>();
            if let Some(receipt) = receipt {
                receipt.sign(report);
            }
            exchange::finish((outcome, report))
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
