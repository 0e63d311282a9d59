//! A simulated origin, on tokio's paused clock.

use std::ops::Range;
use std::sync::Mutex;
use std::time::Duration;

use http::{Response, StatusCode};
use tokio::time::{Instant, sleep};

/// Seconds of health before every fault.
pub const FAULT_STARTS: f64 = 10.0;
const ROUND_TRIP: f64 = 0.01;
const GATEWAY_TIMEOUT: f64 = 0.9;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// Each attempt gets a 503 with this chance.
    Errors(f64),
    /// Attempts get no answer.
    Silence,
    /// A FIFO queue, which also serves abandoned requests, falls to a fifth of its capacity.
    /// A gateway in front of it answers 504 just before the client would time out.
    Overload { capacity: f64, gateway: bool },
    /// A token bucket of 100 a second, with a burst of 100.
    RateLimit,
}

pub struct Server {
    fault: Fault,
    window: Range<f64>,
    epoch: Instant,
    state: Mutex<State>,
}

struct State {
    random: fastrand::Rng,
    /// When the queue, or the rate limiter's bucket, has caught up.
    busy_until: f64,
    arrivals: Vec<f64>,
}

impl Server {
    pub fn new(fault: Fault, seconds: f64, random: fastrand::Rng) -> Self {
        let state = Mutex::new(State { random, busy_until: 0.0, arrivals: Vec::new() });
        Self { fault, window: FAULT_STARTS..FAULT_STARTS + seconds, epoch: Instant::now(), state }
    }

    pub fn clock(&self) -> f64 {
        self.epoch.elapsed().as_secs_f64()
    }

    /// When each attempt arrived.
    pub fn arrivals(&self) -> Vec<f64> {
        self.state.lock().unwrap().arrivals.clone()
    }

    pub async fn respond(&self) -> Response<String> {
        let (delay, status) = self.plan();
        sleep(Duration::from_secs_f64(delay + ROUND_TRIP)).await;
        let mut response = Response::builder().status(status);
        if status == StatusCode::TOO_MANY_REQUESTS {
            response = response.header("retry-after", "1");
        }
        response.body(status.to_string()).unwrap()
    }

    fn plan(&self) -> (f64, StatusCode) {
        let (now, mut state) = (self.clock(), self.state.lock().unwrap());
        state.arrivals.push(now);
        let (faulty, start) = (self.window.contains(&now), state.busy_until.max(now));
        match self.fault {
            Fault::Errors(chance) if faulty && state.random.f64() < chance => {
                (0.0, StatusCode::SERVICE_UNAVAILABLE)
            }
            Fault::Silence if faulty => (3600.0, StatusCode::OK),
            Fault::Errors(_) | Fault::Silence => (0.0, StatusCode::OK),
            Fault::Overload { capacity, gateway } => {
                state.busy_until =
                    start + if self.window.contains(&start) { 5.0 } else { 1.0 } / capacity;
                let delay = state.busy_until - now;
                if gateway && delay > GATEWAY_TIMEOUT {
                    (GATEWAY_TIMEOUT, StatusCode::GATEWAY_TIMEOUT)
                } else {
                    (delay, StatusCode::OK)
                }
            }
            Fault::RateLimit if start - now > 0.995 => (0.0, StatusCode::TOO_MANY_REQUESTS),
            Fault::RateLimit => {
                state.busy_until = start + 0.01;
                (0.0, StatusCode::OK)
            }
        }
    }
}
