//! One origin's tokens: retries spend them, and answers earn them back.

use std::time::Duration;

use crate::platform::Instant;

/// Enough for a server that fails two requests in three to pay for every retry.
const EARNED_BY_ANSWER: u64 = 2;
/// A server that is too slow to answer still works on what was abandoned. This allows one such
/// retry for about 22 answers, which leaves a server at 90% of capacity room to drain its queue.
const COST_WHEN_SLOW: u64 = 45;

/// How many answers make up the usual answer time.
const USUAL_SAMPLES: u32 = 8;
/// An answer that takes over `SLOW_FACTOR` times the usual, plus `SLOW_MARGIN`, shows a queue.
const SLOW_FACTOR: u32 = 3;
const SLOW_MARGIN: Duration = Duration::from_millis(50);

const SHORTEST_SILENCE: Duration = Duration::from_millis(10);
const LONGEST_SILENCE: Duration = Duration::from_secs(1);
/// After this many failures in a row the origin is down, and not merely unlucky.
const FAILURES_WHEN_DOWN: u32 = 3;

/// What a failure says about the load on the origin.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub(crate) enum Strain {
    /// It was turned away, which cost the server little.
    #[default]
    Light,
    /// It was over a rate limit, so its retry is paced and needs no token.
    Throttled,
    /// A gateway answered that the server behind it timed out.
    Slow,
    /// No answer came in time.
    Silent,
}

impl Strain {
    fn account(self) -> usize {
        matches!(self, Self::Slow | Self::Silent).into()
    }

    fn cost(self) -> u64 {
        match self {
            Self::Throttled => 0,
            Self::Light => 1,
            Self::Slow | Self::Silent => COST_WHEN_SLOW,
        }
    }
}

pub(super) struct Bucket {
    /// What retries have cost and answers have not yet paid back, for cheap ones and for costly
    /// ones. In one account, a URL that always times out would starve every other retry.
    spent: [u64; 2],
    /// When an attempt last ended or a retry last left the line.
    last_traffic: Instant,
    last_answer: Instant,
    failures_in_a_row: u32,
    usual: Duration,
    samples: u32,
    /// When the latest request whose answer was not slow was sent.
    last_quick_send: Instant,
}

impl Bucket {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            spent: [0; 2],
            last_traffic: now,
            last_answer: now,
            failures_in_a_row: 0,
            usual: Duration::ZERO,
            samples: 0,
            last_quick_send: now,
        }
    }

    pub(super) fn is_full(&self) -> bool {
        self.spent == [0; 2]
    }

    pub(super) fn is_down(&self) -> bool {
        self.failures_in_a_row >= FAILURES_WHEN_DOWN
    }

    pub(super) fn last_traffic(&self) -> Instant {
        self.last_traffic
    }

    pub(super) fn touch(&mut self, now: Instant) {
        self.last_traffic = now;
    }

    pub(super) fn record_failure(&mut self, now: Instant) {
        self.failures_in_a_row = self.failures_in_a_row.saturating_add(1);
        self.touch(now);
    }

    /// While calls wait, a slow answer earns nothing, or the line would knock a weak server over.
    /// `refund` is the strain of a failure whose retry was answered promptly.
    pub(super) fn record_answer(
        &mut self,
        took: Duration,
        refund: Option<Strain>,
        calls_wait: bool,
        now: Instant,
    ) {
        let limit = self.usual.saturating_mul(SLOW_FACTOR).saturating_add(SLOW_MARGIN);
        let sent = now.checked_sub(took).unwrap_or(now);
        // If a later request overtook this one, it was slow by nature and not from a queue.
        let is_slow =
            calls_wait && self.samples > 0 && took > limit && self.last_quick_send <= sent;
        if took <= limit {
            self.last_quick_send = self.last_quick_send.max(sent);
        }
        // A queue that the line itself causes must not come to look usual.
        if self.samples < USUAL_SAMPLES || !calls_wait {
            self.samples = USUAL_SAMPLES.min(self.samples + 1);
            self.usual = self.usual - self.usual / self.samples + took / self.samples;
        }
        let earned = if is_slow { 0 } else { EARNED_BY_ANSWER };
        self.spent = self.spent.map(|spent| spent.saturating_sub(earned));
        if let Some(strain @ (Strain::Slow | Strain::Silent)) = refund {
            self.give_back(strain);
        }
        (self.last_answer, self.last_traffic, self.failures_in_a_row) = (now, now, 0);
    }

    /// The burst is counted in retries of this kind, so that several costly ones can be in flight
    /// while a backlog clears.
    pub(super) fn can_pay(&self, strain: Strain, burst: u32) -> bool {
        self.spent[strain.account()] + strain.cost() <= u64::from(burst) * strain.cost()
    }

    pub(super) fn pay(&mut self, strain: Strain) {
        self.spent[strain.account()] += strain.cost();
    }

    pub(super) fn give_back(&mut self, strain: Strain) {
        let spent = &mut self.spent[strain.account()];
        *spent = spent.saturating_sub(strain.cost());
    }

    /// First attempts normally show when the origin is back. If there have been none for a while,
    /// as when every worker is waiting, one retry goes free at this time to find out.
    pub(super) fn next_probe(&self, strain: Strain, initial_delay: Duration) -> Instant {
        let outage = self.last_traffic.saturating_duration_since(self.last_answer);
        let silence = match strain {
            Strain::Slow | Strain::Silent => LONGEST_SILENCE,
            _ => initial_delay.max(outage / 10).clamp(SHORTEST_SILENCE, LONGEST_SILENCE),
        };
        self.last_traffic + silence
    }
}
