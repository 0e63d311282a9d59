//! The ways in which servers say how long to wait.

use http_backoff::StopReason;

use crate::support::*;

scenarios!(paused clock, every way:
    a_number_or_a_duration_is_waited_out,
    a_date_is_measured_against_the_date_header,
    a_spent_quota_is_waited_out,
    the_most_exact_hint_wins,
    what_asks_for_no_wait_means_ordinary_backoff,
    a_reset_that_is_too_far_off_returns_the_response,
);

/// 1,799,107,200 in Unix time.
const DATE: &str = "date: Tue, 05 Jan 2027 00:00:00 GMT";
const BACKOFF: u64 = 200;

/// When the retry came after a 429 with these header lines, in milliseconds, if it did.
async fn retry_time(way: Way, lines: &str) -> Option<u64> {
    let lines = format!("{lines}\n{DATE}");
    let server = Memory::new(move |earlier, _| {
        let headers: Vec<_> =
            lines.lines().map(|line| line.trim_start().split_once(": ").unwrap()).collect();
        std::future::ready(if earlier == 0 { reply_with(429, &headers) } else { reply(200) })
    });
    let client = Client::over(server.clone(), way, exact().max_retry_after(secs(600)));
    if client.status(get(URL)).await == 429 {
        assert_eq!(client.give_ups(), [StopReason::RetryAfterTooLong]);
    }
    server.arrivals().get(1).copied()
}

async fn assert_waits(way: Way, cases: &[(&str, u64)]) {
    for (lines, wait) in cases {
        assert_eq!(retry_time(way, lines).await, Some(*wait), "{lines}");
    }
}

async fn a_number_or_a_duration_is_waited_out(way: Way) {
    let cases = [
        ("retry-after: 45", 45_000),
        ("retry-after: 60", 60_000),
        ("retry-after: 5, 5", 5000),
        ("retry-after: 5,9, 7", 9000),
        ("retry-after: 9\nretry-after: 5", 9000),
        ("retry-after: 5.0", 5000),
        ("retry-after: +5", 5000),
        ("retry-after: 005", 5000),
        ("retry-after: 1e2", 100_000),
        ("retry-after: \"5\"", 5000),
        ("retry-after: 5;", 5000),
        ("retry-after: 5s", 5000),
        ("retry-after: 5 Seconds", 5000),
        ("retry-after: 1m0s", 60_000),
        ("retry-after: 1 minute, 30 seconds", 90_000),
        ("retry-after: 00:00:05", 5000),
        ("retry-after: PT5S", 5000),
        ("retry-after-ms: 1500", 1500),
        ("retry-after-ms: 1500ms", 1500),
        ("x-ms-retry-after-ms: 8000", 8000),
    ];
    assert_waits(way, &cases).await;
}

async fn a_date_is_measured_against_the_date_header(way: Way) {
    for date in [
        "Tue, 05 Jan 2027 00:00:20 GMT",
        "Tuesday, 05-Jan-27 00:00:20 GMT",
        "Tue Jan  5 00:00:20 2027",
        "Tue, 5 Jan 2027 00:00:20 GMT",
        "Tue, 05 Jan 2027 00:00:20 -0000",
        "Tue, 05 Jan 2027 00:00:20 +0000",
        "Tue, 05 Jan 2027 00:00:20 UTC",
        "Tue, 05 Jan 2027 01:00:20 +0100",
        "Mon, 04 Jan 2027 19:00:20 EST",
        "tue, 05 jan 2027 00:00:20 gmt",
        "Tuesday, 05 Jan 2027 00:00:20 GMT",
        "Fri, 05 Jan 2027 00:00:20 GMT",
        "Tue, 05 Jan 2027 00:00:10 GMT, Tue, 05 Jan 2027 00:00:20 GMT",
        "5, Tue, 05 Jan 2027 00:00:20 GMT",
        "2027-01-05T00:00:20Z",
        "2027-01-05T02:00:20.000+02:00",
        "2027-01-05 00:00:20",
        "Tue Jan 05 2027 01:00:20 GMT+0100 (Central European Standard Time)",
        "1799107220",
        "1799107220000",
    ] {
        assert_waits(way, &[(&format!("retry-after: {date}"), 20_000)]).await;
    }
    let loose_date = "date: Sun, 6 Nov 1994 08:49:37 UTC\nretry-after: 1994-11-06T08:49:40Z";
    assert_waits(way, &[(loose_date, 3000)]).await;
}

