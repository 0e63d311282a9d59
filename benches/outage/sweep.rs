//! Varies what the targets hold fixed, and prints the worst case of each measure.

use http_backoff::Jitter;

use super::console::{Arguments, figure, print_header, print_row};
use super::measures::Run;
use super::scenario::{DOWN, Scenario};
use super::server::Fault;
use super::simulation::clients::Contender;
use super::simulation::figures::mean;
use super::simulation::traffic::Traffic::{self, Steady};

const RATES: [f64; 4] = [100.0, 300.0, 1000.0, 2000.0];
const ARRIVALS: [Traffic; 5] =
    [Traffic::at_once(200), Traffic::at_once(2000), Steady(10.0), Steady(100.0), Steady(1000.0)];
/// The two interfaces decide alike, so different seeds show more than the same ones would.
const SEEDS: [(Contender, [u64; 2]); 2] =
    [(Contender::Middleware, [11, 14]), (Contender::Layer, [12, 13])];

#[derive(Clone, Copy)]
struct Measure {
    unit: &'static str,
    more_is_worse: bool,
    /// Takes a run and its seed.
    of: fn(&Run, u64) -> f64,
}

const SAVED: Measure = Measure { unit: "% saved", more_is_worse: false, of: |run, _| run.saved() };
const LATE: Measure =
    Measure { unit: "mean ms late", more_is_worse: true, of: |run, _| mean(run.lateness()) };
const RETRIES: Measure =
    Measure { unit: "retries a second", more_is_worse: true, of: |run, _| run.added_attempts() };
const LOST_LATER: Measure =
    Measure { unit: "later calls lost", more_is_worse: true, of: |run, _| run.later_calls_lost() };
const RECOVERY: Measure = Measure {
    unit: "share of the allowed recovery time",
    more_is_worse: true,
    of: |run, seed| {
        let baseline = run.scenario.run(Contender::NoRetries, seed).recovery();
        run.recovery() / (1.25 * baseline).max(baseline + 5.0)
    },
};

/// Scenarios, each with the words that set it apart from the others.
struct Grid(Vec<(String, Scenario)>);

fn sweeps() -> Vec<(&'static str, Measure, Grid)> {
    let faults = |fault, lengths| Grid::new(fault, &RATES.map(Steady), lengths);
    let blips = || Grid::new(DOWN, &ARRIVALS, &[2.0, 5.0]);
    let small_blips = Grid::new(DOWN, &[Traffic::at_once(200), Steady(100.0)], &[2.0]);
    let long = &[2.0, 5.0, 20.0, 60.0];
    vec![
        ("Down with 503s", RETRIES, faults(DOWN, long)),
        ("Down and silent", RETRIES, faults(Fault::Silence, long)),
        ("Down, jitter off", RETRIES, faults(DOWN, &[2.0, 20.0]).jitter(&[Jitter::None])),
        ("Blip of up to 2 s", SAVED, faults(DOWN, &[0.5, 1.0, 2.0])),
        ("Blip of 3 to 5 s", SAVED, faults(DOWN, &[3.0, 5.0])),
        ("Blip of up to 5 s", LATE, faults(DOWN, &[0.5, 1.0, 2.0, 3.0, 5.0])),
        ("Silent blip", SAVED, faults(Fault::Silence, &[0.5, 1.0, 2.0])),
        ("Blip, answers of 1 ms to 10 s", SAVED, blips().answer_times()),
        ("Blip with hints", SAVED, blips().hints(&[Some(1), Some(5), Some(30)])),
        ("Blip, jitter off", SAVED, blips().jitter(&[Jitter::None])),
        ("Blip, jitter off", LATE, blips().jitter(&[Jitter::None])),
        (
            "Blip, error pages of up to 100 kB",
            SAVED,
            blips().pages(&[0, 300, 16_000, 60_000, 100_000]),
        ),
        (
            "Blip, all of those mixed",
            SAVED,
            small_blips
                .answer_times()
                .hints(&[None, Some(1), Some(30)])
                .jitter(&[Jitter::Equal, Jitter::None])
                .pages(&[0, 100_000]),
        ),
        ("Weak return", SAVED, Grid::weak_returns()),
        ("Weak return", LOST_LATER, Grid::weak_returns()),
        ("Flaky, 50% fail", SAVED, faults(Fault::Errors(0.5), &[20.0])),
        ("Flaky, 70% fail", SAVED, faults(Fault::Errors(0.7), &[20.0])),
        ("Overload", RECOVERY, Grid::overloads(false)),
        ("Overload behind a gateway", RECOVERY, Grid::overloads(true)),
    ]
}

