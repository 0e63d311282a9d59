//! Finds the quotas that a response reports as spent.

use std::time::Duration;

use super::value::{Reader, SECONDS};

pub(super) struct Spent {
    pub until_reset: Duration,
    /// The size of a bucket, which refills steadily and is full at the reset. `None` for a window,
    /// which admits nothing before its reset.
    bucket_size: Option<u32>,
}

impl Spent {
    pub(super) fn until_next_unit(&self) -> Duration {
        let per_unit = self.bucket_size.and_then(|size| self.until_reset.checked_div(size));
        per_unit.unwrap_or(self.until_reset)
    }
}

/// Makes one pass over the headers' names, and allocates only for a quota that is spent.
pub(super) fn spent(reader: Reader<'_>) -> impl Iterator<Item = Spent> {
    reader.headers.keys().filter_map(move |name| match name.as_str() {
        "ratelimit" => in_one_header(reader),
        // The first IETF drafts; GitHub and Discord; Okta and X; Azure Resource Graph.
        name @ ("ratelimit-remaining"
        | "x-ratelimit-remaining"
        | "x-rate-limit-remaining"
        | "x-ms-user-quota-remaining") => {
            Some(Spent { until_reset: reset_beside(reader, name)?, bucket_size: None })
        }
        name if counts_a_bucket(name) => Some(Spent {
            until_reset: reset_beside(reader, name)?,
            bucket_size: reader.values(&sibling(name, "limit")).find_map(|size| size.parse().ok()),
        }),
        _ => None,
    })
}

/// OpenAI and Anthropic have a set of headers for each thing that they count, such as `tokens`.
fn counts_a_bucket(name: &str) -> bool {
    name.starts_with("x-ratelimit-remaining-")
        || (name.starts_with("anthropic-ratelimit-") && name.ends_with("-remaining"))
}

/// The reset that goes with the header named `remaining`, if nothing remains.
fn reset_beside(reader: Reader<'_>, remaining: &str) -> Option<Duration> {
    let spent = || reader.values(remaining).flat_map(|list| list.split(',')).map(is_spent);
    if !spent().any(|spent| spent) {
        return None;
    }
    // Discord sends both a wait and a time. The wait is exact, as it needs no clock.
    ["reset-after", "resets-after", "reset"].into_iter().find_map(|word| {
        // Several quotas may share the headers, as lists in the same order.
        let name = sibling(remaining, word);
        let resets = reader.waits(&name, SECONDS).zip(spent());
        resets.filter_map(|(reset, spent)| spent.then_some(reset)).max()
    })
}

fn sibling(remaining: &str, word: &str) -> String {
    remaining.replace("remaining", word)
}

/// The IETF's `RateLimit`: a list such as `"api";r=0;t=55`, or up to draft 7, a single
/// `limit=100, remaining=0, reset=55`.
fn in_one_header(reader: Reader<'_>) -> Option<Spent> {
    let reset = move |quota, remaining, reset| {
        parameter(quota, remaining).filter(|count| is_spent(count))?;
        reader.wait(parameter(quota, reset)?, SECONDS)
    };
    let resets = reader.values("ratelimit").flat_map(|value| {
        let listed = value.split(',').filter_map(move |quota| reset(quota, "r", "t"));
        listed.chain(reset(value, "remaining", "reset"))
    });
    Some(Spent { until_reset: resets.max()?, bucket_size: None })
}

fn parameter<'a>(quota: &'a str, key: &str) -> Option<&'a str> {
    quota.split([',', ';']).find_map(|pair| pair.trim().strip_prefix(key)?.strip_prefix('='))
}

/// Some servers count in fractions, and some write -1 for "no limit".
fn is_spent(remaining: &str) -> bool {
    remaining.trim().parse().is_ok_and(|count: f64| (0.0..1.0).contains(&count))
}
