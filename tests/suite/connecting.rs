//! Real faults before a request is sent. `.ci/run` repeats these with reqwest on native-tls.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use http_backoff::{Cause, RetryLayer};
use hyper_util::client::legacy::{self, connect::Connect};
use hyper_util::rt::TokioExecutor;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tower::{BoxError, Layer, ServiceExt};

use crate::support::*;

scenarios!(real clock, every way:
    a_cut_handshake_repeats_a_post,
    bad_certificates_get_one_attempt,
    only_an_alert_that_refuses_us_is_permanent,
    tls_to_a_plain_port_gets_one_attempt,
);
scenarios!(real clock, reqwest ways: a_resolver_that_fails_once_is_retried, a_stalled_handshake_repeats_a_post);

async fn a_cut_handshake_repeats_a_post(way: Way) {
    let identity = Identity::valid();
    let acceptor = identity.acceptor.clone();
    let server = Server::raw(move |earlier, mut stream| {
        let acceptor = acceptor.clone();
        async move {
            if earlier > 1 {
                return serve_http(acceptor.accept(stream).await?, |_| async { reply(200) }).await;
            }
            assert_ne!(stream.read(&mut [0; 8192]).await?, 0);
            Ok(if earlier == 0 { stream.shutdown().await } else { stream.set_zero_linger() }?)
        }
    });
    let client = Client::on(Network { trusts: Some(&identity), h2: false }, way, quick());
    assert_eq!((client.status(post(&server.https_url())).await, server.connections()), (200, 3));
}

async fn bad_certificates_get_one_attempt(way: Way) {
    for (identity, trusted) in [
        (Identity::valid(), false),
        (Identity::new("localhost", 2001), true),
        (Identity::valid_in("localhost", 3000..4000), true),
        (Identity::new("other.test", 4000), true),
    ] {
        let acceptor = identity.acceptor.clone();
        let server = Server::raw(move |_, stream| {
            let accepting = acceptor.accept(stream);
            async { serve_http(accepting.await?, |_| async { reply(200) }).await }
        });
        let client =
            Client::on(Network { trusts: trusted.then_some(&identity), h2: false }, way, quick());
        let error = client.send(get(&server.https_url())).await.unwrap_err();
        assert_eq!((Cause::of(&*error), server.connections()), (Cause::Tls, 1), "{error:?}");
    }
}

async fn a_resolver_that_fails_once_is_retried(way: Way) {
    struct Flaky(AtomicUsize);
    impl Resolve for Flaky {
        fn resolve(&self, _: Name) -> Resolving {
            let addresses: Addrs = Box::new([([127, 0, 0, 1], 0).into()].into_iter());
            let result = if self.0.fetch_add(1, SeqCst) == 0 {
                Err("no answer".into())
            } else {
                Ok(addresses)
            };
            Box::pin(std::future::ready(result))
        }
    }
    let server = Server::scripted([Act::status(200)]);
    let client = Client::over_reqwest(
        Network::default().reqwest().dns_resolver(Flaky(0.into())),
        way,
        quick(),
    );
    assert_eq!(client.status(post(&server.url().replace("127.0.0.1", "localhost"))).await, 200);
}

/// Answers the client's first TLS record with these bytes.
fn answering_hello(answer: Vec<u8>) -> Server {
    Server::raw(move |_, mut stream| {
        let answer = answer.clone();
        async move {
            assert_ne!(stream.read(&mut [0; 8192]).await?, 0);
            stream.write_all(&answer).await?;
            Ok(stream.read_to_end(&mut Vec::new()).await.map(drop)?)
        }
    })
}

