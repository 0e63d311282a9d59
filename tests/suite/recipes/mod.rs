//! The manual's recipes, against mocks of the APIs that they are for.

mod cloud;
mod github;
mod mirror;
mod openai;
mod slow_tail;
mod stripe;

use http_backoff::RetryPolicyBuilder;

use crate::support::*;

#[test]
fn the_manual_shows_the_code_that_is_tested() {
    for code in [
        include_str!("cloud.rs"),
        include_str!("github.rs"),
        include_str!("mirror.rs"),
        include_str!("openai.rs"),
        include_str!("slow_tail.rs"),
        include_str!("stripe.rs"),
    ] {
        assert!(include_str!("../../../docs/recipes.md").contains(code), "{code}");
        assert!(code.lines().count() <= 15, "{code}");
    }
}

type Headers = &'static [(&'static str, &'static str)];

/// Sends a POST to a server that answers so once, and then with 200. Gives the status, the body and
/// the seconds that it took.
async fn after(
    policy: RetryPolicyBuilder,
    first: (u16, Headers, &'static str),
    keyed: bool,
) -> (u16, String, u64) {
    let server = Memory::new(move |earlier, _| async move {
        if earlier == 0 {
            Ok(reply_with(first.0, first.1)?.map(|_| first.2.into()))
        } else {
            reply(200)
        }
    });
    let mut request = post(URL);
    request.headers_mut().extend(keyed.then(|| ("idempotency-key".parse().unwrap(), 1.into()))
        as Option<(http::HeaderName, _)>);
    let (status, body) = Client::over(server.clone(), Way::Middleware, policy).text(request).await;
    (status, body, server.clock() / 1000)
}

#[tokio::test(start_paused = true)]
async fn openai() {
    let spent = r#"{"error":{"code":"insufficient_quota"}}"#;
    assert_eq!(after(openai::openai(), (429, &[], spent), false).await, (429, spent.into(), 0));
    let limited = r#"{"error":{"code":"rate_limit_exceeded"}}"#;
    assert_eq!(after(openai::openai(), (429, &[], limited), false).await.0, 200);
}

#[tokio::test(start_paused = true)]
async fn github() {
    let spent = &[
        ("x-ratelimit-remaining", "0"),
        ("x-ratelimit-reset", "1799109600"),
        ("date", "Tue, 05 Jan 2027 00:00:00 GMT"),
    ];
    let (status, _, seconds) = after(github::github(), (403, spent, ""), false).await;
    assert!(status == 200 && (2400..=2402).contains(&seconds), "{seconds}");
    assert_eq!(after(github::github(), (403, &[("retry-after", "60")], ""), false).await.0, 200);
    assert_eq!(after(github::github(), (403, &[], "forbidden"), false).await.0, 403);
}

#[tokio::test(start_paused = true)]
async fn aws_or_google() {
    for (status, body, last) in [
        (400, r#"{"__type":"ThrottlingException"}"#, 200),
        (503, "<Error><Code>SlowDown</Code></Error>", 200),
        (403, r#"{"error":{"errors":[{"reason":"userRateLimitExceeded"}]}}"#, 200),
        (400, r#"{"__type":"ValidationException"}"#, 400),
    ] {
        assert_eq!(after(cloud::aws_or_google(), (status, &[], body), false).await.0, last);
    }
}

#[tokio::test(start_paused = true)]
async fn stripe() {
    let (yes, no) = (&[("stripe-should-retry", "true")], &[("stripe-should-retry", "false")]);
    assert_eq!(after(stripe::stripe(), (409, yes, ""), true).await.0, 200);
    assert_eq!(after(stripe::stripe(), (409, yes, ""), false).await.0, 409);
    assert_eq!(after(stripe::stripe(), (500, no, ""), true).await.0, 500);
}

#[tokio::test]
async fn mirror() {
    let (down, up) = (ClosedPort::new(), Server::scripted([Act::status(200)]));
    let client = Network::default().reqwest().build().unwrap();
    assert_eq!(mirror::fetch(&client, [&down.url(), &up.url()]).await.unwrap(), "200");
}

#[tokio::test(start_paused = true)]
async fn slow_tail() {
    let server = Memory::new(|earlier, _| async move {
        tokio::time::sleep(ms([5000, 20][earlier])).await;
        reply(200)
    });
    Client::over(server.clone(), Way::Middleware, slow_tail::cut_slow_tail(ms(100)))
        .status(get(URL))
        .await;
    assert!(server.clock() <= 130);
}
