//! Loops inside loops do not multiply.

use std::io::{self, ErrorKind};

use http_backoff::{Marked, Report, StopReason};
use tower::buffer::Buffer;
use tower::{BoxError, service_fn};

use crate::support::*;

scenarios!(paused clock, every way:
    stacked_layers_send_four_requests,
    a_response_carries_the_word_across_tasks,
    an_inner_loop_with_no_retries_leaves_them_to_the_outer,
    an_outer_layer_does_not_repeat_a_write_that_it_cut_short,
    run_does_not_repeat_what_gave_up,
    run_does_not_repeat_a_write,
    run_repeats_what_was_harmless,
    one_calls_failure_does_not_stop_its_neighbour,
);

fn three() -> http_backoff::RetryPolicyBuilder {
    exact().max_retries(3)
}

fn outages() -> [Memory; 2] {
    [
        Memory::statuses(&[503]),
        Memory::new(|_, _| async { Err(io::Error::from(ErrorKind::ConnectionRefused).into()) }),
    ]
}

async fn stacked_layers_send_four_requests(way: Way) {
    for buffered in [false, true] {
        for server in outages() {
            let inner = Client::over(server.clone(), way, three()).service;
            let outer = if buffered {
                Client::over(Buffer::new(inner, 1), way, three())
            } else {
                Client::over(inner, way, three())
            };
            if let Ok(response) = outer.send(get(URL)).await {
                assert_eq!(response.extensions().get::<Report>().unwrap().attempts(), 4);
            }
            assert_eq!((server.count(), outer.give_ups()), (4, vec![StopReason::InnerGaveUp]));
        }
    }
}

async fn a_response_carries_the_word_across_tasks(way: Way) {
    let server = Memory::statuses(&[503]);
    let inner = Client::over(server.clone(), way, three());
    let spawning = service_fn(move |request| {
        let task = tokio::spawn(inner.send(request));
        async { task.await.unwrap() }
    });
    assert_eq!(
        (Client::over(spawning, way, three()).status(get(URL)).await, server.count()),
        (503, 4)
    );
}

async fn an_inner_loop_with_no_retries_leaves_them_to_the_outer(way: Way) {
    for make in [get, post] {
        let server = Memory::statuses(&[429]);
        let inner = Client::over(server.clone(), way, exact().max_retries(0)).service;
        assert_eq!(
            (Client::over(inner, way, three()).status(make(URL)).await, server.count()),
            (429, 4)
        );
    }
}

async fn an_outer_layer_does_not_repeat_a_write_that_it_cut_short(way: Way) {
    let server = Memory::hanging();
    let inner = Client::over(server.clone(), way, three()).service;
    let outer = Client::over(
        Buffer::new(inner, 1),
        way,
        three().retry_non_idempotent(true).attempt_timeout(secs(1)),
    );
    assert!(outer.send(post(URL)).await.is_err());
    assert_eq!((server.count(), outer.give_ups()), (1, vec![StopReason::NotIdempotent]));
}

/// Sends the request inside `run`, and then fails in a way that `run` would retry.
async fn run_around(client: &Client, make: fn(&str) -> http::Request<reqwest::Body>) -> StopReason {
    let policy = three().attempt_timeout(secs(60)).build().unwrap();
    let operation = || async {
        client.send(make(URL)).await?;
        Err::<(), BoxError>(Marked::transient("the body was cut").into())
    };
    policy.run(operation).await.unwrap_err().report().stop_reason()
}

async fn run_does_not_repeat_what_gave_up(way: Way) {
    for server in outages() {
        let reason = run_around(&Client::over(server.clone(), way, three()), get).await;
        assert_eq!((server.count(), reason), (4, StopReason::InnerGaveUp));
    }
}

async fn run_does_not_repeat_a_write(way: Way) {
    for server in [Memory::statuses(&[200]), Memory::statuses(&[500]), Memory::hanging()] {
        let reason = run_around(&Client::over(server.clone(), way, three()), post).await;
        assert_eq!((server.count(), reason), (1, StopReason::NotIdempotent));
    }
}

async fn run_repeats_what_was_harmless(way: Way) {
    let (reads, writes) = (Memory::statuses(&[503, 200]), Memory::statuses(&[429]));
    run_around(&Client::over(reads.clone(), way, three()), get).await;
    run_around(&Client::over(writes.clone(), way, exact().max_retries(0)), post).await;
    assert_eq!((reads.count(), writes.count()), (5, 4));
}

async fn one_calls_failure_does_not_stop_its_neighbour(way: Way) {
    let (failing, healthy) = (
        Client::over(Memory::statuses(&[500]), way, three()),
        Client::over(Memory::statuses(&[200]), way, three()),
    );
    let (_, reason, _) = tokio::join!(
        failing.status(post(URL)),
        run_around(&healthy, get),
        failing.status(get(URL))
    );
    assert_eq!(reason, StopReason::RetriesExhausted);
}
