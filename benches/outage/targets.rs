//! The scenarios, and what the default settings must achieve in each.

use std::ops::RangeInclusive;

use super::measures::Run;
use super::scenario::{DOWN, Scenario};
use super::server::Fault;
use super::simulation::clients::Contender;
use super::simulation::figures::Bound::{self, AtLeast, AtMost};
use super::simulation::figures::{mean, percentile};
use super::simulation::traffic::Traffic::{self, Steady, Workers};

pub struct Target {
    pub name: String,
    pub scenario: Scenario,
    pub seeds: RangeInclusive<u64>,
    pub checks: Vec<(Measure, Bound)>,
}

#[derive(Clone, Copy)]
pub struct Measure {
    pub unit: &'static str,
    /// The figures to judge: one for each run, or one for the calls of all runs together.
    pub of: fn(&[Run]) -> Vec<f64>,
}

const LOAD: Measure = Measure { unit: "load", of: |runs| each(runs, Run::load) };
const SAVED: Measure = Measure { unit: "% saved", of: |runs| each(runs, Run::saved) };
const LOST_LATER: Measure =
    Measure { unit: "later calls lost", of: |runs| each(runs, Run::later_calls_lost) };
const RECOVERY: Measure = Measure { unit: "s to recover", of: |runs| each(runs, Run::recovery) };
const FAILURES: Measure =
    Measure { unit: "failures per worker", of: |runs| each(runs, Run::failures_per_worker) };
const FIRST_RETRY: Measure =
    Measure { unit: "s to the first retry", of: |runs| each(runs, Run::first_retry) };
const LAST_END: Measure =
    Measure { unit: "s until the last call ends", of: |runs| each(runs, Run::longest_call) };
// The calls of one run are all late together, so lateness is taken over many runs.
const MEAN_LATE: Measure =
    Measure { unit: "mean ms late", of: |runs| vec![mean(runs.iter().flat_map(Run::lateness))] };
const P99_LATE: Measure = Measure {
    unit: "p99 ms late",
    of: |runs| vec![percentile(99, runs.iter().flat_map(Run::lateness))],
};

fn each(runs: &[Run], measure: fn(&Run) -> f64) -> Vec<f64> {
    runs.iter().map(measure).collect()
}

impl Target {
    fn new(name: impl Into<String>, scenario: Scenario, checks: &[(Measure, Bound)]) -> Self {
        Self { name: name.into(), scenario, seeds: 1..=5, checks: checks.to_vec() }
    }

    /// Heavy traffic is slow to simulate, and varies little from seed to seed, so one will do.
    pub fn quick(self) -> Self {
        let is_heavy = matches!(self.scenario.traffic, Steady(300.0..));
        if is_heavy { Self { seeds: 1..=1, ..self } } else { self }
    }

    pub fn run(&self, contender: Contender) -> Vec<Run> {
        self.seeds.clone().map(|seed| self.scenario.run(contender, seed)).collect()
    }
}

/// Against a healthy server the workers make 5,000 calls a second, so one second of that will do.
fn briefly(scenario: Scenario) -> Scenario {
    Scenario { prelude: 1.0, aftermath: 1.0, ..scenario }
}

pub fn all() -> impl Iterator<Item = Target> {
    [blips(), batches(), weak_returns(), outages(), flaky(), overloads()].into_iter().flatten()
}

