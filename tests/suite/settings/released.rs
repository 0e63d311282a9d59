//! Every key and spelling of version 0.1.0. Users have these in their files, so add to this list,
//! and never change it.

use std::time::Duration;

use config::{File, FileFormat};
use http::StatusCode;
use http_backoff::{Jitter, RetryPolicy, RetryPolicyBuilder};

use super::{built, json, load};
use crate::support::{ms, secs};

/// The values are valid in JSON, TOML and YAML alike.
const SETTINGS: [(&str, &str); 16] = [
    ("max_retries", "3"),
    ("initial_delay", "\"250ms\""),
    ("multiplier", "1.5"),
    ("max_delay", "\"1m 30s\""),
    ("jitter", "\"full\""),
    ("max_retry_after", "\"2m\""),
    ("attempt_timeout", "\"0.5s\""),
    ("deadline", "\"10m\""),
    ("retry_non_idempotent", "true"),
    ("retry_statuses", "[409, 423]"),
    ("never_retry_statuses", "[500]"),
    ("max_replay_bytes", "4096"),
    ("budget", "true"),
    ("budget_burst", "7"),
    ("max_waiting_calls", "8"),
    ("max_held_responses", "9"),
];

fn meaning() -> RetryPolicyBuilder {
    RetryPolicy::builder()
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
}

fn camel_case(key: &str) -> String {
    let capitalised = key.split('_').map(|word| word[..1].to_uppercase() + &word[1..]);
    key[..1].to_owned() + &capitalised.collect::<String>()[1..]
}

#[test]
fn every_key_loads_in_every_case_and_format() {
    let spellings: [fn(&str) -> String; 6] = [
        str::to_owned,
        str::to_uppercase,
        camel_case,
        |key| key.replace('_', "-"),
        |key| key.replace('_', " "),
        |key| key.replace('_', ""),
    ];
    for spell in spellings {
        let lines = |sign| SETTINGS.map(|(key, value)| format!("\"{}\"{sign} {value}", spell(key)));
        for (format, text) in [
            (FileFormat::Json, format!("{{{}}}", lines(":").join(","))),
            (FileFormat::Toml, lines(" =").join("\n")),
            (FileFormat::Yaml, lines(":").join("\n")),
        ] {
            assert_eq!(load(File::from_str(&text, format)), built(meaning()), "{text}");
        }
    }
}

/// `values` is a JSON array of the ways to write one value.
fn assert_all_mean(key: &str, values: &str, expected: RetryPolicyBuilder) {
    for value in serde_json::from_str::<Vec<serde_json::Value>>(values).unwrap() {
        let text = format!(r#"{{"{key}": {value}}}"#);
        assert_eq!(json(&text), built(expected.clone()), "{text}");
    }
}

#[test]
fn every_plain_value_keeps_its_meaning() {
    let new = RetryPolicy::builder;
    assert_all_mean("max_retries", r#"[3, 3.0, "3", " 3 ", "3.0", "+3"]"#, new().max_retries(3));
    assert_all_mean("max_retries", r#"[null, "", " "]"#, new());
    assert_all_mean("multiplier", r#"[3, 3.0, "3", "0.3e1"]"#, new().multiplier(3.0));

    let on = r#"[true, 1, "true", "TRUE", "yes", "On", "1"]"#;
    let off = r#"[false, 0, "false", "False", "NO", "off", "0"]"#;
    assert_all_mean("retry_non_idempotent", on, new().retry_non_idempotent(true));
    assert_all_mean("retry_non_idempotent", off, new());
    assert_all_mean("budget", on, new());
    assert_all_mean("budget", off, new().no_budget());

    assert_all_mean("jitter", r#"["full", "FULL"]"#, new().jitter(Jitter::Full));
    assert_all_mean("jitter", r#"["equal", true, "yes", "on"]"#, new().jitter(Jitter::Equal));
    assert_all_mean("jitter", r#"["none", "None"]"#, new().jitter(Jitter::None));
    assert_all_mean("jitter", off, new().jitter(Jitter::None));

    let one = new().retry_status(StatusCode::CONFLICT);
    let two = r#"[[409, 423], ["409", "423"], "409,423", "409, 423", "409 423", "[409, 423]"]"#;
    assert_all_mean("retry_statuses", two, one.clone().retry_status(StatusCode::LOCKED));
    assert_all_mean("retry_statuses", r#"[409, "409", [409]]"#, one);
    assert_all_mean("retry_statuses", r#"[[], "[]"]"#, new());
}

#[test]
fn every_duration_keeps_its_meaning() {
    let delay = |delay| RetryPolicy::builder().initial_delay(delay);
    for (units, length) in [
        ("ns nsec nanos", Duration::from_nanos(1)),
        ("us µs usec", Duration::from_micros(1)),
        ("ms msec millis MS", ms(1)),
        ("s sec secs second seconds S", secs(1)),
        ("m min mins minute minutes M", secs(60)),
        ("h hr hrs hour hours", secs(3600)),
        ("d day days", secs(86_400)),
        ("w wk wks week weeks", secs(604_800)),
        ("month months", secs(2_630_016)),
        ("y yr yrs year years", secs(31_557_600)),
    ] {
        for unit in units.split(' ') {
            let values = format!(r#"["2{unit}", "2 {unit}"]"#);
            assert_all_mean("initial_delay", &values, delay(length * 2));
        }
    }
    let sums = r#"["1m30s", "1m 30s", "30s 1m", "45s 45s", "1.5m", "0.5m 60s"]"#;
    assert_all_mean("initial_delay", sums, delay(secs(90)));
    assert_all_mean("initial_delay", r#"[0, "0", "0s"]"#, delay(Duration::ZERO));
}
