//! Many calls ride out a restart of nginx behind HAProxy, with few descriptors to spare.

use std::env;
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use futures_util::future::join_all;
use http::Version;
use http_backoff::{RetryMiddleware, RetryPolicy};
use reqwest_middleware::ClientBuilder;
use reqwest_retry::{RetryTransientMiddleware, policies::ExponentialBackoff};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;
use tokio::time::{sleep, timeout};

use crate::daemon::Daemon;

const CALLS: u32 = 5000;
const OUTAGE: Duration = Duration::from_secs(3);

/// Makes this test play the client, and says how: `LIBRARY PROTOCOL URL`.
const CLIENT: &str = "RESTART_TEST_CLIENT";
const TEST: &str = "restart::no_call_is_lost_under_a_limit_of_1024_descriptors";

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs nginx and haproxy"]
async fn no_call_is_lost_under_a_limit_of_1024_descriptors() {
    if let Ok(client) = env::var(CLIENT) {
        let words: Vec<_> = client.split(' ').collect();
        return make_calls(words[0], words[1], words[2]).await;
    }
    let mut losses = Vec::new();
    for protocol in ["h1", "h2"] {
        losses.push(lost_in_a_restart("http-backoff", protocol).await);
        lost_in_a_restart("reqwest-retry", protocol).await;
    }
    assert_eq!(losses, [0, 0]);
}

/// Prints how late the saved calls were: the time from nginx's return to each one's end.
async fn lost_in_a_restart(library: &str, protocol: &str) -> usize {
    let mut nginx = Daemon::nginx("", "", "location / { return 200 hello; }");
    let mut haproxy = Daemon::haproxy(nginx.port);
    tokio::join!(nginx.start(), haproxy.start());

    // A process of its own keeps the limit from the servers and from other tests.
    let mut client = Command::new("sh")
        .args(["-c", r#"ulimit -n 1024 && exec "$@""#, "sh"])
        .arg(env::current_exe().unwrap())
        .args([TEST, "--exact", "--ignored", "--nocapture", "--quiet"])
        .env(CLIENT, format!("{library} {protocol} {}", haproxy.url("page")))
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(client.stdout.take().unwrap()).lines();
    while lines.next_line().await.unwrap().expect("the client did not start") != "ready" {}

    nginx.kill();
    sleep(OUTAGE).await;
    let returned = unix_time();
    nginx.start().await;

    let mut ends = Vec::new();
    while let Some(line) = lines.next_line().await.unwrap() {
        ends.extend(line.strip_prefix("saved ").map(|end| end.parse::<f64>().unwrap()));
    }
    assert!(client.wait().await.unwrap().success());

    let lost = CALLS as usize - ends.len();
    let mut late: Vec<_> =
        ends.iter().map(|end| (end - returned) * 1000.0).filter(|late| *late > 0.0).collect();
    assert!(ends.len() - late.len() < CALLS as usize / 10, "too many calls missed the outage");
    late.sort_by(f64::total_cmp);
    let mean = late.iter().sum::<f64>() / late.len() as f64;
    let p99 = late.get(late.len() * 99 / 100).unwrap_or(&f64::NAN);
    println!("{protocol} {library:13} lost {lost:4}; late by {mean:.0} ms, p99 {p99:.0} ms");
    lost
}

/// Starts the calls evenly over the outage, and prints when each saved one ended.
async fn make_calls(library: &str, protocol: &str, url: &str) {
    let client = reqwest::Client::builder().no_proxy();
    let (client, version) = match protocol {
        "h2" => (client.http2_prior_knowledge(), Version::HTTP_2),
        _ => (client, Version::HTTP_11),
    };
    let client = ClientBuilder::new(client.build().unwrap());
    let client = match library {
        "http-backoff" => client.with(RetryMiddleware::new(RetryPolicy::default())),
        _ => client.with(RetryTransientMiddleware::new_with_policy(
            ExponentialBackoff::builder().build_with_max_retries(3),
        )),
    };
    let client = client.build();
    assert_eq!(client.get(url).send().await.unwrap().version(), version);
    println!("ready");

    let calls = (0..CALLS).map(|index| {
        let (turn, request) = (sleep(OUTAGE * index / CALLS), client.get(url));
        tokio::spawn(async move {
            turn.await;
            let page = request.send().await.ok()?.text().await.ok()?;
            (page == "hello").then(unix_time)
        })
    });
    for end in timeout(Duration::from_secs(120), join_all(calls)).await.expect("a call hung") {
        if let Some(end) = end.unwrap() {
            println!("saved {end}");
        }
    }
}

/// In seconds, on a clock that both processes share.
fn unix_time() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64()
}
