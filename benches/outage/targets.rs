//! The scenarios, and what the default settings must achieve in each.

use std::fmt;

use super::server::Fault;
use super::simulation::{Run, Scenario, Traffic};

pub struct Target {
    pub name: &'static str,
    pub scenario: Scenario,
    pub measure: fn(&Run) -> f64,
    pub bound: Bound,
}

#[derive(Clone, Copy, Debug)]
pub enum Bound {
    AtMost(f64),
    AtLeast(f64),
}

impl Bound {
    pub fn holds_for(self, value: f64) -> bool {
        match self {
            Self::AtMost(limit) => value <= limit,
            Self::AtLeast(limit) => value >= limit,
        }
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AtMost(limit) => write!(f, "≤ {limit}"),
            Self::AtLeast(limit) => write!(f, "≥ {limit}"),
        }
    }
}

pub fn steady(fault: Fault, seconds: f64, rate: f64, clients: usize) -> Scenario {
    Scenario { fault, seconds, aftermath: 10.0, traffic: Traffic::Steady { rate, clients } }
}

/// Traffic goes on for twice as long as the queue would take to clear with no retries.
pub fn overload(
    seconds: f64,
    rate: f64,
    utilisation: f64,
    clients: usize,
    gateway: bool,
) -> Scenario {
    let clearing = seconds * (utilisation - 0.2) / (1.0 - utilisation);
    let fault = Fault::Overload { capacity: rate / utilisation, gateway };
    Scenario { aftermath: (2.0 * clearing).round() + 20.0, ..steady(fault, seconds, rate, clients) }
}

pub fn targets() -> Vec<Target> {
    use Bound::{AtLeast, AtMost};
    let down = Fault::Errors(1.0);
    let batch =
        |seconds| Scenario { fault: down, seconds, aftermath: 10.0, traffic: Traffic::Workers(50) };
    let limited = Scenario {
        fault: Fault::RateLimit,
        seconds: 60.0,
        aftermath: 0.0,
        traffic: Traffic::Burst(1000),
    };
    let target = |name, scenario, measure, bound| Target { name, scenario, measure, bound };
    vec![
        target("Outage: load", steady(down, 60.0, 1000.0, 1), Run::load, AtMost(1.01)),
        target(
            "Outage, 100 clients: load",
            steady(down, 60.0, 1000.0, 100),
            Run::load,
            AtMost(1.25),
        ),
        target(
            "Flaky: % success",
            steady(Fault::Errors(0.5), 60.0, 1000.0, 1),
            Run::success,
            AtLeast(97.0),
        ),
        target("Blip: % success", steady(down, 2.0, 100.0, 1), Run::success, AtLeast(99.5)),
        target(
            "Silent blip: % success",
            steady(Fault::Silence, 2.0, 100.0, 1),
            Run::success,
            AtLeast(95.0),
        ),
        target(
            "Overload: s to recover",
            overload(10.0, 800.0, 0.8, 1, false),
            Run::recovery,
            AtMost(32.0),
        ),
        target(
            "Overload, 100 clients: s to recover",
            overload(10.0, 800.0, 0.8, 100, false),
            Run::recovery,
            AtMost(60.0),
        ),
        target(
            "Batch, blip: failures per worker",
            batch(2.0),
            Run::failures_per_worker,
            AtMost(0.0),
        ),
        target(
            "Batch, outage: failures per worker",
            batch(20.0),
            Run::failures_per_worker,
            AtMost(5.0),
        ),
        target("Rate limit: % success", limited, Run::success, AtLeast(99.0)),
        target("Rate limit: load", limited, Run::load, AtMost(2.5)),
    ]
}
