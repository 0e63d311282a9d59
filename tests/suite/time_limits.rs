//! `attempt_timeout` and `deadline`.

use futures_util::stream;
use http_backoff::{RetryPolicy, StopReason, TimeoutError};
use reqwest::Body;
use tokio::time::sleep;
use tower::limit::ConcurrencyLimit;
use tower::{BoxError, ServiceExt};

use crate::support::*;

scenarios!(paused clock, every way:
    an_attempt_timeout_is_a_transient_failure,
    a_post_that_timed_out_is_not_resent,
    the_deadline_cuts_a_hung_attempt,
    a_wait_past_the_deadline_is_not_begun,
    a_hint_that_fits_the_deadline_is_not_spread_past_it,
    the_deadline_covers_the_wait_for_readiness,
    the_deadline_cuts_an_attempt_that_is_never_idle,
    no_limit_cuts_the_callers_body,
);

fn assert_timeout(way: Way, error: &BoxError, is_deadline: bool) {
    if way.is_reqwest() {
        let error = find::<reqwest::Error>(&**error).unwrap();
        assert!(error.is_timeout() && error.url().unwrap().as_str() == URL);
    } else {
        assert!(error.is::<TimeoutError>());
    }
    assert_eq!(find::<TimeoutError>(&**error).unwrap().is_deadline(), is_deadline);
}

async fn an_attempt_timeout_is_a_transient_failure(way: Way) {
    let server = Memory::hanging();
    let error = Client::over(server.clone(), way, exact().max_retries(2).attempt_timeout(secs(1)))
        .send(get(URL))
        .await
        .unwrap_err();
    assert_eq!((server.arrivals(), server.clock()), (vec![0, 1200, 2600], 3600));
    assert_timeout(way, &error, false);
}

async fn a_post_that_timed_out_is_not_resent(way: Way) {
    let client = Client::over(Memory::hanging(), way, exact().attempt_timeout(secs(1)));
    assert_timeout(way, &client.send(post(URL)).await.unwrap_err(), false);
    assert_eq!(client.give_ups(), [StopReason::NotIdempotent]);
}

async fn the_deadline_cuts_a_hung_attempt(way: Way) {
    for (policy, arrivals) in
        [(exact(), vec![0]), (exact().attempt_timeout(secs(3)), vec![0, 3200])]
    {
        let server = Memory::hanging();
        let client = Client::over(server.clone(), way, policy.deadline(secs(5)));
        assert_timeout(way, &client.send(get(URL)).await.unwrap_err(), true);
        assert_eq!(
            (server.arrivals(), server.clock(), client.give_ups()),
            (arrivals, 5000, vec![StopReason::Deadline])
        );
    }
}

async fn a_wait_past_the_deadline_is_not_begun(way: Way) {
    for (policy, hint) in [
        (exact().initial_delay(secs(10)), ""),
        (exact().initial_delay(secs(1)), ""),
        (exact(), "10"),
    ] {
        let server =
            Memory::new(move |_, _| async move { reply_with(503, &[("retry-after", hint)]) });
        let client = Client::over(server.clone(), way, policy.deadline(secs(1)));
        assert_eq!(client.text(get(URL)).await, (503, "503".to_owned()));
        assert_eq!((server.clock(), client.give_ups()), (0, vec![StopReason::Deadline]));
    }
}

async fn a_hint_that_fits_the_deadline_is_not_spread_past_it(way: Way) {
    let server = Memory::new(|earlier, _| async move {
        reply_with([429, 200][earlier % 2], &[("retry-after", "2")])
    });
    let client = Client::over(server, way, RetryPolicy::builder().deadline(ms(2100)));
    for _ in 0..30 {
        assert_eq!(client.status(get(URL)).await, 200);
    }
}

async fn the_deadline_covers_the_wait_for_readiness(way: Way) {
    let server = Memory::statuses(&[503]);
    let mut limited = ConcurrencyLimit::new(server.clone(), 1);
    let call =
        tokio::spawn(Client::over(limited.clone(), way, exact().deadline(secs(2))).send(get(URL)));
    sleep(ms(100)).await;
    limited.ready().await.unwrap();
    assert_timeout(way, &call.await.unwrap().unwrap_err(), true);
    assert_eq!((server.count(), server.clock()), (1, 2000));
}

async fn the_deadline_cuts_an_attempt_that_is_never_idle(way: Way) {
    let server = Memory::new(|_, _| async {
        for _ in 0..1_000_000 {
            tokio::task::consume_budget().await;
        }
        reply(200)
    });
    for make in [get, post] {
        let call = tokio::spawn(
            Client::over(server.clone(), way, exact().deadline(secs(1))).send(make(URL)),
        );
        tokio::task::yield_now().await;
        tokio::time::advance(secs(1)).await;
        assert_timeout(way, &call.await.unwrap().unwrap_err(), true);
    }
}

async fn no_limit_cuts_the_callers_body(way: Way) {
    let server = Memory::new(|_, _| async {
        let late = stream::once(async {
            sleep(secs(60)).await;
            Ok::<_, BoxError>("late")
        });
        Ok(http::Response::new(Body::wrap_stream(late)))
    });
    let client = Client::over(server, way, exact().attempt_timeout(secs(1)).deadline(secs(2)));
    assert_eq!(client.text(get(URL)).await, (200, "late".to_owned()));
}

#[tokio::test]
async fn the_middlewares_time_starts_when_it_is_first_polled() {
    use reqwest_middleware::{ClientBuilder, Middleware, Next};

    struct Delay;
    #[async_trait::async_trait]
    impl Middleware for Delay {
        async fn handle(
            &self,
            request: reqwest::Request,
            extensions: &mut http::Extensions,
            next: Next<'_>,
        ) -> reqwest_middleware::Result<reqwest::Response> {
            let call = next.run(request, extensions);
            tokio::time::pause();
            tokio::time::advance(secs(120)).await;
            tokio::time::resume();
            call.await
        }
    }
    let server = Server::scripted([Act::status(503), Act::status(200)]);
    let policy = quick().deadline(secs(60)).build().unwrap();
    let client = ClientBuilder::new(Network::default().reqwest().build().unwrap())
        .with(Delay)
        .with(http_backoff::RetryMiddleware::new(policy))
        .build();
    assert_eq!(client.get(server.url()).send().await.unwrap().status(), 200);
}
