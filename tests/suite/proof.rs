//! Only proof lets a write be resent, however the code inside the retries sends it.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use futures_util::future::{BoxFuture, FutureExt};
use http::{Method, Request};
use http_backoff::{NotIdempotent, Report, RetryLayer, RetryRequestExt, StopReason};
use http_body_util::BodyExt;
use reqwest::Body;
use tower::{BoxError, Layer, ServiceExt, service_fn};

use crate::redirects::writes;
use crate::support::*;

scenarios!(paused clock, every way: text_and_bare_io_errors_prove_nothing, early_data_is_left_to_its_sender);
scenarios!(paused clock, ways with extensions: a_put_can_opt_out);
scenarios!(real clock, every way: a_report_says_whether_a_write_may_have_been_applied);

async fn text_and_bare_io_errors_prove_nothing(way: Way) {
    let errors: [fn() -> BoxError; 7] = [
        || "dns error".into(),
        || "tcp connect error".into(),
        || "client error (Canceled)".into(),
        || "tonic::transport::Error(Transport, ConnectError(".into(),
        || "HTTP status client error (429 Too Many Requests) for url (http://localhost/)".into(),
        || io::Error::from(ErrorKind::ConnectionRefused).into(),
        || {
            anyhow::Error::new(io::Error::from(ErrorKind::ConnectionRefused))
                .context("dns error")
                .into()
        },
    ];
    for error in errors {
        let server = Memory::new(move |_, _| async move { Err(error()) });
        assert!(Client::over(server.clone(), way, exact()).send(post(URL)).await.is_err());
        assert_eq!(server.count(), 1, "{}", error());
    }
}

async fn early_data_is_left_to_its_sender(way: Way) {
    for mut request in [get(URL), post(URL)] {
        request.headers_mut().insert("early-data", 1.into());
        let server = Memory::statuses(&[425, 200]);
        assert_eq!(Client::over(server, way, exact()).status(request).await, 425);
    }
}

async fn a_put_can_opt_out(way: Way) {
    let server = Memory::statuses(&[429, 503, 200]);
    let mut append = request(Method::PUT, URL, "line");
    append.extensions_mut().insert(NotIdempotent);
    let client = Client::over(server.clone(), way, exact().retry_non_idempotent(true));
    assert_eq!((client.status(append).await, server.count()), (503, 2));
}

async fn a_report_says_whether_a_write_may_have_been_applied(way: Way) {
    for (script, applied) in [
        (vec![Act::status(429)], false),
        (vec![Act::Reset, Act::status(429)], true),
        (vec![Act::redirect(303, "/"), Act::status(429)], true),
        (vec![Act::status(429), Act::status(200)], true),
    ] {
        let server = Server::scripted(script.clone());
        let response =
            Client::new(way, quick()).send(request(Method::PUT, &server.url(), "a")).await;
        let report = *response.unwrap().extensions().get::<Report>().unwrap();
        assert_eq!(report.may_have_been_applied(), applied, "{script:?}");
    }
}

