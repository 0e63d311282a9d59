//! The retry budget's promises, one at a time. `outage` has them under load.

use futures_util::future::join_all;
use http_backoff::{Report, RetryPolicy, StopReason};
use reqwest::Body;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::support::*;

scenarios!(paused clock, every way:
    a_lone_caller_always_gets_every_retry,
    a_crowd_adds_few_attempts_and_keeps_its_responses,
    one_origins_failures_cost_another_nothing,
    no_budget_lets_every_call_retry,
    calls_past_the_waiting_limit_return_at_once,
    a_queued_call_keeps_its_deadline,
    dropped_calls_give_up_their_places,
    an_idle_origin_starts_afresh,
    mixed_answer_times_lose_no_call,
);
scenarios!(paused clock, ways with extensions: a_requests_own_policy_shares_the_budget, a_url_that_times_out_starves_no_other_retry);
scenarios!(paused clock, [http_layer: HttpLayer, streaming_layer: StreamingLayer]: unread_responses_past_their_limit_return_at_once);
scenarios!(real clock, every way: the_budget_stays_right_on_many_threads);

async fn crowd(client: &Client, url: &str, calls: usize) -> Vec<Report> {
    let responses = join_all((0..calls).map(|_| client.send(get(url)))).await;
    responses.into_iter().map(|response| *response.unwrap().extensions().get().unwrap()).collect()
}

fn returned_at_once(reports: &[Report]) -> usize {
    reports
        .iter()
        .filter(|report| report.elapsed().is_zero() && report.stop_reason() == StopReason::Budget)
        .count()
}

async fn a_lone_caller_always_gets_every_retry(way: Way) {
    for server in [Memory::statuses(&[503]), Memory::statuses(&[504]), Memory::hanging()] {
        let client = Client::over(server.clone(), way, exact().attempt_timeout(ms(100)));
        for _ in 0..40 {
            let _ = client.send(get(URL)).await;
        }
        assert_eq!(server.count(), 240);
    }
}

async fn a_crowd_adds_few_attempts_and_keeps_its_responses(way: Way) {
    let server = Memory::statuses(&[503]);
    let client = Client::over(server.clone(), way, RetryPolicy::builder());
    let answers = join_all((0..500).map(|_| client.text(get(URL)))).await;
    assert!(answers.iter().all(|answer| *answer == (503, "503".to_owned())));
    assert_eq!(
        server.arrivals().iter().filter(|at| **at == 0).count(),
        500,
        "first attempts are never delayed"
    );
    assert!(
        server.count() < 550 && server.clock() <= 8000,
        "{} by {} ms",
        server.count(),
        server.clock()
    );
    assert!(
        client.give_ups().iter().filter(|reason| **reason == StopReason::Budget).count() >= 495
    );
}

async fn one_origins_failures_cost_another_nothing(way: Way) {
    let client = Client::over(Memory::statuses(&[503]), way, exact());
    let later = async |url| {
        sleep(ms(50)).await;
        crowd(&client, url, 1).await[0].attempts()
    };
    let (_, scheme, host, port, same) = tokio::join!(
        crowd(&client, URL, 300),
        later("https://localhost:80/"),
        later("http://other.localhost/"),
        later("http://localhost:81/"),
        later("http://LOCALHOST:80/path"),
    );
    assert!([scheme, host, port] == [6; 3] && same < 6);
}

#[tokio::test(start_paused = true)]
async fn relative_uris_share_one_budget() {
    let server = Memory::statuses(&[503]);
    let client = Client::over(server.clone(), Way::HttpLayer, exact());
    join_all((0..300).map(|path| client.status(get(&format!("/{path}"))))).await;
    assert!(server.count() < 350);
}

async fn no_budget_lets_every_call_retry(way: Way) {
    let client = Client::over(Memory::statuses(&[503]), way, exact().no_budget());
    assert!(crowd(&client, URL, 200).await.iter().all(|report| report.attempts() == 6));
}

async fn a_requests_own_policy_shares_the_budget(way: Way) {
    for (own, sends) in [(exact(), 200..250), (exact().no_budget(), 1200..1201)] {
        let server = Memory::statuses(&[503]);
        let client = Client::over(server.clone(), way, exact());
        let calls = (0..200).map(|_| {
            let mut request = get(URL);
            request.extensions_mut().insert(own.clone().build().unwrap());
            client.status(request)
        });
        join_all(calls).await;
        assert!(sends.contains(&server.count()), "{}", server.count());
    }
}

async fn calls_past_the_waiting_limit_return_at_once(way: Way) {
    let server = Memory::new(|_, _| async { Ok(reply(503)?.map(|_| Body::default())) });
    assert_eq!(
        returned_at_once(&crowd(&Client::over(server, way, exact()), URL, 10_100).await),
        100
    );
}

