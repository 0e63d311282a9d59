//! Learns a rate limit from its refusals, and spaces sends to stay just under it.
//!
//! Sends are numbered from 1. A *cut* is a refusal of a request that was sent after the previous
//! cut, so all the requests that were in flight together cause one. Each cut measures the rate: the
//! sends that were admitted, over the time that the pace imposed on them.

use std::time::Duration;

use crate::platform::Instant;

/// Until a rate is known, the pace is `START_GAIN * (sends + START_SENDS)` a second. Sends drive
/// it, and not answers, so that slow answers do not slow it.
const START_GAIN: f64 = 3.0;
const START_SENDS: f64 = 4.0;
/// Admitted sends that a rate is measured over at least, and about how many it remembers.
const LEAST_SAMPLE: f64 = 10.0;
const MEMORY: f64 = 30.0;

/// After a cut the pace is this share of the rate, and then climbs to see if the limit has risen.
const UNDER_THE_LIMIT: f64 = 0.95;
/// The share after a refusal that the rate does not explain. Stray ones would wear the pace down.
const AFTER_A_STRAY: f64 = 2.0;
/// The climb doubles the pace after this many seconds, or sends, or round trips' worth of sends.
const CLIMB_SECONDS: f64 = 30.0;
const CLIMB_SENDS: f64 = 300.0;
const CLIMB_ROUND_TRIPS: f64 = 100.0;
/// With no refusal for this long, the rate is forgotten.
const LIFETIME: Duration = Duration::from_secs(60);

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_GUESSED_PAUSE: Duration = Duration::from_secs(30);
/// The longest window of common quotas, so that one absurd hint cannot stop a client for good.
const LONGEST_PAUSE: Duration = Duration::from_secs(60 * 60);
/// How much lateness of a timer the following sends may make up for.
const CATCH_UP: Duration = Duration::from_millis(10);

/// A hint of one second is most often a fraction that was rounded up, and pausing every call for it
/// would waste most of the limit.
pub(super) fn is_exact(hint: &Duration) -> bool {
    *hint != Duration::from_secs(1)
}

pub(super) struct Pacer {
    /// When the next send may go.
    next: Instant,
    sent: u64,
    /// `sent` at the last cut, and at the one before.
    cut: u64,
    previous_cut: u64,
    /// The rate is `admitted / seconds`.
    admitted: f64,
    seconds: f64,
    /// The time that the pace has imposed since the last cut.
    imposed: Duration,
    /// When sending resumed after the last refusal. `None` before the first.
    resumed: Option<Instant>,
    /// Since when nothing has been admitted.
    closed: Instant,
    suspects_stray: bool,
    fastest_round_trip: Duration,
}

impl Pacer {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            next: now,
            sent: 0,
            cut: 0,
            previous_cut: 0,
            admitted: 0.0,
            seconds: 0.0,
            imposed: Duration::ZERO,
            resumed: None,
            closed: now,
            suspects_stray: false,
            fastest_round_trip: Duration::MAX,
        }
    }

    /// A pacer that begins at a refusal, of a request that it did not count.
    pub(super) fn after_first_refusal(now: Instant) -> Self {
        let next = now + FIRST_PAUSE;
        Self { next, imposed: FIRST_PAUSE, resumed: Some(next), ..Self::new(now) }
    }

    pub(super) fn next(&self) -> Instant {
        self.next
    }

    pub(super) fn is_stale(&self, now: Instant) -> bool {
        self.resumed.is_none_or(|resumed| now.saturating_duration_since(resumed) > LIFETIME)
    }

    /// Counts a send that has been ready since `ready`, and returns its number.
    pub(super) fn record_send(&mut self, ready: Instant, now: Instant) -> u64 {
        let gap = Duration::try_from_secs_f64(1.0 / self.pace(now))
            .map_or(LONGEST_GUESSED_PAUSE, |gap| gap.min(LONGEST_GUESSED_PAUSE));
        // First attempts that are not held must not push the line's turn ever further away.
        if self.next <= now + gap {
            let earliest = now.checked_sub(CATCH_UP).map_or(ready, |late| late.max(ready));
            self.next = self.next.max(earliest) + gap;
            self.imposed += gap;
        }
        self.sent += 1;
        self.sent
    }

    pub(super) fn record_round_trip(&mut self, took: Duration) {
        self.fastest_round_trip = self.fastest_round_trip.min(took);
    }

    /// `number` is 0 for a send that was not counted.
    pub(super) fn record_refusal(&mut self, number: u64, hint: Option<Duration>, now: Instant) {
        if number > self.cut {
            self.make_cut(number, now);
            // While nothing gets in, each pause is half as long as that has lasted.
            let pause = now.saturating_duration_since(self.closed) / 2;
            self.pause(pause.min(hint.unwrap_or(LONGEST_GUESSED_PAUSE)), now);
        } else if number > self.previous_cut {
            self.admitted = (self.admitted - 1.0).max(0.0);
        }
        self.obey(hint, now);
        if number > self.previous_cut {
            self.resumed = Some(self.next);
        }
    }

    /// Pauses for a hint.
    pub(super) fn obey(&mut self, hint: Option<Duration>, now: Instant) {
        if let Some(hint) = hint.filter(is_exact) {
            self.pause(hint.min(LONGEST_PAUSE), now);
        }
    }

    fn pause(&mut self, length: Duration, now: Instant) {
        let until = now + length;
        self.imposed += until.saturating_duration_since(self.next.max(now));
        self.next = self.next.max(until);
    }

    fn make_cut(&mut self, number: u64, now: Instant) {
        let admitted_first = (number - self.cut - 1) as f64;
        let was_under_rate = self.rate(now).is_some_and(|rate| self.pace(now) < rate);
        self.suspects_stray = !self.suspects_stray && admitted_first > 0.0 && was_under_rate;
        if self.is_stale(now) {
            // What was admitted so far includes the limit's burst, and says little of its rate.
            (self.admitted, self.seconds, self.previous_cut) = (0.0, 0.0, self.sent);
            (self.closed, self.resumed) = (now, Some(now));
        } else {
            let kept = (-admitted_first / MEMORY).exp();
            self.admitted = self.admitted * kept + self.sends_since_cut() - 1.0;
            self.seconds = self.seconds * kept + self.imposed.as_secs_f64();
            self.previous_cut = self.cut;
        }
        if admitted_first > 0.0 {
            self.closed = now;
        }
        (self.cut, self.imposed) = (self.sent, Duration::ZERO);
    }

    fn sends_since_cut(&self) -> f64 {
        (self.sent - self.cut) as f64
    }

    fn rate(&self, now: Instant) -> Option<f64> {
        let is_known = self.admitted >= LEAST_SAMPLE && self.seconds > 0.0 && !self.is_stale(now);
        is_known.then(|| self.admitted / self.seconds)
    }

    /// In sends a second.
    fn pace(&self, now: Instant) -> f64 {
        let sends = self.sends_since_cut();
        let (Some(rate), Some(resumed)) = (self.rate(now), self.resumed) else {
            return START_GAIN * (sends + START_SENDS);
        };
        let in_flight = rate * self.fastest_round_trip.as_secs_f64();
        let climb = sends / CLIMB_SENDS.max(CLIMB_ROUND_TRIPS * in_flight)
            + now.saturating_duration_since(resumed).as_secs_f64() / CLIMB_SECONDS;
        let share = if self.suspects_stray { AFTER_A_STRAY } else { UNDER_THE_LIMIT };
        rate * (share + climb.powi(3))
    }
}
