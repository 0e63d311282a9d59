//! Real faults of TCP, TLS and h2. `.ci/run` repeats these with reqwest on native-tls.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use http::Response;
use http_backoff::StopReason;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::*;

scenarios!(real clock, every way:
    a_post_that_was_read_runs_once,
    a_get_survives_the_same_faults,
    a_reused_connection_that_closes_repeats_only_a_get,
    a_post_waits_for_a_port_to_open,
    the_last_error_is_the_real_one,
    a_malformed_response_repeats_only_a_get,
    an_answer_that_comes_before_the_request_is_retried,
    a_connection_whose_runtime_has_gone_is_replaced,
    h2_resets_repeat_a_post_only_when_refused,
    a_goaway_repeats_only_a_get,
    h2_calls_that_share_a_refused_connection_are_all_retried,
    a_post_parked_behind_a_stream_limit_is_not_resent,
    a_missing_close_notify_repeats_only_a_get,
    a_post_over_tls_is_resent_after_a_429,
    an_endless_failed_body_does_not_hold_up_the_retry,
    a_drained_failure_keeps_its_connection,
);
scenarios!(real clock, reqwest ways: the_clients_own_timeout_still_applies, pings_let_a_retry_leave_a_silent_h2_connection);

fn faults() -> [Act; 6] {
    [
        Act::status(500),
        Act::status(408),
        Act::Reset,
        Act::CLOSE,
        Act::Close("HTTP/1.1 200 OK\r\nda".into()),
        Act::Hang,
    ]
}

async fn a_post_that_was_read_runs_once(way: Way) {
    for fault in faults() {
        let server = Server::scripted([fault.clone(), Act::status(200)]);
        let client = Client::new(way, quick().attempt_timeout(secs(1)));
        let result = client.send(post(&server.url())).await;
        assert_eq!(result.is_ok(), matches!(fault, Act::Reply(..)), "{fault:?}");
        assert_eq!(
            (server.heads().len(), client.give_ups()),
            (1, vec![StopReason::NotIdempotent]),
            "{fault:?}"
        );
    }
}

async fn a_get_survives_the_same_faults(way: Way) {
    let server = Server::scripted([&faults()[..], &[Act::status(200)]].concat());
    let client = Client::new(way, quick().max_retries(6).attempt_timeout(secs(1)));
    assert_eq!(client.status(get(&server.url())).await, 200);
    assert_eq!(server.heads().len(), 7);
}

async fn a_reused_connection_that_closes_repeats_only_a_get(way: Way) {
    let server = Server::scripted([
        Act::status(200),
        Act::CLOSE,
        Act::status(200),
        Act::CLOSE,
        Act::status(200),
    ]);
    let client = Client::new(way, quick());
    assert_eq!(client.text(get(&server.url())).await.0, 200);
    assert_eq!(client.text(get(&server.url())).await.0, 200);
    assert!(client.send(post(&server.url())).await.is_err());
    assert_eq!(server.methods(), ["GET", "GET", "GET", "POST"]);
}

async fn a_post_waits_for_a_port_to_open(way: Way) {
    for host in ["127.0.0.1", "localhost"] {
        let (port, refused) = (ClosedPort::new(), Arc::new(tokio::sync::Notify::new()));
        let signal = Arc::clone(&refused);
        let client =
            Client::new(way, quick().max_retries(12).on_retry(move |_, _| signal.notify_one()));
        let call = tokio::spawn(client.send(post(&port.url().replace("127.0.0.1", host))));
        refused.notified().await;
        let server = Server::scripted_on(port, [Act::status(201)]);
        assert_eq!(call.await.unwrap().unwrap().status(), 201);
        assert_eq!(server.methods(), ["POST"]);
    }
}

async fn the_last_error_is_the_real_one(way: Way) {
    let (port, client) = (ClosedPort::new(), Client::new(way, quick()));
    let error = client.send(post(&port.url())).await.unwrap_err();
    assert_eq!(client.give_ups(), [StopReason::RetriesExhausted]);
    if way.is_reqwest() {
        let error = find::<reqwest::Error>(&*error).unwrap();
        assert!(error.is_connect() && error.url().unwrap().as_str() == port.url());
    } else {
        assert!(error.downcast_ref::<hyper_util::client::legacy::Error>().unwrap().is_connect());
    }
}

async fn a_malformed_response_repeats_only_a_get(way: Way) {
    for (make, sends) in [(get as fn(&str) -> _, 2), (post, 1)] {
        let server =
            Server::scripted([Act::Send("end of a page\r\n\r\n".into()), Act::status(200)]);
        let result = Client::new(way, quick()).send(make(&server.url())).await;
        assert_eq!((server.heads().len(), result.is_ok()), (sends, sends == 2));
    }
}

