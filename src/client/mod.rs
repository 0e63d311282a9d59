//! The way in for reqwest-middleware clients.

mod download;
mod middleware;
mod request_ext;
mod upload;

use std::mem;

use http::Extensions;
use reqwest::Request;
use reqwest_middleware::{ClientWithMiddleware, RequestBuilder};

pub use middleware::RetryMiddleware;
pub use request_ext::RetryRequestExt;

type BoxFuture<'a, T> = std::pin::Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// Unlike `build_split`, this keeps the extensions.
fn take_apart(
    mut builder: RequestBuilder,
) -> reqwest::Result<(ClientWithMiddleware, Request, Extensions)> {
    let extensions = mem::take(builder.extensions());
    let (client, request) = builder.build_split();
    Ok((client, request?, extensions))
}
