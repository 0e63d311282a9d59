//! The outage benchmark's scenarios, with less traffic. Virtual time makes them exact.

#[path = "../../benches/outage/clients.rs"]
#[expect(dead_code, reason = "only the benchmark runs every peer")]
mod clients;
#[path = "../../benches/outage/server.rs"]
mod server;
#[path = "../../benches/outage/simulation.rs"]
mod simulation;
#[path = "../../benches/outage/targets.rs"]
mod targets;

use clients::Contender;
use server::Fault;
use simulation::Traffic;

#[test]
fn the_defaults_meet_every_target() {
    for mut target in targets::targets() {
        let scenario = &mut target.scenario;
        if let (Fault::Errors(_), Traffic::Steady { .. }) = (scenario.fault, scenario.traffic) {
            (scenario.seconds, scenario.aftermath) = (scenario.seconds.min(20.0), 5.0);
        }
        for contender in [Contender::Middleware, Contender::Layer] {
            let value = (target.measure)(&target.scenario.run(contender, 7));
            assert!(
                target.bound.holds_for(value),
                "{}, {contender:?}: {value} is not {}",
                target.name,
                target.bound
            );
        }
    }
}

#[test]
fn an_origin_that_is_down_gets_few_retries() {
    for fault in [Fault::Errors(1.0), Fault::Silence] {
        for seconds in [2.0, 10.0] {
            assert!(
                targets::steady(fault, seconds, 300.0, 1).run(Contender::Layer, 8).added_attempts()
                    <= 10.0
            );
        }
    }
}

#[test]
fn an_overload_clears_only_with_the_budget() {
    for gateway in [false, true] {
        let recovery = |contender| {
            targets::overload(10.0, 150.0, 0.8, 1, gateway).run(contender, 9).recovery()
        };
        assert!(recovery(Contender::Middleware) <= 1.25 * recovery(Contender::NoRetries));
        assert!(recovery(Contender::NoBudget).is_infinite());
    }
}
