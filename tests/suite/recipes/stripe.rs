use http_backoff::{Decision, RetryPolicy, RetryPolicyBuilder};

pub fn stripe() -> RetryPolicyBuilder {
    RetryPolicy::builder().rule(|attempt| {
        match attempt.headers().and_then(|headers| headers.get("stripe-should-retry")) {
            Some(value) if value == "true" => Decision::Retry,
            Some(value) if value == "false" => Decision::Stop,
            _ => Decision::Default,
        }
    })
}
