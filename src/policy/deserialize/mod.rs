//! Reads a policy from a settings file or the environment.

mod value;

use std::fmt;

use serde::de::{Deserialize, DeserializeSeed, Deserializer, Error, MapAccess, Visitor};

use super::{RetryPolicy, RetryPolicyBuilder};
use value::Value;

type Setter = fn(RetryPolicyBuilder, &Value) -> Result<RetryPolicyBuilder, String>;

const SETTINGS: [(&str, Setter); 19] = [
    ("max_retries", |policy, value| Ok(policy.max_retries(value.count()?))),
    ("initial_delay", |policy, value| Ok(policy.initial_delay(value.duration()?))),
    ("multiplier", |policy, value| Ok(policy.multiplier(value.number()?))),
    ("max_delay", |policy, value| Ok(policy.max_delay(value.duration()?))),
    ("jitter", |policy, value| Ok(policy.jitter(value.jitter()?))),
    ("max_retry_after", |policy, value| Ok(policy.max_retry_after(value.duration()?))),
    ("attempt_timeout", |policy, value| Ok(policy.attempt_timeout(value.duration()?))),
    ("deadline", |policy, value| Ok(policy.deadline(value.duration()?))),
    ("retry_non_idempotent", |policy, value| Ok(policy.retry_non_idempotent(value.switch()?))),
    ("retry_statuses", |policy, value| {
        Ok(RetryPolicyBuilder { retry_statuses: value.statuses()?, ..policy })
    }),
    ("never_retry_statuses", |policy, value| {
        Ok(RetryPolicyBuilder { never_retry_statuses: value.statuses()?, ..policy })
    }),
    ("max_replay_bytes", |policy, value| Ok(policy.max_replay_bytes(value.count()?))),
    ("budget", |policy, value| Ok(RetryPolicyBuilder { no_budget: !value.switch()?, ..policy })),
    ("budget_burst", |policy, value| Ok(policy.budget_burst(value.count()?))),
    ("max_waiting_calls", |policy, value| Ok(policy.max_waiting_calls(value.count()?))),
    ("max_held_responses", |policy, value| Ok(policy.max_held_responses(value.count()?))),
    ("pace", |policy, value| Ok(policy.pace(value.switch()?))),
    ("max_pace_wait", |policy, value| Ok(policy.max_pace_wait(value.duration()?))),
    ("max_in_flight", |policy, value| Ok(policy.max_in_flight(value.count()?))),
];

/// Reads the builder's settings from a map, and checks them as the builder does.
///
/// Keys may be in snake, camel or kebab case, numbers may be quoted, and durations are text with a
/// unit. A missing or empty setting takes its default; an unknown one is an error.
///
/// ```
/// let policy: http_backoff::RetryPolicy =
///     serde_json::from_str(r#"{ "maxRetries": 3, "maxDelay": "1m 30s" }"#)?;
/// assert_eq!(policy.backoff().len(), 3);
/// # Ok::<_, serde_json::Error>(())
/// ```
impl<'de> Deserialize<'de> for RetryPolicy {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        RetryPolicy::builder().deserialize(deserializer)?.build().map_err(Error::custom)
    }
}

/// Reads settings over the builder's own, so that sources can be laid one over another.
///
/// Keys and values are as for [`RetryPolicy`]. A missing or empty setting keeps the builder's value,
/// and the settings are checked together by [`build`](RetryPolicyBuilder::build).
///
/// ```
/// use serde::de::DeserializeSeed;
/// use serde_json::json;
///
/// let policy = http_backoff::RetryPolicy::builder()
///     .deserialize(json!({ "maxRetries": 3, "deadline": "1m" }))?
///     .deserialize(json!({ "max_retries": "9", "deadline": "" }))?
///     .build()?;
/// assert_eq!(policy.backoff().len(), 9);
/// # Ok::<_, Box<dyn std::error::Error>>(())
/// ```
impl<'de> DeserializeSeed<'de> for RetryPolicyBuilder {
    type Value = Self;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(SettingsVisitor(self))
    }
}

struct SettingsVisitor(RetryPolicyBuilder);

impl<'de> Visitor<'de> for SettingsVisitor {
    type Value = RetryPolicyBuilder;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map of retry settings")
    }

    /// A YAML section with every line commented out.
    fn visit_unit<E: Error>(self) -> Result<Self::Value, E> {
        Ok(self.0)
    }

    fn visit_none<E: Error>(self) -> Result<Self::Value, E> {
        self.visit_unit()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut policy = self.0;
        let mut seen = Vec::new();
        while let Some(key) = map.next_key::<String>()? {
            let (name, set) = find(&key).map_err(Error::custom)?;
            if let Some((_, first)) = seen.iter().find(|(earlier, _)| *earlier == name) {
                return Err(Error::custom(format!(
                    "{name} is set twice, as `{first}` and `{key}`"
                )));
            }
            let value: Value = map.next_value()?;
            if !value.is_blank() {
                policy = set(policy, &value)
                    .map_err(|fault| Error::custom(format!("`{key}`: {fault}")))?;
            }
            seen.push((name, key));
        }
        Ok(policy)
    }
}

/// Ignores case and separators, since some sources fold `maxRetries` to `maxretries`.
fn find(key: &str) -> Result<(&'static str, Setter), String> {
    let letters = |name: &str| name.trim().replace(['_', '-', ' '], "").to_lowercase();
    SETTINGS.into_iter().find(|(name, _)| letters(name) == letters(key)).ok_or_else(|| {
        let names = SETTINGS.map(|(name, _)| name).join(", ");
        format!("unknown retry setting `{}`; the settings are {names}", key.escape_debug())
    })
}
