//! `tracing` events. They hold no URL, header or error text, since any of those can hold a secret.

use std::time::Duration;

use tracing::{Level, event};

use crate::engine::{Report, StopReason};
use crate::rules::Attempt;

const TARGET: &str = "http_backoff";

/// An event with OpenTelemetry's fields for the attempt.
macro_rules! attempt_event {
    ($level:expr, $attempt:expr, $message:literal, $resend_count:expr, $($rest:tt)*) => {
        event!(
            target: TARGET,
            $level,
            {
                message = $message,
                http.request.method = $attempt.method().map(method_label),
                http.request.resend_count = $resend_count,
                url.scheme = $attempt.target.and_then(|target| target.address.scheme()),
                server.address = $attempt.host(),
                server.port = $attempt.port(),
                "error.type" = $attempt.cause().to_string(),
                $($rest)*
            }
        )
    };
}

pub(super) fn retry(attempt: &Attempt<'_>, wait: Duration) {
    attempt_event!(Level::INFO, attempt, "retrying", attempt.number(), wait_ms = millis(wait));
}

pub(super) fn give_up(attempt: &Attempt<'_>, report: &Report) {
    let reason = report.stop_reason();
    macro_rules! give_up {
        ($level:expr) => {
            attempt_event!(
                $level,
                attempt,
                "giving up",
                attempt.number().saturating_sub(1),
                stop_reason = reason.label(),
                elapsed_ms = millis(report.elapsed()),
                help = help(reason)
            )
        };
    }
    // Another loop has warned already, or may yet recover.
    if reason == StopReason::InnerGaveUp || !report.binds_outer_loops() {
        give_up!(Level::DEBUG);
    } else {
        give_up!(Level::WARN);
    }
}

#[cfg(feature = "reqwest")]
pub(crate) fn not_resumable() {
    tracing::debug!(
        target: TARGET,
        help = "resuming takes a GET, a RetryMiddleware that may retry, and a response that has \
                a Content-Length and a strong validator and was not decompressed",
        "not resumable"
    );
}

pub(super) fn unreadable_body() {
    tracing::warn!(
        target: TARGET,
        help = "over http::Request, Decision::ReadBody needs RetryLayer::read_bodies",
        "a rule asked for a body that cannot be read"
    );
}

/// OpenTelemetry keeps this field to a fixed set, since a proxy's callers can send any method.
fn method_label(method: &http::Method) -> &str {
    match method.as_str() {
        known @ ("CONNECT" | "DELETE" | "GET" | "HEAD" | "OPTIONS" | "PATCH" | "POST" | "PUT"
        | "QUERY" | "TRACE") => known,
        _ => "_OTHER",
    }
}

fn help(reason: StopReason) -> Option<&'static str> {
    match reason {
        StopReason::NotIdempotent => Some(
            "if the request is safe to repeat, give it an Idempotency-Key header, \
             or mark it with .idempotent() or the Idempotent extension",
        ),
        StopReason::BodyNotReplayable => Some(
            "for a large body, raise max_replay_bytes, or call .file() or .body_from() just before sending; \
             for a body type of your own, use .streaming() or .trusting_clone() on the layer",
        ),
        _ => None,
    }
}

fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}
