//! Loads a policy from a JSON, TOML or YAML file, under any `RETRY_*` environment variables:
//! `cargo run --example settings --features serde -- examples/retry.toml`.

use std::path::PathBuf;

use anyhow::Context;
use config::{Config, Environment, File};
use http_backoff::RetryPolicy;

fn main() -> anyhow::Result<()> {
    let path: PathBuf = std::env::args_os().nth(1).context("usage: settings FILE")?.into();
    let policy: RetryPolicy = Config::builder()
        .add_source(File::from(path))
        .add_source(Environment::with_prefix("RETRY"))
        .build()?
        .try_deserialize()?;
    println!("{policy:#?}");
    Ok(())
}
