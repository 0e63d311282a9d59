//! Writes under seeded faults on real sockets: none runs twice or with a wrong body, and none is
//! given up on when it was only turned away.
//!
//! A seed fixes each request and its fates, but not the timing. For the long runs, use
//! `cargo test --test suite chaos -- --ignored`.

mod client;
mod server;
mod trial;

use std::collections::HashSet;
use std::ops::Range;

use futures_util::future::join_all;
use h2::Reason;

use crate::support::{Way, ms, quick, secs};
use client::{Payload, Setup, Stack};
use server::{Answer, Fate, Location, Progress};
use trial::{Call, PLAIN_429, Trial};

const WAYS: [Way; 4] = [Way::Middleware, Way::ReqwestLayer, Way::HttpLayer, Way::StreamingLayer];
const SERVED: Fate = (Progress::Ran, Answer::Status(200));
const SERVED_LAST: Fate = (Progress::Ran, Answer::StatusAndGoAway(200));

#[tokio::test]
async fn mixed_faults_on_one_thread() {
    mixed_faults(0..1).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn mixed_faults_on_many_threads() {
    mixed_faults(1..2).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn constant_graceful_shutdowns() {
    graceful_shutdowns(2_000).await;
}

#[tokio::test]
#[ignore = "takes minutes"]
async fn long_mixed_faults_on_one_thread() {
    mixed_faults(100..150).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
#[ignore = "takes minutes"]
async fn long_mixed_faults_on_many_threads() {
    mixed_faults(200..250).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
#[ignore = "takes minutes"]
async fn long_constant_graceful_shutdowns() {
    graceful_shutdowns(200_000).await;
}

async fn mixed_faults(seeds: Range<u64>) {
    let mut resent = HashSet::new();
    for (seed, way) in seeds.flat_map(|seed| WAYS.map(|way| (seed, way))) {
        let payloads: &[_] = match way {
            Way::HttpLayer => &[Payload::Bodiless, Payload::InMemory],
            _ => &[Payload::Bodiless, Payload::InMemory, Payload::Streamed],
        };
        let mut calls = Vec::new();
        for (h2, reqwest_retries) in [(false, false), (true, false), (false, true), (true, true)] {
            if reqwest_retries && !way.is_reqwest() {
                continue;
            }
            let trials = Stack::EACH.map(|stack| Trial {
                seed: server::hash((seed, way as u8, stack as u8, h2, reqwest_retries)),
                setup: Setup { way, stack, h2, reqwest_retries },
                policy: quick().no_budget().attempt_timeout(ms(200)).deadline(secs(2)),
                // reqwest's own retries resend after a GOAWAY, which can repeat a write.
                fates: mixed_fates(!reqwest_retries),
                refuses_connections: true,
                payloads,
                posts: 24,
                tasks: 4,
            });
            calls.extend(join_all(trials.map(Trial::run)).await.into_iter().flatten());
        }
        assert_no_fault(&calls);
        let was_resent = |call: &&Call| call.entry.runs == 1 && call.entry.fates[0] == PLAIN_429;
        resent.extend(calls.iter().filter(was_resent).map(|call| call.payload));
    }
    assert_eq!(resent.len(), 3, "only {resent:?} POSTs were ever resent");
}

fn mixed_fates(goes_away: bool) -> Vec<Fate> {
    use Answer::*;
    use Progress::*;

    let mut fates = [[SERVED; 16], [PLAIN_429; 16]].concat();
    fates.extend([
        (Head, Status(429)),
        (Head, Status(429)),
        (Head, Status(503)),
        (Ran, Status(500)),
        (RanOnHead, Status(503)),
        (Head, ResetStream(Reason::REFUSED_STREAM)),
        (Read, ResetStream(Reason::REFUSED_STREAM)),
        (Ran, ResetStream(Reason::INTERNAL_ERROR)),
        (Head, ResetConnection),
        (Ran, ResetConnection),
        (Ran, Stall),
    ]);
    for location in [Location::SameUrl, Location::OtherUrl, Location::Closed] {
        let redirects = [(Ran, 302), (Ran, 303), (RanOnHead, 303), (Read, 307)];
        fates.extend(redirects.map(|(progress, status)| (progress, Redirect(status, location))));
    }
    if goes_away {
        fates.extend([SERVED_LAST, (Read, StatusAndGoAway(429))].repeat(3));
    }
    fates
}

/// hyper can report a GOAWAY as the failure of a request whose headers it has already sent. A
/// request with no body is complete by then, so the server may run it.
async fn graceful_shutdowns(posts: u64) {
    for way in [Way::Middleware, Way::HttpLayer] {
        let trial = Trial {
            seed: 0,
            setup: Setup { way, stack: Stack::Bare, h2: true, reqwest_retries: false },
            policy: quick().no_budget().deadline(secs(10)),
            fates: vec![SERVED, SERVED, SERVED, SERVED_LAST],
            refuses_connections: false,
            payloads: &[Payload::Bodiless],
            posts,
            tasks: 16,
        };
        let calls = trial.run().await;
        let succeeded = calls.iter().filter(|call| call.succeeded()).count();
        println!("{way:?}: {succeeded} of {posts} POSTs succeeded");
        assert_no_fault(&calls);
        assert!(succeeded > calls.len() / 10, "too few POSTs got through to show anything");
    }
}

fn assert_no_fault(calls: &[Call]) {
    let faults: Vec<_> =
        calls.iter().filter_map(|call| Some(format!("{}: {call:?}", call.fault()?))).collect();
    let first = faults[..faults.len().min(10)].join("\n");
    assert!(faults.is_empty(), "{} of {} calls went wrong:\n{first}", faults.len(), calls.len());
}
