//! The order of the calls that wait, and who must be woken.

use std::collections::{BTreeMap, BTreeSet};
use std::task::Waker;
use std::time::Duration;

use super::Strain;
use crate::platform::Instant;

/// The call that keeps the time may stop being polled, as in a stream whose consumer is busy. So
/// every other call looks at the line too, after half as long as it has waited, within these.
const SOONEST_LOOK: Duration = Duration::from_secs(1);
const LATEST_LOOK: Duration = Duration::from_secs(30);

/// Each lane waits for something else, so one that is blocked does not hold up the next.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(super) enum Lane {
    CheapRetry,
    CostlyRetry,
    /// Calls that need no token, but follow the pace.
    Paced,
    /// Calls that need only a place in flight.
    Unpaced,
}

impl Lane {
    pub(super) const ALL: [Self; 4] =
        [Self::CheapRetry, Self::CostlyRetry, Self::Paced, Self::Unpaced];
}

/// Sorts in the order of service.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(super) struct Place {
    lane: Lane,
    /// Fewest attempts go first, so that a dead path cannot hold up calls that would succeed.
    rank: u32,
    arrival: u64,
}

/// What a call needs before it may be sent.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Needs {
    /// How many it has made.
    pub attempts: u32,
    /// The failure that a token must pay for.
    pub token: Option<Strain>,
    pub follows_pace: bool,
    pub max_in_flight: u32,
    pub initial_delay: Duration,
    /// From when it gives up if the origin proves to be down.
    pub overdue: Option<Instant>,
}

pub(super) struct Waiter {
    pub needs: Needs,
    pub since: Instant,
    next_look: Instant,
    waker: Waker,
}

/// How a wait ended.
#[derive(Clone, Copy)]
pub(super) enum Release {
    /// With the pacer's number for the send, and the token that was paid.
    Granted {
        number: u64,
        paid: Option<Strain>,
    },
    Dismissed,
}

#[derive(Default)]
pub(super) struct Queue {
    waiting: BTreeMap<Place, Waiter>,
    by_overdue: BTreeSet<(Instant, Place)>,
    /// Waits that have ended, until their calls are next polled.
    released: BTreeMap<u64, Release>,
    arrivals: u64,
    /// Nothing is spawned, so one waiting call keeps the time for the whole line.
    alarm: Option<(Place, Instant)>,
    /// To be woken once the lock is let go.
    pub woken: Vec<Waker>,
}

impl Queue {
    pub(super) fn has_retries_waiting(&self) -> bool {
        self.waiting.first_key_value().is_some_and(|(place, _)| place.lane < Lane::Paced)
    }

    pub(super) fn join(&mut self, needs: Needs, waker: &Waker, now: Instant) -> Place {
        let (lane, rank) = match needs.token {
            None if needs.follows_pace => (Lane::Paced, 0),
            None => (Lane::Unpaced, 0),
            Some(Strain::Slow | Strain::Silent) => (Lane::CostlyRetry, needs.attempts),
            Some(_) => (Lane::CheapRetry, needs.attempts),
        };
        self.arrivals += 1;
        let place = Place { lane, rank, arrival: self.arrivals };
        self.by_overdue.extend(needs.overdue.map(|overdue| (overdue, place)));
        self.waiting
            .insert(place, Waiter { needs, since: now, next_look: now, waker: waker.clone() });
        place
    }

    pub(super) fn renew_waker(&mut self, place: Place, waker: &Waker) {
        if let Some(waiter) = self.waiting.get_mut(&place) {
            waiter.waker.clone_from(waker);
        }
    }

    pub(super) fn head(&self, lane: Lane) -> Option<(Place, &Waiter)> {
        let (place, waiter) = self.waiting.range(Place { lane, rank: 0, arrival: 0 }..).next()?;
        (place.lane == lane).then_some((*place, waiter))
    }

    pub(super) fn release(&mut self, place: Place, release: Release) {
        if let Some(waiter) = self.remove(place) {
            self.released.insert(place.arrival, release);
            self.woken.push(waiter.waker);
        }
    }

    pub(super) fn dismiss_overdue(&mut self, now: Instant) {
        while let Some(&(_, place)) = self.by_overdue.first().filter(|(due, _)| *due <= now) {
            self.release(place, Release::Dismissed);
        }
    }

    pub(super) fn collect(&mut self, place: Place) -> Option<Release> {
        self.released.remove(&place.arrival)
    }

    pub(super) fn remove(&mut self, place: Place) -> Option<Waiter> {
        let waiter = self.waiting.remove(&place)?;
        if let Some(overdue) = waiter.needs.overdue {
            self.by_overdue.remove(&(overdue, place));
        }
        self.alarm.take_if(|(keeper, _)| *keeper == place);
        Some(waiter)
    }

    pub(super) fn wake_heads(&mut self) {
        for lane in Lane::ALL {
            let waker = self.head(lane).map(|(_, waiter)| waiter.waker.clone());
            self.woken.extend(waker);
        }
    }

    /// Makes sure that some call looks at the line by `when`. `awake` is a call that is being polled.
    /// If it cannot keep the time, the one at `head` is woken to learn it.
    pub(super) fn set_alarm(
        &mut self,
        when: Instant,
        awake: Option<Place>,
        head: Place,
        now: Instant,
    ) {
        if self.alarm.is_some_and(|(_, set)| now < set && set <= when) {
            return;
        }
        let keeper = awake.filter(|place| self.waiting.contains_key(place));
        let keeper = keeper.or(self.alarm.map(|(keeper, _)| keeper)).unwrap_or(head);
        self.alarm = Some((keeper, when));
        self.woken.extend(self.waiting.get(&keeper).map(|waiter| waiter.waker.clone()));
    }

    /// When the call at `place` must ask again, if it is not woken first. The time stays the same
    /// until it has come, since resetting a timer can itself wake the call.
    pub(super) fn next_look(&mut self, place: Place, now: Instant) -> Instant {
        let Some(waiter) = self.waiting.get_mut(&place) else { return now };
        if waiter.next_look <= now {
            let waited = now.saturating_duration_since(waiter.since);
            waiter.next_look = now + (waited / 2).clamp(SOONEST_LOOK, LATEST_LOOK);
        }
        let alarm = self.alarm.filter(|(keeper, when)| *keeper == place && *when > now);
        alarm.map_or(waiter.next_look, |(_, when)| when)
    }
}
