//! A refusal of another request, which code inside the retries returns, is no proof for ours.

use futures_util::future::{BoxFuture, FutureExt};
use http::{Request, Response};
use http_backoff::{RetryLayer, StopReason};
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use reqwest::Body;
use tower::buffer::Buffer;
use tower::load_shed::error::Overloaded;
use tower::{BoxError, Layer, ServiceExt, service_fn};

use crate::redirects::writes;
use crate::support::*;

type Hyper = legacy::Client<HttpConnector, Body>;
type Outcome = Result<Response<Body>, BoxError>;
/// Sends the write in a request of its own, and then ends with the future that it is given.
type Relay = fn(Hyper, Request<Body>, BoxFuture<'static, Outcome>) -> BoxFuture<'static, Outcome>;

fn hyper(h2: bool) -> Hyper {
    legacy::Client::builder(TokioExecutor::new()).http2_only(h2).build_http()
}

fn plain(h2: bool) -> AnyService {
    AnyService::new(hyper(h2).map_response(|it| it.map(Body::wrap)).map_err(BoxError::from))
}

const RELAYS: [(&str, Relay); 6] = [
    ("keeps the parts", |hyper, write, then| {
        Box::pin(async move {
            let (parts, body) = write.into_parts();
            hyper.request(Request::post(&parts.uri).body(body)?).await?;
            then.await
        })
    }),
    ("moves the URI out of the parts", |hyper, write, then| {
        Box::pin(async move {
            let (parts, body) = write.into_parts();
            hyper.request(Request::post(parts.uri).body(body)?).await?;
            then.await
        })
    }),
    ("keeps the request, unread", |hyper, write, then| {
        Box::pin(async move {
            hyper.request(post(&write.uri().to_string())).await?;
            then.await
        })
    }),
    ("keeps the request, and spawns the send", |hyper, write, then| {
        Box::pin(async move {
            tokio::spawn(hyper.request(Request::post(write.uri()).body("a".into())?)).await??;
            then.await
        })
    }),
    ("drops the request, unread", |hyper, write, then| {
        let sending = hyper.request(post(&write.uri().to_string()));
        sending.then(|_| then).boxed()
    }),
    ("sends the request itself", |hyper, write, then| hyper.request(write).then(|_| then).boxed()),
];

async fn a_write_that_is_followed_by_a_refusal_runs_once() {
    let (closed, busy) = (ClosedPort::new(), Server::http(|_, _| async { reply(429) }));
    let ways = [Way::HttpLayer, Way::StreamingLayer, Way::Middleware, Way::ReqwestLayer];
    let refusers = [Some(closed.url()), Some(busy.url()), None];
    for (way, h2) in ways.into_iter().flat_map(|way| [(way, false), (way, true)]) {
        for ((label, relay), refuser) in
            RELAYS.into_iter().flat_map(|relay| refusers.clone().map(|url| (relay, url)))
        {
            let server = Server::http(|_, _| async { reply(200) });
            let label = format!("{way:?}, h2 {h2}, then {refuser:?}: {label}");
            let (hyper, other) = (hyper(h2), plain(h2));
            let inner = service_fn(move |write| {
                let refusal = match &refuser {
                    Some(url) => other.clone().oneshot(get(url)).boxed(),
                    None => Box::pin(async { Err(Overloaded::new().into()) }),
                };
                relay(hyper.clone(), write, refusal)
            });
            let client = Client::over(inner, way, quick().no_budget());
            for (earlier, write) in writes(&server.url()).into_iter().enumerate() {
                assert!(!client.send(write).await.is_ok_and(|it| it.status() != 429));
                assert_eq!(server.heads().len(), earlier + 1, "{label}");
            }
        }
    }
}

#[tokio::test]
async fn a_write_that_is_followed_by_a_refusal_runs_once_on_one_thread() {
    a_write_that_is_followed_by_a_refusal_runs_once().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_write_that_is_followed_by_a_refusal_runs_once_on_many_threads() {
    a_write_that_is_followed_by_a_refusal_runs_once().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_write_that_is_itself_refused_is_resent_through_ordinary_stacks() {
    let closed = ClosedPort::new();
    let ways = [Way::HttpLayer, Way::StreamingLayer];
    for (way, h2) in ways.into_iter().flat_map(|way| [(way, false), (way, true)]) {
        let direct = plain(h2);
        let inner = direct.clone();
        let after_a_token = service_fn(move |write| {
            tokio::time::sleep(ms(1)).then({
                let inner = inner.clone();
                |()| inner.oneshot(write)
            })
        });
        let readdressed = direct.clone().map_request(|mut write: Request<Body>| {
            *write.uri_mut() = format!("{}v2", write.uri()).parse().unwrap();
            write
        });
        let inner = readdressed.clone();
        let readdressed_later = service_fn(move |write| inner.clone().oneshot(write));
        let stacks = [
            Client::over(readdressed_later, way, quick().no_budget()),
            Client::over(Buffer::new(direct.clone(), 4), way, quick().no_budget()),
            Client::over(direct, way, quick().no_budget()),
            Client::over(after_a_token, way, quick().no_budget()),
            Client::over(readdressed, way, quick().no_budget()),
        ];
        for (index, client) in stacks.iter().enumerate() {
            for write in writes(&closed.url()) {
                assert!(client.send(write).await.is_err());
            }
            assert_eq!(client.give_ups(), [StopReason::RetriesExhausted; 8], "{way:?} {index}");
        }
    }
}

#[tokio::test]
async fn a_write_straight_to_hyper_is_resent_only_after_its_own_refusal() {
    let layer = || RetryLayer::new(quick().build().unwrap());
    let once = RetryLayer::new(http_backoff::RetryPolicy::never());
    for h2 in [false, true] {
        let hyper = legacy::Client::builder(TokioExecutor::new()).http2_only(h2).build_http();
        for (statuses, sends) in [([429, 200], 2), ([500, 200], 1), ([303, 200], 1)] {
            for is_nested in [false, true] {
                let server =
                    Server::http(move |earlier, _| async move { reply(statuses[earlier]) });
                let write = Request::post(server.url()).body("order".to_owned()).unwrap();
                let response = if is_nested {
                    layer().layer(once.layer(hyper.clone())).oneshot(write).await
                } else {
                    layer().layer(hyper.clone()).oneshot(write).await
                };
                assert_eq!(response.unwrap().status(), statuses[sends - 1]);
                assert_eq!(server.heads().len(), sends);
            }
        }
    }
}

#[tokio::test]
async fn a_watched_write_keeps_its_target() {
    let server = Server::scripted([Act::status(200)]);
    let client = Client::over(plain(false), Way::HttpLayer, quick());
    let base = server.url().trim_end_matches('/').to_owned();
    for target in ["", "/", "?a=1", "/a/../b%2F?", "/é?q={a}", "//a#part"] {
        let url = format!("{base}{target}");
        hyper(false).request(post(&url)).await.unwrap();
        client.send(post(&url)).await.unwrap();
    }
    assert!(server.heads().chunks(2).all(|sends| sends[0] == sends[1]), "{:?}", server.heads());
}

#[tokio::test]
async fn a_write_and_a_refused_read_of_its_url_run_once_on_one_thread() {
    a_write_and_a_refused_read_of_its_url_run_once().await;
}

/// On a warm connection to a quick server, either exchange can fit into one poll.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_write_and_a_refused_read_of_its_url_run_once_on_many_threads() {
    a_write_and_a_refused_read_of_its_url_run_once().await;
}

async fn a_write_and_a_refused_read_of_its_url_run_once() {
    for (h2, keeps_clone) in [(false, false), (false, true), (true, false), (true, true)] {
        let server = Server::http(|_, request| async move {
            reply(if request.method() == "GET" { 429 } else { 200 })
        });
        let client = Network { h2, trusts: None }.reqwest().build().unwrap();
        let on_reqwest = service_fn(async |write: reqwest::Request| {
            let (url, _kept) = (write.url().clone(), keeps_clone.then(|| write.try_clone()));
            client.execute(write).await?;
            client.get(url).send().await
        });
        let on_reqwest = RetryLayer::new(quick().no_budget().build().unwrap()).layer(on_reqwest);
        let hyper = plain(h2);
        let on_hyper = service_fn(move |write: Request<Body>| {
            let (hyper, uri) = (hyper.clone(), write.uri().clone());
            async move {
                hyper.clone().oneshot(write).await?;
                hyper.oneshot(get(&uri.to_string())).await
            }
        });
        let on_hyper = Client::over(on_hyper, Way::HttpLayer, quick().no_budget());
        for (first, second) in
            (0..40).flat_map(|_| writes(&server.url()).into_iter().zip(writes(&server.url())))
        {
            on_reqwest.clone().oneshot(reqwest::Request::try_from(first).unwrap()).await.unwrap();
            on_hyper.send(second).await.unwrap();
        }
        assert_eq!(server.heads().len(), 40 * 8 * 4, "h2 {h2}, keeps a clone {keeps_clone}");
    }
}

#[tokio::test]
async fn a_response_that_names_no_socket_is_judged_like_any_other() {
    let unnamed = plain(false).map_response(|mut response: Response<Body>| {
        response.extensions_mut().clear();
        response
    });
    let server = Server::http(|earlier, _| async move { reply([429, 200, 200, 429][earlier % 4]) });
    let client = Client::over(unnamed.clone(), Way::HttpLayer, quick());
    assert_eq!(client.status(post(&server.url())).await, 200);

    let url = server.url();
    let then_reads = service_fn(move |write| {
        let read = unnamed.clone().oneshot(get(&url));
        unnamed.clone().oneshot(write).then(|_| read)
    });
    let client = Client::over(then_reads, Way::HttpLayer, quick());
    assert_eq!(client.status(post(&server.url())).await, 429);
    assert_eq!(server.methods(), ["POST", "POST", "POST", "GET"]);
}
