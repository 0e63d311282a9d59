//! Sends work through a client to a limited origin, and measures what came of it.

use std::sync::Arc;

use http_backoff::Jitter;

use super::server::{Api, Latency, Quirk, Server};
use super::simulation::clients::{Contender, Settings};
use super::simulation::figures::{mean, percentile};
use super::simulation::simulate;
use super::simulation::traffic::Traffic;

/// How long steady traffic goes on. A batch goes on until it is done.
const STEADY_SECONDS: f64 = 60.0;
const SETTINGS: Settings =
    Settings { attempt_timeout: None, jitter: Jitter::Equal, peer_retries: 5 };

#[derive(Clone, Copy, Debug)]
pub struct Scenario {
    pub api: Api,
    pub latency: Latency,
    pub traffic: Traffic,
}

#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    pub percent_lost: f64,
    pub refusals_per_call: f64,
    /// The time until the last admission, over the least in which the limit admits as many calls.
    /// NaN when about half of the calls or more were lost, since giving up is a way to be quick.
    pub time_over_least: f64,
    /// The mean length of the calls saved in the second half of steady traffic, after any slow start.
    pub settled_call_ms: f64,
}

impl Outcome {
    /// That percentile of the loss, of the refusals, and of the times that are comparable.
    pub fn percentile(percent: usize, outcomes: &[Self]) -> [f64; 3] {
        let of = |figure: fn(&Self) -> f64| {
            percentile(percent, outcomes.iter().map(figure).filter(|value| !value.is_nan()))
        };
        [of(|it| it.percent_lost), of(|it| it.refusals_per_call), of(|it| it.time_over_least)]
    }
}

impl Scenario {
    pub fn run(self, contender: Contender, seed: u64) -> Outcome {
        let (size, until) = match self.traffic {
            Traffic::Batch { calls, .. } => (calls as f64, f64::INFINITY),
            _ => (f64::INFINITY, STEADY_SECONDS),
        };
        let clients = if let Some(Quirk::SharedBy(clients)) = self.api.quirk { clients } else { 1 };
        simulate(seed, async |clock, mut random| {
            let server = Arc::new(Server::new(self.api, self.latency, size, clock, random.fork()));
            let clients: Vec<_> =
                (0..clients).map(|_| contender.client(&server, SETTINGS)).collect();
            let calls = self.traffic.send(&clients, until, clock, random).await;

            let percent_lost = 100.0 * mean(calls.iter().map(|call| f64::from(!call.succeeded)));
            let (tally, least) = (server.tally(), server.least_time());
            let is_comparable = percent_lost <= 45.0 && least > 0.0;
            let settled = calls.iter().filter(|call| call.succeeded && call.began > until / 2.0);
            Outcome {
                percent_lost,
                refusals_per_call: tally.refused / calls.len() as f64,
                time_over_least: if is_comparable {
                    tally.last_admission / least
                } else {
                    f64::NAN
                },
                settled_call_ms: 1e3 * mean(settled.map(|call| call.ended - call.began)),
            }
        })
    }
}