async fn only_an_alert_that_refuses_us_is_permanent(way: Way) {
    use rustls::AlertDescription::*;
    let mismatches =
        [HandshakeFailure, ProtocolVersion, InsufficientSecurity, NoApplicationProtocol];
    let rejections =
        [BadCertificate, UnsupportedCertificate, CertificateExpired, CertificateRequired];
    let refusals =
        [mismatches, rejections, [UnknownCA, AccessDenied, UnrecognisedName, CertificateRevoked]];
    let passing = [InternalError, BadRecordMac, DecodeError, DecryptError, UnexpectedMessage];
    let client = Client::new(way, quick().max_retries(1).no_budget());
    for alert in refusals.concat().into_iter().chain(passing) {
        let server = answering_hello(vec![21, 3, 3, 0, 2, 2, alert.into()]);
        let error = client.send(post(&server.https_url())).await.unwrap_err();
        let expected = if passing.contains(&alert) { (Cause::Connect, 2) } else { (Cause::Tls, 1) };
        assert_eq!((Cause::of(&*error), server.connections()), expected, "{error:?}");
    }
}

async fn tls_to_a_plain_port_gets_one_attempt(way: Way) {
    let server = answering_hello("HTTP/1.1 400 Bad Request\r\n\r\n".into());
    let error = Client::new(way, quick()).send(get(&server.https_url())).await.unwrap_err();
    assert_eq!((Cause::of(&*error), server.connections()), (Cause::Tls, 1), "{error:?}");
}

async fn a_stalled_handshake_repeats_a_post(way: Way) {
    let server = answering_hello(Vec::new());
    let reqwest = Network::default().reqwest().connect_timeout(ms(50));
    let client = Client::over_reqwest(reqwest, way, quick().max_retries(1));
    let error = client.send(post(&server.https_url())).await.unwrap_err();
    assert_eq!(Cause::of(&*error), Cause::Connect);
    assert_eq!(client.give_ups(), [http_backoff::StopReason::RetriesExhausted]);
}

#[tokio::test]
async fn a_url_that_the_client_cannot_use_gets_one_attempt() {
    async fn check(connector: impl Connect + Clone + Send + Sync + 'static, url: &str) {
        let client = legacy::Client::builder(TokioExecutor::new()).build(connector);
        let policy = quick().on_retry(|attempt, _| panic!("retried {:?}", attempt.error()));
        let service = RetryLayer::new(policy.build().unwrap()).layer(client);
        let error = service.oneshot(get(url).map(|_| String::new())).await.unwrap_err();
        assert_eq!(Cause::of(&*error), Cause::Permanent, "{url}");
    }
    let (port, plain) = (ClosedPort::new(), legacy::connect::HttpConnector::new());
    let tls = Network::default().connector();
    check(plain.clone(), &port.url().replace("http", "https")).await;
    check(plain, "/relative").await;
    check(tls.clone(), &port.url().replace("http", "ftp")).await;
    check(tls, "https://two..dots/").await;
}

#[tokio::test]
async fn any_error_of_a_connector_is_transient() {
    type Stream = hyper_util::rt::TokioIo<tokio::net::TcpStream>;
    let errors: [fn() -> BoxError; 3] = [
        || "something new".into(),
        || std::io::Error::from(std::io::ErrorKind::PermissionDenied).into(),
        || std::io::Error::from(std::io::ErrorKind::InvalidData).into(),
    ];
    for make in errors {
        let connector = tower::service_fn(move |_| std::future::ready(Err::<Stream, _>(make())));
        let client = legacy::Client::builder(TokioExecutor::new()).build::<_, String>(connector);
        let error = client.get(URL.parse().unwrap()).await.unwrap_err();
        assert_eq!(Cause::of(&error), Cause::Connect, "{error:?}");
    }
}

#[test]
fn a_failed_lookup_is_transient() {
    // The resolver rejects an empty name without asking anyone.
    let error = std::net::ToSocketAddrs::to_socket_addrs(&("", 80)).unwrap_err();
    assert_eq!(Cause::of(&error), Cause::Connect, "{error:?}");
}

#[test]
fn a_message_cannot_pass_for_a_connectors_error() {
    let error: BoxError = anyhow::anyhow!("why").context("ConnectError(\"dns error\")").into();
    assert_eq!(Cause::of(&*error), Cause::Unknown);
}
