//! A fault, and the traffic that meets it.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use http_backoff::Jitter;

use super::measures::Run;
use super::server::{Fault, Server};
use super::simulation::clients::{Contender, Settings};
use super::simulation::traffic::Traffic;
use super::simulation::{AnswerTime, simulate};

pub const DOWN: Fault = Fault::Errors(1.0);

#[derive(Clone, Copy, Debug)]
pub struct Scenario {
    pub fault: Fault,
    /// How long traffic flows before the fault.
    pub prelude: f64,
    /// How long the fault lasts.
    pub seconds: f64,
    /// How long traffic goes on after it.
    pub aftermath: f64,
    pub traffic: Traffic,
    /// How many independent clients share the traffic.
    pub clients: usize,
    pub settings: Settings,
    pub answer_time: AnswerTime,
    /// The hint, in seconds, that every error carries.
    pub retry_after: Option<u32>,
    pub error_page_bytes: usize,
}

impl Scenario {
    pub fn new(fault: Fault, seconds: f64, traffic: Traffic) -> Self {
        Self {
            fault,
            // tower's budget fills over 10 s of health, but a batch would be over by then.
            prelude: if matches!(traffic, Traffic::Batch { .. }) { 0.0 } else { 10.0 },
            seconds,
            aftermath: 10.0,
            traffic,
            clients: 1,
            settings: Settings {
                attempt_timeout: Some(Duration::from_secs(1)),
                jitter: Jitter::Equal,
                peer_retries: 3,
            },
            answer_time: AnswerTime::QUICK,
            retry_after: None,
            error_page_bytes: 300,
        }
    }

    /// Traffic goes on for twice as long as the queue would take to clear with no retries.
    pub fn overload(seconds: f64, rate: f64, utilisation: f64, gateway: bool) -> Self {
        let clearing = seconds * (utilisation - 0.2) / (1.0 - utilisation);
        let fault = Fault::Overload { capacity: rate / utilisation, gateway };
        let aftermath = (2.0 * clearing).round() + 20.0;
        Self { aftermath, ..Self::new(fault, seconds, Traffic::Steady(rate)) }
    }

    /// The server returns with `headroom` times the capacity that the traffic needs.
    pub fn weak_return(seconds: f64, rate: f64, headroom: f64) -> Self {
        let fault = Fault::WeakReturn { capacity: headroom * rate };
        Self { aftermath: 40.0, ..Self::new(fault, seconds, Traffic::Steady(rate)) }
    }

    /// Good answers take about so many seconds, and the attempt timeout leaves room for them.
    pub fn answering_in(mut self, median: f64) -> Self {
        self.answer_time = AnswerTime { median, sigma: 0.3 };
        self.settings.attempt_timeout = Some(Duration::from_secs(120));
        self
    }

    pub fn fault_window(self) -> Range<f64> {
        self.prelude..self.prelude + self.seconds
    }

    pub fn end(self) -> f64 {
        self.fault_window().end + self.aftermath
    }

    pub fn run(mut self, contender: Contender, seed: u64) -> Run {
        simulate(seed, async |clock, mut random| {
            // Workers all fail at the same instant, so a fault of fixed length would always end at
            // the same point between two of their retries.
            if let Traffic::Workers(_) = self.traffic {
                self.seconds += 0.2 * random.f64() - 0.1;
            }
            let server = Arc::new(Server::new(self, clock, random.fork()));
            let clients: Vec<_> =
                (0..self.clients).map(|_| contender.client(&server, self.settings)).collect();
            let calls = self.traffic.send(&clients, self.end(), clock, random).await;
            Run { scenario: self, calls, attempts: server.arrivals() }
        })
    }
}
