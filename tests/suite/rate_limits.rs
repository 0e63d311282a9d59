//! The rate-limit benchmark's quicker scenarios. Virtual time and seeds make them exact.

#[path = "../../benches/rate_limits/limit.rs"]
mod limit;
#[path = "../../benches/rate_limits/scenario.rs"]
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
use workloads::{Ceilings, DEFAULT_LOSS, STRAY_DELAY_MS};

/// Seeds each server as the benchmark does, so that it shows the same figures.
fn run(
    scenarios: &[Scenario],
    contender: Contender,
    keep: impl Fn(&Scenario) -> bool,
) -> Vec<Outcome> {
    let kept = (1..).zip(scenarios).filter(|(_, scenario)| keep(scenario));
    kept.map(|(seed, scenario)| scenario.run(contender, seed)).collect()
}

#[track_caller]
fn assert_within(figures: [f64; 3], ceilings: Ceilings) {
    let is_within = figures.iter().zip(ceilings).all(|(figure, most)| *figure <= most);
    assert!(is_within, "% lost, 429s a call and time are {figures:?}, not within {ceilings:?}");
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

#[test]
fn a_paced_burst_loses_nothing_and_is_seldom_refused() {
    let [.., burst] = workloads::standard();
    let outcomes = run(&burst.scenarios, Contender::Paced, |_| true);
    assert_within(Outcome::percentile(50, &outcomes), burst.median.unwrap());
    assert_within(Outcome::percentile(90, &outcomes), burst.nine_in_ten);
}

#[test]
fn paced_workers_keep_to_a_limit_that_they_were_not_told() {
    let [workers, ..] = workloads::standard();
    let is_plain_and_bare = |it: &Scenario| it.api.signal == Signal::Bare && it.api.quirk.is_none();
    let outcomes = run(&workers.scenarios, Contender::Paced, is_plain_and_bare);
    assert_within(Outcome::percentile(50, &outcomes), workers.nine_in_ten);
}

#[test]
fn stray_refusals_do_not_slow_a_paced_client() {
    for scenario in workloads::strays() {
        let call_ms = |contender| scenario.run(contender, 1).settled_call_ms;
        let added = call_ms(Contender::Paced) - call_ms(Contender::Middleware);
        assert!(added <= STRAY_DELAY_MS, "{}: pacing added {added} ms", scenario.api);
    }
}
