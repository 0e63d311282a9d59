//! Rules that read bodies or vouch for a refusal, and the policy's word on idempotency.

use futures_util::{StreamExt, stream};
use http::Method;
use http_backoff::{Attempt, Decision, RetryLayer, StopReason};
use http_body_util::BodyExt;
use reqwest::Body;
use tower::{BoxError, Layer, ServiceExt};

use crate::support::*;

scenarios!(paused clock, every way: rules_add_up_in_order, a_policy_can_recognise_idempotent_requests);
scenarios!(real clock, every way: a_rejected_post_is_resent_unless_it_was_redirected);
scenarios!(paused clock, reqwest ways: a_rule_reads_the_start_and_the_caller_gets_the_whole, a_stalled_body_is_given_up_on);

fn on(status: u16, decision: Decision) -> impl Fn(&Attempt<'_>) -> Decision {
    move |attempt| {
        if attempt.status().is_some_and(|it| it == status) { decision } else { Decision::Default }
    }
}

async fn rules_add_up_in_order(way: Way) {
    let policy = exact()
        .rule(on(404, Decision::Retry))
        .rule(on(404, Decision::Stop))
        .rule(on(410, Decision::Retry));
    assert_eq!(
        Client::over(Memory::statuses(&[404, 410, 200]), way, policy).status(get(URL)).await,
        200
    );
}

async fn a_policy_can_recognise_idempotent_requests(way: Way) {
    let policy = exact()
        .idempotent_if(|method, uri, _| method == Method::POST && uri.path() == "/search")
        .idempotent_if(|_, _, headers| headers.contains_key("paypal-request-id"));
    let mut keyed = post(URL);
    keyed.headers_mut().insert("paypal-request-id", 1.into());
    for (request, status) in
        [(post("http://localhost/search"), 200), (keyed, 200), (post(URL), 500)]
    {
        assert_eq!(
            Client::over(Memory::statuses(&[500, 200]), way, policy.clone()).status(request).await,
            status
        );
    }
}

async fn a_rejected_post_is_resent_unless_it_was_redirected(way: Way) {
    let client = Client::new(way, quick().rule(on(403, Decision::Rejected { after: Some(ms(5)) })));
    let server = Server::scripted([Act::status(403), Act::redirect(303, "/"), Act::status(403)]);
    assert_eq!(client.status(post(&server.url())).await, 403);
    assert_eq!(
        (server.methods(), client.give_ups()),
        (vec!["POST".into(), "POST".into(), "GET".into()], vec![StopReason::NotIdempotent])
    );
}

fn slow_down(attempt: &Attempt<'_>) -> Decision {
    match attempt.body() {
        None => Decision::ReadBody,
        Some(start) if start.starts_with(b"<SlowDown>") => Decision::Rejected { after: None },
        Some(start) => {
            assert!(start.len() <= 64 * 1024);
            Decision::ReadBody
        }
    }
}

/// Answers 200 with an error in two chunks, and then with `page` in many.
fn errors_in_a_200(page: bytes::Bytes) -> Memory {
    Memory::new(move |earlier, _| {
        let body = if earlier == 0 { "<SlowDown>".into() } else { page.clone() };
        let chunks: Vec<_> = body
            .chunks(body.len().div_ceil(20).max(5))
            .map(|it| Ok::<_, BoxError>(it.to_vec()))
            .collect();
        async { Ok(http::Response::new(Body::wrap_stream(stream::iter(chunks)))) }
    })
}

async fn a_rule_reads_the_start_and_the_caller_gets_the_whole(way: Way) {
    for size in [0, 100, 1_000_000] {
        let client = Client::over(errors_in_a_200(noise(1, size)), way, exact().rule(slow_down));
        let body = client.send(post(URL)).await.unwrap().into_body().collect().await.unwrap();
        assert!(body.to_bytes() == noise(1, size));
    }
}

async fn a_stalled_body_is_given_up_on(way: Way) {
    let server = Memory::new(|_, _| async {
        let late = stream::once(async {
            tokio::time::sleep(secs(60)).await;
            Ok::<_, BoxError>("end")
        });
        Ok(http::Response::new(Body::wrap_stream(stream::iter([Ok("start ")]).chain(late))))
    });
    let response =
        Client::over(server.clone(), way, exact().rule(slow_down)).send(get(URL)).await.unwrap();
    assert_eq!(server.clock(), 5000);
    assert_eq!(response.into_body().collect().await.unwrap().to_bytes(), "start end");
}

#[tokio::test(start_paused = true)]
async fn over_http_requests_reading_is_a_choice() {
    let layer = RetryLayer::new(exact().rule(slow_down).build().unwrap());
    let server = || {
        errors_in_a_200("page".into())
            .map_request(|request: http::Request<()>| request.map(|()| "".into()))
    };
    let plain = layer.layer(server()).oneshot(http::Request::new(())).await.unwrap();
    let reading = layer
        .read_bodies(Body::wrap)
        .layer(server())
        .oneshot(http::Request::new(()))
        .await
        .unwrap();
    assert_eq!(plain.collect().await.unwrap().to_bytes(), "<SlowDown>");
    assert_eq!(reading.collect().await.unwrap().to_bytes(), "page");
}
