//! Backoff, jitter and server hints.

use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use futures_util::future::join_all;
use http_backoff::{Jitter, RetryPolicy, RetryPolicyBuilder, StopReason};

use crate::support::*;

scenarios!(paused clock, every way:
    waits_double_and_none_follows_the_last_attempt,
    a_hint_sets_the_least_wait,
    a_date_without_a_date_header_is_measured_from_now,
    a_malformed_hint_means_ordinary_backoff,
    a_hint_that_is_too_long_returns_the_response,
    a_shared_hint_is_spread_upward_within_the_cap,
    calls_that_fail_together_do_not_return_together,
    extreme_settings_do_not_overflow,
    dropping_the_call_cancels_its_retries,
    waits_of_zero_let_other_tasks_run,
);

const DATE: (&str, &str) = ("date", "Sun, 06 Nov 1994 08:49:37 GMT");

/// When the retry came after a 503 with these headers, if it did.
async fn retry_time(way: Way, headers: &[(&str, &str)]) -> Option<u64> {
    let failure = std::sync::Mutex::new(Some(reply_with(503, headers)));
    let server = Memory::new(move |_, _| {
        std::future::ready(failure.lock().unwrap().take().unwrap_or(reply(200)))
    });
    let client = Client::over(server.clone(), way, exact());
    if client.status(get(URL)).await == 503 {
        assert_eq!((server.clock(), client.give_ups()), (0, vec![StopReason::RetryAfterTooLong]));
    }
    server.arrivals().get(1).copied()
}

async fn waits_double_and_none_follows_the_last_attempt(way: Way) {
    let server = Memory::statuses(&[503]);
    Client::over(server.clone(), way, exact().max_delay(secs(1))).status(get(URL)).await;
    assert_eq!((server.arrivals(), server.clock()), (vec![0, 200, 600, 1400, 2400, 3400], 3400));
}

async fn a_hint_sets_the_least_wait(way: Way) {
    for (hint, wait) in [
        ("2", 2000),
        (" 2 ", 2000),
        ("1.5", 1500),
        ("30", 30_000),
        ("0.05", 200),
        ("Sun, 06 Nov 1994 08:49:40 GMT", 3000),
        ("Sunday, 06-Nov-94 08:49:41 GMT", 4000),
        ("Sun Nov  6 08:49:42 1994", 5000),
    ] {
        assert_eq!(retry_time(way, &[("retry-after", hint), DATE]).await, Some(wait), "{hint}");
    }
    assert_eq!(
        retry_time(way, &[("retry-after", "9"), ("retry-after-ms", "250")]).await,
        Some(250)
    );
    assert_eq!(
        retry_time(way, &[("retry-after", "2"), ("retry-after-ms", "soon")]).await,
        Some(2000)
    );
}

async fn a_date_without_a_date_header_is_measured_from_now(way: Way) {
    let date = httpdate::fmt_http_date(SystemTime::now() + secs(25));
    assert!((10_000..=25_000).contains(&retry_time(way, &[("retry-after", &date)]).await.unwrap()));
}

async fn a_malformed_hint_means_ordinary_backoff(way: Way) {
    let dates = ["Sun, 06 Nov 1994 08:49:30 GMT", "Sun, 32 Nov 2094 08:49:37 GMT"];
    for hint in ["0", "", "-1", "0x10", "٣", ".", "1.2.3", "inf", "NaN"].into_iter().chain(dates) {
        assert_eq!(retry_time(way, &[("retry-after", hint), DATE]).await, Some(200), "{hint}");
    }
}

async fn a_hint_that_is_too_long_returns_the_response(way: Way) {
    for hint in ["61", "3600", &"9".repeat(35), &"9".repeat(400), "Fri, 01 Jan 2100 00:00:00 GMT"] {
        assert_eq!(retry_time(way, &[("retry-after", hint)]).await, None, "{hint}");
    }
}

async fn retry_times(
    way: Way,
    policy: RetryPolicyBuilder,
    calls: usize,
    hint: &'static str,
) -> Vec<u64> {
    let server = Memory::new(move |_, _| async move { reply_with(503, &[("retry-after", hint)]) });
    let client = Client::over(server.clone(), way, policy.max_retries(1).no_budget());
    join_all((0..calls).map(|_| client.status(get(URL)))).await;
    server.arrivals().split_off(calls)
}

fn assert_spread(times: &[u64], range: std::ops::RangeInclusive<u64>) {
    assert!(times.iter().all(|time| range.contains(time)), "{times:?} is outside {range:?}");
    assert!(times.iter().collect::<HashSet<_>>().len() > 35, "{times:?}");
}

async fn a_shared_hint_is_spread_upward_within_the_cap(way: Way) {
    fastrand::seed(1);
    for (hint, range) in [("1", 1000..=2000), ("10", 10_000..=12_000), ("59", 59_000..=60_000)] {
        assert_spread(&retry_times(way, RetryPolicy::builder(), 50, hint).await, range);
    }
}

