//! Policies from files and the environment.

use config::{Config, Environment, File, FileFormat};
use http::StatusCode;
use http_backoff::{Jitter, RetryPolicy};

use crate::support::*;

#[path = "../../../examples/settings.rs"]
#[expect(dead_code, reason = "the tests stand in for its `main`")]
mod example;
mod released;

fn load(source: impl config::Source + Send + Sync + 'static) -> Result<String, String> {
    let policy = Config::builder()
        .add_source(source)
        .build()
        .and_then(Config::try_deserialize::<RetryPolicy>);
    policy.map(|policy| format!("{policy:?}")).map_err(|error| error.to_string())
}

fn json(text: &str) -> Result<String, String> {
    serde_json::from_str::<RetryPolicy>(text)
        .map(|policy| format!("{policy:?}"))
        .map_err(|error| error.to_string())
}

fn built(policy: http_backoff::RetryPolicyBuilder) -> Result<String, String> {
    Ok(format!("{:?}", policy.build().unwrap()))
}

#[test]
fn every_setting_can_be_read() {
    let expected = RetryPolicy::builder()
        .max_retries(3)
        .initial_delay(ms(250))
        .multiplier(1.5)
        .max_delay(secs(90))
        .jitter(Jitter::Full)
        .max_retry_after(secs(120))
        .attempt_timeout(ms(500))
        .deadline(secs(600))
        .retry_non_idempotent(true)
        .retry_status(StatusCode::CONFLICT)
        .retry_status(StatusCode::LOCKED)
        .never_retry_status(StatusCode::INTERNAL_SERVER_ERROR)
        .max_replay_bytes(4096)
        .budget_burst(7)
        .max_waiting_calls(8)
        .max_held_responses(9)
        .pace(true)
        .max_pace_wait(secs(120))
        .max_in_flight(20);
    let text = r#"{
        "maxRetries": 3, "initial_delay": "250ms", "multiplier": 1.5, "max-delay": "1m 30s", "jitter": "Full",
        "maxRetryAfter": "2 minutes", "attemptTimeout": "0.5 s", "deadline": "10M", "retryNonIdempotent": true,
        "retryStatuses": [409, "423"], "neverRetryStatuses": 500, "maxReplayBytes": "4096", "budget": "on",
        "budgetBurst": 7.0, "maxWaitingCalls": " 8 ", "maxHeldResponses": 9,
        "pace": "yes", "max-pace-wait": "2m", "MAX_IN_FLIGHT": "20"
    }"#;
    assert_eq!(json(text), built(expected));
}

#[test]
fn every_source_gives_the_same_policy() {
    let expected = built(
        exact()
            .max_retries(3)
            .max_delay(secs(5))
            .no_budget()
            .retry_status(StatusCode::CONFLICT)
            .retry_status(StatusCode::LOCKED),
    );
    let toml = "max-retries = 3\nmaxDelay = '5s'\njitter = 'none'\nbudget = false\nretry_statuses = [409, 423]";
    let yaml = "maxRetries: '3'\nmax_delay: 5 s\njitter: off\nbudget: no\nretry-statuses:\n  - 409\n  - 423";
    assert_eq!(load(File::from_str(toml, FileFormat::Toml)), expected);
    assert_eq!(load(File::from_str(yaml, FileFormat::Yaml)), expected);

    let variables = [
        ("MAX_RETRIES", "3"),
        ("MAX_DELAY", "5s"),
        ("JITTER", "NONE"),
        ("BUDGET", "0"),
        ("RETRY_STATUSES", "409, 423"),
        ("DEADLINE", ""),
    ];
    let variables = variables.map(|(name, value)| (format!("RETRY_{name}"), value.to_owned()));
    for parsing in [false, true] {
        assert_eq!(
            load(
                Environment::with_prefix("RETRY")
                    .try_parsing(parsing)
                    .source(Some(variables.clone().into()))
            ),
            expected
        );
    }
}

#[test]
fn missing_and_empty_settings_take_their_defaults() {
    for text in ["{}", "null", r#"{"deadline": null, "maxRetries": ""}"#] {
        assert_eq!(json(text), built(RetryPolicy::builder()), "{text}");
    }
}