async fn unread_responses_past_their_limit_return_at_once(way: Way) {
    let stalled = || Body::wrap_stream(futures_util::stream::pending::<std::io::Result<String>>());
    let server = Memory::new(move |_, _| async move { Ok(reply(503)?.map(|_| stalled())) });
    let client =
        Client::over(server, way, exact().budget_burst(0).max_held_responses(30).max_retries(1));
    for _ in 0..2 {
        // The first call is alone when it asks, so it is given its retry and holds nothing.
        assert_eq!(returned_at_once(&crowd(&client, URL, 100).await), 69);
    }
}

async fn a_queued_call_keeps_its_deadline(way: Way) {
    let client = Client::over(Memory::statuses(&[503]), way, exact().deadline(secs(1)));
    for report in crowd(&client, URL, 200).await {
        assert!(report.elapsed() <= secs(1) && report.stop_reason() == StopReason::Deadline);
    }
}

async fn dropped_calls_give_up_their_places(way: Way) {
    let client = Client::over(Memory::statuses(&[503]), way, exact().max_waiting_calls(100));
    let mut random = fastrand::Rng::with_seed(5);
    join_all((0..300).map(|_| tokio::time::timeout(ms(random.u64(..3000)), client.send(get(URL)))))
        .await;
    assert_eq!(crowd(&client, URL, 1).await[0].attempts(), 6);
    assert_eq!(returned_at_once(&crowd(&client, URL, 100).await), 0);
}

async fn an_idle_origin_starts_afresh(way: Way) {
    let server = Memory::statuses(&[503]);
    let client = Client::over(server.clone(), way, exact().max_retries(1));
    let retried = async || {
        crowd(&client, URL, 10).await.iter().filter(|report| report.attempts() == 2).count()
    };
    assert_eq!(retried().await, 10);
    assert!(retried().await < 10);
    sleep(secs(45)).await;
    assert_eq!(retried().await, 10);
}

async fn the_budget_stays_right_on_many_threads(way: Way) {
    let server = Memory::new(|earlier, request| async move {
        reply(if request.uri().path() == "/down" || earlier % 3 != 0 { 503 } else { 200 })
    });
    let client = Client::over(server, way, quick());
    let (mut calls, mut random) = (JoinSet::new(), fastrand::Rng::with_seed(6));
    for call in 0..4000 {
        calls.spawn(tokio::time::timeout(
            ms(random.u64(..60)),
            client.send(get(&format!("http://localhost:{}/", 1 + call % 4))),
        ));
    }
    calls.join_all().await;
    for port in 1..=4 {
        assert_eq!(
            crowd(&client, &format!("http://localhost:{port}/down"), 1).await[0].attempts(),
            6
        );
    }
}

#[tokio::test]
async fn a_buffered_response_outlives_reqwests_timeout() {
    let server = Server::scripted([Act::Reply(503, "x-trace: abc\r\n".to_owned())]);
    let policy = exact().initial_delay(ms(1500)).max_retries(1).budget_burst(0).build().unwrap();
    let client = Network::default().reqwest().timeout(secs(1)).build().unwrap();
    let client = reqwest_middleware::ClientBuilder::new(client)
        .with(http_backoff::RetryMiddleware::new(policy))
        .build();
    let calls = (0..8).map(|_| async {
        let response = client.get(server.url()).send().await.unwrap();
        assert_eq!((response.url().as_str(), response.content_length()), (&*server.url(), Some(3)));
        assert!(
            response.headers()["x-trace"] == "abc"
                && response.remote_addr() == Some(server.address)
        );
        let reason = response.extensions().get::<Report>().unwrap().stop_reason();
        assert_eq!(response.text().await.unwrap(), "503");
        reason
    });
    assert!(join_all(calls).await.contains(&StopReason::Budget));
}

async fn a_url_that_times_out_starves_no_other_retry(way: Way) {
    let server = Memory::new(|_, request| async move {
        let is_retry = request.extensions().get::<http_backoff::ResendCount>().is_some();
        sleep(ms(if request.uri().path() == "/dead" { 900 } else { 10 })).await;
        reply(match request.uri().path() {
            "/dead" => 504,
            "/flaky" if !is_retry => 503,
            _ => 200,
        })
    });
    let (client, mut calls) = (Client::over(server, way, exact()), JoinSet::new());
    for tick in 0..2000 {
        let path = if tick % 50 == 0 {
            "dead"
        } else if tick % 100 == 1 {
            "flaky"
        } else {
            "well"
        };
        let call = client.send(get(&format!("{URL}{path}")));
        calls.spawn(async move {
            let started = tokio::time::Instant::now();
            let status = call.await.unwrap().status();
            assert!(path == "dead" || status == 200 && started.elapsed() < secs(1));
        });
        sleep(ms(10)).await;
    }
    calls.join_all().await;
}

async fn mixed_answer_times_lose_no_call(way: Way) {
    let back = tokio::time::Instant::now() + secs(2);
    let server = Memory::new(move |earlier, _| async move {
        if tokio::time::Instant::now() < back {
            return reply(503);
        }
        sleep(ms(if earlier % 4 == 0 { 10 } else { 2000 })).await;
        reply(200)
    });
    let client = Client::over(server, way, exact());
    assert_eq!(join_all((0..1000).map(|_| client.status(get(URL)))).await, [200; 1000]);
}
