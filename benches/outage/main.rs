//! Outages and blips beside the peers, in virtual time: `cargo bench --bench outage -- [WORDS]`.
//!
//! | Word | Effect |
//! |---|---|
//! | `ours` | Leaves the peers out of the table of targets, which is much quicker |
//! | `thorough` | Runs five seeds, not one, of the scenarios with heavy traffic |
//! | `sweep` | Prints the worst cases over other sizes and settings; with `detail`, every case |
//! | `chart` | Draws `docs/overload.svg` and `docs/recovery.svg` |
//! | Any other | Keeps only the scenarios or sweeps whose names contain it |

mod chart;
#[path = "../simulation/console.rs"]
mod console;
mod measures;
mod scenario;
mod server;
#[path = "../simulation/mod.rs"]
#[expect(dead_code, reason = "the rate-limit benchmark uses the rest")]
mod simulation;
mod sweep;
mod targets;

use std::error::Error;
use std::path::Path;

use console::{Arguments, figure, print_header, print_row};
use simulation::clients::Contender;
use simulation::figures::mean;
use targets::Target;

const OURS: [Contender; 2] = [Contender::Middleware, Contender::Layer];
const OTHERS: [Contender; 4] =
    [Contender::NoBudget, Contender::NoRetries, Contender::ReqwestRetry, Contender::TowerBudget];

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = Arguments::from_command_line();
    if arguments.take("chart") {
        let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs");
        chart::overload().draw(&docs.join("overload.svg"))?;
        chart::recovery().draw(&docs.join("recovery.svg"))?;
    } else if arguments.take("sweep") {
        let detail = arguments.take("detail");
        sweep::print(&arguments, detail);
    } else {
        let others = if arguments.take("ours") { &[][..] } else { &OTHERS };
        let thorough = arguments.take("thorough");
        let contenders = [&OURS, others].concat();
        let names = contenders.iter().map(|contender| contender.name());
        print_header(&["Scenario", "Target"].into_iter().chain(names).collect::<Vec<_>>());
        for target in targets::all().filter(|target| arguments.select(&target.name)) {
            print_target(&if thorough { target } else { target.quick() }, &contenders);
        }
    }
    Ok(())
}

/// Each figure is the mean over the seeds, and is marked if ours missed the target on any.
fn print_target(target: &Target, contenders: &[Contender]) {
    let runs: Vec<_> = contenders.iter().map(|&contender| target.run(contender)).collect();
    for (measure, bound) in &target.checks {
        let mut row = vec![format!("{}: {}", target.name, measure.unit), bound.to_string()];
        for (contender, runs) in contenders.iter().zip(&runs) {
            let values = (measure.of)(runs);
            let misses = values.iter().filter(|value| !bound.holds_for(**value)).count();
            let note = match (misses, values.len()) {
                _ if misses == 0 || !OURS.contains(contender) => String::new(),
                (_, 1) => " (MISSED)".to_owned(),
                (_, seeds) => format!(" (MISSED on {misses} of {seeds} seeds)"),
            };
            row.push(figure(mean(values)) + &note);
        }
        print_row(&row);
    }
}
