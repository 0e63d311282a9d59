//! Varies what the targets hold fixed, and prints the worst case of each measure.

use super::clients::Contender;
use super::figure;
use super::server::Fault;
use super::simulation::{Run, Scenario};
use super::targets::{overload, steady};

const RATES: [f64; 4] = [100.0, 300.0, 1000.0, 2000.0];
const SEEDS: [u64; 3] = [11, 12, 13];
/// Who runs each seed.
type Cast = [Contender; 3];
const BOTH: Cast = [Contender::Middleware, Contender::Layer, Contender::Layer];

/// A scenario, and the words that set it apart from the others in its sweep.
type Variant = (String, Scenario);

pub fn print() {
    println!("| Sweep | Runs | Worst | Where | reqwest-retry there |\n|---|---|---|---|---|");
    let down = Fault::Errors(1.0);
    let highest = |run: &Run, _| (run.added_attempts(), run.added_attempts());
    row("Down with 503s: retries a second", BOTH, &faults(down, &[2.0, 5.0, 20.0, 60.0]), highest);
    row(
        "Down and silent: retries a second",
        BOTH,
        &faults(Fault::Silence, &[2.0, 5.0, 20.0, 60.0]),
        highest,
    );

    let lowest = |run: &Run, _| (-run.success(), run.success());
    // The layer cannot buffer a response, so it alone meets `max_held_responses`.
    for cast in [[Contender::Middleware; 3], [Contender::Layer; 3]] {
        row("Blip of up to 2 s: % success", cast, &faults(down, &[0.5, 1.0, 2.0]), lowest);
        row("Blip of 3 to 5 s: % success", cast, &faults(down, &[3.0, 5.0]), lowest);
    }
    row("Silent blip: % success", BOTH, &faults(Fault::Silence, &[0.5, 1.0, 2.0]), lowest);
    row("Half of attempts fail: % success", BOTH, &faults(Fault::Errors(0.5), &[20.0]), lowest);
    row("70% of attempts fail: % success", BOTH, &faults(Fault::Errors(0.7), &[20.0]), lowest);

    let against_allowance = |run: &Run, seed| {
        let baseline = run.scenario.run(Contender::NoRetries, seed).recovery();
        let share = run.recovery() / (1.25 * baseline).max(baseline + 5.0);
        (share, share)
    };
    row(
        "Overload: share of the allowed recovery time",
        BOTH,
        &overloads(1, false),
        against_allowance,
    );
    row("Overload behind a gateway: the same", BOTH, &overloads(1, true), against_allowance);
}

fn faults(fault: Fault, lengths: &[f64]) -> Vec<Variant> {
    let variant =
        |rate, seconds| (format!("{rate}/s for {seconds} s"), steady(fault, seconds, rate, 1));
    RATES
        .into_iter()
        .flat_map(|rate| lengths.iter().map(move |&seconds| variant(rate, seconds)))
        .collect()
}

fn overloads(clients: usize, gateway: bool) -> Vec<Variant> {
    let mut variants = Vec::new();
    for rate in RATES {
        for utilisation in [0.5, 0.7, 0.8, 0.9] {
            for seconds in [2.0, 5.0, 10.0, 20.0] {
                let name =
                    format!("{rate}/s at {:.0}% of capacity, {seconds} s dip", utilisation * 100.0);
                variants.push((name, overload(seconds, rate, utilisation, clients, gateway)));
            }
        }
    }
    variants
}

/// `measure` gives how bad a run was, and the figure to show for it.
fn row(title: &str, cast: Cast, variants: &[Variant], measure: impl Fn(&Run, u64) -> (f64, f64)) {
    let mut results = Vec::new();
    for (name, scenario) in variants {
        for (seed, contender) in SEEDS.into_iter().zip(cast) {
            results.push((
                measure(&scenario.run(contender, seed), seed),
                name,
                scenario,
                contender,
                seed,
            ));
        }
    }
    let ((_, worst), name, scenario, contender, seed) =
        results.iter().max_by(|a, b| a.0.0.total_cmp(&b.0.0)).unwrap();
    let (_, peer) = measure(&scenario.run(Contender::ReqwestRetry, *seed), *seed);
    println!(
        "| {title} | {} | {} | {name}, {} | {} |",
        results.len(),
        figure(*worst),
        contender.name(),
        figure(peer)
    );
}
