//! A write that was redirected has run, whatever becomes of the next hop.

use std::sync::Mutex;

use http::{Extensions, Method};
use http_backoff::{RetryLayer, RetryMiddleware, RetryRequestExt, StopReason};
use reqwest_middleware::{ClientBuilder, Middleware, Next};
use tower::{Layer, ServiceExt, service_fn};

use crate::support::*;

scenarios!(real clock, every way:
    a_write_redirected_to_a_closed_port_runs_once,
    a_post_redirected_to_a_429_runs_once,
    a_redirected_get_is_retried,
    a_plain_write_is_resent_after_a_429,
);
scenarios!(real clock, reqwest ways: a_redirect_loop_is_permanent, a_307_is_still_followed_with_its_body);

/// With and without each part that could carry a witness.
pub fn writes(url: &str) -> Vec<http::Request<reqwest::Body>> {
    let mut writes = Vec::new();
    for method in [Method::POST, Method::PATCH] {
        for (body, header) in
            [("", None), ("order", None), ("order", Some("content-type")), ("", Some("x-tag"))]
        {
            let mut write = request(method.clone(), url, body);
            write.headers_mut().extend(
                header.map(|name| {
                    (name.parse::<http::HeaderName>().unwrap(), "a/b".parse().unwrap())
                }),
            );
            writes.push(write);
        }
    }
    writes
}

async fn a_write_redirected_to_a_closed_port_runs_once(way: Way) {
    let closed = ClosedPort::new();
    for status in [301, 302, 303] {
        let (server, client) =
            (Server::scripted([Act::redirect(status, &closed.url())]), Client::new(way, quick()));
        for (earlier, write) in writes(&server.url()).into_iter().enumerate() {
            let result = client.send(write).await;
            assert!(result.is_err() || result.is_ok_and(|response| response.status() == status));
            assert_eq!(server.heads().len(), earlier + 1, "{status}: {:?}", server.heads().last());
        }
    }
}

async fn a_post_redirected_to_a_429_runs_once(way: Way) {
    for network in [Network::default(), Network::H2] {
        for location in ["/", "/receipt"] {
            let server = Server::http(move |_, request| async move {
                if request.method() == Method::GET {
                    reply(429)
                } else {
                    reply_with(303, &[("location", location)])
                }
            });
            let client = Client::on(network, way, quick());
            for write in writes(&server.url()) {
                assert_eq!(client.status(write).await, 429);
            }
            assert_eq!(
                (server.heads().len(), client.give_ups()),
                (16, vec![StopReason::NotIdempotent; 8])
            );
        }
    }
}

async fn a_redirected_get_is_retried(way: Way) {
    let server = Server::scripted([Act::redirect(303, "/"), Act::status(429), Act::status(200)]);
    assert_eq!(Client::new(way, quick()).status(get(&server.url())).await, 200);
}

async fn a_plain_write_is_resent_after_a_429(way: Way) {
    for network in [Network::default(), Network::H2] {
        let server = Server::http(|earlier, _| async move { reply([429, 429, 200][earlier % 3]) });
        let client = Client::on(network, way, quick());
        for write in writes(&server.url()) {
            assert_eq!(client.status(write).await, 200);
        }
        assert!(server.heads().chunks(3).all(|sends| sends[0] == sends[2]));
    }
}

async fn a_redirect_loop_is_permanent(way: Way) {
    let server = Server::scripted([Act::redirect(302, "/")]);
    assert!(Client::new(way, quick()).send(get(&server.url())).await.is_err());
    assert_eq!(server.heads().len(), 11);
}

async fn a_307_is_still_followed_with_its_body(way: Way) {
    let server = Server::scripted([Act::redirect(307, "/new"), Act::status(200)]);
    assert_eq!(Client::new(way, quick()).status(post(&server.url())).await, 200);
    assert!(
        server.heads()[1].starts_with("POST /new")
            && server.heads()[1].contains("content-length: 5")
    );
}

#[tokio::test]
async fn an_inner_middleware_that_keeps_a_clone_hides_nothing() {
    #[derive(Default)]
    struct Keeper(Mutex<Vec<reqwest::Request>>);
    #[async_trait::async_trait]
    impl Middleware for Keeper {
        async fn handle(
            &self,
            request: reqwest::Request,
            extensions: &mut Extensions,
            next: Next<'_>,
        ) -> reqwest_middleware::Result<reqwest::Response> {
            self.0.lock().unwrap().extend(request.try_clone());
            next.run(request, extensions).await
        }
    }
    let retries = RetryMiddleware::new(quick().build().unwrap());
    let client = ClientBuilder::new(Network::default().reqwest().build().unwrap())
        .with(retries)
        .with(Keeper::default())
        .build();
    let server = Server::scripted([Act::status(429), Act::redirect(303, "/"), Act::status(429)]);
    let (_, report) = client.post(server.url()).json(&[1]).send_with_report().await;
    assert_eq!(server.methods(), ["POST", "POST", "GET"]);
    assert_eq!(report.stop_reason(), StopReason::NotIdempotent);
}

#[tokio::test]
async fn a_redirect_is_seen_through_a_buffer_or_another_task() {
    let client = Network::default().reqwest().build().unwrap();
    let server = Server::http(|_, request| async move {
        if request.method() == Method::GET {
            reply(429)
        } else {
            reply_with(303, &[("location", "/")])
        }
    });
    let layer = RetryLayer::new(quick().build().unwrap());
    let write = || client.post(server.url()).body("order").build().unwrap();

    layer.layer(tower::buffer::Buffer::new(client.clone(), 4)).oneshot(write()).await.unwrap();
    let spawning = service_fn(|request| {
        let task = tokio::spawn(client.execute(request));
        async { task.await.unwrap() }
    });
    layer.layer(spawning).oneshot(write()).await.unwrap();
    assert_eq!(server.methods(), ["POST", "GET", "POST", "GET"]);
}

#[tokio::test]
async fn a_redirect_that_is_followed_by_hand_shows_in_the_url() {
    let client =
        Network::default().reqwest().redirect(reqwest::redirect::Policy::none()).build().unwrap();
    let server = Server::scripted([Act::redirect(303, "/receipt"), Act::status(429)]);
    let following = service_fn(async |request: reqwest::Request| {
        client.execute(request.try_clone().unwrap()).await?;
        client.get(request.url().join("receipt").unwrap()).send().await
    });
    let write = client.post(server.url()).build().unwrap();
    RetryLayer::new(quick().build().unwrap()).layer(following).oneshot(write).await.unwrap();
    assert_eq!(server.methods(), ["POST", "GET"]);
}