async fn a_spent_quota_is_waited_out(way: Way) {
    let cases = [
        (r#"ratelimit: "api";r=0;t=55"#, 55_000),
        (r#"ratelimit: "day";r=9;t=500, "minute"; r=0; t=7; pk=:YQ==:, "second";r=0;t=1"#, 7000),
        ("ratelimit: limit=100, remaining=0, reset=5", 5000),
        ("ratelimit-remaining: 0\nratelimit-reset: 5", 5000),
        ("x-ratelimit-remaining: 0\nx-ratelimit-reset: 1799107230", 30_000),
        ("x-ratelimit-remaining: 0.0\nx-ratelimit-reset: 30", 30_000),
        ("x-ratelimit-remaining: 0, 900\nx-ratelimit-reset: 1, 86400", 1000),
        ("x-rate-limit-remaining: 0\nx-rate-limit-reset: 1799107230", 30_000),
        (
            "x-ratelimit-remaining: 0
            x-ratelimit-reset: 1799107202.125
            x-ratelimit-reset-after: 1.25",
            1250,
        ),
        ("x-ms-user-quota-remaining: 0\nx-ms-user-quota-resets-after: 00:00:03", 3000),
        (
            "x-ratelimit-remaining-requests: 0
            x-ratelimit-reset-requests: 2s
            x-ratelimit-remaining-tokens: 149984
            x-ratelimit-reset-tokens: 6m0s",
            2000,
        ),
        ("x-ratelimit-remaining-tokens: 0\nx-ratelimit-reset-tokens: 2m59.56s", 179_560),
        (
            "anthropic-ratelimit-requests-remaining: 0
            anthropic-ratelimit-requests-reset: 2027-01-05T00:00:10Z
            anthropic-ratelimit-output-tokens-remaining: 0
            anthropic-ratelimit-output-tokens-reset: 2027-01-05T00:00:40Z",
            40_000,
        ),
    ];
    assert_waits(way, &cases).await;
}

async fn the_most_exact_hint_wins(way: Way) {
    let quota = "x-ratelimit-remaining-tokens: 0\nx-ratelimit-reset-tokens: 6m0s";
    for (hints, wait) in [
        ("retry-after: 2\nretry-after-ms: 1250", 1250),
        ("retry-after: 2\nretry-after-ms: soon", 2000),
        ("retry-after: 2", 2000),
        ("retry-after: 0", 360_000),
        ("retry-after: soon", 360_000),
    ] {
        assert_waits(way, &[(&format!("{hints}\n{quota}"), wait)]).await;
    }
}

async fn what_asks_for_no_wait_means_ordinary_backoff(way: Way) {
    for lines in [
        "retry-after: -5",
        "retry-after: -5s",
        "retry-after: 2027-01-04T00:00:00Z",
        "retry-after: 1799107100",
        "x-ratelimit-reset: 30",
        "x-ratelimit-remaining: 0",
        "x-ratelimit-remaining: 7\nx-ratelimit-reset: 30",
        "x-ratelimit-remaining: -1\nx-ratelimit-reset: 30",
        r#"ratelimit: "api";r=0"#,
        r#"ratelimit: "day";r=5;t=500, "second";r=0"#,
    ] {
        assert_waits(way, &[(lines, BACKOFF)]).await;
    }
}

async fn a_reset_that_is_too_far_off_returns_the_response(way: Way) {
    for reset in ["1799110800", "1h", "1e999"] {
        let lines = format!("x-ratelimit-remaining: 0\nx-ratelimit-reset: {reset}");
        assert_eq!(retry_time(way, &lines).await, None, "{reset}");
    }
}
