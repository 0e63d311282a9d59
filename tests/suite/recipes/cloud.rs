use http_backoff::{Decision, RetryPolicy, RetryPolicyBuilder};

pub fn aws_or_google() -> RetryPolicyBuilder {
    let codes = ["ThrottlingException", "SlowDown", "rateLimitExceeded", "RateLimitExceeded"];
    RetryPolicy::builder().pace(true).rule(move |attempt| {
        let may_be_throttled = matches!(attempt.status().map(u16::from), Some(400 | 403 | 503));
        let has_code = |body: &str| codes.iter().any(|code| body.contains(code));
        match attempt.body().map(String::from_utf8_lossy) {
            None if may_be_throttled => Decision::ReadBody,
            Some(body) if has_code(&body) => Decision::Rejected { after: None },
            _ => Decision::Default,
        }
    })
}
