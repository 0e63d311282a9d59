//! One origin's account.

use std::time::{Duration, Instant};

use super::BudgetLimits;

/// Amounts are in half tokens, which keeps them whole.
const TOKEN: u64 = 2;
/// Above one token, so that a server that fails half of its requests still pays for every retry.
const EARNED_BY_ANSWER: u64 = 3;
/// A server that is too slow to answer still works on what was abandoned. This allows one such
/// retry for 30 answers, which leaves a server at 90% of capacity room to drain its queue.
const COST_WHEN_SLOW: u64 = 45 * TOKEN;

const SHORTEST_SILENCE: Duration = Duration::from_millis(10);
const LONGEST_SILENCE: Duration = Duration::from_secs(1);

/// What a failure says about the load on the origin.
#[derive(Clone, Copy, Default, Eq, PartialEq)]
pub(crate) enum Strain {
    /// It was turned away, which cost the server little.
    #[default]
    Light,
    /// A gateway answered that the server behind it timed out.
    Slow,
    /// No answer came in time.
    Silent,
}

impl Strain {
    fn cost(self) -> u64 {
        match self {
            Self::Light => TOKEN,
            Self::Slow | Self::Silent => COST_WHEN_SLOW,
        }
    }
}

pub(super) struct Bucket {
    /// What retries have cost and answers have not yet paid back.
    spent: u64,
    calls: u32,
    pinned: u32,
    /// When an attempt last ended or a queued retry was last sent.
    last_traffic: Instant,
}

impl Bucket {
    pub(super) fn new(now: Instant) -> Self {
        Self { spent: 0, calls: 0, pinned: 0, last_traffic: now }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.calls == 0
    }

    pub(super) fn is_full(&self) -> bool {
        self.spent == 0
    }

    pub(super) fn silence(&self, now: Instant) -> Duration {
        now.saturating_duration_since(self.last_traffic)
    }

    pub(super) fn touch(&mut self, now: Instant) {
        self.last_traffic = now;
    }

    /// A retry that gets a prompt answer earns back its whole cost, so a backlog clears quickly
    /// once the origin is well.
    pub(super) fn earn(&mut self, refund: Option<Strain>, now: Instant) {
        let earned = refund.map_or(0, Strain::cost).max(EARNED_BY_ANSWER);
        self.spent = self.spent.saturating_sub(earned);
        self.touch(now);
    }

    pub(super) fn admit(&mut self, limits: &BudgetLimits) -> bool {
        let has_room = self.calls < limits.max_waiting_calls;
        self.calls += u32::from(has_room);
        has_room
    }

    pub(super) fn dismiss(&mut self) {
        self.calls -= 1;
    }

    pub(super) fn count_pin(&mut self, pinning: bool, limits: &BudgetLimits) -> bool {
        if !pinning {
            self.pinned -= 1;
            return true;
        }
        let has_room = self.pinned < limits.max_held_responses;
        self.pinned += u32::from(has_room);
        has_room
    }

    /// After silence there is no response to let go of, so the tokens are left for a call that can
    /// use them sooner.
    pub(super) fn reserve(&mut self, strain: Strain, limits: &BudgetLimits) -> bool {
        self.is_alone() || (strain != Strain::Silent && self.spend(strain, limits))
    }

    /// First attempts normally show when the origin is back. If there have been none for a while,
    /// as when every worker is waiting, one retry goes free to find out.
    pub(super) fn withdraw(
        &mut self,
        strain: Strain,
        pace: Duration,
        now: Instant,
        limits: &BudgetLimits,
    ) -> bool {
        let patience = match strain {
            Strain::Light => pace.clamp(SHORTEST_SILENCE, LONGEST_SILENCE),
            Strain::Slow | Strain::Silent => LONGEST_SILENCE,
        };
        let granted =
            self.is_alone() || self.spend(strain, limits) || self.silence(now) >= patience;
        if granted {
            self.touch(now);
        }
        granted
    }

    fn is_alone(&self) -> bool {
        self.calls == 1
    }

    /// The burst is counted in retries of this kind, so that several costly ones can be in flight
    /// while a backlog clears.
    fn spend(&mut self, strain: Strain, limits: &BudgetLimits) -> bool {
        let affordable = self.spent + strain.cost() <= u64::from(limits.burst) * strain.cost();
        if affordable {
            self.spent += strain.cost();
        }
        affordable
    }
}