async fn calls_that_fail_together_do_not_return_together(way: Way) {
    fastrand::seed(2);
    let at_cap = RetryPolicy::builder().initial_delay(secs(30)).max_delay(secs(30));
    assert_spread(&retry_times(way, RetryPolicy::builder(), 1000, "").await, 100..=200);
    assert_spread(
        &retry_times(way, RetryPolicy::builder().jitter(Jitter::Full), 1000, "").await,
        0..=200,
    );
    assert_spread(&retry_times(way, at_cap, 1000, "").await, 15_000..=30_000);
}

async fn extreme_settings_do_not_overflow(way: Way) {
    let extreme = RetryPolicy::builder()
        .max_retries(u32::MAX)
        .multiplier(f64::MAX)
        .max_delay(Duration::MAX)
        .max_retry_after(Duration::MAX)
        .attempt_timeout(Duration::MAX)
        .max_replay_bytes(usize::MAX)
        .budget_burst(u32::MAX)
        .max_waiting_calls(u32::MAX)
        .max_held_responses(u32::MAX);
    for policy in [
        extreme.clone(),
        extreme.clone().initial_delay(Duration::MAX),
        extreme.deadline(Duration::MAX),
    ] {
        for hint in ["", "99999999999999999999999"] {
            let server = Memory::new(move |_, _| async move {
                tokio::time::sleep(ms(1)).await;
                reply_with(503, &[("retry-after", hint)])
            });
            let _ = tokio::time::timeout(
                secs(3600),
                Client::over(server.clone(), way, policy.clone()).send(get(URL)),
            )
            .await;
            assert!((1..=2).contains(&server.count()));
        }
    }
}

async fn dropping_the_call_cancels_its_retries(way: Way) {
    let server = Memory::statuses(&[503]);
    assert!(
        tokio::time::timeout(ms(300), Client::over(server.clone(), way, exact()).send(get(URL)))
            .await
            .is_err()
    );
    tokio::time::sleep(secs(60)).await;
    assert_eq!(
        (server.count(), tokio::runtime::Handle::current().metrics().num_alive_tasks()),
        (2, 0)
    );
}

async fn waits_of_zero_let_other_tasks_run(way: Way) {
    let server = Memory::statuses(&[503]);
    let client =
        Client::over(server.clone(), way, exact().initial_delay(ms(0)).max_retries(100_000));
    tokio::select! {
        // Polled second, it would find the task's cooperative budget used up.
        biased;
        _ = tokio::spawn(async {}) => assert!((1..1000).contains(&server.count())),
        _ = client.send(get(URL)) => panic!("the call never yielded"),
    }
}

#[test]
fn the_schedule_saturates_at_the_cap() {
    let policy =
        exact().initial_delay(secs(1)).max_delay(secs(300)).max_retries(u32::MAX).build().unwrap();
    let waits = [1, 2, 3, 4, 64, 129, u32::MAX as usize]
        .map(|retry| policy.backoff().nth(retry - 1).unwrap());
    assert_eq!(waits, [1, 2, 4, 8, 300, 300, 300].map(secs));
    assert_eq!(RetryPolicy::never().backoff().count(), 0);
}

#[test]
fn every_wait_is_within_its_jitter_and_the_cap() {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..500 {
        let initial = Duration::from_nanos(random.u64(..) >> random.u32(..64));
        let cap = initial.saturating_mul(random.u32(1..));
        let settings = exact()
            .initial_delay(initial)
            .max_delay(cap)
            .multiplier(1.0 + random.f64() * 9.0)
            .max_retries(40);
        let waits = |jitter| settings.clone().jitter(jitter).build().unwrap().backoff();
        for ((nominal, equal), full) in
            waits(Jitter::None).zip(waits(Jitter::Equal)).zip(waits(Jitter::Full))
        {
            assert!(
                nominal <= cap && (nominal / 2..=nominal).contains(&equal) && full <= nominal,
                "{settings:?}"
            );
        }
    }
}

#[test]
fn one_delay_setting_moves_the_others_default() {
    assert!(
        RetryPolicy::builder()
            .max_delay(ms(50))
            .build()
            .unwrap()
            .backoff()
            .all(|wait| wait <= ms(50))
    );
    assert!(
        exact().initial_delay(secs(60)).build().unwrap().backoff().all(|wait| wait == secs(60))
    );
}

#[test]
fn bad_settings_are_named() {
    let conflict = http::StatusCode::CONFLICT;
    for (settings, words) in [
        (
            exact().initial_delay(secs(5)).max_delay(secs(1)),
            "initial_delay (5s) is above max_delay (1s)",
        ),
        (exact().multiplier(f64::NAN), "multiplier"),
        (exact().multiplier(0.5), "multiplier"),
        (exact().deadline(ms(0)), "deadline"),
        (exact().attempt_timeout(ms(0)), "attempt_timeout"),
        (exact().max_in_flight(0), "max_in_flight"),
        (exact().max_pace_wait(ms(0)), "max_pace_wait"),
        (exact().max_waiting_calls(0), "max_waiting_calls"),
        (exact().retry_status(conflict).never_retry_status(conflict), "409"),
    ] {
        assert!(settings.build().unwrap_err().to_string().contains(words), "{words}");
    }
}
