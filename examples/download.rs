//! Downloads a file through broken connections: `cargo run --example download -- URL FILE`.

use std::time::Duration;

use anyhow::Context;
use http_backoff::{RetryMiddleware, RetryPolicy, RetryRequestExt};
use indicatif::{ProgressBar, ProgressStyle};
use tokio::io::AsyncWriteExt;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let argument = |index| std::env::args().nth(index).context("usage: download URL FILE");
    let (url, path) = (argument(1)?, argument(2)?);

    let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes} {bytes_per_sec}")?;
    let bar = ProgressBar::no_length().with_style(style);
    let notices = bar.clone();
    let policy = RetryPolicy::builder()
        .max_retries(10)
        .on_retry(move |attempt, wait| {
            notices.suspend(|| eprintln!("{}; retrying in {wait:.0?}", attempt.cause()))
        })
        .build()?;
    let client = reqwest::Client::builder()
        // Turns a stall into a failure, which can be resumed.
        .read_timeout(Duration::from_secs(30))
        // Moves on from an address that drops packets.
        .connect_timeout(Duration::from_secs(10))
        // Closes a silent h2 connection, which every retry would otherwise use again.
        .http2_keep_alive_interval(Duration::from_secs(10))
        .http2_keep_alive_timeout(Duration::from_secs(10))
        .http2_keep_alive_while_idle(true)
        .build()?;
    let client =
        reqwest_middleware::ClientBuilder::new(client).with(RetryMiddleware::new(policy)).build();

    let mut response = client.get(url).send_resumable().await?.error_for_status()?;
    if let Some(length) = response.content_length() {
        bar.set_length(length);
    }
    // The file gets its name only once it is whole.
    let partial = format!("{path}.part");
    let mut file = tokio::fs::File::create(&partial).await?;
    while let Some(chunk) = response.chunk().await? {
        file.write_all(&chunk).await?;
        bar.inc(chunk.len() as u64);
    }
    file.flush().await?;
    tokio::fs::rename(partial, path).await?;
    bar.finish();
    Ok(())
}
