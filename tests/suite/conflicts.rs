//! An earlier attempt of ours never makes the answer mislead.

use http::{Method, Request};
use http_backoff::{Marked, StopReason};
use reqwest::Body;

use crate::support::*;

scenarios!(paused clock, every way:
    a_conflict_after_an_unknown_outcome_gives_way_to_that_outcome,
    a_conflict_that_cannot_be_ours_is_returned,
    a_lost_reply_is_returned_in_place_of_a_conflict,
    a_keyed_resend_waits_for_the_first_to_finish,
    a_delete_is_not_told_that_what_it_deleted_was_never_there,
);

fn with(method: Method, name: &'static str) -> Request<Body> {
    let mut write = request(method, URL, "2");
    write.headers_mut().insert(name, "\"1\"".parse().unwrap());
    write
}

async fn a_conflict_after_an_unknown_outcome_gives_way_to_that_outcome(way: Way) {
    for name in ["if-match", "if-none-match", "if-unmodified-since"] {
        for statuses in [&[502, 412][..], &[502, 429, 503, 409]] {
            let client = Client::over(Memory::statuses(statuses), way, exact());
            assert_eq!(client.text(with(Method::PUT, name)).await, (502, "502".to_owned()));
            assert_eq!(client.give_ups(), [StopReason::NotIdempotent]);
        }
    }
    // The precondition can be anywhere, as in the query or the body.
    let client = Client::over(Memory::statuses(&[502, 412]), way, exact());
    assert!(client.send(request(Method::PUT, URL, "2")).await.is_err());
}

async fn a_conflict_that_cannot_be_ours_is_returned(way: Way) {
    for (method, statuses, status) in [
        (Method::PUT, &[412][..], 412),
        (Method::PUT, &[429, 412], 412),
        (Method::PUT, &[502, 200], 200),
        (Method::GET, &[502, 412], 412),
    ] {
        let client = Client::over(Memory::statuses(statuses), way, exact());
        assert_eq!(client.status(with(method, "if-match")).await, status);
    }
}

async fn a_lost_reply_is_returned_in_place_of_a_conflict(way: Way) {
    let server = Memory::new(|earlier, _| async move {
        if earlier == 0 { Err(Marked::transient("lost").into()) } else { reply(412) }
    });
    let error = Client::over(server, way, exact()).send(with(Method::DELETE, "if-match")).await;
    assert_eq!(error.unwrap_err().to_string(), "lost");
}

async fn a_keyed_resend_waits_for_the_first_to_finish(way: Way) {
    for (statuses, status, sends) in
        [(&[504, 409, 409, 201][..], 201, 4), (&[504, 409], 504, 6), (&[409], 409, 1)]
    {
        let server = Memory::statuses(statuses);
        let client = Client::over(server.clone(), way, exact());
        assert_eq!(
            (client.status(with(Method::POST, "idempotency-key")).await, server.count()),
            (status, sends)
        );
    }
}

async fn a_delete_is_not_told_that_what_it_deleted_was_never_there(way: Way) {
    for (method, statuses, status) in [
        (Method::DELETE, &[502, 404][..], 502),
        (Method::DELETE, &[504, 429, 410], 504),
        (Method::DELETE, &[502, 204], 204),
        (Method::DELETE, &[429, 404], 404),
        (Method::DELETE, &[404], 404),
        (Method::PUT, &[502, 404], 404),
    ] {
        let server = Memory::statuses(statuses);
        let client = Client::over(server.clone(), way, exact());
        assert_eq!(client.status(request(method, URL, "")).await, status, "{statuses:?}");
        assert_eq!(server.count(), statuses.len());
    }
}

#[tokio::test(start_paused = true)]
async fn a_rule_can_ask_for_the_conflict() {
    use http_backoff::Decision;
    let policy =
        exact().rule(|it| if it.number() == 2 { Decision::Stop } else { Decision::Default });
    let client = Client::over(Memory::statuses(&[504, 409, 201]), Way::Middleware, policy);
    assert_eq!(client.status(with(Method::POST, "idempotency-key")).await, 409);
}
