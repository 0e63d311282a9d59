//! One setting's value. Environment variables are all text, so every source is read as text.

use std::fmt;
use std::time::Duration;

use http::StatusCode;
use serde::de::{Deserialize, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

use crate::engine::Jitter;

pub(super) enum Value {
    Text(String),
    List(Vec<Value>),
    Map,
}

impl Value {
    pub(super) fn is_blank(&self) -> bool {
        matches!(self, Self::Text(text) if text.is_empty())
    }

    pub(super) fn count<T: TryFrom<u64>>(&self) -> Result<T, String> {
        let text = self.text()?;
        // Tools that know only floats write `3.0`.
        let whole = text.strip_suffix(".0").unwrap_or(text).parse::<u64>();
        let count = whole.map_err(|_| self.expected("a whole number, 0 or more"))?;
        count.try_into().map_err(|_| format!("{count} is too large"))
    }

    pub(super) fn number(&self) -> Result<f64, String> {
        self.text()?.parse().map_err(|_| self.expected("a number"))
    }

    pub(super) fn duration(&self) -> Result<Duration, String> {
        let text = self.text()?;
        if text.parse::<f64>().is_ok_and(|number| number > 0.0 && number.is_finite()) {
            return Err(format!("{text} has no unit; write `{text}s` or `{text}ms`"));
        }
        // In lower case `1M` is a minute, and not a month.
        parse_duration(&text.to_lowercase())
            .ok_or_else(|| self.expected("a duration such as `250ms`, `1.5s` or `1m 30s`"))
    }

    pub(super) fn switch(&self) -> Result<bool, String> {
        match self.text()?.to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Ok(true),
            "false" | "no" | "off" | "0" => Ok(false),
            _ => Err(self.expected("`true` or `false`")),
        }
    }

    pub(super) fn jitter(&self) -> Result<Jitter, String> {
        match (self.text()?.to_lowercase().as_str(), self.switch()) {
            ("full", _) => Ok(Jitter::Full),
            // `1` could be a fraction, which would mean full jitter.
            ("1", _) => Err(self.expected(JITTERS)),
            ("equal", _) | (_, Ok(true)) => Ok(Jitter::Equal),
            ("none", _) | (_, Ok(false)) => Ok(Jitter::None),
            _ => Err(self.expected(JITTERS)),
        }
    }

    pub(super) fn statuses(&self) -> Result<Vec<StatusCode>, String> {
        let texts = match self {
            Self::List(items) => items.iter().map(Self::text).collect::<Result<_, _>>()?,
            single => vec![single.text()?],
        };
        let codes = texts.into_iter().flat_map(|text| text.split([',', ' ', '[', ']']));
        codes
            .filter(|code| !code.is_empty())
            .map(|code| {
                code.parse().map_err(|_| format!("`{}` is not a status code", code.escape_debug()))
            })
            .collect()
    }

    fn text(&self) -> Result<&str, String> {
        match self {
            Self::Text(text) => Ok(text),
            Self::List(_) => Err("expected one value, found a list".to_owned()),
            Self::Map => Err("expected a plain value, found a map".to_owned()),
        }
    }

    fn expected(&self, what: &str) -> String {
        format!("expected {what}, found `{}`", self.text().unwrap_or_default().escape_debug())
    }
}

/// Neither library's grammar holds the other's. humantime reads days and longer units, in any
/// order; jiff reads `500 milliseconds`, `PT30S` and `00:00:30`.
fn parse_duration(text: &str) -> Option<Duration> {
    // humantime can panic on a sum near `Duration::MAX`, which takes more digits than this.
    let is_sane = text.bytes().filter(u8::is_ascii_digit).count() <= 18;
    // jiff reads a comma as a decimal point, but `1,500ms` may mean 1500.
    let is_ambiguous = text.split(',').skip(1).any(|rest| rest.starts_with(char::is_numeric));
    if !is_sane || is_ambiguous {
        return None;
    }
    let by_jiff = || text.parse::<jiff::SignedDuration>().ok()?.try_into().ok();
    humantime::parse_duration(text).ok().or_else(by_jiff)
}

const JITTERS: &str = "`equal`, `full` or `none`";

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ValueVisitor)
    }
}

struct ValueVisitor;

impl<'de> Visitor<'de> for ValueVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a retry setting's value")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Value, E> {
        Ok(Value::Text(text.trim().to_owned()))
    }

    fn visit_bool<E: Error>(self, switch: bool) -> Result<Value, E> {
        Ok(Value::Text(switch.to_string()))
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<Value, E> {
        Ok(Value::Text(number.to_string()))
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<Value, E> {
        Ok(Value::Text(number.to_string()))
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<Value, E> {
        Ok(Value::Text(number.to_string()))
    }

    fn visit_unit<E: Error>(self) -> Result<Value, E> {
        self.visit_str("")
    }

    fn visit_none<E: Error>(self) -> Result<Value, E> {
        self.visit_unit()
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose())
            .collect::<Result<_, _>>()
            .map(Value::List)
    }

    /// Accepted here so that the error can name the setting.
    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Value, A::Error> {
        IgnoredAny.visit_map(map).map(|_| Value::Map)
    }
}