/// hyper gives one of several errors or the 503 itself, depending on who wins a race.
async fn an_answer_that_comes_before_the_request_is_retried(way: Way) {
    let server = Server::raw(|_, mut stream| async move {
        Ok(stream.write_all(b"HTTP/1.1 503 X\r\ncontent-length: 0\r\n\r\n").await?)
    });
    let client = Client::new(way, quick().max_retries(1).no_budget());
    for _ in 0..30 {
        let _ = client.send(get(&server.url())).await;
    }
    assert_eq!(client.give_ups(), [StopReason::RetriesExhausted; 30]);
}

/// A client that outlives a runtime, as one in a `static` does between tests.
async fn a_connection_whose_runtime_has_gone_is_replaced(way: Way) {
    let server = Server::scripted([Act::status(200), Act::Hang, Act::status(200)]);
    let client = Client::new(way, quick());
    let other = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
    let (other, first, url) = (other.unwrap(), client.clone(), server.url());
    other.spawn(async move { first.text(get(&url)).await }).await.unwrap();
    // Lets the connection return to the pool.
    tokio::time::sleep(ms(200)).await;
    let call = tokio::spawn(client.send(get(&server.url())));
    while server.heads().len() < 2 {
        tokio::time::sleep(ms(5)).await;
    }
    other.shutdown_background();
    assert_eq!(call.await.unwrap().unwrap().status(), 200);
}

async fn h2_resets_repeat_a_post_only_when_refused(way: Way) {
    use h2::Reason;
    for (reason, make, sends) in [
        (Reason::REFUSED_STREAM, post as fn(&str) -> _, 2),
        (Reason::INTERNAL_ERROR, get, 2),
        (Reason::INTERNAL_ERROR, post, 1),
    ] {
        let streams = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&streams);
        let server = Server::raw(move |_, stream| {
            let counter = Arc::clone(&counter);
            async move {
                let mut connection = h2::server::handshake(stream).await?;
                while let Some((_request, mut respond)) = connection.accept().await.transpose()? {
                    match counter.fetch_add(1, SeqCst) {
                        0 => respond.send_reset(reason),
                        _ => drop(respond.send_response(Response::new(()), true)?),
                    }
                }
                Ok(())
            }
        });
        let result = Client::on(Network::H2, way, quick()).send(make(&server.url())).await;
        assert_eq!((streams.load(SeqCst), result.is_ok()), (sends, sends == 2), "{reason:?}");
    }
}

async fn a_goaway_repeats_only_a_get(way: Way) {
    const SETTINGS: [u8; 9] = [0, 0, 0, 4, 0, 0, 0, 0, 0];
    const HEADERS: u8 = 1;
    // No error, an internal error, and a refusal; then a GOAWAY that covers our stream.
    let goaways = [(0, 0), (2, 0), (7, 0), (0, 1)];
    for ((code, last_stream), resent) in
        goaways.into_iter().flat_map(|it| [(it, true), (it, false)])
    {
        let server = Server::raw(move |earlier, mut stream| async move {
            if earlier > 0 {
                return serve_http(stream, |_| async { reply(200) }).await;
            }
            stream.read_exact(&mut [0; 24]).await?;
            stream.write_all(&SETTINGS).await?;
            let mut frame = [0; 9];
            while frame[3] != HEADERS {
                stream.read_exact(&mut frame).await?;
                stream
                    .read_exact(&mut vec![0; usize::from(frame[1]) << 8 | usize::from(frame[2])])
                    .await?;
            }
            stream
                .write_all(&[0, 0, 8, 7, 0, 0, 0, 0, 0, 0, 0, 0, last_stream, 0, 0, 0, code])
                .await?;
            stream.shutdown().await?;
            Ok(stream.read_to_end(&mut Vec::new()).await.map(drop)?)
        });
        let make = if resent { get } else { post };
        let result = Client::on(Network::H2, way, quick()).send(make(&server.url())).await;
        assert_eq!(
            (result.is_ok(), server.connections()),
            (resent, 1 + usize::from(resent)),
            "{result:?}"
        );
    }
}

async fn h2_calls_that_share_a_refused_connection_are_all_retried(way: Way) {
    let (port, client) = (ClosedPort::new(), Client::on(Network::H2, way, quick().no_budget()));
    futures_util::future::join_all((0..4).map(|_| client.send(post(&port.url())))).await;
    assert_eq!(client.give_ups(), [StopReason::RetriesExhausted; 4]);
}

