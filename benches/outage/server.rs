//! A simulated origin that fails for a while.

use std::sync::Mutex;

use bytes::Bytes;
use fastrand::Rng;
use http::header::{CONTENT_LENGTH, RETRY_AFTER};
use http::{Response, StatusCode};

use super::scenario::Scenario;
use super::simulation::Clock;
use super::simulation::clients::{Answer, Origin};

/// An error takes as long as a good answer up to this, since no work is done for it.
const SLOWEST_ERROR: f64 = 0.05;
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
    /// Every attempt gets a 503, and then the server returns as such a queue.
    WeakReturn { capacity: f64 },
    /// A token bucket of 100 a second, with a burst of 100.
    RateLimit,
}

pub struct Server {
    scenario: Scenario,
    clock: Clock,
    error_page: Bytes,
    state: Mutex<State>,
}

struct State {
    random: Rng,
    /// When the queue, or the rate limiter's bucket, has caught up.
    busy_until: f64,
    arrivals: Vec<f64>,
}

impl Server {
    pub fn new(scenario: Scenario, clock: Clock, random: Rng) -> Self {
        let state = Mutex::new(State { random, busy_until: 0.0, arrivals: Vec::new() });
        Self { scenario, clock, error_page: vec![b'x'; scenario.error_page_bytes].into(), state }
    }

    /// When each attempt arrived.
    pub fn arrivals(&self) -> Vec<f64> {
        self.state.lock().unwrap().arrivals.clone()
    }

    /// How long an attempt that arrives now takes, and its status.
    fn plan(&self) -> (f64, StatusCode) {
        let (now, mut state) = (self.clock.now(), self.state.lock().unwrap());
        state.arrivals.push(now);
        let (window, answer_time) = (self.scenario.fault_window(), self.scenario.answer_time);
        let (faulty, start) = (window.contains(&now), state.busy_until.max(now));
        let (good, error) =
            (answer_time.sample(&mut state.random), answer_time.median.min(SLOWEST_ERROR));
        match self.scenario.fault {
            Fault::Errors(chance) if faulty && state.random.f64() < chance => {
                (error, StatusCode::SERVICE_UNAVAILABLE)
            }
            Fault::Silence if faulty => (3600.0, StatusCode::OK),
            Fault::WeakReturn { .. } if faulty => (error, StatusCode::SERVICE_UNAVAILABLE),
            Fault::WeakReturn { capacity } if now >= window.end => {
                state.busy_until = start + 1.0 / capacity;
                (state.busy_until - now + good, StatusCode::OK)
            }
            Fault::Errors(_) | Fault::Silence | Fault::WeakReturn { .. } => (good, StatusCode::OK),
            Fault::Overload { capacity, gateway } => {
                state.busy_until =
                    start + if window.contains(&start) { 5.0 } else { 1.0 } / capacity;
                let queued = state.busy_until - now;
                if gateway && queued > GATEWAY_TIMEOUT {
                    (GATEWAY_TIMEOUT + error, StatusCode::GATEWAY_TIMEOUT)
                } else {
                    (queued + good, StatusCode::OK)
                }
            }
            Fault::RateLimit if start - now > 0.995 => (error, StatusCode::TOO_MANY_REQUESTS),
            Fault::RateLimit => {
                state.busy_until = start + 0.01;
                (good, StatusCode::OK)
            }
        }
    }
}

impl Origin for Server {
    async fn respond(&self) -> Answer {
        let (delay, status) = self.plan();
        self.clock.sleep_until(self.clock.now() + delay).await;
        if status.is_success() {
            return Response::default();
        }
        let mut response =
            Response::builder().status(status).header(CONTENT_LENGTH, self.error_page.len());
        if let Some(seconds) = self.scenario.retry_after {
            response = response.header(RETRY_AFTER, seconds);
        }
        response.body(self.error_page.clone().into()).unwrap()
    }
}
