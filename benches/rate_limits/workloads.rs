//! The servers, the work that is sent to each, and the targets.

use super::limit::Limit::{self, Bucket, Concurrency, Window};
use super::scenario::Scenario;
use super::server::{Api, Latency, Quirk};
use super::signal::Signal::{self, Anthropic, Bare, Discord, GitHub, Ietf, OpenAi, RetryAfter};
use super::simulation::AnswerTime;
use super::simulation::traffic::Traffic;

/// The most that the default policy may lose at the median server, in percent.
pub const DEFAULT_LOSS: f64 = 10.0;
/// The most that pacing may add to the mean call when 429s have nothing to do with the rate.
pub const STRAY_DELAY_MS: f64 = 10.0;

const QUICK: Latency = Latency { answer: AnswerTime::QUICK, round_trip: 0.01 };

/// The most calls lost in percent, 429s a call, and time over the least possible.
pub type Ceilings = [f64; 3];

/// One pattern of traffic, sent to each of many servers.
pub struct Workload {
    pub name: String,
    pub scenarios: Vec<Scenario>,
    /// What pacing must achieve at the median server.
    pub median: Option<Ceilings>,
    /// What it must achieve at nine servers in ten.
    pub nine_in_ten: Ceilings,
}

/// The limits that the servers are made from.
struct Sizes {
    fast_bucket: Limit,
    slow_bucket: Limit,
    long_window: Limit,
    short_window: Limit,
    /// For quick answers, and for slow ones.
    concurrency: [f64; 2],
}

pub fn standard() -> [Workload; 3] {
    let sizes = Sizes {
        fast_bucket: Bucket { rate: 100.0, burst: 100.0 },
        slow_bucket: Bucket { rate: 2.0, burst: 2.0 },
        long_window: Window { calls: 600.0, seconds: 60.0 },
        short_window: Window { calls: 50.0, seconds: 1.0 },
        concurrency: [20.0, 50.0],
    };
    let target = |workload, median| Workload { median: Some(median), ..workload };
    [
        target(sizes.workload(200, 10_000, QUICK), [0.0, 0.02, 1.05]),
        target(sizes.workload(600, 10_000, latency(2.0, 0.8, 0.05)), [0.0, 0.03, 1.05]),
        target(sizes.workload(1000, 1000, QUICK), [0.0, 0.05, 1.15]),
    ]
}

/// Other sizes, to show whether the crate's constants suit only the standard ones.
pub fn sweep() -> [Workload; 6] {
    let shallow = Sizes {
        fast_bucket: Bucket { rate: 400.0, burst: 40.0 },
        slow_bucket: Bucket { rate: 0.5, burst: 5.0 },
        long_window: Window { calls: 300.0, seconds: 15.0 },
        short_window: Window { calls: 200.0, seconds: 2.0 },
        concurrency: [8.0, 120.0],
    };
    let deep = Sizes {
        fast_bucket: Bucket { rate: 250.0, burst: 500.0 },
        slow_bucket: Bucket { rate: 7.0, burst: 1.0 },
        long_window: Window { calls: 1000.0, seconds: 30.0 },
        short_window: Window { calls: 15.0, seconds: 3.0 },
        concurrency: [12.0, 30.0],
    };
    let (near, far) = (latency(0.04, 0.3, 0.03), latency(0.08, 0.5, 0.02));
    [
        shallow.workload(64, 6000, near),
        shallow.workload(3000, 20_000, latency(4.0, 1.0, 0.1)),
        shallow.workload(2500, 2500, near),
        deep.workload(100, 15_000, far),
        deep.workload(1500, 15_000, latency(1.5, 1.2, 0.07)),
        deep.workload(4000, 4000, far),
    ]
}

/// Servers with no limit that refuse some requests anyway.
pub fn strays() -> [Scenario; 5] {
    [(0.1, Bare), (1.0, Bare), (3.0, Bare), (10.0, Bare), (3.0, RetryAfter)].map(
        |(percent, signal)| {
            let api = Api { limit: Limit::Unlimited, quirk: Some(Quirk::Strays(percent)), signal };
            Scenario { api, latency: QUICK, traffic: Traffic::Steady(200.0) }
        },
    )
}

fn latency(median: f64, sigma: f64, round_trip: f64) -> Latency {
    Latency { answer: AnswerTime { median, sigma }, round_trip }
}

impl Sizes {
    fn workload(&self, workers: usize, calls: usize, latency: Latency) -> Workload {
        let (traffic, answer) = (Traffic::Batch { workers, calls }, latency.answer.median);
        let scenario = |api| Scenario { api, latency, traffic };
        Workload {
            name: format!("{traffic}, {answer} s answers"),
            scenarios: self.apis(answer >= 1.0).into_iter().map(scenario).collect(),
            median: None,
            nine_in_ten: if workers == calls { [0.0, 0.2, 1.5] } else { [0.0, 0.1, 1.2] },
        }
    }

    /// Each kind of limit, with the signals that such servers send.
    fn apis(&self, answers_are_slow: bool) -> Vec<Api> {
        let usual = &[Bare, RetryAfter, OpenAi];
        let servers: [(Limit, Option<Quirk>, &[Signal]); 11] = [
            (self.fast_bucket, None, &[Bare, RetryAfter, Ietf, OpenAi, Anthropic]),
            (self.slow_bucket, None, usual),
            (self.long_window, None, &[Bare, RetryAfter, Ietf, GitHub]),
            (self.short_window, None, &[Bare, RetryAfter, Ietf, GitHub, Discord]),
            (
                Concurrency(self.concurrency[usize::from(answers_are_slow)]),
                None,
                &[Bare, RetryAfter],
            ),
            (self.fast_bucket, Some(Quirk::CountsRefusals), usual),
            (self.fast_bucket, Some(Quirk::Bans), usual),
            (self.fast_bucket, Some(Quirk::Scales(2.0)), usual),
            (self.fast_bucket, Some(Quirk::Scales(0.5)), usual),
            (self.fast_bucket, Some(Quirk::SharedBy(4)), usual),
            (self.long_window, Some(Quirk::SharedBy(4)), &[Ietf]),
        ];
        let mut apis = Vec::new();
        for (limit, quirk, signals) in servers {
            apis.extend(signals.iter().map(|&signal| Api { limit, quirk, signal }));
        }
        apis
    }
}
