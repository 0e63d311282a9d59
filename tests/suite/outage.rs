//! The outage benchmark's quicker scenarios. Virtual time and seeds make them exact.

#[path = "../../benches/outage/measures.rs"]
mod measures;
#[path = "../../benches/outage/scenario.rs"]
mod scenario;
#[path = "../../benches/outage/server.rs"]
mod server;
#[path = "../../benches/simulation/mod.rs"]
#[expect(dead_code, reason = "only the benchmarks run every peer")]
pub(crate) mod simulation;
#[path = "../../benches/outage/targets.rs"]
#[expect(dead_code, reason = "only the benchmark runs all groups as one")]
mod targets;

use scenario::{DOWN, Scenario};
use server::Fault;
use simulation::clients::Contender;
use simulation::traffic::Traffic;
use targets::Target;

/// Lists every miss, since one change often moves several figures.
fn assert_met(targets: impl IntoIterator<Item = Target>) {
    let mut misses = Vec::new();
    for target in targets.into_iter().map(Target::quick) {
        for contender in [Contender::Middleware, Contender::Layer] {
            let runs = target.run(contender);
            for (measure, bound) in &target.checks {
                if let Some(value) =
                    (measure.of)(&runs).into_iter().find(|value| !bound.holds_for(*value))
                {
                    let (name, unit) = (&target.name, measure.unit);
                    misses
                        .push(format!("{name}, {contender:?}: {unit} is {value:.3}, not {bound}"));
                }
            }
        }
    }
    assert!(misses.is_empty(), "{}", misses.join("\n"));
}

#[test]
fn calls_end_soon_after_a_blip() {
    assert_met(targets::blips());
}

#[test]
fn a_batch_is_saved_or_gives_up_on_time() {
    assert_met(targets::batches());
}

#[test]
fn a_weak_server_is_not_knocked_over_again() {
    let is_quick = |target: &Target| matches!(target.scenario.traffic, Traffic::Steady(..300.0));
    assert_met(targets::weak_returns().into_iter().filter(is_quick));
}

#[test]
fn an_outage_adds_little_load() {
    assert_met(targets::outages());
}

#[test]
fn most_calls_to_a_flaky_origin_are_saved() {
    assert_met(targets::flaky());
}

#[test]
fn an_overload_clears_on_time() {
    assert_met(targets::overloads());
}

#[test]
fn an_origin_that_is_down_gets_few_retries() {
    for fault in [DOWN, Fault::Silence] {
        for seconds in [2.0, 10.0] {
            let scenario = Scenario::new(fault, seconds, Traffic::Steady(300.0));
            assert!(scenario.run(Contender::Layer, 8).added_attempts() <= 10.0);
        }
    }
}

#[test]
fn an_overload_clears_only_with_the_budget() {
    for gateway in [false, true] {
        let recovery =
            |contender| Scenario::overload(10.0, 150.0, 0.8, gateway).run(contender, 9).recovery();
        assert!(recovery(Contender::Middleware) <= 1.25 * recovery(Contender::NoRetries));
        assert!(recovery(Contender::NoBudget).is_infinite());
    }
}