#[tokio::test]
async fn a_crash_and_then_refusals_differ_from_refusals_alone() {
    let client = Inner::client(|client, request| client.execute(request).boxed(), false);
    let (closed, crashing) =
        (ClosedPort::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("http://{}/", crashing.local_addr().unwrap());
    std::thread::spawn(move || io::Read::read(&mut crashing.accept().unwrap().0, &mut [0; 999]));
    for (url, applied) in [(closed.url(), false), (url, true)] {
        let (_, report) = client.put(url).body("a").send_with_report().await;
        assert_eq!((report.attempts(), report.may_have_been_applied()), (6, applied));
    }
}

type Send =
    fn(reqwest::Client, reqwest::Request) -> BoxFuture<'static, reqwest::Result<reqwest::Response>>;

/// Middleware after the retries that sends the request in a way of its own.
struct Inner(reqwest::Client, Send);

impl Inner {
    fn client(send: Send, h2: bool) -> reqwest_middleware::ClientWithMiddleware {
        let client = Network { h2, trusts: None }.reqwest().build().unwrap();
        reqwest_middleware::ClientBuilder::new(client.clone())
            .with(http_backoff::RetryMiddleware::new(quick().build().unwrap()))
            .with(Self(client, send))
            .build()
    }
}

#[async_trait::async_trait]
impl reqwest_middleware::Middleware for Inner {
    async fn handle(
        &self,
        request: reqwest::Request,
        _: &mut http::Extensions,
        _: reqwest_middleware::Next<'_>,
    ) -> reqwest_middleware::Result<reqwest::Response> {
        Ok((self.1)(self.0.clone(), request).await?)
    }
}

/// Sends each kind of write to a server that applies it and then leads to a refusal.
async fn assert_applied_once<F>(h2: bool, label: &str, send: impl Fn(Request<Body>) -> F)
where
    F: Future,
{
    let closed = ClosedPort::new();
    for location in ["/".to_owned(), "/receipt".to_owned(), closed.url()] {
        for kind in 0..writes(URL).len() {
            let next = location.clone();
            let server = Server::http(move |_, request| {
                let next = next.clone();
                async move {
                    let is_read = request.method() == Method::GET;
                    if is_read { reply(429) } else { reply_with(303, &[("location", &next)]) }
                }
            });
            send(writes(&server.url()).remove(kind)).await;
            let applied = server.methods().iter().filter(|method| **method != "GET").count();
            assert_eq!(applied, 1, "{label}, h2 {h2}, write {kind}, to {location}");
        }
    }
}

const HIDING: [(&str, Send); 6] = [
    ("spawned", |client, request| {
        tokio::spawn(client.execute(request)).map(Result::unwrap).boxed()
    }),
    ("spawned lazily", |client, request| {
        tokio::spawn(async move { client.execute(request).await }).map(Result::unwrap).boxed()
    }),
    ("spawned, with a clone", |client, request| {
        async move { tokio::spawn(client.execute(request.try_clone().unwrap())).await.unwrap() }
            .boxed()
    }),
    ("spawned lazily, with a clone", |client, request| {
        let copy = request.try_clone().unwrap();
        async move {
            let _kept = request;
            tokio::spawn(async move { client.execute(copy).await }).await.unwrap()
        }
        .boxed()
    }),
    ("shared", |client, request| {
        let shared =
            client.execute(request).map(|it| Arc::new(std::sync::Mutex::new(Some(it)))).shared();
        shared.map(|result| result.lock().unwrap().take().unwrap()).boxed()
    }),
    ("followed by a request of its own", |client, request| {
        async move {
            let url = request.url().clone();
            client.execute(request).await?;
            client.get(url).send().await
        }
        .boxed()
    }),
];

async fn reqwest_hides_no_redirect() {
    for ((label, send), h2) in HIDING.into_iter().flat_map(|way| [(way, false), (way, true)]) {
        let middleware = Inner::client(send, h2);
        assert_applied_once(h2, label, |write| middleware.execute(write.try_into().unwrap())).await;

        let client = Network { h2, trusts: None }.reqwest().build().unwrap();
        let layer = RetryLayer::new(quick().build().unwrap());
        let service = layer.layer(service_fn(|request| send(client.clone(), request)));
        assert_applied_once(h2, label, |write| {
            service.clone().oneshot(reqwest::Request::try_from(write).unwrap())
        })
        .await;
    }
}

#[tokio::test]
async fn reqwest_hides_no_redirect_on_one_thread() {
    reqwest_hides_no_redirect().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn reqwest_hides_no_redirect_on_many_threads() {
    reqwest_hides_no_redirect().await;
}

/// Follows a redirect at once, with a new request and no yield.
async fn follow_by_hand(
    h2: bool,
    request: Request<Body>,
) -> Result<http::Response<Body>, BoxError> {
    let client = hyper_util::client::legacy::Client::builder(hyper_util::rt::TokioExecutor::new())
        .http2_only(h2)
        .build_http();
    let base: reqwest::Url = request.uri().to_string().parse()?;
    let location = client.request(request).await?.headers()["location"].to_str()?.to_owned();
    Ok(client.request(get(base.join(&location)?.as_str())).await?.map(Body::wrap))
}

#[tokio::test]
async fn a_hyper_client_hides_no_redirect() {
    for (way, h2) in [Way::HttpLayer, Way::StreamingLayer]
        .into_iter()
        .flat_map(|way| [(way, false), (way, true)])
    {
        let by_hand =
            Client::over(service_fn(move |request| follow_by_hand(h2, request)), way, quick());
        assert_applied_once(h2, "by hand", |write| by_hand.send(write)).await;

        let spawn = move |request| tokio::spawn(follow_by_hand(h2, request)).map(Result::unwrap);
        let spawned = Client::over(service_fn(spawn), way, quick());
        assert_applied_once(h2, "by hand, spawned", |write| spawned.send(write)).await;

        let reqwest = Network { h2, trusts: None }.reqwest().build().unwrap();
        let convert = move |request: Request<Body>| {
            let sending = reqwest.execute(request.try_into().unwrap());
            async { Ok::<_, BoxError>(sending.await?.into()) }
        };
        let converted = Client::over(service_fn(convert), way, quick());
        assert_applied_once(h2, "on reqwest", |write| converted.send(write)).await;
    }
}

#[tokio::test]
async fn harmless_middleware_costs_a_post_no_retry() {
    let harmless: [Send; 3] = [
        |client, mut request| {
            request.url_mut().set_query(Some("api_key=1"));
            client.execute(request).boxed()
        },
        |client, request| {
            async move {
                tokio::task::yield_now().await;
                client.execute(request).await
            }
            .boxed()
        },
        |client, mut request| {
            *request.body_mut() = Some("compressed".into());
            client.execute(request).boxed()
        },
    ];
    for (index, send) in harmless.into_iter().enumerate() {
        let (client, closed) = (Inner::client(send, false), ClosedPort::new());
        let server = Server::scripted([Act::status(429), Act::status(200)]);
        for (url, reason) in
            [(server.url(), StopReason::Success), (closed.url(), StopReason::RetriesExhausted)]
        {
            let (_, report) = client.post(url).json(&[1]).send_with_report().await;
            assert_eq!(report.stop_reason(), reason, "{index}");
        }
    }
}

#[tokio::test]
async fn a_body_that_middleware_adds_arrives_whole() {
    let add: Send = |client, mut request| {
        *request.body_mut() = Some("signature".into());
        client.execute(request).boxed()
    };
    let echo = Server::http(|_, request| async {
        Ok(http::Response::new(request.into_body().collect().await?.to_bytes().into()))
    });
    let response = Inner::client(add, false).post(echo.url()).send().await.unwrap();
    assert_eq!(response.text().await.unwrap(), "signature");
}