pub fn blips() -> Vec<Target> {
    let blip = |traffic, seconds, seeds, mean, p99| {
        let checks = [(MEAN_LATE, AtMost(mean)), (P99_LATE, AtMost(p99)), (SAVED, AtLeast(99.5))];
        let scenario = Scenario { aftermath: 5.0, ..Scenario::new(DOWN, seconds, traffic) };
        let name = format!("Blip of {seconds} s, {traffic}");
        Target { seeds: 1..=seeds, ..Target::new(name, scenario, &checks) }
    };
    let mut workers = blip(Workers(50), 2.0, 10, 200.0, 500.0);
    workers.scenario = briefly(workers.scenario);
    workers.checks.push((FAILURES, AtMost(0.0)));
    vec![
        blip(Steady(10.0), 2.0, 50, 200.0, 500.0),
        blip(Steady(100.0), 2.0, 15, 100.0, 200.0),
        blip(Steady(100.0), 5.0, 15, 100.0, 200.0),
        blip(Steady(2000.0), 2.0, 5, 150.0, 300.0),
        workers,
        Target::new(
            "Silent blip of 2 s, 100/s",
            Scenario::new(Fault::Silence, 2.0, Steady(100.0)),
            &[(SAVED, AtLeast(95.0))],
        ),
    ]
}

pub fn batches() -> Vec<Target> {
    let batch = |calls, seconds| Scenario::new(DOWN, seconds, Traffic::at_once(calls));
    let slow = [0.5, 2.0, 10.0].map(|answer| {
        let name = format!("Batch of 200, answers take {answer} s");
        Target::new(name, batch(200, 2.0).answering_in(answer), &[(SAVED, AtLeast(99.5))])
    });
    let limited = Scenario::new(Fault::RateLimit, 60.0, Traffic::at_once(1000));
    let others = [
        Target::new("Batch of 5000", batch(5000, 2.0), &[(SAVED, AtLeast(100.0))]),
        Target::new(
            "Batch of 200, `Retry-After: 30`",
            Scenario { retry_after: Some(30), ..batch(200, 2.0) },
            &[(SAVED, AtLeast(100.0)), (FIRST_RETRY, AtLeast(30.0)), (LAST_END, AtMost(35.0))],
        ),
        Target::new(
            "Batch of 200, origin stays down",
            batch(200, 600.0),
            &[(LAST_END, AtMost(8.0))],
        ),
        Target::new(
            "Batch of 1000, rate limit",
            Scenario { retry_after: Some(1), ..limited },
            &[(SAVED, AtLeast(99.0)), (LOAD, AtMost(2.5))],
        ),
    ];
    slow.into_iter().chain(others).collect()
}

pub fn weak_returns() -> Vec<Target> {
    let target = |(rate, seconds)| {
        Target::new(
            format!("Weak return after {seconds} s, {rate}/s"),
            Scenario::weak_return(seconds, rate, 1.2),
            &[(SAVED, AtLeast(99.0)), (LOST_LATER, AtMost(0.0))],
        )
    };
    [(100.0, 2.0), (100.0, 5.0), (2000.0, 2.0), (2000.0, 5.0)].map(target).into()
}

pub fn outages() -> Vec<Target> {
    let outage = Scenario::new(DOWN, 60.0, Steady(1000.0));
    vec![
        Target::new("Outage", outage, &[(LOAD, AtMost(1.01))]),
        Target::new(
            "Outage, 100 clients",
            Scenario { clients: 100, ..outage },
            &[(LOAD, AtMost(1.05))],
        ),
        Target::new(
            "Outage of 20 s, 50 workers",
            briefly(Scenario::new(DOWN, 20.0, Workers(50))),
            &[(FAILURES, AtMost(5.0))],
        ),
    ]
}

pub fn flaky() -> Vec<Target> {
    let target = |(percent, rate, saved): (f64, _, _)| {
        let scenario = Scenario::new(Fault::Errors(percent / 100.0), 60.0, Steady(rate));
        Target::new(format!("Flaky, {percent}% fail"), scenario, &[(SAVED, AtLeast(saved))])
    };
    [(50.0, 1000.0, 97.0), (70.0, 300.0, 76.0)].map(target).into()
}

pub fn overloads() -> Vec<Target> {
    let overload = Scenario::overload(10.0, 800.0, 0.8, false);
    vec![
        Target::new("Overload", overload, &[(RECOVERY, AtMost(32.0))]),
        Target::new(
            "Overload, 100 clients",
            Scenario { clients: 100, ..overload },
            &[(RECOVERY, AtMost(60.0))],
        ),
    ]
}
