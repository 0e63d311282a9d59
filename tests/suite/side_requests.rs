//! A request's choices, writes and failures are its own, and not those of a side request.

use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use futures_util::FutureExt;
use http::Extensions;
use http_backoff::{
    Decision, Idempotent, Marked, Reconnect, RetryMiddleware, RetryPolicy, RetryRequestExt,
    StopReason,
};
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware, Middleware, Next};
use tower::{BoxError, service_fn};

use crate::support::*;

scenarios!(paused clock, every way:
    one_refusal_excuses_no_other_write,
    a_key_does_not_let_run_repeat_a_write,
    a_token_post_costs_a_get_no_retry,
    a_failure_that_was_handled_does_not_stop_run,
    an_inner_hint_binds_every_loop_around_it,
);

fn cut() -> Result<(), BoxError> {
    Err(io::Error::from(ErrorKind::UnexpectedEof).into())
}

async fn one_refusal_excuses_no_other_write(way: Way) {
    let refusing = Memory::new(|_, request| async move {
        tokio::time::sleep(ms(10)).await;
        drop(request);
        reply(429)
    });
    let outside =
        Client::over(refusing, way, exact().max_retries(0)).send(post(URL)).map(drop).shared();
    assert!(futures_util::poll!(outside.clone()).is_pending());
    let server = Memory::statuses(&[200]);
    let client = Client::over(server.clone(), way, exact());
    let operation = || async {
        outside.clone().await;
        client.send(post(URL)).await?;
        cut()
    };
    let error = RetryPolicy::default().run(operation).await.unwrap_err();
    assert_eq!((server.count(), error.report().stop_reason()), (1, StopReason::NotIdempotent));
}

async fn a_key_does_not_let_run_repeat_a_write(way: Way) {
    let server = Memory::statuses(&[200]);
    let client = Client::over(server.clone(), way, exact());
    let operation = || async {
        let mut charge = post(URL);
        charge.headers_mut().insert("idempotency-key", server.count().into());
        client.send(charge).await?;
        cut()
    };
    assert!(RetryPolicy::default().run(operation).await.is_err() && server.count() == 1);
}

async fn a_token_post_costs_a_get_no_retry(way: Way) {
    let (tokens, api) =
        (Client::over(Memory::statuses(&[200]), way, exact()), Memory::statuses(&[503, 200]));
    let inner = api.clone();
    let with_auth = service_fn(move |request| {
        let (token, api) = (tokens.send(post("http://localhost/token")), inner.clone());
        async {
            token.await?;
            tower::ServiceExt::oneshot(api, request).await
        }
    });
    let client = Client::over(with_auth, way, exact());
    assert_eq!(client.status(get(URL)).await, 200);
    let operation = || client.send(get(URL)).map(|_| cut());
    assert_eq!(RetryPolicy::default().run(operation).await.unwrap_err().report().attempts(), 6);
}

async fn a_failure_that_was_handled_does_not_stop_run(way: Way) {
    let lost = Memory::new(|_, _| async { Err(cut().unwrap_err()) });
    let mirror = Client::over(Memory::statuses(&[200]), way, exact());
    for (first, mirror) in [(lost, Some(&mirror)), (Memory::statuses(&[503]), None)] {
        let (first, tries) =
            (Client::over(first, way, exact().max_retries(1)), AtomicUsize::new(0));
        let operation = || async {
            let _ = first.send(get(URL)).await;
            if let Some(mirror) = mirror {
                mirror.send(get(URL)).await?;
            }
            if tries.fetch_add(1, SeqCst) == 0 { cut() } else { Ok(()) }
        };
        RetryPolicy::default().run(operation).await.unwrap();
    }
}

async fn an_inner_hint_binds_every_loop_around_it(way: Way) {
    for reconnects in [false, true] {
        let server = Memory::new(|earlier, _| async move {
            reply_with([429, 200][earlier], &[("retry-after", "45")])
        });
        let inner =
            if reconnects { exact().max_retry_after(secs(1)) } else { exact().max_retries(0) };
        let (client, policy) = (Client::over(server.clone(), way, inner), exact().build().unwrap());
        let operation = || async {
            if client.status(get(URL)).await == 200 {
                Ok(())
            } else {
                Err(Marked::transient("busy"))
            }
        };
        if reconnects {
            Reconnect::new(policy).connect(operation).await.unwrap();
        } else {
            policy.run(operation).await.unwrap();
        }
        assert_eq!(server.arrivals(), [0, 45_000]);
    }
}

/// Sends a POST of its own down the chain, with the call's extensions, before and after the call.
struct Auditor(String);

#[async_trait::async_trait]
impl Middleware for Auditor {
    async fn handle(
        &self,
        request: reqwest::Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> reqwest_middleware::Result<reqwest::Response> {
        let side = || reqwest::Request::new(http::Method::POST, self.0.parse().unwrap());
        next.clone().run(side(), extensions).await?;
        let result = next.clone().run(request, extensions).await;
        next.run(side(), extensions).await?;
        result
    }
}

/// With the servers for its side requests and for its calls, which both always answer 500.
fn audited_client() -> (ClientWithMiddleware, Server, Server) {
    let (side, api) = (Server::scripted([Act::status(500)]), Server::scripted([Act::status(500)]));
    let client = ClientBuilder::new(Network::default().reqwest().build().unwrap())
        .with(Auditor(side.url()))
        .with(RetryMiddleware::new(quick().build().unwrap()))
        .build();
    (client, side, api)
}

#[tokio::test]
async fn a_side_request_inherits_no_choice_and_signs_no_report() {
    let reckless = quick().retry_non_idempotent(true).build().unwrap();
    for by_policy in [false, true] {
        let (client, side, api) = audited_client();
        let request = client.post(api.url());
        let request =
            if by_policy { request.retry_policy(reckless.clone()) } else { request.idempotent() };
        let (_, report) = request.send_with_report().await;
        assert_eq!((side.heads().len(), api.heads().len(), report.attempts()), (2, 6, 6));
    }
}

#[tokio::test]
async fn nothing_in_the_shared_extensions_lets_a_write_run_again() {
    let policies = [
        quick().retry_non_idempotent(true),
        quick().idempotent_if(|_, _, _| true),
        quick().rule(|_| Decision::Rejected { after: None }),
    ];
    for policy in policies.map(|policy| policy.build().ok()).into_iter().chain([None]) {
        let (client, side, api) = audited_client();
        let request = match policy {
            Some(policy) => client.get(api.url()).with_extension(policy),
            None => client.get(api.url()).with_extension(Idempotent),
        };
        request.send().await.unwrap();
        assert_eq!((side.heads().len(), api.heads().len()), (2, 6));
    }
}

#[tokio::test]
async fn choices_keep_a_builders_error_and_can_outlive_build() {
    let client = ClientBuilder::new(Network::default().reqwest().build().unwrap())
        .with(RetryMiddleware::new(quick().build().unwrap()))
        .build();
    let invalid = || client.post(URL).header("bad name", "1");
    let errors = [invalid().send().await, invalid().idempotent().send().await];
    let [plain, chosen] = errors.map(|result| format!("{:?}", result.unwrap_err()));
    assert_eq!(plain, chosen);

    let server = Server::scripted([Act::status(500)]);
    let mut builder = client.post(server.url()).idempotent();
    let mut extensions = builder.extensions().clone();
    client.execute_with_extensions(builder.build().unwrap(), &mut extensions).await.unwrap();
    client.put(server.url()).not_idempotent().send().await.unwrap();
    assert_eq!(server.heads().len(), 7);
}
