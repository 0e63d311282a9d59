//! Fetches a URL with retries: `cargo run --example fetch -- URL --max-retries 8 --max-delay 2s`.

use std::io::Write;
use std::time::Duration;

use clap::Parser;
use http_backoff::{RetryMiddleware, RetryPolicy, RetryRequestExt};

/// Writes the body at a URL to standard output, and each retry to standard error.
#[derive(Parser)]
struct Arguments {
    url: reqwest::Url,
    /// The most retries after the first attempt
    #[arg(long, default_value_t = 5)]
    max_retries: u32,
    /// The longest wait, such as 500ms or 2s
    #[arg(long, default_value = "30s", value_parser = humantime::parse_duration)]
    max_delay: Duration,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let arguments = Arguments::parse();
    let policy = RetryPolicy::builder()
        .max_retries(arguments.max_retries)
        .max_delay(arguments.max_delay)
        .on_retry(|attempt, wait| {
            eprintln!("attempt {}: {}, retrying in {wait:.0?}", attempt.number(), attempt.cause());
        })
        .build()?;
    let client = reqwest_middleware::ClientBuilder::new(reqwest::Client::new())
        .with(RetryMiddleware::new(policy))
        .build();

    let (response, report) = client.get(arguments.url).send_with_report().await;
    eprintln!("{report}");
    let mut response = response?.error_for_status()?;
    while let Some(chunk) = response.chunk().await? {
        std::io::stdout().write_all(&chunk)?;
    }
    Ok(())
}