impl Grid {
    fn new(fault: Fault, arrivals: &[Traffic], lengths: &[f64]) -> Self {
        let cell = |(traffic, seconds)| {
            let mut scenario = Scenario::new(fault, seconds, traffic);
            // Only tower's budget needs a long prelude, and it is not in the sweep.
            scenario.prelude = scenario.prelude.min(1.0);
            (format!("{traffic}, {seconds} s fault"), scenario)
        };
        Self(pairs(arrivals, lengths).map(cell).collect())
    }

    fn weak_returns() -> Self {
        let loads: Vec<_> = pairs(&[30.0, 300.0, 1000.0], &[1.1, 1.5, 2.0]).collect();
        let cell = |((rate, headroom), seconds)| {
            let name = format!("{rate}/s, {seconds} s fault, {headroom} times the capacity needed");
            (name, Scenario::weak_return(seconds, rate, headroom))
        };
        Self(pairs(&loads, &[1.0, 3.0]).map(cell).collect())
    }

    fn overloads(gateway: bool) -> Self {
        let loads: Vec<_> = pairs(&RATES, &[0.5, 0.7, 0.8, 0.9]).collect();
        let cell = |((rate, utilisation), seconds)| {
            let name =
                format!("{rate}/s at {:.0}% of capacity, {seconds} s dip", utilisation * 100.0);
            (name, Scenario::overload(seconds, rate, utilisation, gateway))
        };
        Self(pairs(&loads, &[2.0, 5.0, 10.0, 20.0]).map(cell).collect())
    }

    fn answer_times(self) -> Self {
        self.vary(&[0.001, 0.01, 0.1, 0.5, 2.0, 10.0], |scenario, seconds| {
            *scenario = scenario.answering_in(seconds);
            format!("{seconds} s answers")
        })
    }

    fn hints(self, hints: &[Option<u32>]) -> Self {
        self.vary(hints, |scenario, hint| {
            scenario.retry_after = hint;
            hint.map_or("no hint".to_owned(), |seconds| format!("hint of {seconds} s"))
        })
    }

    fn jitter(self, kinds: &[Jitter]) -> Self {
        self.vary(kinds, |scenario, jitter| {
            scenario.settings.jitter = jitter;
            format!("jitter {jitter:?}")
        })
    }

    fn pages(self, sizes: &[usize]) -> Self {
        self.vary(sizes, |scenario, bytes| {
            scenario.error_page_bytes = bytes;
            format!("{bytes} B page")
        })
    }

    /// Repeats every scenario for each value, which `set` applies and names.
    fn vary<T: Copy>(self, values: &[T], set: fn(&mut Scenario, T) -> String) -> Self {
        let cell = |((name, mut scenario), value): ((String, _), _)| {
            let change = set(&mut scenario, value);
            (format!("{name}, {change}"), scenario)
        };
        Self(pairs(&self.0, values).map(cell).collect())
    }
}

fn pairs<A: Clone, B: Copy>(left: &[A], right: &[B]) -> impl Iterator<Item = (A, B)> {
    left.iter().flat_map(move |a| right.iter().map(move |&b| (a.clone(), b)))
}

pub fn print(arguments: &Arguments, detail: bool) {
    print_header(&["Sweep", "Through", "Runs", "Mean", "Worst", "Where", "reqwest-retry there"]);
    for (title, measure, Grid(cells)) in sweeps() {
        let title = format!("{title}: {}", measure.unit);
        if arguments.select(&title) {
            for cells in cells.chunks(if detail { 1 } else { cells.len() }) {
                for (contender, seeds) in SEEDS {
                    print_worst(&title, measure, cells, contender, &seeds);
                }
            }
        }
    }
}

fn print_worst(
    title: &str,
    measure: Measure,
    cells: &[(String, Scenario)],
    contender: Contender,
    seeds: &[u64],
) {
    let value =
        |scenario: Scenario, contender, seed| (measure.of)(&scenario.run(contender, seed), seed);
    let results: Vec<_> = pairs(cells, seeds)
        .map(|((name, scenario), seed)| (value(scenario, contender, seed), name, scenario, seed))
        .collect();
    let badness = |value: f64| if measure.more_is_worse { value } else { -value };
    let (worst, name, scenario, seed) =
        results.iter().max_by(|a, b| badness(a.0).total_cmp(&badness(b.0))).unwrap();
    print_row(&[
        title,
        contender.name(),
        &results.len().to_string(),
        &figure(mean(results.iter().map(|result| result.0))),
        &figure(*worst),
        name,
        &figure(value(*scenario, Contender::ReqwestRetry, *seed)),
    ]);
}
