//! Streamed request bodies.

use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{HeaderMap, Method, Request};
use http_backoff::{RetryMiddleware, RetryRequestExt, StopReason};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use reqwest::Body;
use reqwest::multipart::Form;
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware};

use crate::support::*;

scenarios!(real clock, ways with streams:
    a_stream_keeps_its_framing,
    a_refused_upload_is_sent_again_whole,
    the_cap_is_exact,
    an_unread_body_is_retried_at_any_size,
    a_failing_source_is_not_retried,
    what_arrives_equals_the_source,
);
scenarios!(paused clock, ways with streams:
    chunks_are_shared_and_sent_without_delay,
    a_body_declared_too_large_is_not_recorded,
    a_streamed_post_follows_the_idempotency_rules,
    the_abandoned_attempt_fails_and_takes_nothing,
    the_last_attempt_goes_on_after_its_response,
);

const MIB: usize = 1024 * 1024;
const NETWORKS: [Network<'_>; 2] = [Network { h2: false, trusts: None }, Network::H2];

type Received = Arc<Mutex<Vec<(Bytes, Option<HeaderMap>)>>>;

fn trailers() -> HeaderMap {
    HeaderMap::from_iter([("checksum".parse().unwrap(), "9f".parse().unwrap())])
}

fn upload(url: &str, data: &Bytes, chunk: usize) -> Request<Body> {
    let chunks: Vec<_> =
        data.chunks(chunk).map(|chunk| Frame::data(data.slice_ref(chunk))).collect();
    let frames =
        stream::iter(chunks.into_iter().chain([Frame::trailers(trailers())])).map(io::Result::Ok);
    Request::put(url)
        .header("trailer", "checksum")
        .body(Body::wrap(StreamBody::new(frames)))
        .unwrap()
}

/// Refuses each request after reading its share of `refusals`, then accepts and keeps the rest.
fn receiver(port: ClosedPort, refusals: Vec<(usize, Option<u16>)>) -> (Server, Received) {
    let received = Received::default();
    let log = Arc::clone(&received);
    let server = Server::http_on(port, move |earlier, request| {
        let (refusal, log, mut body) =
            (refusals.get(earlier).copied(), Arc::clone(&log), request.into_body());
        async move {
            let Some((mut share, status)) = refusal else {
                let whole = body.collect().await?;
                let trailers = whole.trailers().cloned();
                log.lock().unwrap().push((whole.to_bytes(), trailers));
                return reply(200);
            };
            while share > 0 {
                let Some(frame) = body.frame().await else { break };
                share = share.saturating_sub(frame?.data_ref().map_or(0, Bytes::len));
            }
            status.map_or(Err("dropped".into()), reply)
        }
    });
    (server, received)
}

fn refusing_once() -> (Server, Received) {
    receiver(ClosedPort::new(), vec![(usize::MAX, Some(503))])
}

async fn a_stream_keeps_its_framing(way: Way) {
    let bodies: [fn() -> Body; 3] = [
        || Body::wrap_stream(stream::iter([io::Result::Ok("chunked")])),
        || Body::wrap(http_body_util::Full::new(Bytes::from("sized"))),
        || Body::wrap(http_body_util::Empty::<Bytes>::new()),
    ];
    for (network, body) in
        NETWORKS.into_iter().flat_map(|network| bodies.map(|body| (network, body)))
    {
        let (server, _) = receiver(ClosedPort::new(), vec![(usize::MAX, Some(503)); 2]);
        network.reqwest().build().unwrap().put(server.url()).body(body()).send().await.unwrap();
        assert_eq!(
            Client::on(network, way, quick())
                .status(request(Method::PUT, &server.url(), body()))
                .await,
            200
        );
        let framing = |head: &String| {
            (
                head.contains("chunked"),
                head.contains("content-length\": \"5"),
                head.contains("content-length"),
            )
        };
        assert!(
            server.heads().iter().all(|head| framing(head) == framing(&server.heads()[0])),
            "{:?}",
            server.heads()
        );
    }
}

async fn a_refused_upload_is_sent_again_whole(way: Way) {
    let data = noise(1, 300_000);
    for (network, share) in NETWORKS
        .into_iter()
        .flat_map(|network| [0, 100_000, usize::MAX].map(|share| (network, share)))
    {
        let (server, received) = receiver(ClosedPort::new(), vec![(share, Some(503))]);
        assert_eq!(
            Client::on(network, way, quick()).status(upload(&server.url(), &data, 7000)).await,
            200
        );
        assert!(*received.lock().unwrap() == [(data.clone(), Some(trailers()))]);
    }
}

async fn the_cap_is_exact(way: Way) {
    for network in NETWORKS {
        for (size, status, give_ups) in [
            (MIB - 1, 200, vec![]),
            (MIB, 200, vec![]),
            (MIB + 1, 503, vec![StopReason::BodyNotReplayable]),
        ] {
            let ((server, _), client) = (refusing_once(), Client::on(network, way, quick()));
            assert_eq!(
                client.text(upload(&server.url(), &noise(2, size), 50_000)).await,
                (status, status.to_string())
            );
            assert_eq!(client.give_ups(), give_ups);
        }
    }
}

async fn an_unread_body_is_retried_at_any_size(way: Way) {
    let data = noise(3, 3 * MIB);
    for network in NETWORKS {
        let (port, refused) = (ClosedPort::new(), Arc::new(tokio::sync::Notify::new()));
        let signal = Arc::clone(&refused);
        let client = Client::on(
            network,
            way,
            quick().max_retries(12).on_retry(move |_, _| signal.notify_one()),
        );
        let call = tokio::spawn(client.send(request(
            Method::POST,
            &port.url(),
            Body::wrap(http_body_util::Full::new(data.clone())),
        )));
        refused.notified().await;
        let (_server, received) = receiver(port, Vec::new());
        assert_eq!(call.await.unwrap().unwrap().status(), 200);
        assert!(*received.lock().unwrap() == [(data.clone(), None)]);
    }
}

async fn a_failing_source_is_not_retried(way: Way) {
    for (network, kind) in NETWORKS.into_iter().flat_map(|network| {
        [ErrorKind::ConnectionRefused, ErrorKind::TimedOut].map(|kind| (network, kind))
    }) {
        let (server, received) = receiver(ClosedPort::new(), Vec::new());
        let source = Body::wrap_stream(stream::iter([Ok("start"), Err(io::Error::from(kind))]));
        let policy =
            quick().rule(|_| http_backoff::Decision::Retry).on_retry(|_, _| panic!("retried"));
        let error = Client::on(network, way, policy)
            .send(request(Method::PUT, &server.url(), source))
            .await
            .unwrap_err();
        // h2 does not pass the source's error on.
        assert!(network.h2 || find::<io::Error>(&*error).unwrap().kind() == kind);
        assert_eq!(http_backoff::Cause::of(&*error), http_backoff::Cause::Permanent, "{error:?}");
        assert!(received.lock().unwrap().is_empty());
    }
}

async fn what_arrives_equals_the_source(way: Way) {
    let mut random = fastrand::Rng::with_seed(10);
    for case in 0..60 {
        let (size, cap) = (random.usize(..60_000), random.usize(..120_000));
        let (data, chunk) = (noise(case, size), 20 + (random.usize(..20_000) >> random.u32(..12)));
        let refusals = (0..random.usize(..4))
            .map(|_| (random.usize(..=size + 1), random.bool().then_some(503)))
            .collect();
        let (server, received) = receiver(ClosedPort::new(), refusals);
        let client = Client::on(NETWORKS[case as usize % 2], way, quick().max_replay_bytes(cap));
        let accepted = client
            .send(upload(&server.url(), &data, chunk))
            .await
            .is_ok_and(|response| response.status() == 200);
        assert!(accepted || size > cap, "case {case}");
        assert!(
            *received.lock().unwrap() == vec![(data, Some(trailers())); usize::from(accepted)],
            "case {case}"
        );
    }
}

/// A body that yields what is sent to it.
fn channel() -> (tokio::sync::mpsc::UnboundedSender<Bytes>, Body) {
    let (sender, mut receiver) = tokio::sync::mpsc::unbounded_channel();
    (
        sender,
        Body::wrap_stream(stream::poll_fn(move |cx| receiver.poll_recv(cx)).map(io::Result::Ok)),
    )
}

async fn chunks_are_shared_and_sent_without_delay(way: Way) {
    let (data, (sender, body)) = (noise(4, 5000), channel());
    sender.send(data.clone()).unwrap();
    let server = Memory::new(move |earlier, mut request| {
        let data = data.clone();
        async move {
            assert_eq!(
                request.frame().await.unwrap()?.into_data().unwrap().as_ptr(),
                data.as_ptr()
            );
            reply([503, 200][earlier])
        }
    });
    assert_eq!(
        Client::over(server, way, exact()).status(request(Method::PUT, URL, body)).await,
        200
    );
}

async fn a_body_declared_too_large_is_not_recorded(way: Way) {
    let server = Memory::new(|_, mut request| async move {
        request.frame().await.map_or(reply(400), |_| reply(503))
    });
    let (client, mut request) =
        (Client::over(server, way, exact()), upload(URL, &noise(5, 2 * MIB), 10_000));
    request.headers_mut().insert("content-length", (2 * MIB).into());
    assert_eq!(
        (client.status(request).await, client.give_ups()),
        (503, vec![StopReason::BodyNotReplayable])
    );
}

async fn a_streamed_post_follows_the_idempotency_rules(way: Way) {
    let server = Memory::new(|earlier, request| async move {
        assert_eq!(request.into_body().collect().await?.to_bytes(), "order");
        reply([429, 503][earlier])
    });
    let (client, body) = (
        Client::over(server, way, exact()),
        Body::wrap_stream(stream::iter([io::Result::Ok("order")])),
    );
    assert_eq!(
        (client.status(request(Method::POST, URL, body)).await, client.give_ups()),
        (503, vec![StopReason::NotIdempotent])
    );
}

/// Yields the body, or `None` if it failed.
type Reader = tokio::task::JoinHandle<Option<Bytes>>;

/// Answers at once and reads the body on another task, as hyper does.
fn early_replier(statuses: &'static [u16]) -> (Memory, Arc<Mutex<Vec<Reader>>>) {
    let readers = Arc::<Mutex<Vec<_>>>::default();
    let log = Arc::clone(&readers);
    let server = Memory::new(move |earlier, request| {
        log.lock().unwrap().push(tokio::spawn(async {
            Some(request.into_body().collect().await.ok()?.to_bytes())
        }));
        async move {
            tokio::time::sleep(ms(1)).await;
            reply(statuses[earlier])
        }
    });
    (server, readers)
}

async fn the_abandoned_attempt_fails_and_takes_nothing(way: Way) {
    let ((server, readers), (sender, body)) = (early_replier(&[503, 200]), channel());
    sender.send("one ".into()).unwrap();
    Client::over(server, way, exact()).status(request(Method::PUT, URL, body)).await;
    let [abandoned, retry] = std::mem::take(&mut *readers.lock().unwrap()).try_into().unwrap();
    assert_eq!(abandoned.await.unwrap(), None);
    sender.send("two".into()).unwrap();
    drop(sender);
    assert_eq!(retry.await.unwrap().unwrap(), "one two");
}

async fn the_last_attempt_goes_on_after_its_response(way: Way) {
    let ((server, readers), (sender, body)) = (early_replier(&[503]), channel());
    sender.send("past the cap, ".into()).unwrap();
    assert_eq!(
        Client::over(server, way, exact().max_replay_bytes(4))
            .status(request(Method::PUT, URL, body))
            .await,
        503
    );
    sender.send("and on".into()).unwrap();
    drop(sender);
    let reader = readers.lock().unwrap().remove(0);
    assert_eq!(reader.await.unwrap().unwrap(), "past the cap, and on");
}

fn retrying(network: Network<'_>) -> ClientWithMiddleware {
    ClientBuilder::new(network.reqwest().build().unwrap())
        .with(RetryMiddleware::new(quick().build().unwrap()))
        .build()
}

#[tokio::test]
async fn a_multipart_form_is_replayed_with_its_length() {
    for network in NETWORKS {
        let (server, received) = refusing_once();
        retrying(network)
            .put(server.url())
            .multipart(Form::new().text("name", "ada"))
            .send()
            .await
            .unwrap();
        let (form, heads) = (received.lock().unwrap()[0].0.clone(), server.heads());
        assert!(
            heads[0] == heads[1]
                && heads[1].contains(&format!("\"content-length\": \"{}\"", form.len()))
        );
        assert!(String::from_utf8_lossy(&form).contains("ada"));
    }
}

#[tokio::test]
async fn a_file_of_any_size_is_sent_again() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for (network, size) in
        NETWORKS.into_iter().flat_map(|network| [0, 3 * MIB].map(|size| (network, size)))
    {
        let (data, (server, received)) = (
            noise(6, size),
            receiver(ClosedPort::new(), vec![(usize::MAX, Some(503)), (1000, Some(503))]),
        );
        std::fs::write(&file, &data).unwrap();
        let request = retrying(network).post(server.url()).idempotent().file(&file).await.unwrap();
        assert_eq!(request.send().await.unwrap().status(), 200);
        assert!(*received.lock().unwrap() == [(data, None)]);
        assert!(server.heads()[2].contains(&format!("\"content-length\": \"{size}\"")));
    }
}

