//! How long a response's headers ask the client to wait.

mod quota;
mod value;

use std::time::{Duration, SystemTime};

use http::HeaderMap;

use value::{MILLISECONDS, Reader, SECONDS};

/// The least wait that a failed response asks for, if it asks for any.
///
/// The most exact word wins: milliseconds, then `Retry-After`, then the reset of a spent quota. A
/// reset comes last because it often means "until full", long after one request would be admitted.
/// A wait of zero may have been rounded down, so it gives way to the next.
pub(crate) fn wait(headers: &HeaderMap, now: fn() -> SystemTime) -> Option<Duration> {
    let reader = Reader { headers, now };
    let milliseconds = ["retry-after-ms", "x-ms-retry-after-ms"];
    longest(milliseconds.into_iter().flat_map(|name| reader.waits(name, MILLISECONDS)))
        .or_else(|| longest(reader.waits("retry-after", SECONDS)))
        .or_else(|| longest(quota::spent(reader).map(|quota| quota.until_reset)))
}

/// How long until a request will be admitted, if a successful response says that a quota is spent.
///
/// `Retry-After` is not read, since on a success it says when to poll for a result.
pub(crate) fn exhausted_for(headers: &HeaderMap, now: fn() -> SystemTime) -> Option<Duration> {
    longest(quota::spent(Reader { headers, now }).map(|quota| quota.until_next_unit()))
}

fn longest(waits: impl Iterator<Item = Duration>) -> Option<Duration> {
    waits.max().filter(|wait| !wait.is_zero())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 2027-01-05T00:00:00Z.
    fn now() -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs(1_799_107_200)
    }

    fn headers(lines: &str) -> HeaderMap {
        let fields = lines.lines().filter_map(|line| line.trim().split_once(": "));
        fields.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
    }

    fn exhausted_ms(lines: &str) -> Option<u128> {
        exhausted_for(&headers(lines), now).map(|wait| wait.as_millis())
    }

    #[test]
    fn a_spent_window_is_closed_until_its_reset() {
        let github =
            "x-ratelimit-limit: 60\nx-ratelimit-remaining: 0\nx-ratelimit-reset: 1799107230";
        assert_eq!(exhausted_ms(github), Some(30_000));
        assert_eq!(exhausted_ms(r#"ratelimit: "api";r=0;t=55"#), Some(55_000));
    }

    #[test]
    fn a_spent_bucket_is_closed_until_one_unit_is_back() {
        let openai = "x-ratelimit-remaining-requests: 0\nx-ratelimit-reset-requests: 1m0s";
        assert_eq!(exhausted_ms(&format!("{openai}\nx-ratelimit-limit-requests: 500")), Some(120));
        for limit in ["", "0", "-1", "many"] {
            let lines = format!("{openai}\nx-ratelimit-limit-requests: {limit}");
            assert_eq!(exhausted_ms(&lines), Some(60_000), "{limit}");
        }
        let anthropic = "anthropic-ratelimit-requests-limit: 50
            anthropic-ratelimit-requests-remaining: 0
            anthropic-ratelimit-requests-reset: 2027-01-05T00:01:00Z";
        assert_eq!(exhausted_ms(anthropic), Some(1200));
    }

    #[test]
    fn a_success_with_quota_left_closes_nothing_and_reads_no_clock() {
        for lines in [
            "content-type: text/plain",
            "retry-after: 5",
            "x-ratelimit-remaining: 1\nx-ratelimit-reset: 1799107230",
            r#"ratelimit: "api";r=10;t=55"#,
        ] {
            assert_eq!(exhausted_for(&headers(lines), || unreachable!()), None, "{lines}");
        }
    }

    #[test]
    fn no_mangled_value_panics_or_shortens_a_sound_one() {
        let samples = [
            "Tue, 05 Jan 2027 00:00:20 +0000 (UTC)",
            "Tuesday, 05-Jan-27 00:00:20 GMT",
            "Tue Jan  5 00:00:20 2027",
            "Tue Jan 05 2027 01:00:20 GMT+0100 (CET)",
            "9999-12-31T23:59:60.999999999-25:59",
            "2562047788015215h 30m 7.999999999s",
            "PT9223372036854775807.9S",
            "1.7976931348623157e308",
            "\"a\";r=0;t=99999999999999999999, 23:59:59",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5_000 {
            let mut text = random.choice(samples).unwrap().to_owned();
            for _ in 0..random.usize(..4) {
                let (start, other) = (random.usize(..=text.len()), random.choice(samples).unwrap());
                let (end, from) = (random.usize(start..=text.len()), random.usize(..other.len()));
                text.replace_range(start..end, &other[from..random.usize(from..=other.len())]);
            }
            let quota = headers(&format!(
                "x-ratelimit-remaining-tokens: 0\nx-ratelimit-reset-tokens: {text}
                x-ratelimit-limit-tokens: {text}\ndate: {text}\nratelimit: {text}"
            ));
            assert!(exhausted_for(&quota, now) <= wait(&quota, now), "{text}");
            let both = headers(&format!("retry-after: {text}\nretry-after: 7"));
            assert!(wait(&both, now) >= Some(Duration::from_secs(7)), "{text}");
        }
    }
}
