//! Which outcomes are retried, and for which requests.

use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex};

use http::{Method, StatusCode};
use http_backoff::{Cause, Decision, Idempotent, Marked, Report, StopReason};
use wiremock::matchers::any;
use wiremock::{Mock, MockServer, ResponseTemplate};

use crate::support::*;

scenarios!(real clock, every way: statuses_from_a_real_server_come_back_whole);
scenarios!(paused clock, every way:
    every_status_follows_the_table,
    only_idempotent_methods_repeat_after_a_500,
    a_key_or_the_policy_makes_a_post_repeatable,
    statuses_can_be_added_and_removed,
    a_rule_sees_the_attempt_and_leaves_the_other_defaults,
    a_rule_can_stop_or_set_the_wait,
    a_rule_lifts_no_limit_and_makes_no_post_safe,
    errors_are_read_through_their_wrappers,
    an_eventful_call_carries_a_report,
);
scenarios!(paused clock, ways with extensions: a_request_can_opt_in_or_bring_its_own_policy);

async fn attempts(
    way: Way,
    policy: http_backoff::RetryPolicyBuilder,
    status: u16,
    request: http::Request<reqwest::Body>,
) -> usize {
    let server = Memory::statuses(&[status]);
    let answer = Client::over(server.clone(), way, policy).text(request).await;
    assert_eq!(answer, (status, status.to_string()));
    server.count()
}

async fn every_status_follows_the_table(way: Way) {
    for status in 100..=599 {
        let unprocessed = [425, 429].contains(&status);
        let transient = unprocessed
            || status == 408
            || (status >= 500 && ![501, 505, 506, 510, 511].contains(&status));
        assert_eq!(
            attempts(way, exact(), status, get(URL)).await,
            if transient { 6 } else { 1 },
            "GET {status}"
        );
        assert_eq!(
            attempts(way, exact(), status, post(URL)).await,
            if unprocessed { 6 } else { 1 },
            "POST {status}"
        );
    }
}

async fn statuses_from_a_real_server_come_back_whole(way: Way) {
    let client = Client::new(way, quick().max_retries(2));
    for (status, sends) in [(200, 1), (400, 1), (401, 1), (429, 3), (501, 1), (503, 3)] {
        let server = MockServer::start().await;
        let response =
            ResponseTemplate::new(status).insert_header("x-trace", "abc").set_body_string("why");
        Mock::given(any()).respond_with(response).expect(sends).mount(&server).await;
        let response = reqwest::Response::from(client.send(get(&server.uri())).await.unwrap());
        assert_eq!(
            (response.status().as_u16(), response.headers()["x-trace"].as_bytes()),
            (status, &b"abc"[..])
        );
        assert_eq!(response.text().await.unwrap(), "why");
    }
}

async fn only_idempotent_methods_repeat_after_a_500(way: Way) {
    for (methods, sends) in [("GET HEAD PUT DELETE OPTIONS TRACE QUERY", 6), ("POST PATCH LOCK", 1)]
    {
        for method in methods.split(' ') {
            assert_eq!(
                attempts(way, exact(), 500, request(method.parse().unwrap(), URL, "")).await,
                sends,
                "{method}"
            );
        }
    }
}

async fn a_key_or_the_policy_makes_a_post_repeatable(way: Way) {
    for (key, sends) in [("4f1c", 6), ("", 1), (" ", 1)] {
        let mut keyed = post(URL);
        keyed.headers_mut().insert("Idempotency-Key", key.parse().unwrap());
        assert_eq!(attempts(way, exact(), 500, keyed).await, sends, "{key:?}");
    }
    assert_eq!(attempts(way, exact().retry_non_idempotent(true), 500, post(URL)).await, 6);
}

async fn a_request_can_opt_in_or_bring_its_own_policy(way: Way) {
    let (mut marked, mut overridden) = (post(URL), get(URL));
    marked.extensions_mut().insert(Idempotent);
    overridden.extensions_mut().insert(exact().max_retries(1).build().unwrap());
    assert_eq!(attempts(way, exact(), 500, marked).await, 6);
    assert_eq!(attempts(way, exact(), 500, overridden).await, 2);
}

async fn statuses_can_be_added_and_removed(way: Way) {
    let policy = exact()
        .retry_status(StatusCode::CONFLICT)
        .never_retry_status(StatusCode::INTERNAL_SERVER_ERROR);
    for (status, sends) in [(409, 6), (500, 1), (503, 6), (404, 1)] {
        assert_eq!(attempts(way, policy.clone(), status, get(URL)).await, sends, "{status}");
    }
    assert_eq!(attempts(way, policy, 409, post(URL)).await, 1);
}

