//! One origin's line: the one place where a call waits its turn.
//!
//! Every method that changes what the line can afford ends by moving it on, so calls are woken by
//! the answers that pay for them.

use std::task::Waker;
use std::time::Duration;

use super::BudgetLimits;
use super::bucket::{Bucket, Strain};
use super::holdings::{Footprint, Holdings};
use super::pacer::{Pacer, is_exact};
use super::queue::{Lane, Needs, Place, Queue, Release};
use crate::platform::Instant;

/// Without it, a backlog goes out at many times the rate that the server usually sees.
pub(super) const MAX_RETRIES_IN_FLIGHT: u32 = 256;

pub(super) struct Line {
    limits: BudgetLimits,
    bucket: Bucket,
    /// Present from a rate limit's first refusal, or from the first call that asks for pacing.
    pacer: Option<Pacer>,
    is_paced: bool,
    queue: Queue,
    holdings: Holdings,
    members: u32,
    /// The members that have failed and want to retry.
    retrying: u32,
    in_flight: u32,
    retries_in_flight: u32,
}

/// What the line knows about one call.
#[derive(Default)]
pub(super) struct Member {
    is_retrying: bool,
    /// While it waits, with whether that is for a retry.
    place: Option<(Place, bool)>,
    flight: Option<Flight>,
    pub holds: Footprint,
}

#[derive(Clone, Copy)]
struct Flight {
    is_retry: bool,
    /// The pacer's number for the send, or 0.
    number: u64,
}

/// How an attempt ended.
#[derive(Clone, Copy)]
pub(crate) enum News {
    /// A response that is not a transient failure. `refund` is as for the bucket, and `exhausted`
    /// says for how long its quota headers allow nothing more.
    Answered {
        refund: Option<Strain>,
        exhausted: Option<Duration>,
    },
    Failed {
        strain: Strain,
        hint: Option<Duration>,
    },
}

#[derive(Debug, Eq, PartialEq)]
pub(crate) enum Standing {
    Granted,
    /// The call is overdue, and the origin is down.
    Dismissed,
    /// The call will be woken. It must also ask again at this time.
    Waiting(Instant),
}

