//! Whole operations.

use std::error::Error;
use std::future::{pending, ready};
use std::io::{self, ErrorKind};

use http_backoff::{Decision, Marked, RetryMiddleware, StopReason, TimeoutError};
use tokio::time::Instant;
use tower::BoxError;

use crate::support::*;

#[tokio::test]
async fn send_read_and_parse_are_retried_as_one() {
    let ok = |length: usize, body: &str| {
        format!("HTTP/1.1 200 OK\r\ncontent-length: {length}\r\n\r\n{body}").into_bytes()
    };
    let server = Server::scripted([
        Act::Close(ok(9, "[1,")),
        Act::Send(ok(2, "[]")),
        Act::status(503),
        Act::Send(ok(3, "[7]")),
    ]);
    let policy = quick().build().unwrap();
    let client =
        reqwest_middleware::ClientBuilder::new(Network::default().reqwest().build().unwrap())
            .with(RetryMiddleware::new(policy.clone()))
            .build();
    let task = tokio::spawn(async move {
        let operation = || async {
            let items: Vec<u8> = client.get(server.url()).send().await?.json().await?;
            Ok::<_, BoxError>(*items.first().ok_or(Marked::transient("try again"))?)
        };
        policy.run(operation).await
    });
    assert_eq!(task.await.unwrap().unwrap(), 7);
}

#[tokio::test]
async fn reqwests_errors_are_classified_and_handed_back() {
    let (client, policy) =
        (Network::default().reqwest().build().unwrap(), quick().build().unwrap());
    for (status, attempts, is_decode) in [(503, 6, false), (401, 1, false), (200, 1, true)] {
        let server = Server::scripted([Act::status(status)]);
        let operation = || async {
            client.get(server.url()).send().await?.error_for_status()?.json::<String>().await
        };
        let error = policy.run(operation).await.unwrap_err();
        assert_eq!(error.report().attempts(), attempts);
        assert!(error.source().unwrap().is::<reqwest::Error>() && !error.is_timeout());
        assert_eq!(error.into_last_error().unwrap().is_decode(), is_decode);
    }
}

#[tokio::test(start_paused = true)]
async fn every_common_error_type_is_accepted() {
    let (policy, reset) =
        (exact().build().unwrap(), || io::Error::from(ErrorKind::ConnectionReset));
    let reports = [
        policy.run(|| ready(Err::<(), _>(reset()))).await.unwrap_err().report(),
        policy.run(|| ready(Err::<(), BoxError>(reset().into()))).await.unwrap_err().report(),
        policy.run(|| ready(Err::<(), Box<dyn Error>>(reset().into()))).await.unwrap_err().report(),
        policy
            .run(|| ready(Err::<(), _>(anyhow::Error::new(reset()).context("loading"))))
            .await
            .unwrap_err()
            .report(),
    ];
    assert!(reports.iter().all(|report| (report.attempts(), report.elapsed()) == (6, ms(6200))));
    let text = policy.run(|| ready(Err::<(), _>("no such user"))).await.unwrap_err();
    assert!(text.report().attempts() == 1 && text.to_string().ends_with("no such user"));
}

#[tokio::test(start_paused = true)]
async fn the_caller_can_classify_its_own_errors() {
    let policy = exact().max_retries(1).build().unwrap();
    let waited =
        policy.run(|| ready(Err::<(), _>(Marked::retry_after("busy", secs(5))))).await.unwrap_err();
    assert_eq!(waited.report().elapsed(), secs(5));
    assert_eq!(waited.into_last_error().unwrap().into_inner().to_string(), "busy");

    let is_fmt = |attempt: &http_backoff::Attempt<'_>| {
        attempt.error().is_some_and(|error| error.is::<std::fmt::Error>())
    };
    let ruled = exact()
        .rule(move |attempt| if is_fmt(attempt) { Decision::Retry } else { Decision::Default })
        .build()
        .unwrap();
    assert_eq!(
        ruled.run(|| ready(Err::<(), _>(std::fmt::Error))).await.unwrap_err().report().attempts(),
        6
    );
}

#[tokio::test(start_paused = true)]
async fn running_out_of_time_keeps_the_last_real_error() {
    let policy = exact().attempt_timeout(secs(1)).deadline(secs(2)).build().unwrap();
    let mut first = Some(io::Error::from(ErrorKind::BrokenPipe));
    let call = policy.run(|| {
        let error = first.take();
        async { if let Some(error) = error { Err::<(), _>(error) } else { pending().await } }
    });
    // The clock starts at the first poll.
    tokio::time::sleep(secs(9)).await;
    let (started, error) = (Instant::now(), call.await.unwrap_err());
    assert_eq!(
        (started.elapsed(), error.report().attempts(), error.report().stop_reason()),
        (secs(2), 3, StopReason::Deadline)
    );
    assert!(error.is_timeout() && error.source().unwrap().is::<TimeoutError>());
    assert_eq!(error.last_error().unwrap().kind(), ErrorKind::BrokenPipe);
}

#[tokio::test(start_paused = true)]
async fn operations_are_not_budgeted() {
    let policy = exact().build().unwrap();
    let calls = (0..200).map(|_| policy.run(|| ready(Err::<(), _>(Marked::transient("down")))));
    assert!(
        futures_util::future::join_all(calls).await.into_iter().all(|result| result
            .unwrap_err()
            .report()
            .attempts()
            == 6)
    );
}

#[tokio::test]
async fn a_transparent_wrapper_hides_nothing() {
    #[derive(Debug, thiserror::Error)]
    #[error(transparent)]
    struct ApiError(#[from] reqwest::Error);
    let client = Network::default().reqwest().timeout(secs(1)).build().unwrap();
    let server = Server::scripted([Act::Hang, Act::status(503), Act::status(404)]);
    let operation =
        || async { Ok::<_, ApiError>(client.get(server.url()).send().await?.error_for_status()?) };
    let report = quick().build().unwrap().run(operation).await.unwrap_err().report();
    assert_eq!((report.attempts(), report.stop_reason()), (3, StopReason::Permanent));
}

#[tokio::test]
async fn marks_and_io_errors_show_through_a_transparent_wrapper() {
    #[derive(Debug, thiserror::Error)]
    enum Wrapper {
        #[error(transparent)]
        Marked(Marked),
        #[error(transparent)]
        Io(io::Error),
    }
    let (policy, closed) = (quick().max_retries(1).build().unwrap(), ClosedPort::new());
    let refused =
        || std::net::TcpStream::connect(closed.url()[7..].trim_end_matches('/')).unwrap_err();
    let attempts = async |make: &dyn Fn() -> Wrapper| {
        policy.run(|| ready(Err::<(), _>(make()))).await.unwrap_err().report().attempts()
    };
    assert_eq!(attempts(&|| Wrapper::Marked(Marked::transient("busy"))).await, 2);
    assert_eq!(
        attempts(&|| Wrapper::Marked(Marked::permanent("HTTP status server error (503)"))).await,
        1
    );
    assert_eq!(attempts(&|| Wrapper::Io(refused())).await, 2);
    assert_eq!(attempts(&|| Wrapper::Io(std::fs::read("no such file").unwrap_err())).await, 1);
}
