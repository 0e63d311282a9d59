//! The wait that a response asks for.

use std::time::{Duration, SystemTime};

use http::HeaderMap;
use http::header::{DATE, RETRY_AFTER};

/// Reads `retry-after-ms`, or else `Retry-After`. Of repeated headers the longest wait counts.
pub(super) fn parse(headers: &HeaderMap, now: fn() -> SystemTime) -> Option<Duration> {
    let values =
        |name| headers.get_all(name).into_iter().filter_map(|v| Some(v.to_str().ok()?.trim()));
    let until = |text| {
        let date = httpdate::parse_http_date(text).ok()?;
        // Measuring against the server's own clock cancels any skew.
        let sent = values(DATE.as_str()).find_map(|sent| httpdate::parse_http_date(sent).ok());
        date.duration_since(sent.unwrap_or_else(now)).ok()
    };
    values("retry-after-ms").filter_map(|text| decimal(text, 1000.0)).max().or_else(|| {
        values(RETRY_AFTER.as_str())
            .filter_map(|text| decimal(text, 1.0).or_else(|| until(text)))
            .max()
    })
}

/// A plain decimal number: no sign, exponent or unit.
fn decimal(text: &str, per_second: f64) -> Option<Duration> {
    let plain = text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    let number: f64 = text.parse().ok().filter(|_| plain)?;
    Some(Duration::try_from_secs_f64(number / per_second).unwrap_or(Duration::MAX))
}
