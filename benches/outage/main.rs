//! The retry budget beside its peers, in virtual time.
//!
//! `cargo bench --bench outage` prints the table. Add `-- sweep` for the worst cases over other
//! rates, lengths and seeds, or `-- chart` to draw `docs/overload.svg`.

mod chart;
mod clients;
mod server;
mod simulation;
mod sweep;
mod targets;

use std::error::Error;

use clients::Contender;

const OURS: [Contender; 2] = [Contender::Middleware, Contender::Layer];
const OTHERS: [Contender; 4] =
    [Contender::NoBudget, Contender::NoRetries, Contender::ReqwestRetry, Contender::TowerBudget];
const SEEDS: [u64; 5] = [1, 2, 3, 4, 5];

fn main() -> Result<(), Box<dyn Error>> {
    match std::env::args().skip(1).find(|argument| !argument.starts_with('-')).as_deref() {
        Some("sweep") => sweep::print(),
        Some("chart") => chart::draw(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/overload.svg"))?,
        _ => print_table(),
    }
    Ok(())
}

/// Each figure is the mean over the seeds.
fn print_table() {
    let contenders = [&OURS[..], &OTHERS].concat();
    let names: Vec<_> = contenders.iter().map(|contender| contender.name()).collect();
    println!(
        "| Scenario | Target | {} |\n|---|---|{}",
        names.join(" | "),
        "---|".repeat(names.len())
    );
    for target in targets::targets() {
        print!("| {} | {} |", target.name, target.bound);
        for &contender in &contenders {
            let values = SEEDS.map(|seed| (target.measure)(&target.scenario.run(contender, seed)));
            let misses = values
                .iter()
                .filter(|value| OURS.contains(&contender) && !target.bound.holds_for(**value))
                .count();
            let note =
                if misses > 0 { format!(" (MISSED on {misses} seeds)") } else { String::new() };
            print!(" {}{note} |", figure(values.iter().sum::<f64>() / values.len() as f64));
        }
        println!();
    }
}

fn figure(value: f64) -> String {
    match value {
        f64::INFINITY => "never".to_owned(),
        0.0 => "0".to_owned(),
        1.0..1.1 => format!("{value:.3}"),
        ..10.0 => format!("{value:.2}"),
        _ => format!("{value:.1}"),
    }
}

impl Contender {
    fn name(self) -> &'static str {
        match self {
            Self::Middleware => "middleware",
            Self::Layer => "layer",
            Self::NoBudget => "ours, no budget",
            Self::NoRetries => "no retries",
            Self::ReqwestRetry => "reqwest-retry",
            Self::TowerBudget => "tower TpsBudget",
        }
    }
}
