//! Events, hooks, and what they must not hold.

use std::io::{self, Write};
use std::sync::{Arc, Mutex, Once};

use http_backoff::{Marked, RetryLayer, RetryMiddleware, RetryPolicy};
use tower::{Layer, Service, ServiceExt};

use crate::support::*;

scenarios!(paused clock, every way: a_recovery_logs_each_retry_below_warn, giving_up_warns_once_and_says_how_to_opt_in);
scenarios!(paused clock, every way: hooks_count_real_retries_only);

thread_local!(static LOG: std::cell::RefCell<Vec<u8>> = const { std::cell::RefCell::new(Vec::new()) });

struct ThreadLog;

impl Write for ThreadLog {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LOG.with_borrow_mut(|log| log.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The crate's events on this thread. The subscriber is global, since `tracing` caches for all
/// threads whether anyone listens to an event.
async fn events(work: impl Future) -> Vec<String> {
    use tracing_subscriber::prelude::*;
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        let ours = tracing_subscriber::filter::Targets::new()
            .with_target("http_backoff", tracing::Level::TRACE);
        tracing_subscriber::registry()
            .with(ours)
            .with(tracing_subscriber::fmt::layer().without_time().with_writer(|| ThreadLog))
            .init();
    });
    LOG.take();
    work.await;
    String::from_utf8(LOG.take()).unwrap().lines().map(|line| line.trim().to_owned()).collect()
}

async fn a_recovery_logs_each_retry_below_warn(way: Way) {
    let client = Client::over(Memory::statuses(&[503, 429, 404]), way, exact());
    let expected = [(1, 503, 200), (2, 429, 400)].map(|(count, status, wait)| {
        format!(
            "INFO http_backoff: retrying http.request.method=\"GET\" http.request.resend_count={count} url.scheme=\"http\" \
             server.address=\"localhost\" server.port=80 error.type=\"{status}\" wait_ms={wait}"
        )
    });
    assert_eq!(events(client.send(get(URL))).await, expected);
}

async fn giving_up_warns_once_and_says_how_to_opt_in(way: Way) {
    let inner = Client::over(Memory::statuses(&[503]), way, exact().max_retries(1));
    let outer = Client::over(inner.service.clone(), way, exact());
    let mut warnings = events(outer.send(get(URL))).await;
    warnings.retain(|event| event.starts_with("WARN"));
    assert!(
        matches!(&warnings[..], [event] if event.contains("stop_reason=\"retries_exhausted\"") && !event.contains("help"))
    );

    let write = events(inner.send(post(URL))).await;
    assert!(
        matches!(&write[..], [event] if event.contains("not_idempotent") && event.contains("Idempotency-Key"))
    );
}

async fn hooks_count_real_retries_only(way: Way) {
    let retries = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&retries);
    let policy = exact()
        .on_retry(move |attempt, wait| log.lock().unwrap().push((attempt.cause().label(), wait)));
    let server = Memory::statuses(&[503]);
    let client = Client::over(server.clone(), way, policy);
    futures_util::future::join_all((0..100).map(|_| client.status(get(URL)))).await;
    let retries = retries.lock().unwrap();
    assert_eq!(
        (retries.len(), retries[0], client.give_ups().len()),
        (server.count() - 100, ("status", ms(200)), 100)
    );
}

#[tokio::test]
async fn a_download_that_cannot_be_resumed_says_why() {
    let server = Server::scripted([Act::status(200)]);
    let client =
        reqwest_middleware::ClientBuilder::new(Network::default().reqwest().build().unwrap());
    let request = client.with(RetryMiddleware::default()).build().get(server.url());
    let events = events(http_backoff::RetryRequestExt::send_resumable(request)).await;
    assert!(
        matches!(&events[..], [event] if event.starts_with("DEBUG http_backoff: not resumable") && event.contains("strong validator"))
    );
}

#[tokio::test]
async fn no_secret_reaches_an_event_or_debug_output() {
    let (closed, failing) = (
        ClosedPort::new(),
        Server::scripted([Act::Reply(503, "set-cookie: SECRET\r\n".to_owned())]),
    );
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&seen);
    let policy =
        quick().on_retry(move |attempt, _| log.lock().unwrap().push(format!("{attempt:?}")));
    let url =
        |base: String| format!("{}SECRET?token=SECRET", base.replace("://", "://SECRET:SECRET@"));
    let key =
        http::HeaderMap::from_iter([("x-api-key".parse().unwrap(), "SECRET".parse().unwrap())]);
    let mut output = Vec::new();
    for way in [Way::Middleware, Way::HttpLayer, Way::StreamingLayer, Way::ReqwestLayer] {
        for base in [closed.url(), failing.url()] {
            let mut request = request(http::Method::PUT, &url(base), "SECRET");
            *request.headers_mut() = key.clone();
            output.extend(events(Client::new(way, policy.clone()).send(request)).await);
        }
    }
    assert_eq!(output.len(), 48);

    let (policy, client) = (
        policy.build().unwrap(),
        Network::default().reqwest().default_headers(key).build().unwrap(),
    );
    let mut service = RetryLayer::new(policy.clone()).layer(client.clone());
    let future =
        service.ready().await.unwrap().call(client.get(url(closed.url())).build().unwrap());
    let failed = policy.run(|| client.get(url(closed.url())).send()).await.unwrap_err();
    output.push(format!(
        "{service:?} {future:?} {failed:?} {failed} {:?}",
        RetryMiddleware::new(RetryPolicy::default())
    ));
    output.push(format!("{:?}", Marked::transient(failed.into_last_error().unwrap())));
    output.append(&mut seen.lock().unwrap());
    assert!(!output.concat().to_uppercase().contains("SECRET"), "{output:#?}");
}

#[tokio::test(start_paused = true)]
async fn an_unknown_method_and_an_unreadable_body_are_named() {
    let policy = exact().rule(|_| http_backoff::Decision::ReadBody);
    let client = Client::over(Memory::statuses(&[503]), Way::HttpLayer, policy);
    let events = events(client.send(request("PURGE".parse().unwrap(), URL, ""))).await;
    assert!(events[0].starts_with("WARN") && events[0].contains("read_bodies"), "{events:?}");
    assert!(events[1].contains("http.request.method=\"_OTHER\""), "{events:?}");
}