async fn a_rule_sees_the_attempt_and_leaves_the_other_defaults(way: Way) {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&seen);
    let policy = exact().rule(move |attempt| {
        let (method, uri, tag) =
            (attempt.method().unwrap(), attempt.uri().unwrap(), &attempt.headers().unwrap()["tag"]);
        log.lock().unwrap().push(format!("{} {method} {uri} {tag:?}", attempt.number()));
        if attempt.status() == Some(StatusCode::CONFLICT) {
            Decision::Retry
        } else {
            Decision::Default
        }
    });
    let server =
        Memory::new(
            |earlier, _| async move { reply_with([409, 503, 401][earlier], &[("tag", "t")]) },
        );
    assert_eq!(Client::over(server, way, policy).status(get("http://localhost/a?b")).await, 401);
    assert_eq!(
        *seen.lock().unwrap(),
        [1, 2, 3].map(|number| format!("{number} GET http://localhost/a?b \"t\""))
    );
}

async fn a_rule_can_stop_or_set_the_wait(way: Way) {
    let server = Memory::statuses(&[200, 503]);
    let policy = exact().rule(|attempt| {
        if attempt.number() == 1 { Decision::RetryAfter(secs(7)) } else { Decision::Stop }
    });
    let client = Client::over(server.clone(), way, policy);
    assert_eq!(client.status(get(URL)).await, 503);
    assert_eq!((server.arrivals(), client.give_ups()), (vec![0, 7000], vec![StopReason::Rule]));
}

async fn a_rule_lifts_no_limit_and_makes_no_post_safe(way: Way) {
    let always = || exact().rule(|_| Decision::Retry);
    assert_eq!(attempts(way, always(), 200, get(URL)).await, 6);
    assert_eq!(attempts(way, always().deadline(secs(1)), 200, get(URL)).await, 3);
    assert_eq!(attempts(way, always(), 400, post(URL)).await, 1);
    assert_eq!(
        attempts(way, exact().rule(|_| Decision::RetryAfter(secs(61))), 503, get(URL)).await,
        1
    );

    let server = Memory::statuses(&[200]);
    let client = Client::over(server.clone(), way, always());
    futures_util::future::join_all((0..500).map(|_| client.status(get(URL)))).await;
    assert!(server.count() < 550, "{}", server.count());
}

async fn errors_are_read_through_their_wrappers(way: Way) {
    type Make = fn() -> tower::BoxError;
    let cases: [(Make, usize, usize); 8] = [
        (
            || {
                io::Error::other(io::Error::other(io::Error::from(ErrorKind::ConnectionReset)))
                    .into()
            },
            6,
            1,
        ),
        (|| io::Error::from(ErrorKind::ConnectionRefused).into(), 6, 1),
        (|| tower::load_shed::error::Overloaded::new().into(), 6, 6),
        (|| tower::timeout::error::Elapsed::new().into(), 6, 1),
        (|| Marked::transient("busy").into(), 6, 1),
        (|| Marked::permanent(io::Error::from(ErrorKind::ConnectionRefused)).into(), 1, 1),
        (|| io::Error::from(ErrorKind::NotFound).into(), 1, 1),
        (|| "something new".into(), 1, 1),
    ];
    for (make, gets, posts) in cases {
        for (method, sends) in [(Method::GET, gets), (Method::POST, posts)] {
            let server = Memory::new(move |_, _| async move { Err(make()) });
            let error = Client::over(server.clone(), way, exact())
                .send(request(method.clone(), URL, ""))
                .await
                .unwrap_err();
            assert_eq!(
                (server.count(), error.to_string()),
                (sends, make().to_string()),
                "{method}"
            );
        }
    }
}

async fn an_eventful_call_carries_a_report(way: Way) {
    let cases: [(&[u16], _, _); 6] = [
        (&[200], get(URL), None),
        (&[404], get(URL), None),
        (&[503, 503, 200], get(URL), Some((3, ms(600), StopReason::Success))),
        (&[503, 404], get(URL), Some((2, ms(200), StopReason::Permanent))),
        (&[503], get(URL), Some((6, ms(6200), StopReason::RetriesExhausted))),
        (&[503], post(URL), Some((1, ms(0), StopReason::NotIdempotent))),
    ];
    for (statuses, request, expected) in cases {
        let response =
            Client::over(Memory::statuses(statuses), way, exact()).send(request).await.unwrap();
        let report = response.extensions().get::<Report>();
        assert_eq!(
            report.map(|report| (report.attempts(), report.elapsed(), report.stop_reason())),
            expected
        );
    }
}

#[test]
fn an_error_that_is_its_own_source_is_unknown() {
    #[derive(Debug)]
    struct Cycle;
    impl std::fmt::Display for Cycle {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("cycle")
        }
    }
    impl std::error::Error for Cycle {
        fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
            Some(self)
        }
    }
    assert_eq!(Cause::of(&Cycle), Cause::Unknown);
}
