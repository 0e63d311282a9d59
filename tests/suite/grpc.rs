//! The layer around a tonic `Channel`.

use std::sync::Arc;

use http::Request;
use http_backoff::{Decision, ReplayBody, RetryLayer, RetryPolicy};
use http_body_util::BodyExt;
use tonic::body::Body;
use tower::{BoxError, ServiceBuilder, ServiceExt};

use crate::support::*;

/// An empty message in gRPC's framing.
const MESSAGE: &str = "\0\0\0\0\0";

/// Makes one call, and returns its `grpc-status`.
async fn call(url: String, policy: RetryPolicy) -> Result<http::HeaderValue, BoxError> {
    let service = ServiceBuilder::new()
        .layer(RetryLayer::new(policy).streaming())
        .map_request(|request: Request<ReplayBody<Body>>| request.map(Body::new))
        .service(tonic::transport::Endpoint::from_shared(url)?.connect_lazy());
    fn fits_generated_clients(
        _: &impl tonic::client::GrpcService<Body, Error = BoxError, ResponseBody = Body>,
    ) {
    }
    fits_generated_clients(&service);
    let request = Request::post("/shop.Orders/Get").body(Body::new(MESSAGE.to_owned()))?;
    Ok(service.oneshot(request).await?.headers()["grpc-status"].clone())
}

fn answering(port: ClosedPort, codes: &'static [&str]) -> Server {
    Server::http_on(port, move |earlier, request| async move {
        assert_eq!(request.into_body().collect().await?.to_bytes(), MESSAGE);
        Ok(reply_with(200, &[("grpc-status", codes[earlier])])?.map(|_| reqwest::Body::default()))
    })
}

#[tokio::test]
async fn a_refused_connection_is_retried() {
    let (port, refused) = (ClosedPort::new(), Arc::new(tokio::sync::Notify::new()));
    let signal = Arc::clone(&refused);
    let policy = quick().max_retries(12).on_retry(move |_, _| signal.notify_one()).build().unwrap();
    let call = tokio::spawn(call(port.url(), policy));
    refused.notified().await;
    let _server = answering(port, &["0"]);
    assert_eq!(call.await.unwrap().unwrap(), "0");
}

#[tokio::test]
async fn a_rule_retries_a_trailers_only_unavailable() {
    let server = answering(ClosedPort::new(), &["14", "14", "5"]);
    let policy = quick().retry_non_idempotent(true).rule(|attempt| {
        match attempt.headers().and_then(|headers| headers.get("grpc-status")) {
            Some(code) if code == "14" => Decision::Retry,
            _ => Decision::Default,
        }
    });
    assert_eq!(call(server.url(), policy.build().unwrap()).await.unwrap(), "5");
}
