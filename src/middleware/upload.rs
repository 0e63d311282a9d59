//! Gives a request a body factory.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use http::header::CONTENT_LENGTH;
use reqwest::{Body, Request};
use reqwest_middleware::RequestBuilder;
use tokio::fs::File;
use tokio_util::io::ReaderStream;

use super::{BoxFuture, take_apart};
use crate::exchange::request::reqwest::BodyFactory;

/// Each read is a trip to tokio's blocking pool, so the default of 4 KiB is slow.
const READ_BYTES: usize = 256 * 1024;

pub(super) async fn with_factory<F, Fut>(
    builder: RequestBuilder,
    make: F,
) -> io::Result<RequestBuilder>
where
    F: Fn(reqwest::RequestBuilder) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = io::Result<reqwest::RequestBuilder>> + Send + 'static,
{
    let (client, mut request, extensions) = take_apart(builder).map_err(invalid)?;
    let (bare_client, method, url) =
        (client.as_ref().clone(), request.method().clone(), request.url().clone());
    let make_request = move || -> BoxFuture<'static, _> {
        let empty = Request::new(method.clone(), url.clone());
        let making = make(reqwest::RequestBuilder::from_parts(bare_client.clone(), empty));
        Box::pin(async { making.await?.build().map_err(invalid) })
    };
    let factory = BodyFactory::attach(make_request, &mut request).await?;
    let mut builder = RequestBuilder::from_parts(client, request);
    *builder.extensions() = extensions;
    Ok(builder.with_extension(factory))
}

/// `first` is the length and time of the file that the first attempt opened.
pub(super) async fn with_file(
    request: reqwest::RequestBuilder,
    path: PathBuf,
    first: Arc<OnceLock<(u64, Option<SystemTime>)>>,
) -> io::Result<reqwest::RequestBuilder> {
    // A pipe would give a retry only what the first attempt left, and opening one can block.
    if !tokio::fs::metadata(&path).await?.is_file() {
        return Err(invalid(format!("{} is not a regular file", path.display())));
    }
    let file = File::open(&path).await?;
    let metadata = file.metadata().await?;
    let version @ (length, _) = (metadata.len(), metadata.modified().ok());
    if *first.get_or_init(|| version) != version {
        return Err(invalid(format!("{} has changed since the first attempt", path.display())));
    }
    let read_bytes =
        usize::try_from(length).map_or(READ_BYTES, |length| length.clamp(1, READ_BYTES));
    Ok(request
        .header(CONTENT_LENGTH, length)
        .body(Body::wrap_stream(ReaderStream::with_capacity(file, read_bytes))))
}

fn invalid(error: impl Into<tower::BoxError>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, error)
}