#[test]
fn a_mistake_is_named() {
    for (text, words) in [
        (r#"{"maxRetrys": 3}"#, "unknown retry setting `maxRetrys`; the settings are max_retries,"),
        (r#"{"maxRetries": -1}"#, "`maxRetries`: expected a whole number, 0 or more, found `-1`"),
        (r#"{"maxRetries": 2.5}"#, "`maxRetries`: expected a whole number"),
        (r#"{"maxRetries": 5000000000}"#, "`maxRetries`: 5000000000 is too large"),
        (r#"{"maxRetries": 1, "max_retries": 2}"#, "max_retries is set twice"),
        (r#"{"max_delay": 30}"#, "`max_delay`: 30 has no unit; write `30s` or `30ms`"),
        (r#"{"max_delay": "30"}"#, "write `30s` or `30ms`"),
        (r#"{"deadline": "-5s"}"#, "`deadline`: expected a duration"),
        (r#"{"deadline": "99999999999999999999999 years"}"#, "`deadline`: expected a duration"),
        (r#"{"deadline": {"secs": 1}}"#, "`deadline`: expected a plain value"),
        (r#"{"deadline": "18446744073709551615s 1000ms"}"#, "`deadline`: expected a duration"),
        (r#"{"deadline": "1,500ms"}"#, "`deadline`: expected a duration"),
        (r#"{"deadline": "5s ago"}"#, "`deadline`: expected a duration"),
        (r#"{"deadline": 0}"#, "deadline is zero"),
        (r#"{"jitter": 0.5}"#, "`jitter`: expected `equal`, `full` or `none`"),
        (r#"{"retryStatuses": ["5xx"]}"#, "`retryStatuses`: `5xx` is not a status code"),
        (r#"{"multiplier": "NaN"}"#, "multiplier (NaN)"),
        (
            r#"{"initialDelay": "5s", "maxDelay": "1s"}"#,
            "initial_delay (5s) is above max_delay (1s)",
        ),
    ] {
        let error = json(text).unwrap_err();
        assert!(error.contains(words), "{text}: {error}");
    }
}

#[test]
fn a_loaded_policy_can_be_given_more() {
    let policy: RetryPolicy = serde_json::from_str(r#"{"maxRetries": 2}"#).unwrap();
    assert_eq!(built(policy.to_builder().jitter(Jitter::None)), built(exact().max_retries(2)));
}

/// Runs the example on a TOML file with this text, under these variables.
fn layered(toml: &str, variables: &[(&str, &str)]) -> Result<String, String> {
    let file = tempfile::Builder::new().suffix(".toml").tempfile().unwrap();
    std::fs::write(&file, toml).unwrap();
    let variables = variables.iter().map(|&(name, value)| (name.to_owned(), value.to_owned()));
    let environment = Environment::with_prefix("RETRY").source(Some(variables.collect()));
    let policy = example::load(file.path(), environment);
    policy.map(|policy| format!("{policy:?}")).map_err(|error| format!("{error:#}"))
}

#[test]
fn a_variable_replaces_the_files_setting_however_that_is_spelled() {
    for key in ["max_retries", "maxRetries", "max-retries", "MAX_RETRIES"] {
        let policy = layered(&format!("{key} = 3\njitter = 'none'"), &[("RETRY_MAX_RETRIES", "9")]);
        assert_eq!(policy, built(exact().max_retries(9)), "{key}");
    }
    assert_eq!(
        layered(
            "budget = false\nretryStatuses = [409]",
            &[("RETRY_BUDGET", "on"), ("RETRY_RETRY_STATUSES", "423")]
        ),
        built(RetryPolicy::builder().retry_status(StatusCode::LOCKED))
    );
}

#[test]
fn an_empty_variable_leaves_the_files_setting() {
    for blank in ["", " "] {
        let policy = layered("max_retries = 0", &[("RETRY_MAX_RETRIES", blank)]);
        assert_eq!(policy, built(RetryPolicy::builder().max_retries(0)));
    }
}

#[test]
fn layers_are_checked_together_and_a_mistake_names_its_layer() {
    let file = "initial_delay = '5s'\nmax_delay = '1s'";
    assert_eq!(
        layered(file, &[("RETRY_MAX_DELAY", "9s")]),
        built(RetryPolicy::builder().initial_delay(secs(5)).max_delay(secs(9)))
    );
    assert!(layered(file, &[]).unwrap_err().contains("is above max_delay"));
    assert!(layered("deadline = 5", &[]).unwrap_err().contains(".toml: `deadline`"));
    let error = layered("", &[("RETRY_DEADLINE", "5")]).unwrap_err();
    assert!(error.contains("environment: `deadline`"), "{error}");
}

#[test]
fn durations_can_be_written_out() {
    for (text, duration) in [
        ("500 milliseconds", ms(500)),
        ("1 Millisecond", ms(1)),
        ("500 msecs", ms(500)),
        ("2000 microseconds", ms(2)),
        ("1 minute, 30 seconds", secs(90)),
        ("1 second 500 milliseconds", ms(1500)),
        ("PT1M30S", secs(90)),
        ("00:01:30", secs(90)),
    ] {
        let policy = json(&format!(r#"{{"deadline": "{text}"}}"#));
        assert_eq!(policy, built(RetryPolicy::builder().deadline(duration)), "{text}");
    }
}

#[test]
fn the_example_takes_an_extension_in_any_case() {
    let load = |extension| {
        let file = tempfile::Builder::new().suffix(extension).tempfile().unwrap();
        std::fs::write(&file, "max_retries: 2").unwrap();
        example::load(file.path(), Environment::default().source(Some([].into())))
    };
    assert_eq!(load(".YML").unwrap().backoff().len(), 2);
    assert!(load(".txt").unwrap_err().to_string().contains("does not end in .json"));
}
