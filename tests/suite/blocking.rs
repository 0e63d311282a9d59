//! `send_retrying` and `run_blocking`, from threads that have no runtime.

use std::io;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, LazyLock, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use http_backoff::{
    Attempt, BlockingRetryExt, Decision, Report, RetryMiddleware, RetryPolicy, StopReason,
};
use reqwest::blocking::{Body, Client, ClientBuilder, Response};
use tokio::runtime::Runtime;

use crate::support::{Act, ClosedPort, Server, exact, ms, noise, quick, secs};

/// Runs the servers and the async callers.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

fn serve(script: impl Into<Vec<Act>>) -> Server {
    let _runtime = RUNTIME.enter();
    Server::scripted(script)
}

fn builder() -> ClientBuilder {
    Client::builder().no_proxy().tls_certs_only([])
}

fn client() -> Client {
    builder().build().unwrap()
}

fn async_client(policy: &RetryPolicy) -> reqwest_middleware::ClientWithMiddleware {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    reqwest_middleware::ClientBuilder::new(client)
        .with(RetryMiddleware::new(policy.clone()))
        .build()
}

fn get(server: &Server, policy: &RetryPolicy) -> reqwest::Result<Response> {
    client().get(server.url()).send_retrying(policy)
}

fn ending(response: &Response) -> (u16, u32, StopReason) {
    let report: &Report = response.extensions().get().unwrap();
    (response.status().as_u16(), report.attempts(), report.stop_reason())
}

/// A response that declares `length` bytes, and sends `body`.
fn reply(status: u16, length: usize, body: &[u8]) -> Act {
    let head = format!("HTTP/1.1 {status} X\r\nx-id: 7\r\ncontent-length: {length}\r\n\r\n");
    Act::Send([head.as_bytes(), body].concat())
}

fn retry_if_busy(attempt: &Attempt<'_>) -> Decision {
    match attempt.body() {
        None => Decision::ReadBody,
        Some(body) if body.starts_with(b"busy") => Decision::Retry,
        Some(_) => Decision::Default,
    }
}

fn reset<T>() -> io::Result<T> {
    Err(io::ErrorKind::ConnectionReset.into())
}

#[test]
fn transient_failures_are_retried_after_their_hints() {
    let hint = Act::Reply(429, "retry-after-ms: 150\r\n".into());
    let server = serve([Act::Reset, hint, Act::status(200)]);
    let causes = Arc::new(Mutex::new(Vec::new()));
    let seen = causes.clone();
    let policy = quick().on_retry(move |it, _| seen.lock().unwrap().push(it.cause().to_string()));
    let started = Instant::now();
    let response = get(&server, &policy.build().unwrap()).unwrap();
    assert!(started.elapsed() >= ms(150));
    assert_eq!(ending(&response), (200, 3, StopReason::Success));
    assert_eq!(*causes.lock().unwrap(), ["connection_lost", "429"]);
}

#[test]
fn permanent_failures_pass_through() {
    let (server, policy) = (serve([Act::status(404)]), quick().build().unwrap());
    assert_eq!(get(&server, &policy).unwrap().text().unwrap(), "404");
    assert_eq!(server.heads().len(), 1);
    assert!(client().get("no url").send_retrying(&policy).unwrap_err().is_builder());
}

#[test]
fn a_write_is_sent_once_even_if_refused() {
    let server = serve([Act::redirect(303, "/next"), Act::status(429)]);
    let gave_up = Arc::new(Mutex::new(Vec::new()));
    let seen = gave_up.clone();
    let policy = quick().on_give_up(move |_, it| {
        seen.lock().unwrap().push((it.attempts(), it.stop_reason(), it.may_have_been_applied()));
    });
    let (policy, closed) = (policy.build().unwrap(), ClosedPort::new());
    let post = |url| client().post(url).body("order").send_retrying(&policy);
    assert_eq!(post(server.url()).unwrap().status(), 429);
    assert_eq!(server.methods(), ["POST", "GET"]);
    assert!(post(closed.url()).unwrap_err().is_connect());
    assert_eq!(*gave_up.lock().unwrap(), [(1, StopReason::NotIdempotent, true); 2]);
}

#[test]
fn a_write_that_is_safe_to_repeat_is_resent() {
    for (header, policy) in [
        ("idempotency-key", quick()),
        ("x-key", quick().idempotent_if(|_, _, headers| headers.contains_key("x-key"))),
        ("x-other", quick().retry_non_idempotent(true)),
    ] {
        let server = serve([Act::status(503), Act::status(201)]);
        let request = client().post(server.url()).header(header, "1").body("order");
        let response = request.send_retrying(&policy.build().unwrap()).unwrap();
        assert_eq!(ending(&response), (201, 2, StopReason::Success));
        assert_eq!(server.heads()[0], server.heads()[1]);
    }
}

