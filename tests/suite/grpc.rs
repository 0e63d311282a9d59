//! The layer around a tonic `Channel`.

use std::sync::Arc;

use http::Request;
use http_backoff::{Cause, Decision, ReplayBody, RetryLayer, RetryPolicy};
use http_body_util::BodyExt;
use tonic::body::Body;
use tonic::transport::{Channel, Endpoint};
use tower::{BoxError, ServiceBuilder, ServiceExt};

use crate::support::*;

/// An empty message in gRPC's framing.
const MESSAGE: &str = "\0\0\0\0\0";

/// Makes one call, and returns its `grpc-status`.
async fn call(url: String, policy: RetryPolicy) -> Result<http::HeaderValue, BoxError> {
    let service = ServiceBuilder::new()
        .layer(RetryLayer::new(policy).streaming())
        .map_request(|request: Request<ReplayBody<Body>>| request.map(Body::new))
        .service(Endpoint::from_shared(url)?.connect_lazy());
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

/// The cause of a call's failure, which must survive its conversion to a `Status`.
async fn cause_on(channel: Channel) -> Cause {
    let request = Request::post("/shop.Orders/Get").body(Body::new(MESSAGE.to_owned())).unwrap();
    let error: BoxError = match channel.oneshot(request).await {
        Ok(response) => response.into_body().collect().await.unwrap_err().into(),
        Err(error) => error.into(),
    };
    let cause = Cause::of(&*error);
    assert_eq!(Cause::of(&tonic::Status::from_error(error)), cause);
    cause
}

#[tokio::test]
async fn the_endpoints_timeout_is_a_timeout() {
    let server = Server::http(|_, _| std::future::pending());
    let endpoint = Endpoint::from_shared(server.url()).unwrap().timeout(ms(50));
    assert_eq!(cause_on(endpoint.connect_lazy()).await, Cause::Timeout);
}

#[cfg(unix)]
#[tokio::test]
async fn a_missing_unix_socket_is_a_failure_to_connect() {
    let directory = tempfile::tempdir().unwrap();
    let url = format!("unix://{}", directory.path().join("socket").display());
    assert_eq!(cause_on(Endpoint::from_shared(url).unwrap().connect_lazy()).await, Cause::Connect);
}

#[tokio::test]
async fn a_custom_connectors_timeout_is_a_failure_to_connect() {
    let hang =
        std::future::pending::<std::io::Result<hyper_util::rt::TokioIo<tokio::net::TcpStream>>>;
    let endpoint = Endpoint::from_static(URL);
    let its_own = tower::service_fn(move |_| async move {
        Ok::<_, BoxError>(tokio::time::timeout(ms(10), hang()).await??)
    });
    assert_eq!(cause_on(endpoint.connect_with_connector_lazy(its_own)).await, Cause::Connect);

    let endless = tower::service_fn(move |_| hang());
    let channel = endpoint.connect_timeout(ms(10)).connect_with_connector_lazy(endless);
    assert_eq!(cause_on(channel).await, Cause::Connect);
}

#[tokio::test]
async fn https_without_tls_is_permanent() {
    let server = Server::scripted([Act::Hang]);
    let endpoint = Endpoint::from_shared(server.https_url()).unwrap();
    assert_eq!(cause_on(endpoint.connect_lazy()).await, Cause::Permanent);
}

#[tokio::test]
async fn a_cut_at_any_offset_is_a_lost_connection() {
    for (offset, harm) in (0..150).flat_map(|offset| [(offset, Harm::Fin), (offset, Harm::Reset)]) {
        let server = Server::raw(move |_, stream| async move {
            stream.set_zero_linger()?;
            let fault = Fault { direction: Direction::Response, offset, harm };
            let page = |_| async { Ok(http::Response::new(noise(1, 200).into())) };
            fault.strike(stream, |stream, _| serve_http(stream, page), true).await;
            Ok(())
        });
        let cause = cause_on(Endpoint::from_shared(server.url()).unwrap().connect_lazy()).await;
        // A reset can arrive before the client has seen its connection succeed.
        assert!(matches!(cause, Cause::ConnectionLost | Cause::Connect), "{cause} at {offset}");
    }
}
