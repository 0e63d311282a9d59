use http_backoff::{RetryPolicy, RunError};
use reqwest::{Client, Error};

pub async fn fetch(client: &Client, mirrors: [&str; 2]) -> Result<String, RunError<Error>> {
    let mut tries = 0;
    let try_next_mirror = || {
        let request = client.get(mirrors[tries % mirrors.len()]);
        tries += 1;
        async { request.send().await?.error_for_status()?.text().await }
    };
    RetryPolicy::default().run(try_next_mirror).await
}
