//! What an exchange sends its requests to.

use std::task::{Context, Poll};

use tower::Service;

/// All of a tower service but its `call`.
pub trait Transport<Request> {
    type Response;
    type Error;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Self::Error>>;
}

impl<S: Service<Request>, Request> Transport<Request> for S {
    type Response = S::Response;
    type Error = S::Error;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        Service::poll_ready(self, cx)
    }
}

/// The rest of a middleware chain, which is always ready.
#[cfg(feature = "reqwest")]
pub(crate) struct Chain;

#[cfg(feature = "reqwest")]
impl Transport<reqwest::Request> for Chain {
    type Response = reqwest::Response;
    type Error = reqwest_middleware::Error;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }
}
