//! Sends a batch of POSTs to a chaotic server, and compares each outcome with the server's ledger.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};

use futures_util::future::try_join_all;
use http::StatusCode;
use http_backoff::{RetryPolicyBuilder, StopReason};
use tower::{BoxError, ServiceExt};

use super::client::{Payload, Post, Resolver, Setup};
use super::server::{Answer, Chaos, Entry, Fate, Progress, hash, id_in};
use crate::support::{find, noise};

pub const PLAIN_429: Fate = (Progress::Read, Answer::Status(429));

pub struct Trial {
    pub seed: u64,
    pub setup: Setup,
    pub policy: RetryPolicyBuilder,
    pub fates: Vec<Fate>,
    pub refuses_connections: bool,
    pub payloads: &'static [Payload],
    pub posts: u64,
    pub tasks: usize,
}

#[derive(Debug)]
#[expect(dead_code, reason = "a failing test prints every field")]
pub struct Call {
    seed: u64,
    setup: Setup,
    id: u64,
    pub payload: Payload,
    pub outcome: Result<StatusCode, BoxError>,
    gave_up: Option<StopReason>,
    pub entry: Entry,
}

impl Trial {
    pub async fn run(self) -> Vec<Call> {
        let Self { seed, setup, payloads, posts, tasks, .. } = self;
        let (chaos, server) = Chaos::start(seed, self.fates);
        let mut addresses = vec![server.address; 3];
        addresses.extend(self.refuses_connections.then(|| chaos.closed_port.address()));

        let give_ups = Arc::new(Mutex::new(HashMap::new()));
        let log = Arc::clone(&give_ups);
        let policy = self.policy.on_give_up(move |attempt, report| {
            log.lock().unwrap().insert(id_in(&attempt.uri().unwrap()), report.stop_reason());
        });
        let client = setup.client(policy.build().unwrap(), Resolver::new(seed, addresses));

        let workers = (0..tasks as u64).map(|first| {
            let client = client.clone();
            tokio::spawn(async move {
                let mut outcomes = Vec::new();
                for id in (first..posts).step_by(tasks) {
                    let post = draw_post(seed, id, payloads);
                    outcomes.push((id, post.payload, client.clone().oneshot(post).await));
                }
                outcomes
            })
        });
        let outcomes = try_join_all(workers).await.unwrap().into_iter().flatten();
        let calls = outcomes.map(|(id, payload, outcome)| {
            let gave_up = give_ups.lock().unwrap().remove(&id);
            Call { seed, setup, id, payload, outcome, gave_up, entry: chaos.entry(id) }
        });
        calls.collect()
    }
}

fn draw_post(seed: u64, id: u64, payloads: &[Payload]) -> Post {
    let mut random = fastrand::Rng::with_seed(hash((seed, id)));
    let payload = *random.choice(payloads).unwrap();
    // Most bodies are small, and a few outgrow h2's initial window.
    let longest = 1 << random.u32(1..=17);
    let length = if payload == Payload::Bodiless { 0 } else { random.usize(1..longest) };
    Post { id, payload, bytes: noise(random.u64(..), length) }
}

impl Call {
    /// The promise that this call broke, if any.
    pub fn fault(&self) -> Option<&'static str> {
        if self.entry.runs > 1 {
            Some("ran twice")
        } else if self.entry.ran_with_a_wrong_body {
            Some("ran with a wrong body")
        } else if self.succeeded() && self.entry.runs == 0 {
            Some("succeeded without running")
        } else if self.gave_up == Some(StopReason::NotIdempotent) && self.was_only_turned_away() {
            Some("false alarm")
        } else {
            None
        }
    }

    pub fn succeeded(&self) -> bool {
        self.outcome.as_ref().is_ok_and(StatusCode::is_success)
    }

    fn was_only_turned_away(&self) -> bool {
        let ended_so = match &self.outcome {
            Ok(status) => *status == StatusCode::TOO_MANY_REQUESTS,
            Err(error) => find::<io::Error>(error.as_ref())
                .is_some_and(|error| error.kind() == io::ErrorKind::ConnectionRefused),
        };
        ended_so && self.entry.fates.iter().all(|fate| *fate == PLAIN_429)
    }
}
