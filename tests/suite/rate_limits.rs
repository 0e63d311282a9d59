//! The rate-limit benchmark's quicker scenarios. Virtual time and seeds make them exact.

#[path = "../../benches/rate_limits/limit.rs"]
mod limit;
#[path = "../../benches/rate_limits/scenario.rs"]
#[expect(dead_code, reason = "only the benchmark times single calls")]
mod scenario;
#[path = "../../benches/rate_limits/server.rs"]
mod server;
#[path = "../../benches/rate_limits/signal.rs"]
mod signal;
#[path = "../../benches/rate_limits/workloads.rs"]
#[expect(dead_code, reason = "only the benchmark runs the sweep")]
mod workloads;

use crate::outage::simulation;
use scenario::{Outcome, Scenario};
use signal::Signal;
use simulation::clients::Contender;
use workloads::DEFAULT_LOSS;

/// Seeds each server as the benchmark does, so that it shows the same figures.
fn run(
    scenarios: &[Scenario],
    contender: Contender,
    keep: impl Fn(&Scenario) -> bool,
) -> Vec<Outcome> {
    let kept = (1..).zip(scenarios).filter(|(_, scenario)| keep(scenario));
    kept.map(|(seed, scenario)| scenario.run(contender, seed)).collect()
}

#[test]
fn by_default_most_of_a_burst_is_saved_whatever_the_server_signals() {
    let [.., burst] = workloads::standard();
    for family in [Signal::Bare, Signal::RetryAfter, Signal::Ietf].map(Signal::family) {
        for contender in [Contender::Middleware, Contender::Layer] {
            let outcomes = run(&burst.scenarios, contender, |it| it.api.signal.family() == family);
            let [lost, ..] = Outcome::percentile(50, &outcomes);
            assert!(lost <= DEFAULT_LOSS, "{contender:?} lost {lost}% with {family}");
        }
    }
}
