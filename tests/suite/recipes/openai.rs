use http_backoff::{Decision, RetryPolicy, RetryPolicyBuilder};

pub fn openai() -> RetryPolicyBuilder {
    RetryPolicy::builder().pace(true).rule(|attempt| {
        let is_limited = attempt.status().is_some_and(|status| status == 429);
        match attempt.body().map(String::from_utf8_lossy) {
            None if is_limited => Decision::ReadBody,
            Some(body) if body.contains("insufficient_quota") => Decision::Stop,
            _ => Decision::Default,
        }
    })
}
