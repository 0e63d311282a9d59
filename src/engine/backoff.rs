//! The exponential schedule and its jitter.

use std::iter::FusedIterator;
use std::ops::Range;
use std::time::Duration;

/// A hint is spread over half of its length, within these.
const LEAST_SPREAD: Duration = Duration::from_secs(1);
const MOST_SPREAD: Duration = Duration::from_secs(2);

/// How much of each wait is random, so that calls that failed together do not return together.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
#[non_exhaustive]
pub enum Jitter {
    /// Uniform between half and all of the nominal wait.
    #[default]
    Equal,
    /// Uniform between zero and the nominal wait. Spreads calls furthest, but covers a shorter
    /// outage with the same number of retries.
    Full,
    /// Exactly the nominal wait, or exactly the server's hint.
    None,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Schedule {
    pub initial_delay: Duration,
    pub multiplier: f64,
    pub max_delay: Duration,
    pub jitter: Jitter,
}

impl Schedule {
    /// The wait that follows `earlier` waits. `random` is uniform between 0 and 1.
    pub(crate) fn delay(&self, earlier: u64, random: f64) -> Duration {
        // Capping the factor keeps a zero delay from meeting infinity.
        let factor = self.multiplier.powf(earlier as f64).min(f64::MAX);
        let nominal = scale(self.initial_delay, factor).min(self.max_delay);
        match self.jitter {
            Jitter::Equal => uniform(nominal / 2, nominal, random),
            Jitter::Full => uniform(Duration::ZERO, nominal, random),
            Jitter::None => nominal,
        }
    }

    /// The sum of the first `waits` waits, without jitter.
    pub(super) fn total(&self, waits: u64) -> Duration {
        let (multiplier, waits) = (self.multiplier, waits as f64);
        if multiplier == 1.0 || self.initial_delay.is_zero() {
            return scale(self.initial_delay, waits);
        }
        let growing = self.max_delay.div_duration_f64(self.initial_delay).log(multiplier);
        let growing = growing.ceil().clamp(0.0, waits);
        scale(self.initial_delay, (multiplier.powf(growing) - 1.0) / (multiplier - 1.0))
            .saturating_add(scale(self.max_delay, waits - growing))
    }

    /// A wait of at least `hint`, spread upward but not past `cap`.
    pub(crate) fn spread(&self, hint: Duration, cap: Duration, random: f64) -> Duration {
        if self.jitter == Jitter::None {
            return hint;
        }
        let room = (hint / 2).clamp(LEAST_SPREAD, MOST_SPREAD);
        uniform(hint, hint.saturating_add(room).min(cap), random)
    }
}

fn scale(duration: Duration, factor: f64) -> Duration {
    Duration::try_from_secs_f64(duration.as_secs_f64() * factor).unwrap_or(Duration::MAX)
}

fn uniform(low: Duration, high: Duration, random: f64) -> Duration {
    let span = high.saturating_sub(low);
    low + scale(span, random).min(span)
}

/// A policy's waits, one for each retry. Made by [`RetryPolicy::backoff`](crate::RetryPolicy::backoff).
///
/// Jitter is drawn as each wait is taken, so clones do not repeat each other.
#[derive(Clone, Debug)]
pub struct Backoff {
    schedule: Schedule,
    remaining: Range<u64>,
}

impl Backoff {
    pub(crate) fn new(schedule: Schedule, retries: u64) -> Self {
        Self { schedule, remaining: 0..retries }
    }
}

impl Iterator for Backoff {
    type Item = Duration;

    fn next(&mut self) -> Option<Duration> {
        self.nth(0)
    }

    fn nth(&mut self, n: usize) -> Option<Duration> {
        self.remaining.nth(n).map(|earlier| self.schedule.delay(earlier, fastrand::f64()))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.remaining.size_hint()
    }
}

impl ExactSizeIterator for Backoff {}

impl FusedIterator for Backoff {}