#[tokio::test]
async fn a_file_needs_no_middleware_but_must_be_regular() {
    let (directory, (server, received)) =
        (tempfile::tempdir().unwrap(), receiver(ClosedPort::new(), Vec::new()));
    let (client, path) = (
        ClientWithMiddleware::from(Network::default().reqwest().build().unwrap()),
        directory.path().join("a"),
    );
    assert_eq!(client.put(server.url()).file(&path).await.unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(
        client.put(server.url()).file(&directory).await.unwrap_err().kind(),
        ErrorKind::InvalidInput
    );
    std::fs::write(&path, "text").unwrap();
    client.put(server.url()).file(&path).await.unwrap().send().await.unwrap();
    assert_eq!(received.lock().unwrap()[0].0, "text");
}

#[tokio::test]
async fn a_factory_makes_each_form_with_its_own_boundary() {
    let (server, received) = refusing_once();
    let request = retrying(Network::default()).put(server.url()).header("x-tag", "kept");
    let request = request.body_from(|request| async {
        Ok(request.multipart(Form::new().text("text", "x".repeat(2 * MIB))))
    });
    assert_eq!(request.await.unwrap().send().await.unwrap().status(), 200);
    let form = String::from_utf8(received.lock().unwrap()[0].0.to_vec()).unwrap();
    let (boundary, heads) = (&form.lines().next().unwrap()[2..], server.heads());
    assert!(
        !heads[0].contains(boundary) && heads[1].contains(boundary) && heads[1].contains("kept")
    );
    assert_eq!(heads[1].matches("content-type").count(), 1);
}

#[tokio::test]
async fn a_factory_that_fails_ends_the_call() {
    let ((server, _), made) = (refusing_once(), AtomicUsize::new(0));
    let request = retrying(Network::default()).put(server.url()).body_from(move |request| {
        std::future::ready(if made.fetch_add(1, SeqCst) == 0 {
            Ok(request.body("one"))
        } else {
            Err(ErrorKind::TimedOut.into())
        })
    });
    let (result, report) = request.await.unwrap().send_with_report().await;
    assert!(result.unwrap_err().is_body());
    assert_eq!((server.heads().len(), report.stop_reason()), (1, StopReason::BodyNotReplayable));
}

#[tokio::test]
async fn a_factory_serves_only_the_request_that_has_its_body() {
    let bodies: [fn() -> Body; 2] =
        [|| "private".into(), || Body::wrap_stream(stream::iter([io::Result::Ok("private")]))];
    for body in bodies {
        let (client, (server, received)) = (
            retrying(Network::default()),
            receiver(ClosedPort::new(), vec![(usize::MAX, Some(503))]),
        );
        let make = || {
            client
                .put(server.url())
                .body_from(move |request| async move { Ok(request.body(body())) })
        };
        let streamed = || Body::wrap_stream(stream::iter([io::Result::Ok("other")]));
        make().await.unwrap().body(streamed()).send().await.unwrap();
        assert_eq!(received.lock().unwrap()[0].0, "other");

        // As an earlier middleware does when it fetches a token.
        let (mut upload, (tokens, received)) = (make().await.unwrap(), refusing_once());
        let side_request = client.put(tokens.url()).body(streamed()).build().unwrap();
        client.execute_with_extensions(side_request, upload.extensions()).await.unwrap();
        assert_eq!(received.lock().unwrap()[0].0, "other");
    }
}
