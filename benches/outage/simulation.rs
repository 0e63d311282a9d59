//! Sends traffic through a client to the simulated origin, and measures what came of it.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::clients::{Client, Contender};
use super::server::{FAULT_STARTS, Fault, Server};

#[derive(Clone, Copy, Debug)]
pub enum Traffic {
    /// Poisson arrivals, so many a second, split over independent clients.
    Steady { rate: f64, clients: usize },
    /// Workers that each begin a call as soon as their last one ends.
    Workers(usize),
    /// So many calls at one instant.
    Burst(usize),
}

#[derive(Clone, Copy, Debug)]
pub struct Scenario {
    pub fault: Fault,
    /// How long the fault lasts.
    pub seconds: f64,
    /// How long traffic goes on after it.
    pub aftermath: f64,
    pub traffic: Traffic,
}

pub struct Call {
    pub began: f64,
    pub ended: f64,
    pub succeeded: bool,
}

pub struct Run {
    pub scenario: Scenario,
    pub calls: Vec<Call>,
    pub attempts: Vec<f64>,
}

impl Scenario {
    pub fn run(self, contender: Contender, seed: u64) -> Run {
        // This is also the generator that the crate draws its jitter from.
        fastrand::seed(seed);
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        runtime.unwrap().block_on(self.simulate(contender, fastrand::Rng::with_seed(!seed)))
    }

    fn fault_window(self) -> Range<f64> {
        FAULT_STARTS..FAULT_STARTS + self.seconds
    }

    fn end(self) -> f64 {
        self.fault_window().end + self.aftermath
    }

    async fn simulate(self, contender: Contender, mut random: fastrand::Rng) -> Run {
        let server = Arc::new(Server::new(self.fault, self.seconds, random.fork()));
        let epoch = Instant::now();
        let at = |second| sleep_until(epoch + Duration::from_secs_f64(second));
        let mut workers = JoinSet::new();
        let mut start = |client: &Client, until| {
            drop(workers.spawn(work(Arc::clone(client), Arc::clone(&server), until)))
        };
        match self.traffic {
            Traffic::Steady { rate, clients } => {
                let clients: Vec<_> = (0..clients).map(|_| contender.client(&server)).collect();
                let mut next = 0.0;
                while next < self.end() {
                    at(next).await;
                    start(&clients[random.usize(..clients.len())], 0.0);
                    next -= (1.0 - random.f64()).ln() / rate;
                }
            }
            Traffic::Workers(count) => {
                let client = contender.client(&server);
                (0..count).for_each(|_| start(&client, self.end()));
            }
            Traffic::Burst(count) => {
                let client = contender.client(&server);
                at(FAULT_STARTS).await;
                (0..count).for_each(|_| start(&client, 0.0));
            }
        }
        let calls = workers.join_all().await.into_iter().flatten().collect();
        Run { scenario: self, calls, attempts: server.arrivals() }
    }
}

/// Makes one call, and more until the given second.
async fn work(client: Client, server: Arc<Server>, until: f64) -> Vec<Call> {
    let mut calls = Vec::with_capacity(1);
    while calls.is_empty() || server.clock() < until {
        let began = server.clock();
        let succeeded = client().await;
        calls.push(Call { began, ended: server.clock(), succeeded });
    }
    calls
}

impl Run {
    fn calls_in_fault(&self) -> impl Iterator<Item = &Call> {
        self.calls.iter().filter(|call| self.scenario.fault_window().contains(&call.began))
    }

    fn attempts_in_fault(&self) -> f64 {
        self.attempts.iter().filter(|at| self.scenario.fault_window().contains(at)).count() as f64
    }

    /// Attempts per call, during the fault.
    pub fn load(&self) -> f64 {
        self.attempts_in_fault() / self.calls_in_fault().count() as f64
    }

    /// Retries a second, during the fault.
    pub fn added_attempts(&self) -> f64 {
        (self.attempts_in_fault() - self.calls_in_fault().count() as f64) / self.scenario.seconds
    }

    /// The percentage of the calls begun during the fault that succeeded.
    pub fn success(&self) -> f64 {
        100.0 * self.calls_in_fault().filter(|call| call.succeeded).count() as f64
            / self.calls_in_fault().count() as f64
    }

    pub fn failures_per_worker(&self) -> f64 {
        let Traffic::Workers(count) = self.scenario.traffic else { return f64::NAN };
        self.calls.iter().filter(|call| !call.succeeded).count() as f64 / count as f64
    }

    /// Seconds from the end of the fault until goodput stays over 80% of the calls offered.
    /// Infinite if that has not happened well before the traffic ends.
    pub fn recovery(&self) -> f64 {
        let (offered, goodput) =
            (self.per_second(self.calls.iter().map(|call| call.began)), self.goodput());
        let recovered = offered
            .iter()
            .zip(&goodput)
            .rposition(|(offered, good)| *good < 0.8 * offered)
            .map_or(0, |last| last + 1);
        if recovered + 5 > offered.len() {
            f64::INFINITY
        } else {
            (recovered as f64 - self.scenario.fault_window().end).max(0.0)
        }
    }

    /// Successful calls in each second.
    pub fn goodput(&self) -> Vec<f64> {
        self.per_second(self.calls.iter().filter(|call| call.succeeded).map(|call| call.ended))
    }

    pub fn per_second(&self, events: impl Iterator<Item = f64>) -> Vec<f64> {
        let mut counts = vec![0.0; self.scenario.end() as usize];
        for at in events {
            if let Some(count) = counts.get_mut(at as usize) {
                *count += 1.0;
            }
        }
        counts
    }
}