/// hyper cancels such a request at a GOAWAY, even if its headers have just gone out.
async fn a_post_parked_behind_a_stream_limit_is_not_resent(way: Way) {
    let server = Server::raw(|_, stream| async {
        let mut connection = h2::server::Builder::new()
            .max_concurrent_streams(1)
            .handshake::<_, &[u8]>(stream)
            .await?;
        connection.accept().await.ok_or("closed")??.1.send_response(Response::new(()), true)?;
        let _held = connection.accept().await;
        let _ = tokio::time::timeout(ms(500), connection.accept()).await;
        connection.graceful_shutdown();
        let _ = tokio::time::timeout(ms(500), connection.accept()).await;
        Ok(())
    });
    let client = Client::on(Network::H2, way, quick());
    client.status(get(&server.url())).await;
    let _ = tokio::join!(client.send(post(&server.url())), client.send(post(&server.url())));
    assert_eq!((server.connections(), client.give_ups()), (1, vec![StopReason::NotIdempotent; 2]));
}

async fn a_missing_close_notify_repeats_only_a_get(way: Way) {
    let identity = Identity::valid();
    let client =
        Client::on(Network { trusts: Some(&identity), h2: false }, way, quick().max_retries(2));
    for (make, sends) in [(get as fn(&str) -> _, 3), (post, 1)] {
        let acceptor = identity.acceptor.clone();
        let server = Server::raw(move |_, stream| {
            let accepting = acceptor.accept(stream);
            async { read_request(accepting.await?).await.map(drop) }
        });
        assert!(client.send(make(&server.https_url())).await.is_err());
        assert_eq!(server.connections(), sends);
    }
}

/// Nothing in a handshake may be mistaken for a redirect.
async fn a_post_over_tls_is_resent_after_a_429(way: Way) {
    let identity = Identity::valid();
    let acceptor = identity.acceptor.clone();
    let server = Server::raw(move |_, stream| {
        let accepting = acceptor.accept(stream);
        async { serve_http(accepting.await?, |_| async { reply(429) }).await }
    });
    let client = Client::on(
        Network { trusts: Some(&identity), h2: false },
        way,
        quick().max_retries(1).no_budget(),
    );
    futures_util::future::join_all((0..150).map(|_| client.status(post(&server.https_url()))))
        .await;
    assert_eq!(client.give_ups(), [StopReason::RetriesExhausted; 150]);
}

async fn an_endless_failed_body_does_not_hold_up_the_retry(way: Way) {
    let server =
        Server::scripted([Act::Endless(ms(0)), Act::Endless(secs(3600)), Act::status(200)]);
    assert_eq!(Client::new(way, quick()).status(get(&server.url())).await, 200);
}

async fn a_drained_failure_keeps_its_connection(way: Way) {
    let failure =
        format!("HTTP/1.1 503 X\r\ncontent-length: 100000\r\n\r\n{}", "x".repeat(100_000));
    let server = Server::scripted([Act::Send(failure.into()), Act::status(200)]);
    assert_eq!(
        Client::new(way, exact().initial_delay(secs(1))).status(get(&server.url())).await,
        200
    );
    assert_eq!(server.connections(), 1);
}

async fn the_clients_own_timeout_still_applies(way: Way) {
    let server = Server::scripted([Act::Hang]);
    let policy = quick().max_retries(1).attempt_timeout(secs(3600));
    let client = Client::over_reqwest(Network::default().reqwest().timeout(ms(100)), way, policy);
    let error = client.send(get(&server.url())).await.unwrap_err();
    assert!(find::<reqwest::Error>(&*error).unwrap().is_timeout());
    assert_eq!(client.give_ups(), [StopReason::RetriesExhausted]);
}

async fn pings_let_a_retry_leave_a_silent_h2_connection(way: Way) {
    let server = Server::raw(|earlier, mut stream| async move {
        if earlier == 0 {
            stream.read_to_end(&mut Vec::new()).await?;
        }
        serve_http(stream, |_| async { reply(200) }).await
    });
    let reqwest = Network::H2
        .reqwest()
        .http2_keep_alive_interval(ms(200))
        .http2_keep_alive_timeout(ms(200))
        .http2_keep_alive_while_idle(true);
    let client =
        Client::over_reqwest(reqwest, way, quick().max_retries(9).attempt_timeout(ms(150)));
    assert_eq!(client.status(get(&server.url())).await, 200);
    assert!(server.connections() > 1);
}
