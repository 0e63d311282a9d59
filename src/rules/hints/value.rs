//! Reads a header's value as a wait, whether it is a number, a duration or a date.

use std::time::{Duration, SystemTime};

use http::HeaderMap;
use jiff::fmt::{rfc2822, strtime, temporal};
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};

/// What a bare number counts.
#[derive(Clone, Copy)]
pub(super) struct Unit {
    per_second: f64,
}

pub(super) const SECONDS: Unit = Unit { per_second: 1.0 };
pub(super) const MILLISECONDS: Unit = Unit { per_second: 1000.0 };

/// Nobody asks for a wait of 47 years, so a number from here on is a Unix time, in 2017 or later.
const FIRST_UNIX_TIME: Duration = Duration::from_secs(1_500_000_000);

#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    pub headers: &'a HeaderMap,
    pub now: fn() -> SystemTime,
}

impl<'a> Reader<'a> {
    pub(super) fn values(self, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        self.headers.get_all(name).into_iter().filter_map(|value| Some(value.to_str().ok()?.trim()))
    }

    /// Every wait under `name`, in order.
    pub(super) fn waits(self, name: &str, unit: Unit) -> impl Iterator<Item = Duration> + use<'a> {
        self.values(name).flat_map(move |value| members(value, move |text| self.wait(text, unit)))
    }

    /// A time that has passed is a wait of zero.
    pub(super) fn wait(self, text: &str, unit: Unit) -> Option<Duration> {
        match number(text, unit) {
            Some(wait) if wait < FIRST_UNIX_TIME => Some(wait),
            Some(time) if time < FIRST_UNIX_TIME * 1000 => Some(self.until(time)),
            Some(time_in_milliseconds) => Some(self.until(time_in_milliseconds / 1000)),
            None => duration(text).or_else(|| Some(self.until(unix_time(text)?))),
        }
    }

    /// Measuring against the server's own clock cancels any skew.
    fn until(self, time: Duration) -> Duration {
        let sent = self.values("date").flat_map(|value| members(value, unix_time)).next();
        time.saturating_sub(sent.unwrap_or_else(|| since_epoch((self.now)())))
    }
}

/// A proxy joins repeated headers with commas, but a date has a comma of its own.
fn members(value: &str, read: impl Fn(&str) -> Option<Duration>) -> impl Iterator<Item = Duration> {
    let whole = read(value);
    let parts = value.split([',', ';']).filter(move |_| whole.is_none());
    whole.into_iter().chain(parts.filter_map(move |part| read(part.trim().trim_matches('"'))))
}

fn number(text: &str, unit: Unit) -> Option<Duration> {
    // `inf` and `NaN` parse too, and have no digit.
    let has_digit = text.bytes().any(|byte| byte.is_ascii_digit());
    let number = text.parse().ok().filter(|number: &f64| has_digit && *number >= 0.0)?;
    Some(Duration::try_from_secs_f64(number / unit.per_second).unwrap_or(Duration::MAX))
}

/// Such as `6m0s`, `5 seconds`, `00:00:05` or `PT5S`.
fn duration(text: &str) -> Option<Duration> {
    text.to_ascii_lowercase().parse::<SignedDuration>().ok()?.try_into().ok()
}

/// The date in `text`, as the time since 1970.
fn unix_time(text: &str) -> Option<Duration> {
    // RFC 9110's three forms, to the letter.
    let http = httpdate::parse_http_date(text).ok().map(since_epoch);
    http.or_else(|| {
        let date = [email_date, iso_date, javascript_date].iter().find_map(|read| read(text))?;
        date.duration_since(Timestamp::UNIX_EPOCH).try_into().ok()
    })
}

/// RFC 2822, which Java and Python write in place of HTTP's stricter form.
fn email_date(text: &str) -> Option<Timestamp> {
    rfc2822::DateTimeParser::new().parse_timestamp(text).ok()
}

/// RFC 3339 or ISO 8601. With no offset it is in UTC, as every date in HTTP is.
fn iso_date(text: &str) -> Option<Timestamp> {
    let pieces = temporal::Pieces::parse(text).ok()?;
    let offset = pieces.to_numeric_offset().unwrap_or(Offset::UTC);
    offset.to_timestamp(pieces.date().to_datetime(pieces.time()?)).ok()
}

/// What a Node server sends when it sets a header to a `Date`.
fn javascript_date(text: &str) -> Option<Timestamp> {
    let (date, _) = strtime::BrokenDownTime::parse_prefix("%a %b %d %Y %T GMT%z", text).ok()?;
    date.to_timestamp().ok()
}

fn since_epoch(time: SystemTime) -> Duration {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
}
