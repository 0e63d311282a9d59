//! What a retry sends, and the choices for a single reqwest request.

use std::sync::{Arc, Mutex};

use http::{Extensions, HeaderValue, Method, Version};
use http_backoff::{ResendCount, RetryMiddleware, RetryPolicy, RetryRequestExt, StopReason};
use http_body_util::BodyExt;
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware, Middleware, Next};

use crate::support::*;

scenarios!(paused clock, every way: a_retry_is_the_same_request);
scenarios!(paused clock, ways with extensions: inner_services_can_read_the_resend_count);

async fn a_retry_is_the_same_request(way: Way) {
    let describe = |parts: &http::request::Parts| {
        let headers: Vec<_> = parts
            .headers
            .iter()
            .map(|(name, value)| (name, value.as_bytes(), value.is_sensitive()))
            .collect();
        format!(
            "{} {} {:?} {headers:?} {:?}",
            parts.method,
            parts.uri,
            parts.version,
            parts.extensions.get::<u8>()
        )
    };
    let mut random = fastrand::Rng::with_seed(4);
    for (method, extra_headers) in [(Method::PUT, 0), (Method::POST, 3), (Method::PUT, 200)] {
        let (mut parts, body) = request(method, "http://localhost/a?b=c", "payload").into_parts();
        parts.version = Version::HTTP_2;
        parts.extensions.insert(7_u8);
        for name in ["cookie", "content-type", "x-a", "cookie"]
            .into_iter()
            .map(str::to_owned)
            .chain((0..extra_headers).map(|n| format!("x-{}", n % 70)))
        {
            let length = random.usize(..100_000) >> random.u32(..20);
            let mut value = HeaderValue::from_bytes(&vec![random.u8(128..); length]).unwrap();
            value.set_sensitive(random.bool());
            parts.headers.append(name.parse::<http::HeaderName>().unwrap(), value);
        }
        let expected = describe(&parts);
        let server = Memory::new(move |earlier, request| {
            let (parts, body) = request.into_parts();
            assert!(describe(&parts) == expected, "attempt {earlier} differs");
            async move {
                assert_eq!(body.collect().await?.to_bytes(), "payload");
                reply([429, 429, 200][earlier])
            }
        });
        assert_eq!(
            Client::over(server, way, exact()).status(http::Request::from_parts(parts, body)).await,
            200
        );
    }
}

async fn inner_services_can_read_the_resend_count(way: Way) {
    let server = Memory::new(|earlier, request| async move {
        assert_eq!(
            request.extensions().get(),
            [None, Some(&ResendCount(1)), Some(&ResendCount(2))][earlier]
        );
        reply([503, 503, 200][earlier])
    });
    assert_eq!(Client::over(server, way, exact()).status(get(URL)).await, 200);
}

fn bare() -> ClientBuilder {
    ClientBuilder::new(Network::default().reqwest().build().unwrap())
}

fn retrying() -> ClientWithMiddleware {
    bare().with(RetryMiddleware::new(quick().build().unwrap())).build()
}

#[tokio::test]
async fn an_inner_middleware_signs_a_clean_copy_each_time() {
    struct Signer(Mutex<Vec<Option<std::time::Duration>>>);
    #[async_trait::async_trait]
    impl Middleware for Signer {
        async fn handle(
            &self,
            mut request: reqwest::Request,
            extensions: &mut Extensions,
            next: Next<'_>,
        ) -> reqwest_middleware::Result<reqwest::Response> {
            self.0.lock().unwrap().push(request.timeout().copied());
            *extensions.get_mut::<u32>().unwrap() += 1;
            request.headers_mut().append("signature", HeaderValue::from_static("signed"));
            next.run(request, extensions).await
        }
    }
    let (server, signer) = (
        Server::scripted([Act::status(503), Act::Hang, Act::status(200)]),
        Arc::new(Signer(Mutex::default())),
    );
    let policy = quick().attempt_timeout(secs(1)).build().unwrap();
    let client = bare().with(RetryMiddleware::new(policy)).with_arc(signer.clone()).build();
    let mut extensions = Extensions::new();
    extensions.insert(0_u32);
    client
        .execute_with_extensions(
            client.get(server.url()).timeout(secs(9)).build().unwrap(),
            &mut extensions,
        )
        .await
        .unwrap();

    assert!(server.heads().iter().all(|head| head.matches("signed").count() == 1));
    assert_eq!(*signer.0.lock().unwrap(), [Some(secs(9)); 3]);
    assert_eq!((extensions.get(), extensions.len()), (Some(&3_u32), 1));
}

#[tokio::test]
async fn the_last_choice_on_a_request_wins() {
    let (server, client) = (Server::scripted([Act::status(503)]), retrying());
    let twice = quick().max_retries(1).build().unwrap();
    for (request, attempts) in [
        (client.get(server.url()).no_retry(), 1),
        (client.get(server.url()).retry_policy(RetryPolicy::never()), 1),
        (client.get(server.url()).retry_policy(twice.clone()).no_retry(), 1),
        (client.get(server.url()).no_retry().retry_policy(twice), 2),
        (client.post(server.url()).idempotent(), 6),
    ] {
        let before = server.heads().len();
        assert_eq!(request.send_with_report().await.1.attempts(), attempts);
        assert_eq!(server.heads().len() - before, attempts as usize);
    }
}

#[tokio::test]
async fn every_call_can_give_a_report() {
    let (server, closed) = (Server::scripted([Act::status(200)]), ClosedPort::new());
    for (request, succeeds, attempts, reason) in [
        (retrying().get(server.url()), true, 1, StopReason::Success),
        (retrying().get(closed.url()), false, 6, StopReason::RetriesExhausted),
        (retrying().get("not a url"), false, 0, StopReason::Permanent),
        (bare().build().get(server.url()), true, 1, StopReason::NoMiddleware),
        (bare().build().get(closed.url()), false, 1, StopReason::NoMiddleware),
    ] {
        let (result, report) = tokio::spawn(request.send_with_report()).await.unwrap();
        assert_eq!(
            (result.is_ok(), report.attempts(), report.stop_reason()),
            (succeeds, attempts, reason)
        );
    }
}
