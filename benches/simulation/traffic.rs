//! Makes calls in a given pattern, and records how each ended.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fastrand::Rng;
use tokio::task::JoinSet;

use super::clients::Client;
use super::{Clock, exponential};

#[derive(Clone, Copy, Debug)]
pub enum Traffic {
    /// Poisson arrivals, so many a second.
    Steady(f64),
    /// Workers that each begin a call as soon as their last one ends.
    Workers(usize),
    /// Such workers, which stop when they have made so many calls between them.
    Batch { workers: usize, calls: usize },
}

pub struct Call {
    pub began: f64,
    pub ended: f64,
    pub succeeded: bool,
}

impl Traffic {
    pub const fn at_once(calls: usize) -> Self {
        Self::Batch { workers: calls, calls }
    }

    /// Spreads calls over the clients, begins none after `until`, and waits for all to end.
    pub async fn send(
        self,
        clients: &[Client],
        until: f64,
        clock: Clock,
        random: Rng,
    ) -> Vec<Call> {
        match self {
            Self::Steady(rate) => arrive(clients, rate, until, clock, random).await,
            Self::Workers(workers) => work(clients, workers, usize::MAX, until, clock).await,
            Self::Batch { workers, calls } => work(clients, workers, calls, until, clock).await,
        }
    }
}

async fn arrive(
    clients: &[Client],
    rate: f64,
    until: f64,
    clock: Clock,
    mut random: Rng,
) -> Vec<Call> {
    let (mut tasks, mut next) = (JoinSet::new(), 0.0);
    while next < until {
        clock.sleep_until(next).await;
        tasks.spawn(call(Arc::clone(random.choice(clients).unwrap()), clock));
        next += exponential(&mut random) / rate;
    }
    tasks.join_all().await
}

async fn work(
    clients: &[Client],
    workers: usize,
    calls: usize,
    until: f64,
    clock: Clock,
) -> Vec<Call> {
    let (mut tasks, begun) = (JoinSet::new(), Arc::new(AtomicUsize::new(0)));
    for client in clients.iter().cycle().take(workers) {
        let (client, begun) = (Arc::clone(client), Arc::clone(&begun));
        tasks.spawn(async move {
            let mut made = Vec::new();
            while clock.now() < until && begun.fetch_add(1, Relaxed) < calls {
                made.push(call(Arc::clone(&client), clock).await);
            }
            made
        });
    }
    tasks.join_all().await.into_iter().flatten().collect()
}

async fn call(client: Client, clock: Clock) -> Call {
    let began = clock.now();
    let succeeded = client().await;
    Call { began, ended: clock.now(), succeeded }
}

impl fmt::Display for Traffic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Steady(rate) => write!(f, "{rate}/s"),
            Self::Workers(workers) => write!(f, "{workers} workers"),
            Self::Batch { workers, calls } if workers == calls => write!(f, "{calls} at once"),
            Self::Batch { workers, calls } => write!(f, "{calls} calls by {workers} workers"),
        }
    }
}
