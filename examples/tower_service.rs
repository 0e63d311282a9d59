//! The layer in a tower stack over hyper-util's client: `cargo run --example tower_service`.

use std::time::Duration;

use bytes::Bytes;
use http_backoff::{Report, RetryLayer, RetryPolicy};
use http_body_util::Full;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use tower::{BoxError, ServiceBuilder, ServiceExt};
use wiremock::matchers::any;
use wiremock::{Mock, MockServer, ResponseTemplate};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let server = MockServer::start().await;
    Mock::given(any())
        .respond_with(ResponseTemplate::new(503))
        .up_to_n_times(2)
        .mount(&server)
        .await;
    Mock::given(any()).respond_with(ResponseTemplate::new(200)).mount(&server).await;

    let policy = RetryPolicy::builder()
        .attempt_timeout(Duration::from_secs(2))
        .deadline(Duration::from_secs(10))
        .build()?;
    let service = ServiceBuilder::new()
        .layer(RetryLayer::new(policy))
        // Inside the retries, a limit counts attempts and holds no permit during a wait.
        .concurrency_limit(8)
        .service(Client::builder(TokioExecutor::new()).build_http());

    let request = http::Request::put(server.uri()).body(Full::new(Bytes::from("hello")))?;
    let response = service.oneshot(request).await?;
    println!("{}", response.status());
    if let Some(report) = response.extensions().get::<Report>() {
        println!("{report}");
    }
    Ok(())
}
