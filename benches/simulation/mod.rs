//! What the benchmarks in virtual time share: the clients, their traffic, and the figures.
//!
//! Times are in seconds from the start of a run. tokio's timers round up to a millisecond.

pub mod clients;
pub mod figures;
pub mod traffic;

use std::f64::consts::TAU;
use std::time::Duration;

use fastrand::Rng;
use tokio::time::{Instant, Sleep};

/// Runs on a paused clock, which jumps to the next timer whenever every task is waiting.
pub fn simulate<T>(seed: u64, run: impl AsyncFnOnce(Clock, Rng) -> T) -> T {
    // The crate draws its jitter from this generator.
    fastrand::seed(seed);
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.unwrap().block_on(async { run(Clock(Instant::now()), Rng::with_seed(!seed)).await })
}

#[derive(Clone, Copy)]
pub struct Clock(Instant);

impl Clock {
    pub fn now(self) -> f64 {
        self.0.elapsed().as_secs_f64()
    }

    pub fn sleep_until(self, second: f64) -> Sleep {
        tokio::time::sleep_until(self.0 + Duration::from_secs_f64(second))
    }
}

/// How long a good answer takes: log-normal, with `sigma` the deviation of its logarithm.
#[derive(Clone, Copy, Debug)]
pub struct AnswerTime {
    pub median: f64,
    pub sigma: f64,
}

impl AnswerTime {
    pub const QUICK: Self = Self { median: 0.01, sigma: 0.0 };

    pub fn mean(self) -> f64 {
        self.median * (self.sigma.powi(2) / 2.0).exp()
    }

    pub fn sample(self, random: &mut Rng) -> f64 {
        // The Box-Muller transform.
        let normal = (2.0 * exponential(random)).sqrt() * (TAU * random.f64()).cos();
        self.median * (self.sigma * normal).exp()
    }
}

/// A draw from the exponential distribution with a mean of 1.
fn exponential(random: &mut Rng) -> f64 {
    -(1.0 - random.f64()).ln()
}
