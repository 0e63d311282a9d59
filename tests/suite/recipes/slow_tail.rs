use http_backoff::{RetryPolicy, RetryPolicyBuilder};
use std::time::Duration;

pub fn cut_slow_tail(p99: Duration) -> RetryPolicyBuilder {
    RetryPolicy::builder().attempt_timeout(p99).initial_delay(p99 / 10).deadline(p99 * 10)
}
