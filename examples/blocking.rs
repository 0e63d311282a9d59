//! A command-line tool with no async runtime, which prints the page at a URL:
//! `cargo run --features blocking --example blocking -- http://localhost:8080/`.

use std::time::Duration;

use anyhow::Context;
use http_backoff::{BlockingRetryExt, RetryPolicy};

fn main() -> anyhow::Result<()> {
    let url = std::env::args().nth(1).context("usage: blocking URL")?;
    let policy = RetryPolicy::builder()
        .on_retry(|attempt, wait| {
            eprintln!("attempt {}: {}, retrying in {wait:.0?}", attempt.number(), attempt.cause());
        })
        .on_give_up(|_, report| eprintln!("giving up after {report}"))
        .build()?;
    // The client's timeout limits each read of the body. The policy's would limit the whole body.
    let client = reqwest::blocking::Client::builder().timeout(Duration::from_secs(10)).build()?;

    let mut response = client.get(url).send_retrying(&policy)?.error_for_status()?;
    response.copy_to(&mut std::io::stdout())?;
    Ok(())
}
