use http_backoff::{Decision, RetryPolicy, RetryPolicyBuilder};
use std::time::Duration;

pub fn github() -> RetryPolicyBuilder {
    let hour = Duration::from_secs(3600);
    RetryPolicy::builder().pace(true).max_retry_after(hour).max_pace_wait(hour).rule(|attempt| {
        let header = |name| attempt.headers().and_then(|headers| headers.get(name));
        let is_spent = header("x-ratelimit-remaining").is_some_and(|left| left == "0");
        let is_limit = is_spent || header("retry-after").is_some();
        match attempt.status().map(u16::from) {
            Some(403) if is_limit => Decision::Rejected { after: None },
            _ => Decision::Default,
        }
    })
}
