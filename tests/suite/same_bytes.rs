//! A retry sends the same bytes and headers, or is not sent.

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use bytes::Bytes;
use http::{Extensions, Method, Request};
use http_backoff::{RetryLayer, RetryMiddleware, RetryRequestExt};
use http_body::{Frame, SizeHint};
use http_body_util::{BodyExt, Either, Empty, Full};
use reqwest::Body;
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware, Middleware, Next};
use tower::{BoxError, Layer, ServiceExt, service_fn};

use crate::support::*;

/// How many attempts a request with this body gets from a server that always answers 502.
async fn attempts<B: Clone>(layer: RetryLayer, method: Method, body: B) -> u32 {
    let down = service_fn(|_| async { reply(502) });
    let request = Request::builder().method(method).body(body).unwrap();
    let response = layer.layer(down).oneshot(request).await.unwrap();
    response.extensions().get::<http_backoff::Report>().unwrap().attempts()
}

#[tokio::test(start_paused = true)]
async fn only_clones_of_plain_bytes_are_trusted() {
    #[derive(Clone)]
    struct SharedSource(#[expect(dead_code)] Arc<Mutex<Vec<u8>>>);
    let (layer, shared) = (RetryLayer::default, || SharedSource(Arc::default()));
    let plain = [
        attempts(layer(), Method::PUT, ()).await,
        attempts(layer(), Method::PUT, "text").await,
        attempts(layer(), Method::PUT, b"array").await,
        attempts(layer(), Method::PUT, Some(vec![1_u8])).await,
        attempts(layer(), Method::PUT, String::new()).await,
        attempts(layer(), Method::PUT, Either::<Full<Bytes>, Empty<Bytes>>::Right(Empty::new()))
            .await,
        attempts(layer(), Method::GET, shared()).await,
        attempts(layer().trusting_clone(), Method::PUT, shared()).await,
    ];
    assert_eq!(plain, [6; 8]);
    assert_eq!(attempts(layer(), Method::PUT, shared()).await, 1);
    assert_eq!(attempts(layer(), Method::DELETE, shared()).await, 1);
    assert_eq!(attempts(layer(), Method::PUT, Arc::new(Mutex::new(vec![1_u8]))).await, 1);
}

/// A cipher that keeps the length, and says so or not.
struct Inverted(Body, bool);

impl http_body::Body for Inverted {
    type Data = Bytes;
    type Error = reqwest::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<reqwest::Result<Frame<Bytes>>>> {
        let invert = |data: Bytes| data.iter().map(|byte| !byte).collect();
        Pin::new(&mut self.0).poll_frame(cx).map_ok(|frame| frame.map_data(invert))
    }

    fn size_hint(&self) -> SizeHint {
        if self.1 { self.0.size_hint() } else { SizeHint::new() }
    }
}

struct Encrypt(bool);

#[async_trait::async_trait]
impl Middleware for Encrypt {
    async fn handle(
        &self,
        mut request: reqwest::Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> reqwest_middleware::Result<reqwest::Response> {
        *request.body_mut() =
            request.body_mut().take().map(|body| Body::wrap(Inverted(body, self.0)));
        next.run(request, extensions).await
    }
}

/// Answers 503 and then 200, and keeps each body.
fn receiver(port: ClosedPort) -> (Server, Arc<Mutex<Vec<Bytes>>>) {
    let bodies = Arc::<Mutex<Vec<_>>>::default();
    let log = Arc::clone(&bodies);
    let server = Server::http_on(port, move |earlier, request| {
        let log = Arc::clone(&log);
        async move {
            let body = request.into_body().collect().await?.to_bytes();
            log.lock().unwrap().push(body);
            reply(if earlier == 0 { 503 } else { 200 })
        }
    });
    (server, bodies)
}

fn client(
    before: Option<Encrypt>,
    policy: http_backoff::RetryPolicyBuilder,
) -> ClientWithMiddleware {
    let builder = ClientBuilder::new(Network::default().reqwest().build().unwrap());
    let builder = before.into_iter().fold(builder, ClientBuilder::with);
    builder.with(RetryMiddleware::new(policy.build().unwrap())).build()
}

#[tokio::test]
async fn a_file_that_earlier_middleware_wrapped_is_never_sent_plain() -> Result<(), BoxError> {
    let file = tempfile::NamedTempFile::new()?;
    for (size, keeps_size, sends) in [(1000, false, 2), (1000, true, 1), (2 << 20, false, 1)] {
        std::fs::write(&file, vec![0; size])?;
        // The first attempt is refused, which shows nothing about the body.
        let (port, refused) = (ClosedPort::new(), Arc::new(tokio::sync::Notify::new()));
        let signal = Arc::clone(&refused);
        let policy = quick().max_retries(12).on_retry(move |_, _| signal.notify_one());
        let upload = client(Some(Encrypt(keeps_size)), policy).put(port.url()).file(&file).await?;
        let call = tokio::spawn(upload.send());
        refused.notified().await;
        let (_server, bodies) = receiver(port);
        call.await??;
        assert!(*bodies.lock().unwrap() == vec![vec![255; size]; sends], "{size} {keeps_size}");
    }
    Ok(())
}

#[tokio::test]
async fn a_file_that_has_changed_is_not_sent_again() -> Result<(), BoxError> {
    let (file, (server, bodies)) = (tempfile::NamedTempFile::new()?, receiver(ClosedPort::new()));
    std::fs::write(&file, "one")?;
    let path = file.path().to_owned();
    let policy = quick().on_retry(move |_, _| std::fs::write(&path, "another").unwrap());
    let result = client(None, policy).put(server.url()).file(&file).await?.send().await;
    assert!(result.unwrap_err().is_body() && *bodies.lock().unwrap() == ["one"]);
    Ok(())
}

#[tokio::test]
async fn headers_set_after_a_factory_are_the_same_on_each_attempt() -> Result<(), BoxError> {
    let (server, _) = receiver(ClosedPort::new());
    let request = client(None, quick()).put(server.url()).body_from(|request| async {
        Ok(request.header("content-type", "a/factory").header("x-tag", "factory").body("text"))
    });
    let replacement =
        http::HeaderMap::from_iter([(http::header::CONTENT_TYPE, "a/caller".parse()?)]);
    request.await?.headers(replacement).header("x-tag", "caller").send().await?;
    let heads = server.heads();
    assert!(heads[0] == heads[1] && heads[1].contains("a/caller"), "{heads:?}");
    Ok(())
}

#[tokio::test]
async fn a_wrapped_stream_that_has_yielded_nothing_is_not_made_again() -> Result<(), BoxError> {
    let server = Server::http(|earlier, request| async move {
        if earlier == 0 {
            reply(503)
        } else {
            Ok(http::Response::new(request.collect().await?.to_bytes().into()))
        }
    });
    let request =
        client(Some(Encrypt(true)), quick()).put(server.url()).body_from(|request| async {
            let late = async {
                tokio::time::sleep(ms(300)).await;
                Ok::<_, BoxError>(vec![0])
            };
            Ok(request.body(Body::wrap_stream(futures_util::stream::once(late))))
        });
    // On a slow machine the chunk can beat the 503, which then is the answer.
    let response = request.await?.send().await?;
    assert!(response.status() == 503 || response.bytes().await? == [255][..]);
    Ok(())
}
