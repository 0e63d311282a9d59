//! Refuses settings that cannot mean what their author wanted.

use std::error::Error;
use std::fmt;
use std::time::Duration;

use super::RetryPolicyBuilder;

/// Settings that are out of range or contradict each other. The message names them.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct ConfigError(String);

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "invalid retry policy: {}", self.0)
    }
}

impl Error for ConfigError {}

pub(super) fn validate(settings: &RetryPolicyBuilder) -> Result<(), ConfigError> {
    let mut faults = Vec::new();
    if let Some((initial, max)) =
        settings.initial_delay.zip(settings.max_delay).filter(|(initial, max)| initial > max)
    {
        faults.push(format!("initial_delay ({initial:?}) is above max_delay ({max:?})"));
    }
    if !(1.0..f64::INFINITY).contains(&settings.multiplier) {
        faults.push(format!(
            "multiplier ({}) must be a finite number of at least 1",
            settings.multiplier
        ));
    }
    // Elsewhere zero often means "no limit", and here it would fail every call.
    for (name, limit) in
        [("attempt_timeout", settings.attempt_timeout), ("deadline", settings.deadline)]
    {
        if limit == Some(Duration::ZERO) {
            faults.push(format!("{name} is zero; leave it unset for no limit"));
        }
    }
    if settings.max_pace_wait == Some(Duration::ZERO) {
        faults.push("max_pace_wait is zero; to turn pacing off, set pace to false".to_owned());
    }
    if settings.max_in_flight == Some(0) {
        faults.push("max_in_flight is zero; leave it unset for no limit".to_owned());
    }
    if settings.budget.max_waiting_calls == 0 {
        faults.push(
            "max_waiting_calls is zero; to turn retries off, set max_retries to 0".to_owned(),
        );
    }
    if let Some(status) =
        settings.retry_statuses.iter().find(|status| settings.never_retry_statuses.contains(status))
    {
        faults.push(format!(
            "status {} is in both retry_statuses and never_retry_statuses",
            status.as_str()
        ));
    }
    if faults.is_empty() { Ok(()) } else { Err(ConfigError(faults.join("; "))) }
}
