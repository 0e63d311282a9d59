//! Three requests to a mock server, attempt by attempt: `cargo run --example quickstart`.

use http_backoff::{RetryMiddleware, RetryPolicy, RetryRequestExt};
use wiremock::matchers::path;
use wiremock::{Mock, MockServer, ResponseTemplate};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let server = MockServer::start().await;
    let answer =
        |route, status| Mock::given(path(route)).respond_with(ResponseTemplate::new(status));
    answer("/flaky", 503).up_to_n_times(2).mount(&server).await;
    answer("/flaky", 200).mount(&server).await;
    answer("/private", 401).mount(&server).await;
    answer("/orders", 500).mount(&server).await;

    let policy = RetryPolicy::builder()
        .on_retry(|attempt, wait| {
            println!("  attempt {}: {}, retrying in {wait:.0?}", attempt.number(), attempt.cause());
        })
        .build()?;
    let client = reqwest_middleware::ClientBuilder::new(reqwest::Client::new())
        .with(RetryMiddleware::new(policy))
        .build();

    let url = server.uri();
    for (story, request) in [
        ("A GET recovers from 503s", client.get(format!("{url}/flaky"))),
        ("A 401 passes straight through", client.get(format!("{url}/private"))),
        ("A POST that may have run is not repeated", client.post(format!("{url}/orders"))),
    ] {
        println!("{story}");
        let (response, report) = request.send_with_report().await;
        let status = response?.status().as_u16();
        println!("  attempt {}: {status}, stopping: {}", report.attempts(), report.stop_reason());
    }
    Ok(())
}