#[test]
fn a_conflict_with_our_own_attempt_is_not_returned() {
    let server = serve([Act::status(502), Act::status(412)]);
    let request = client().put(server.url()).header("if-match", "\"1\"").body("new");
    let response = request.send_retrying(&quick().initial_delay(ms(400)).build().unwrap());
    assert_eq!(response.unwrap().status(), 502);
}

#[test]
fn a_body_from_a_reader_is_sent_once() {
    let server = serve([Act::status(503)]);
    let request = client().put(server.url()).body(Body::sized(&b"data"[..], 4));
    let response = request.send_retrying(&quick().build().unwrap()).unwrap();
    assert_eq!(ending(&response), (503, 1, StopReason::BodyNotReplayable));
    assert!(server.heads()[0].contains("content-length: 4"));
}

#[test]
fn a_rule_reads_the_body_and_the_caller_still_gets_all_of_it() {
    let page = noise(1, 300_000);
    let server = serve([reply(200, 4, b"busy"), reply(200, page.len(), &page)]);
    let response = get(&server, &quick().rule(retry_if_busy).build().unwrap()).unwrap();
    assert_eq!(ending(&response), (200, 2, StopReason::Success));
    assert_eq!(response.url().as_str(), server.url());
    assert_eq!(response.remote_addr(), Some(server.address));
    assert_eq!(response.headers()["x-id"], "7");
    assert_eq!(response.content_length(), Some(300_000));
    assert!(response.bytes().unwrap() == page);
}

#[test]
fn a_body_that_was_read_ahead_keeps_the_clients_timeout() {
    let server = serve([reply(200, 200_000, &[0; 100_000])]);
    let request = builder().timeout(secs(2)).build().unwrap().get(server.url());
    let response = request.send_retrying(&quick().rule(retry_if_busy).build().unwrap());
    assert!(response.unwrap().bytes().unwrap_err().is_timeout());
}

#[test]
fn a_stalled_error_page_does_not_hold_the_retry_back() {
    let server = serve([reply(503, 100, b"so"), Act::status(200)]);
    // With a limit on calls in flight, the failed response is kept until the retry has its turn.
    let policy = quick().max_in_flight(1).build().unwrap();
    let request = builder().timeout(None).build().unwrap().get(server.url());
    assert_eq!(ending(&request.send_retrying(&policy).unwrap()), (200, 2, StopReason::Success));
}

#[test]
fn time_limits_cut_an_attempt() {
    let server = serve([Act::Hang, Act::status(200)]);
    let response = get(&server, &quick().attempt_timeout(secs(1)).build().unwrap()).unwrap();
    assert_eq!(ending(&response), (200, 2, StopReason::Success));

    let server = serve([Act::Hang, Act::status(200)]);
    let error = get(&server, &quick().deadline(secs(1)).build().unwrap()).unwrap_err();
    assert!(error.is_timeout());
    assert_eq!(server.heads().len(), 1);
}

#[test]
fn a_time_limit_covers_the_body_and_yields_to_a_shorter_timeout() {
    let server = serve([reply(200, 100, b"so")]);
    let request = builder().timeout(None).build().unwrap().get(server.url());
    let response = request.send_retrying(&quick().deadline(secs(1)).build().unwrap());
    assert!(response.unwrap().bytes().unwrap_err().is_timeout());

    let server = serve([Act::Hang, Act::status(200)]);
    let request = client().get(server.url()).timeout(secs(1));
    let response = request.send_retrying(&quick().deadline(Duration::MAX).build().unwrap());
    assert_eq!(ending(&response.unwrap()), (200, 2, StopReason::Success));
}

#[test]
fn threads_and_tasks_wait_in_one_line() {
    let (in_flight, most) = (Arc::new(AtomicU32::new(0)), Arc::new(AtomicU32::new(0)));
    let counts = (in_flight, most.clone());
    let server = RUNTIME.block_on(async {
        Server::http(move |_, _| {
            let (in_flight, most) = counts.clone();
            async move {
                most.fetch_max(in_flight.fetch_add(1, SeqCst) + 1, SeqCst);
                tokio::time::sleep(ms(20)).await;
                in_flight.fetch_sub(1, SeqCst);
                Ok(http::Response::new(reqwest::Body::default()))
            }
        })
    });
    let policy = quick().max_in_flight(1).build().unwrap();
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(get(&server, &policy).unwrap().status(), 200));
            scope.spawn(|| {
                RUNTIME.block_on(async_client(&policy).get(server.url()).send()).unwrap()
            });
        }
    });
    assert_eq!(most.load(SeqCst), 1);
}

