//! The ways in which servers count requests.

use std::fmt;

/// Keeps floating-point error from refusing a request that comes exactly on time.
const ROUNDING: f64 = 1e-6;

#[derive(Clone, Copy, Debug)]
pub enum Limit {
    Bucket {
        rate: f64,
        burst: f64,
    },
    /// A count that starts over at fixed times.
    Window {
        calls: f64,
        seconds: f64,
    },
    /// So many requests in progress.
    Concurrency(f64),
    Unlimited,
}

/// What a server knows when it has counted a request. Times are seconds from then.
#[derive(Clone, Copy, Default)]
pub struct Quota {
    pub admitted: bool,
    pub size: f64,
    pub remaining: f64,
    /// The time in which a whole quota is earned.
    pub period: f64,
    pub until_next: f64,
    pub until_full: f64,
}

impl Limit {
    pub fn scaled(self, factor: f64) -> Self {
        match self {
            Self::Bucket { rate, burst } => {
                Self::Bucket { rate: rate * factor, burst: (burst * factor).max(1.0) }
            }
            Self::Window { calls, seconds } => Self::Window { calls: calls * factor, seconds },
            Self::Concurrency(calls) => Self::Concurrency(calls * factor),
            Self::Unlimited => self,
        }
    }

    /// Calls a second in the long run, if the mean answer takes `answer` seconds.
    pub fn rate(self, answer: f64) -> f64 {
        match self {
            Self::Bucket { rate, .. } => rate,
            Self::Window { calls, seconds } => calls / seconds,
            Self::Concurrency(calls) => calls / answer,
            Self::Unlimited => f64::INFINITY,
        }
    }

    /// The least time in which so many calls could be admitted, from `start` by the server's clock.
    pub fn least_time(self, admitted: f64, start: f64, answer: f64) -> f64 {
        match self {
            Self::Bucket { burst, .. } | Self::Concurrency(burst) => {
                (admitted - burst) / self.rate(answer)
            }
            Self::Window { calls, seconds } => {
                ((admitted / calls).ceil() - 1.0) * seconds - start % seconds
            }
            Self::Unlimited => 0.0,
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bucket { rate, burst } => write!(f, "bucket of {burst} at {rate}/s"),
            Self::Window { calls, seconds } => write!(f, "window of {calls} in {seconds} s"),
            Self::Concurrency(calls) => write!(f, "concurrency of {calls}"),
            Self::Unlimited => write!(f, "no limit"),
        }
    }
}

#[derive(Default)]
pub struct Counter {
    counts_refusals: bool,
    /// Tokens missing from the bucket, or requests admitted in this window.
    used: f64,
    updated: f64,
    /// When each request in progress ends.
    in_progress: Vec<f64>,
}

impl Counter {
    pub fn new(counts_refusals: bool) -> Self {
        Self { counts_refusals, ..Self::default() }
    }

    /// Counts a request that arrives `now` and, if it is admitted, is in progress until `done`.
    pub fn count(&mut self, limit: Limit, now: f64, done: f64) -> Quota {
        let before = std::mem::replace(&mut self.updated, now);
        match limit {
            Limit::Bucket { rate, burst } => {
                self.used = (self.used - (now - before) * rate).max(0.0);
                let quota = self.take(burst);
                let until_next = (self.used + 1.0 - burst) / rate;
                Quota { period: burst / rate, until_next, until_full: self.used / rate, ..quota }
            }
            Limit::Window { calls, seconds } => {
                if (now / seconds).floor() > (before / seconds).floor() {
                    self.used = 0.0;
                }
                let left = seconds - now % seconds;
                Quota { period: seconds, until_next: left, until_full: left, ..self.take(calls) }
            }
            Limit::Concurrency(calls) => {
                self.in_progress.retain(|end| *end > now + ROUNDING);
                let admitted = (self.in_progress.len() as f64) < calls;
                self.in_progress.extend(admitted.then_some(done));
                Quota { admitted, ..Quota::default() }
            }
            Limit::Unlimited => Quota { admitted: true, ..Quota::default() },
        }
    }

    fn take(&mut self, size: f64) -> Quota {
        let admitted = self.used + 1.0 <= size + ROUNDING;
        self.used += f64::from(admitted || self.counts_refusals);
        let remaining = (size - self.used + ROUNDING).max(0.0).floor();
        Quota { admitted, size, remaining, ..Quota::default() }
    }
}
