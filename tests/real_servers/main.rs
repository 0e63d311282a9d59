//! Default settings against nginx, HAProxy and mosquitto. With Debian's `nginx-light`, `haproxy` and
//! `mosquitto` installed, run `cargo test --test real_servers -- --ignored`.
#![cfg(unix)]

mod daemon;
mod downloads;
#[path = "../../examples/mqtt_reconnect.rs"]
#[expect(dead_code, reason = "the tests stand in for its `main`")]
mod mqtt_reconnect;
mod rate_limit;
mod restart;

use std::collections::HashSet;
use std::fs;
use std::time::Duration;

use futures_util::future::join_all;
use http_backoff::{Report, RetryMiddleware, RetryPolicy, RetryRequestExt};
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware};
use tokio::time::{sleep, timeout};

use daemon::Daemon;

fn retrying(client: reqwest::ClientBuilder) -> ClientWithMiddleware {
    ClientBuilder::new(client.no_proxy().build().unwrap())
        .with(RetryMiddleware::new(RetryPolicy::default()))
        .build()
}

fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

/// Sends GETs this many milliseconds apart, checks each, and says how many needed a retry.
async fn gets(client: &ClientWithMiddleware, url: &str, count: u64, gap: u64) -> usize {
    let calls = (0..count).map(|index| async move {
        sleep(ms(index * gap)).await;
        let response = client.get(url).send().await.unwrap();
        let report = response.extensions().get::<Report>().copied();
        assert_eq!(response.status(), 200, "{report:?}");
        assert_eq!(response.text().await.unwrap(), "hello");
        report
    });
    join_all(calls).await.into_iter().flatten().count()
}

#[tokio::test]
#[ignore = "needs nginx and haproxy"]
async fn no_get_fails_while_nginx_is_down_behind_haproxy() {
    let mut nginx = Daemon::nginx("", "", "location / { return 200 hello; }");
    let mut haproxy = Daemon::haproxy(nginx.port);
    tokio::join!(nginx.start(), haproxy.start());
    let (client, url) = (retrying(reqwest::Client::builder()), haproxy.url("page"));
    let outage = async {
        sleep(ms(1000)).await;
        nginx.kill();
        sleep(ms(2000)).await;
        nginx.start().await;
    };
    let (retried, ()) = tokio::join!(gets(&client, &url, 600, 10), outage);
    assert!(retried > 100, "only {retried} calls met the outage");
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn a_burst_completes_through_a_rate_limit() {
    let zone = "limit_req_zone $server_port zone=all:1m rate=50r/s; limit_req_status 429;";
    let mut nginx = Daemon::nginx(zone, "", "limit_req zone=all burst=20 nodelay;");
    nginx.start().await;
    assert!(gets(&retrying(reqwest::Client::builder()), &nginx.url("page"), 80, 0).await > 10);
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn reloads_under_h2_fail_no_get_and_repeat_no_post() {
    let tls = "ssl_certificate cert; ssl_certificate_key key; location /orders { return 201; }";
    let mut nginx = Daemon::nginx("", "ssl http2", tls);
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    fs::write(nginx.path("cert"), identity.cert.pem()).unwrap();
    fs::write(nginx.path("key"), identity.signing_key.serialize_pem()).unwrap();
    nginx.start().await;
    let root = reqwest::Certificate::from_der(identity.cert.der()).unwrap();
    // reqwest's own retries would hide some GOAWAYs from ours.
    let client =
        retrying(reqwest::Client::builder().tls_certs_only([root]).retry(reqwest::retry::never()));
    let url = |name: &str| nginx.url(name).replace("http:", "https:");

    let posts = join_all((0..2000).map(async |order| {
        sleep(ms(order * 2)).await;
        let response = client.post(url(&format!("orders/{order}"))).body("order").send().await;
        response.is_ok_and(|response| {
            response.status() == 201 && response.version() == http::Version::HTTP_2
        })
    }));
    let reloads = async {
        for _ in 0..12 {
            sleep(ms(300)).await;
            nginx.reload();
        }
    };
    let page = url("page");
    let (_, accepted, ()) = tokio::join!(gets(&client, &page, 2000, 2), posts, reloads);

    sleep(ms(300)).await;
    let log = fs::read_to_string(nginx.path("access.log")).unwrap();
    let orders: Vec<_> =
        log.lines().filter_map(|line| line.split_once("POST ")?.1.split(' ').next()).collect();
    let accepted = accepted.into_iter().filter(|accepted| *accepted).count();
    assert_eq!(orders.iter().collect::<HashSet<_>>().len(), orders.len());
    assert!(
        accepted > 1900 && orders.len() >= accepted,
        "{accepted} accepted, {} logged",
        orders.len()
    );
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn a_download_survives_nginx_being_killed() {
    let mut nginx = Daemon::nginx("", "", "limit_rate 16m;");
    let mut file = vec![0; 48 << 20];
    fastrand::Rng::with_seed(1).fill(&mut file);
    fs::write(nginx.path("file"), &file).unwrap();
    nginx.start().await;

    let mut response =
        retrying(reqwest::Client::builder()).get(nginx.url("file")).send_resumable().await.unwrap();
    let mut received = response.chunk().await.unwrap().unwrap().to_vec();
    nginx.kill();
    let restart = async {
        sleep(ms(1000)).await;
        nginx.start().await;
    };
    let reading = async {
        while let Some(chunk) = response.chunk().await.unwrap() {
            received.extend_from_slice(&chunk);
        }
    };
    tokio::join!(restart, reading);
    assert!(received == file);
    sleep(ms(300)).await;
    assert!(fs::read_to_string(nginx.path("access.log")).unwrap().contains("\" 206 "));
}

#[tokio::test]
#[ignore = "needs mosquitto"]
async fn the_mqtt_example_survives_a_restart_of_its_broker() {
    let mut broker = Daemon::mosquitto(true);
    let (lines, mut shown) = tokio::sync::mpsc::unbounded_channel();
    tokio::spawn(mqtt_reconnect::run_device("127.0.0.1".to_owned(), broker.port, move |line| {
        lines.send(line).unwrap()
    }));
    let mut next_line = async || timeout(ms(40_000), shown.recv()).await.unwrap().unwrap();
    for message in ["before", "after"] {
        broker.start().await;
        assert_eq!(next_line().await, "subscribed");
        let (publisher, mut events) = rumqttc::AsyncClient::new(
            rumqttc::MqttOptions::new("test", "127.0.0.1", broker.port),
            1,
        );
        publisher.publish("devices/demo", rumqttc::QoS::AtMostOnce, false, message).await.unwrap();
        tokio::spawn(async move { while events.poll().await.is_ok() {} });
        assert_eq!(next_line().await, message);
        broker.kill();
        sleep(ms(1500)).await;
    }
}

#[tokio::test]
#[ignore = "needs mosquitto"]
async fn the_mqtt_example_stops_when_it_is_not_authorised() {
    let mut broker = Daemon::mosquitto(false);
    broker.start().await;
    let device = mqtt_reconnect::run_device("127.0.0.1".to_owned(), broker.port, drop);
    let error = timeout(ms(20_000), device).await.unwrap().unwrap_err();
    assert!(format!("{error:#}").contains("NotAuthorized"), "{error:#}");
}