#[test]
fn a_task_that_is_retrying_uses_the_budget_of_threads_too() {
    let server = serve([Act::status(503)]);
    let (retrying, is_retrying) = mpsc::channel();
    let policy = exact().initial_delay(secs(30)).max_retries(1).max_waiting_calls(1);
    let policy = policy.on_retry(move |_, _| retrying.send(()).unwrap()).build().unwrap();
    let task = RUNTIME.spawn(async_client(&policy).get(server.url()).send());
    is_retrying.recv_timeout(secs(30)).unwrap();
    assert_eq!(ending(&get(&server, &policy).unwrap()), (503, 1, StopReason::Budget));
    task.abort();
}

#[test]
fn a_pause_that_a_task_was_asked_for_holds_a_thread_back() {
    let server = serve([Act::Reply(429, "retry-after: 60\r\n".into())]);
    let policy = quick().max_retries(0).pace(true).max_pace_wait(ms(50)).build().unwrap();
    RUNTIME.block_on(async_client(&policy).get(server.url()).send()).unwrap();
    assert!(get(&server, &policy).unwrap_err().is_timeout());
    assert_eq!(server.heads().len(), 1);
}

#[test]
fn an_operation_is_retried_until_it_succeeds_or_meets_a_limit() {
    let mut outcomes = [reset(), reset(), Ok(7)].into_iter();
    let policy = quick().attempt_timeout(ms(1)).build().unwrap();
    let slowly = || {
        thread::sleep(ms(5));
        outcomes.next().unwrap()
    };
    assert_eq!(policy.run_blocking(slowly).unwrap(), 7);

    let report = policy.run_blocking(|| Err::<(), _>("unknown")).unwrap_err().report();
    assert_eq!((report.attempts(), report.stop_reason()), (1, StopReason::Permanent));

    let policy = exact().initial_delay(secs(60)).max_delay(secs(60)).deadline(secs(30));
    let error = policy.build().unwrap().run_blocking(reset::<()>).unwrap_err();
    assert_eq!(error.report().stop_reason(), StopReason::Deadline);
    assert_eq!(error.last_error().unwrap().kind(), io::ErrorKind::ConnectionReset);
}

#[tokio::test(start_paused = true)]
async fn a_paused_runtime_does_not_stop_a_blocking_call() {
    let server = serve([Act::status(503), Act::status(200)]);
    let calls = tokio::task::spawn_blocking(move || {
        let policy = exact().initial_delay(ms(30)).max_retries(1).build().unwrap();
        let report = policy.run_blocking(reset::<()>).unwrap_err().report();
        (report, ending(&get(&server, &policy).unwrap()))
    });
    let (report, ending) = calls.await.unwrap();
    assert!(report.attempts() == 2 && report.elapsed() >= ms(30));
    assert_eq!(ending, (200, 2, StopReason::Success));
}

#[test]
fn nested_loops_do_not_multiply() {
    let policy = quick().max_retries(2).no_budget().build().unwrap();
    let server = serve([Act::status(503)]);
    let blocking = policy.run_blocking(|| get(&server, &policy)?.error_for_status());
    assert_eq!(blocking.unwrap_err().report().stop_reason(), StopReason::InnerGaveUp);
    assert_eq!(server.heads().len(), 3);

    let asynchronous = policy.run_blocking(|| {
        let response = RUNTIME.block_on(async_client(&policy).get(server.url()).send())?;
        anyhow::Ok(response.error_for_status()?)
    });
    assert_eq!(asynchronous.unwrap_err().report().stop_reason(), StopReason::InnerGaveUp);
    assert_eq!(server.heads().len(), 6);
}

#[test]
fn an_operation_that_sent_a_write_is_not_repeated() {
    let (server, policy) = (serve([Act::status(201)]), quick().build().unwrap());
    let result = policy.run_blocking(|| {
        client().post(server.url()).send_retrying(&policy)?;
        anyhow::Ok(reset::<()>()?)
    });
    assert_eq!(result.unwrap_err().report().stop_reason(), StopReason::NotIdempotent);
    assert_eq!(server.heads().len(), 1);
}
