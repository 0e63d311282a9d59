//! Rate limits beside reqwest-retry, in virtual time: `cargo bench --bench rate_limits -- [WORDS]`.
//!
//! | Word | Effect |
//! |---|---|
//! | `ours` | Leaves reqwest-retry out |
//! | `paced` | Runs only the policy with `pace(true)` |
//! | `detail` | Prints a row for each server too |
//! | `sweep` | Uses other sizes of limit, work and latency |
//! | Any other | Keeps only the cases whose workload or server has it in its name |

#[path = "../simulation/console.rs"]
mod console;
mod limit;
mod scenario;
mod server;
mod signal;
#[path = "../simulation/mod.rs"]
#[expect(dead_code, reason = "the outage benchmark uses the rest")]
mod simulation;
mod workloads;

use console::{Arguments, figure, print_header, print_row};
use scenario::{Outcome, Scenario};
use signal::Signal;
use simulation::clients::Contender;
use workloads::{Ceilings, DEFAULT_LOSS, STRAY_DELAY_MS, Workload};

const CONTENDERS: [Contender; 3] =
    [Contender::Paced, Contender::Middleware, Contender::ReqwestRetry];

fn main() {
    let mut arguments = Arguments::from_command_line();
    let contenders = match (arguments.take("paced"), arguments.take("ours")) {
        (true, _) => &CONTENDERS[..1],
        (_, true) => &CONTENDERS[..2],
        _ => &CONTENDERS,
    };
    let (detail, sweep) = (arguments.take("detail"), arguments.take("sweep"));
    let report = Report { arguments, contenders, detail };
    println!("Cells are % lost / 429s a call / time over the least possible.");
    if sweep {
        workloads::sweep().iter().for_each(|workload| report.print_workload(workload));
    } else {
        workloads::standard().iter().for_each(|workload| report.print_workload(workload));
        report.print_strays();
    }
}

struct Report {
    arguments: Arguments,
    contenders: &'static [Contender],
    detail: bool,
}

/// A server's signal, and each contender's outcome there.
type Row = (Signal, Vec<Outcome>);

impl Report {
    fn print_workload(&self, workload: &Workload) {
        // Numbering before filtering gives a server the same seed whatever the filter.
        let chosen: Vec<_> = (1..)
            .zip(&workload.scenarios)
            .filter(|(_, scenario)| {
                self.arguments.select(&format!("{}, {}", workload.name, scenario.api))
            })
            .collect();
        if chosen.is_empty() {
            return;
        }
        let names = self.contenders.iter().map(|contender| contender.name());
        print_header(&[&*workload.name].into_iter().chain(names).collect::<Vec<_>>());
        let mut rows = Vec::new();
        for (seed, scenario) in chosen {
            let run = |&contender: &Contender| scenario.run(contender, seed);
            let row = (scenario.api.signal, self.contenders.iter().map(run).collect());
            if self.detail {
                self.print_percentile(&scenario.api.to_string(), 100, &[&row], |_| None);
            }
            rows.push(row);
        }

        let all: Vec<_> = rows.iter().collect();
        let paced = |ceilings: Option<Ceilings>| {
            move |contender| ceilings.filter(|_| contender == Contender::Paced)
        };
        self.print_percentile(
            &format!("Median of {}", all.len()),
            50,
            &all,
            paced(workload.median),
        );
        self.print_percentile("90th percentile", 90, &all, paced(Some(workload.nine_in_ten)));
        self.print_percentile("Worst", 100, &all, |_| None);
        for family in [Signal::Bare, Signal::RetryAfter, Signal::Ietf].map(Signal::family) {
            let rows: Vec<_> = rows.iter().filter(|row| row.0.family() == family).collect();
            if !rows.is_empty() {
                self.print_percentile(&format!("Median with {family}"), 50, &rows, |contender| {
                    (contender == Contender::Middleware).then_some([
                        DEFAULT_LOSS,
                        f64::INFINITY,
                        f64::INFINITY,
                    ])
                });
            }
        }
    }

    /// Each figure is ranked by itself, so a cell's three may come from different servers.
    fn print_percentile(
        &self,
        title: &str,
        percent: usize,
        rows: &[&Row],
        target: impl Fn(Contender) -> Option<Ceilings>,
    ) {
        let mut cells = vec![title.to_owned()];
        for (column, &contender) in self.contenders.iter().enumerate() {
            let outcomes: Vec<_> = rows.iter().map(|row| row.1[column]).collect();
            let ceilings = target(contender).unwrap_or([f64::INFINITY; 3]);
            let figures = Outcome::percentile(percent, &outcomes).into_iter().zip(ceilings);
            cells.push(
                figures.map(|(value, most)| judged(value, most)).collect::<Vec<_>>().join(" / "),
            );
        }
        print_row(&cells);
    }

    fn print_strays(&self) {
        let is_chosen = |scenario: &Scenario| self.arguments.select(&scenario.api.to_string());
        for (row, scenario) in workloads::strays().into_iter().filter(is_chosen).enumerate() {
            if row == 0 {
                let title = format!("% lost / ms a call, at {}", scenario.traffic);
                let names = CONTENDERS.map(Contender::name);
                print_header(&[&[&*title], &names[..], &["ms added by pacing"]].concat());
            }
            let outcomes = CONTENDERS.map(|contender| scenario.run(contender, 1));
            let cells = outcomes.map(|outcome| {
                format!("{} / {}", figure(outcome.percent_lost), figure(outcome.settled_call_ms))
            });
            let added = outcomes[0].settled_call_ms - outcomes[1].settled_call_ms;
            print_row(
                &[&[scenario.api.to_string()], &cells[..], &[judged(added, STRAY_DELAY_MS)]]
                    .concat(),
            );
        }
    }
}

fn judged(value: f64, most: f64) -> String {
    if value > most { format!("{} (MISSED {most})", figure(value)) } else { figure(value) }
}
