//! The ways in which servers tell a client about their limit.

use std::time::{Duration, SystemTime};

use http::response::Builder;

use super::limit::Quota;

/// The Unix time at which a server's clock reads zero. Clients can tell it only from `Date`.
const EPOCH: f64 = 1_700_000_000.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Signal {
    Bare,
    RetryAfter,
    Ietf,
    GitHub,
    Discord,
    OpenAi,
    Anthropic,
}

impl Signal {
    pub fn family(self) -> &'static str {
        match self {
            Self::Bare => "bare 429s",
            Self::RetryAfter => "`Retry-After`",
            _ => "quota headers",
        }
    }

    /// Adds the headers for a request that was `counted` and is `answered` at those times.
    pub fn describe(self, response: Builder, quota: Quota, counted: f64, answered: f64) -> Builder {
        let Quota { size, remaining, period, until_next, until_full, .. } = quota;
        let reset = EPOCH + counted + until_full;
        let mut headers = match self {
            Self::Bare | Self::RetryAfter => vec![],
            Self::Ietf => vec![
                ("ratelimit-policy", format!("\"api\";q={size};w={}", period.ceil())),
                ("ratelimit", format!("\"api\";r={remaining};t={}", until_full.ceil())),
            ],
            Self::GitHub => vec![
                ("x-ratelimit-limit", size.to_string()),
                ("x-ratelimit-remaining", remaining.to_string()),
                ("x-ratelimit-reset", whole_second(reset).to_string()),
            ],
            Self::Discord => vec![
                ("x-ratelimit-limit", size.to_string()),
                ("x-ratelimit-remaining", remaining.to_string()),
                ("x-ratelimit-reset", format!("{reset:.3}")),
                ("x-ratelimit-reset-after", format!("{:.3}", millis(until_full) / 1e3)),
            ],
            Self::OpenAi => vec![
                ("x-ratelimit-limit-requests", size.to_string()),
                ("x-ratelimit-remaining-requests", remaining.to_string()),
                ("x-ratelimit-reset-requests", go_duration(until_full)),
            ],
            Self::Anthropic => vec![
                ("anthropic-ratelimit-requests-limit", size.to_string()),
                ("anthropic-ratelimit-requests-remaining", remaining.to_string()),
                (
                    "anthropic-ratelimit-requests-reset",
                    humantime::format_rfc3339_seconds(date(whole_second(reset))).to_string(),
                ),
            ],
        };
        if !headers.is_empty() {
            headers.push(("date", httpdate::fmt_http_date(date(EPOCH + answered))));
        }
        headers.extend(match self {
            _ if quota.admitted => None,
            Self::Bare | Self::GitHub => None,
            Self::OpenAi => Some(("retry-after-ms", millis(until_next).to_string())),
            _ => Some(("retry-after", until_next.ceil().max(1.0).to_string())),
        });
        headers.into_iter().fold(response, |response, (name, value)| response.header(name, value))
    }
}

/// Rounds up, but not for floating-point error alone.
fn whole_second(time: f64) -> f64 {
    (time - 1e-4).ceil()
}

fn millis(seconds: f64) -> f64 {
    (seconds * 1e3).ceil()
}

fn date(unix_time: f64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs_f64(unix_time)
}

/// As Go prints one: `20ms`, `1.5s` or `6m0s`.
fn go_duration(seconds: f64) -> String {
    match millis(seconds) {
        millis @ ..1e3 => format!("{millis}ms"),
        millis @ ..6e4 => format!("{}s", millis / 1e3),
        millis => format!("{}m{}s", (millis / 6e4).floor(), millis % 6e4 / 1e3),
    }
}
