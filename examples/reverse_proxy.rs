//! A reverse proxy that retries, streamed uploads included:
//! `cargo run --example reverse_proxy -- 127.0.0.1:3000 127.0.0.1:8080`.

use anyhow::Context;
use axum::body::Body;
use axum::extract::Request;
use axum::response::IntoResponse;
use http::uri::{Authority, Uri};
use http::{HeaderMap, StatusCode, Version};
use http_backoff::{RetryLayer, RetryPolicy};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use tower::{BoxError, ServiceBuilder, ServiceExt};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let argument =
        |index| std::env::args().nth(index).context("usage: reverse_proxy LISTEN UPSTREAM");
    let (listen, upstream): (_, Authority) = (argument(1)?, argument(2)?.parse()?);

    let client = ServiceBuilder::new()
        .layer(RetryLayer::new(RetryPolicy::default()).streaming())
        .service(Client::builder(TokioExecutor::new()).build_http());

    let forward = async move |mut request: Request| -> Result<_, BoxError> {
        let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
        *request.uri_mut() =
            Uri::builder().scheme("http").authority(upstream).path_and_query(path).build()?;
        *request.version_mut() = Version::HTTP_11;
        remove_hop_headers(request.headers_mut());
        let mut response = client.oneshot(request).await?.map(Body::new);
        remove_hop_headers(response.headers_mut());
        Ok(response)
    };
    let app = axum::Router::new().fallback(async move |request: Request| {
        forward(request).await.map_err(|_| StatusCode::BAD_GATEWAY).into_response()
    });
    Ok(axum::serve(tokio::net::TcpListener::bind(listen).await?, app).await?)
}

fn remove_hop_headers(headers: &mut HeaderMap) {
    for name in ["connection", "keep-alive", "proxy-authorization", "te", "upgrade"] {
        headers.remove(name);
    }
}
