//! Reconnect loops.

use std::future::{pending, ready};

use http_backoff::{Marked, Reconnect, RetryPolicyBuilder, StopReason};
use tokio::time::{Instant, sleep, timeout};

use crate::support::*;

fn chat() -> RetryPolicyBuilder {
    exact().initial_delay(secs(2)).max_delay(secs(30))
}

fn looping(policy: RetryPolicyBuilder) -> Reconnect {
    Reconnect::new(policy.build().unwrap())
}

/// Seconds that `work` took.
async fn timed<T, E: std::fmt::Debug>(work: impl Future<Output = Result<T, E>>) -> u64 {
    let started = Instant::now();
    work.await.unwrap();
    started.elapsed().as_secs()
}

#[tokio::test(start_paused = true)]
async fn a_chat_client_tries_at_once_and_never_stops() {
    let (started, mut tries) = (Instant::now(), Vec::new());
    let connect = || {
        tries.push(started.elapsed().as_secs());
        ready(if tries.len() < 1000 { Err("down") } else { Ok(()) })
    };
    looping(chat()).connect(connect).await.unwrap();
    assert_eq!(tries[..8], [0, 2, 6, 14, 30, 60, 90, 120]);
    assert_eq!(tries[999] - tries[998], 30);
}

#[tokio::test(start_paused = true)]
async fn a_limit_applies_to_each_outage_and_returns_the_last_error() {
    for (policy, tries, reason) in [
        (chat().deadline(secs(20)), 4, StopReason::Deadline),
        (chat().max_retries(2), 3, StopReason::RetriesExhausted),
    ] {
        let mut reconnect = looping(policy);
        for _ in 0..2 {
            let mut count = 0;
            let connect = || {
                count += 1;
                ready(Err::<(), _>(format!("try {count}")))
            };
            let error = reconnect.connect(connect).await.unwrap_err();
            assert_eq!(
                (error.report().stop_reason(), error.into_last_error()),
                (reason, Some(format!("try {tries}")))
            );
            assert_eq!(timed(reconnect.connect(|| ready(Ok::<_, &str>(())))).await, 0);
            sleep(secs(3600)).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_hung_connect_is_cut_and_tried_again() {
    let mut reconnect = looping(chat().attempt_timeout(secs(5)).deadline(secs(18)));
    let error = reconnect.connect(pending::<Result<(), String>>).await.unwrap_err();
    assert!(error.is_timeout() && error.last_error().is_none());
    assert_eq!((error.report().attempts(), error.report().elapsed()), (3, secs(18)));
}

#[tokio::test(start_paused = true)]
async fn an_mqtt_device_waits_after_each_disconnect() {
    let mut reconnect = looping(exact().initial_delay(secs(1)).max_delay(secs(64)));
    for _ in 0..2 {
        reconnect.connected();
        sleep(secs(3600)).await;
        for wait in [1, 2, 4, 8, 16, 32, 64, 64, 64] {
            assert_eq!(timed(reconnect.disconnected("lost")).await, wait);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_peer_that_accepts_and_drops_cannot_cause_a_spin() {
    let (mut connecting, mut reporting) =
        (looping(chat()).stable_after(secs(60)), looping(chat()).stable_after(secs(60)));
    for (wait, uptime) in [(0, 0), (2, 0), (4, 59), (8, 60), (0, 0), (2, 0)] {
        assert_eq!(timed(connecting.connect(|| ready(Ok::<_, &str>(())))).await, wait);
        sleep(secs(uptime)).await;
    }
    for (uptime, wait) in [(0, 2), (0, 4), (59, 8), (60, 2)] {
        reporting.connected();
        sleep(secs(uptime)).await;
        assert_eq!(timed(reporting.disconnected("dropped")).await, wait);
    }
}

#[tokio::test(start_paused = true)]
async fn both_styles_together_wait_once() {
    let mut reconnect = looping(chat().attempt_timeout(secs(2)));
    assert_eq!(timed(reconnect.disconnected("lost")).await, 2);
    sleep(secs(5)).await;
    let slow = || async {
        sleep(secs(1)).await;
        Ok::<_, &str>(())
    };
    assert_eq!(timed(reconnect.connect(slow)).await, 1);
}

#[tokio::test(start_paused = true)]
async fn bad_credentials_stop_the_loop() {
    let mut reconnect = looping(chat());
    let connecting = reconnect
        .connect(|| ready(Err::<(), _>(Marked::permanent("bad password"))))
        .await
        .unwrap_err();
    let reporting = reconnect.disconnected(Marked::permanent("bad password")).await.unwrap_err();
    for error in [connecting, reporting] {
        assert_eq!(
            (error.report().attempts(), error.report().stop_reason()),
            (1, StopReason::Permanent)
        );
        assert_eq!(error.last_error().unwrap().to_string(), "bad password");
    }
}

#[tokio::test(start_paused = true)]
async fn shutdown_cancels_a_wait_and_keeps_the_schedule() {
    let task = tokio::spawn(async {
        let mut reconnect = looping(chat());
        assert!(
            timeout(
                secs(3),
                reconnect.connect(|| ready(Err::<(), tower::BoxError>("down".into())))
            )
            .await
            .is_err()
        );
        timed(reconnect.disconnected("down")).await
    });
    assert_eq!(task.await.unwrap(), 8);
}

#[tokio::test(start_paused = true)]
async fn a_loop_outlasts_the_calls_inside_it() {
    let client = Client::over(Memory::statuses(&[503, 503, 200]), Way::Middleware, exact());
    let log_in =
        || async { if client.status(post(URL)).await == 200 { Ok(()) } else { Err("no token") } };
    assert_eq!(timed(looping(chat()).connect(log_in)).await, 6);
}

#[tokio::test(start_paused = true)]
async fn time_spent_connected_is_not_part_of_an_outage() {
    let mut reconnect = looping(chat().deadline(secs(5)));
    for wait in [0, 2] {
        assert_eq!(timed(reconnect.connect(|| ready(Ok::<_, &str>(())))).await, wait);
        sleep(secs(8)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_is_cancelled_again_and_again_causes_no_spin() {
    let (mut reconnect, mut tries) = (looping(chat()), 0);
    for _ in 0..1000 {
        let connect = || {
            tries += 1;
            ready(Err::<(), _>("down"))
        };
        assert!(timeout(ms(10), reconnect.connect(connect)).await.is_err());
    }
    assert_eq!(tries, 3);
}

#[tokio::test(start_paused = true)]
async fn a_long_hint_ends_the_loop_only_past_a_limit_that_was_set() {
    let busy = || Marked::retry_after("busy", secs(600));
    assert_eq!(timed(looping(chat()).disconnected(busy())).await, 600);
    assert!(looping(chat().max_retry_after(secs(60))).disconnected(busy()).await.is_err());
}

#[tokio::test]
async fn only_a_certificate_that_is_not_valid_yet_is_waited_out() {
    for (years, attempts) in [(3999..4000, 3), (1975..2001, 1)] {
        let identity = Identity::valid_in("localhost", years);
        let acceptor = identity.acceptor.clone();
        let server = Server::raw(move |_, stream| {
            let accepting = acceptor.accept(stream);
            async { serve_http(accepting.await?, |_| async { reply(200) }).await }
        });
        let client = Network { trusts: Some(&identity), h2: false }.reqwest().build().unwrap();
        let mut reconnect = looping(quick().max_retries(2));
        let error = reconnect.connect(|| client.get(server.https_url()).send()).await.unwrap_err();
        assert_eq!(error.report().attempts(), attempts);
    }
}
