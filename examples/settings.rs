//! Loads a policy from a JSON, TOML or YAML file, and lets `RETRY_*` environment variables override
//! it: `RETRY_MAX_RETRIES=9 cargo run --example settings --features serde -- examples/retry.toml`.

use std::path::Path;

use anyhow::Context;
use config::{Config, Environment, File, FileFormat, FileStoredFormat};
use http_backoff::RetryPolicy;
use serde::de::DeserializeSeed;

fn main() -> anyhow::Result<()> {
    let path = std::env::args_os().nth(1).context("usage: settings FILE")?;
    println!("{:#?}", load(path.as_ref(), Environment::with_prefix("RETRY"))?);
    Ok(())
}

/// Reads the sources one after the other. Merged by `config`, `maxRetries` and `max_retries` would
/// be two keys, and an empty variable would erase the file's value.
pub fn load(path: &Path, environment: Environment) -> anyhow::Result<RetryPolicy> {
    let file = Config::builder().add_source(File::from(path).format(format_of(path)?)).build()?;
    let environment = Config::builder().add_source(environment).build()?;
    let policy = RetryPolicy::builder()
        .deserialize(file)
        .with_context(|| format!("in {}", path.display()))?
        .deserialize(environment)
        .context("in the environment")?
        .build()?;
    Ok(policy)
}

/// `config` knows extensions only in lower case.
fn format_of(path: &Path) -> anyhow::Result<FileFormat> {
    let extension = path.extension().unwrap_or_default();
    [FileFormat::Json, FileFormat::Toml, FileFormat::Yaml]
        .into_iter()
        .find(|format| format.file_extensions().iter().any(|e| extension.eq_ignore_ascii_case(e)))
        .with_context(|| format!("{} does not end in .json, .toml or .yaml", path.display()))
}