impl Line {
    pub(super) fn new(limits: BudgetLimits, now: Instant) -> Self {
        Self {
            limits,
            bucket: Bucket::new(now),
            pacer: None,
            is_paced: false,
            queue: Queue::default(),
            holdings: Holdings::default(),
            members: 0,
            retrying: 0,
            in_flight: 0,
            retries_in_flight: 0,
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.members == 0
    }

    pub(super) fn has_nothing_to_remember(&self) -> bool {
        self.bucket.is_full() && self.pacer.is_none()
    }

    /// When it was last in use, or when its pause ends.
    pub(super) fn quiet_since(&self) -> Instant {
        let paused = self.pacer.as_ref().map(Pacer::next);
        paused.into_iter().fold(self.bucket.last_traffic(), Instant::max)
    }

    pub(super) fn take_woken(&mut self) -> Vec<Waker> {
        std::mem::take(&mut self.queue.woken)
    }

    pub(super) fn enter(&mut self) {
        self.members += 1;
    }

    /// Gives back whatever the call had, and passes on a turn that it never took.
    pub(super) fn leave(&mut self, mut member: Member) {
        let frees_a_turn = member.place.is_some()
            || member.flight.is_some()
            || member.is_retrying && self.retrying == 2;
        if let Some((place, is_retry)) = member.place {
            self.queue.remove(place);
            if let Some(Release::Granted { number, paid }) = self.queue.collect(place) {
                paid.into_iter().for_each(|strain| self.bucket.give_back(strain));
                member.flight = Some(Flight { is_retry, number });
            }
        }
        self.land(&mut member);
        self.holdings.remove(member.holds);
        self.retrying -= u32::from(member.is_retrying);
        self.members -= 1;
        if self.is_idle() {
            // An empty tree keeps its last node.
            (self.queue, self.holdings) = Default::default();
        } else if frees_a_turn {
            // A dropped call is not told the time, so the next in line must come and look.
            self.queue.wake_heads();
        }
    }

    /// Counts the call among those that retry, unless there are too many.
    pub(super) fn admit_retries(&mut self, member: &mut Member) -> bool {
        if !member.is_retrying && self.retrying < self.limits.max_waiting_calls {
            (member.is_retrying, self.retrying) = (true, self.retrying + 1);
        }
        member.is_retrying
    }

    /// Promises a retry before its backoff, so that the failed response can be let go. Only a first
    /// retry may jump the line so. A timeout leaves no response to free, so it is in no hurry.
    pub(super) fn reserve(&mut self, strain: Strain, attempts: u32) -> bool {
        let is_urgent = attempts == 1 && matches!(strain, Strain::Light | Strain::Slow);
        let pays = self.retrying > 1 && is_urgent && self.bucket.can_pay(strain, self.limits.burst);
        if pays {
            self.bucket.pay(strain);
        }
        pays || self.retrying == 1
    }

    pub(super) fn hold(&mut self, member: &mut Member, wanted: Footprint) -> bool {
        self.holdings.change(&mut member.holds, wanted, self.limits.max_held_responses)
    }

    /// Counts an attempt that did not wait in the line.
    pub(super) fn record_send(&mut self, member: &mut Member, is_retry: bool, now: Instant) {
        if member.flight.is_none() {
            member.flight = Some(Flight { is_retry, number: self.take_off(is_retry, now, now) });
        }
    }

    /// Joins the line, or looks again at the call's place in it.
    pub(super) fn ask(
        &mut self,
        member: &mut Member,
        needs: Needs,
        waker: &Waker,
        now: Instant,
    ) -> Standing {
        if needs.follows_pace && needs.attempts == 0 {
            self.is_paced = true;
            self.pacer.get_or_insert_with(|| Pacer::new(now));
        }
        let (place, is_retry) = *member
            .place
            .get_or_insert_with(|| (self.queue.join(needs, waker, now), needs.attempts > 0));
        // The asker is awake already.
        self.queue.renew_waker(place, Waker::noop());
        self.move_on(Some(place), now);
        self.queue.renew_waker(place, waker);
        let Some(release) = self.queue.collect(place) else {
            return Standing::Waiting(self.queue.next_look(place, now));
        };
        member.place = None;
        let Release::Granted { number, .. } = release else { return Standing::Dismissed };
        member.flight = Some(Flight { is_retry, number });
        self.holdings.remove(std::mem::take(&mut member.holds));
        Standing::Granted
    }

    /// Records how an attempt that ran for `took` ended, and says whether the origin is down.
    pub(super) fn record(
        &mut self,
        member: &mut Member,
        news: News,
        took: Duration,
        now: Instant,
    ) -> bool {
        let number = self.land(member);
        match news {
            News::Answered { refund, exhausted } => {
                self.bucket.record_answer(took, refund, self.queue.has_retries_waiting(), now);
                self.pacer.take_if(|pacer| !self.is_paced && pacer.is_stale(now));
                // The quota was counted when the request arrived, however long its answer took.
                let pause = exhausted.filter(is_exact).map(|wait| wait.saturating_sub(took));
                self.pacer.iter_mut().for_each(|pacer| pacer.obey(pause, now));
            }
            News::Failed { strain, hint } => {
                self.bucket.record_failure(now);
                if strain == Strain::Throttled {
                    let pacer = self.pacer.get_or_insert_with(|| Pacer::after_first_refusal(now));
                    pacer.record_refusal(number, hint, now);
                } else if let (true, Some(pacer)) = (self.is_paced, &mut self.pacer) {
                    pacer.obey(hint, now);
                }
                if self.bucket.is_down() {
                    self.queue.dismiss_overdue(now);
                }
            }
        }
        self.pacer.iter_mut().for_each(|pacer| pacer.record_round_trip(took));
        self.move_on(None, now);
        self.bucket.is_down()
    }

    /// Releases every call that may go now, and sets the alarm for the next.
    fn move_on(&mut self, awake: Option<Place>, now: Instant) {
        let mut alarm = None;
        for lane in Lane::ALL {
            while let Some((place, waiter)) = self.queue.head(lane) {
                let (needs, since) = (waiter.needs, waiter.since);
                let Some(when) = self.earliest(&needs, now) else { break };
                if when > now {
                    alarm = Some(alarm.unwrap_or((when, place)).min((when, place)));
                    break;
                }
                let paid = needs.token.filter(|strain| self.retrying > 1 && self.can_pay(*strain));
                paid.into_iter().for_each(|strain| self.bucket.pay(strain));
                self.bucket.touch(now);
                let number = self.take_off(needs.attempts > 0, since, now);
                self.queue.release(place, Release::Granted { number, paid });
            }
        }
        if let Some((when, place)) = alarm {
            self.queue.set_alarm(when, awake, place, now);
        }
    }

    /// When a call with these needs may go, or `None` if an attempt must end first.
    fn earliest(&self, needs: &Needs, now: Instant) -> Option<Instant> {
        let is_capped = !self.is_paced && needs.attempts > 0;
        if self.in_flight >= needs.max_in_flight
            || is_capped && self.retries_in_flight >= MAX_RETRIES_IN_FLIGHT
        {
            return None;
        }
        let unpaid = needs.token.filter(|strain| self.retrying > 1 && !self.can_pay(*strain));
        let probe = unpaid.map(|strain| self.bucket.next_probe(strain, needs.initial_delay));
        let pace = self.pacer.as_ref().filter(|_| needs.follows_pace).map(Pacer::next);
        Some(probe.max(pace).unwrap_or(now))
    }

    fn can_pay(&self, strain: Strain) -> bool {
        self.bucket.can_pay(strain, self.limits.burst)
    }

    fn take_off(&mut self, is_retry: bool, ready: Instant, now: Instant) -> u64 {
        self.in_flight += 1;
        self.retries_in_flight += u32::from(is_retry);
        self.pacer.as_mut().map_or(0, |pacer| pacer.record_send(ready, now))
    }

    /// Ends the call's flight, and returns the pacer's number for it.
    fn land(&mut self, member: &mut Member) -> u64 {
        let Some(Flight { is_retry, number }) = member.flight.take() else { return 0 };
        self.in_flight -= 1;
        self.retries_in_flight -= u32::from(is_retry);
        number
    }
}
