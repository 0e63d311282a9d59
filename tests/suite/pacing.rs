//! The promises of `pace`, `max_in_flight` and scopes, one at a time. `rate_limits` has them under
//! load.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use futures_util::future::join_all;
use http_backoff::{Cause, RetryScope, StopReason, TimeoutError};
use tokio::time::sleep;
use tower::limit::ConcurrencyLimit;

use crate::support::*;

scenarios!(paused clock, every way:
    one_hint_pauses_every_call,
    a_spent_quota_pauses_before_any_refusal,
    first_attempts_are_not_held_by_default,
    max_in_flight_is_kept_and_uses_no_attempt_time,
    a_call_that_gets_no_turn_is_never_sent,
    a_held_call_holds_no_permit,
    time_in_the_queue_costs_no_retry,
    a_call_that_is_not_polled_holds_up_no_other,
    a_final_429_does_not_slow_the_pace,
    a_paused_retry_holds_no_first_attempt,
);
scenarios!(paused clock, ways with extensions: a_scope_has_its_own_pace, a_requests_own_policy_keeps_the_pace);

/// Answers the first request so, and every other with 200.
fn first(status: u16, headers: &'static [(&str, &str)]) -> Memory {
    Memory::new(move |earlier, _| async move {
        if earlier == 0 { reply_with(status, headers) } else { reply(200) }
    })
}

/// Sends one request, and 100 ms later another, and says when each request arrived.
async fn arrivals(
    client: &Client,
    server: &Memory,
    second: http::Request<reqwest::Body>,
) -> Vec<u64> {
    let later = async {
        sleep(ms(100)).await;
        client.status(second).await
    };
    assert_eq!(tokio::join!(client.status(get(URL)), later), (200, 200));
    server.arrivals()
}

async fn one_hint_pauses_every_call(way: Way) {
    for status in [429, 503] {
        let server = first(status, &[("retry-after", "20")]);
        let times =
            arrivals(&Client::over(server.clone(), way, exact().pace(true)), &server, post(URL))
                .await;
        assert!(times[1..].iter().all(|at| (20_000..20_200).contains(at)), "{times:?}");
    }
}

async fn a_spent_quota_pauses_before_any_refusal(way: Way) {
    let server = first(200, &[("ratelimit", "\"api\";r=0;t=55")]);
    let client = Client::over(server.clone(), way, exact().pace(true));
    assert_eq!(arrivals(&client, &server, get(URL)).await, [0, 55_000]);
}

async fn first_attempts_are_not_held_by_default(way: Way) {
    let server = first(429, &[("retry-after", "20")]);
    assert_eq!(
        arrivals(&Client::over(server.clone(), way, exact()), &server, get(URL)).await,
        [0, 100, 20_000]
    );
}

async fn a_scope_has_its_own_pace(way: Way) {
    let (server, mut other) = (first(429, &[("retry-after", "20")]), get(URL));
    other.extensions_mut().insert(RetryScope::new("another token"));
    let client = Client::over(server.clone(), way, exact().pace(true));
    assert_eq!(arrivals(&client, &server, other).await, [0, 100, 20_000]);
}

async fn a_requests_own_policy_keeps_the_pace(way: Way) {
    let (server, mut own) = (first(429, &[("retry-after", "20")]), get(URL));
    own.extensions_mut().insert(http_backoff::RetryPolicy::never());
    assert!(
        arrivals(&Client::over(server.clone(), way, exact().pace(true)), &server, own).await[1]
            >= 20_000
    );
}

async fn max_in_flight_is_kept_and_uses_no_attempt_time(way: Way) {
    let in_flight = Arc::new(AtomicUsize::new(0));
    let server = Memory::new(move |_, _| {
        let in_flight = Arc::clone(&in_flight);
        async move {
            assert!(in_flight.fetch_add(1, SeqCst) < 5);
            sleep(ms(500)).await;
            in_flight.fetch_sub(1, SeqCst);
            reply(200)
        }
    });
    let client = Client::over(
        server.clone(),
        way,
        exact().max_in_flight(5).attempt_timeout(secs(1)).no_budget(),
    );
    assert_eq!(join_all((0..100).map(|_| client.status(post(URL)))).await, [200; 100]);
    assert_eq!(server.clock(), 10_000);
}

async fn a_call_that_gets_no_turn_is_never_sent(way: Way) {
    for (policy, reason) in [
        (exact().max_pace_wait(secs(9)), StopReason::PaceWait),
        (exact().deadline(secs(9)), StopReason::Deadline),
    ] {
        let server = first(200, &[("ratelimit", "\"api\";r=0;t=55")]);
        let client = Client::over(server.clone(), way, policy.pace(true));
        client.status(get(URL)).await;
        let error = client.send(post(URL)).await.unwrap_err();
        assert_eq!(Cause::of(&*error), Cause::Timeout);
        assert_eq!(
            find::<TimeoutError>(&*error).unwrap().is_deadline(),
            reason == StopReason::Deadline
        );
        let report = client.reports()[0];
        assert_eq!(
            (report.attempts(), report.may_have_been_applied(), report.stop_reason()),
            (0, false, reason)
        );
        assert_eq!((server.count(), server.clock()), (1, 9000));
    }
}

async fn a_held_call_holds_no_permit(way: Way) {
    let server = first(429, &[("retry-after", "20")]);
    let client = Client::over(ConcurrencyLimit::new(server.clone(), 1), way, exact().pace(true));
    let elsewhere = async {
        sleep(secs(1)).await;
        client.status(get("http://localhost:81/")).await;
        server.clock()
    };
    assert_eq!(tokio::join!(arrivals(&client, &server, get(URL)), elsewhere).1, 1000);
}

async fn time_in_the_queue_costs_no_retry(way: Way) {
    let start = tokio::time::Instant::now();
    let server = Memory::new(move |_, _| async move {
        sleep(ms(100)).await;
        reply(if start.elapsed().as_secs() == 8 { 503 } else { 200 })
    });
    let client = Client::over(server, way, exact().max_in_flight(5));
    assert_eq!(join_all((0..600).map(|_| client.status(get(URL)))).await, [200; 600]);
}

async fn a_call_that_is_not_polled_holds_up_no_other(way: Way) {
    let server = Memory::statuses(&[200]);
    let client = Client::over(server.clone(), way, exact().pace(true));
    let mut forgotten: Vec<_> = (0..10).map(|_| client.send(get(URL))).collect();
    for call in &mut forgotten {
        let _ = futures_util::poll!(call);
    }
    assert_eq!(client.status(get(URL)).await, 200);
    assert!(server.clock() < 3000, "{}", server.clock());
}

async fn a_final_429_does_not_slow_the_pace(way: Way) {
    let policy = exact().pace(true).rule(|_| http_backoff::Decision::Stop);
    let client = Client::over(Memory::statuses(&[429]), way, policy);
    assert_eq!(join_all((0..200).map(|_| client.status(get(URL)))).await, [429; 200]);
}

async fn a_paused_retry_holds_no_first_attempt(way: Way) {
    let server = Memory::new(|earlier, _| async move {
        [reply(429), reply_with(429, &[("retry-after", "50")])]
            .into_iter()
            .nth(earlier)
            .unwrap_or(reply(200))
    });
    let client = Client::over(server.clone(), way, exact().max_in_flight(20));
    let later = async {
        sleep(secs(1)).await;
        client.status(get(URL)).await;
        server.clock()
    };
    assert_eq!(tokio::join!(client.status(get(URL)), client.status(get(URL)), later).2, 1000);
}
