//! The facts about a transient failure, and which of them rule a retry out.

use std::time::Duration;

use super::{StopReason, Strain};

/// Whether an operation may be repeated after the server has acted on it. The greatest is strictest.
#[derive(Clone, Copy, Debug, Default, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Safety {
    /// It changes nothing, or the caller of `run` has vouched for it.
    #[default]
    Harmless,
    /// A write that has the same effect however often it is applied.
    Idempotent,
    /// A write that the server recognises by a key, which another call may not share.
    Keyed,
    /// Any other write.
    Once,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Failure {
    /// The least wait that the server or the caller asked for.
    pub hint: Option<Duration>,
    pub strain: Strain,
    pub hit_deadline: bool,
    /// The policy's rule said to stop.
    pub vetoed: bool,
    pub safety: Safety,
    /// There is proof that the server did not act.
    pub refused: bool,
    /// The response is a conflict that an earlier attempt may have caused, and that will not pass.
    pub own_conflict: bool,
    pub body_lost: bool,
    /// A loop inside the attempt sent a write that another attempt would repeat.
    pub inner_wrote: bool,
    pub inner_gave_up: bool,
}

impl Failure {
    /// The one place that says whether sending again could apply a write twice.
    fn may_resend(&self) -> bool {
        (self.safety != Safety::Once || self.refused) && !self.inner_wrote
    }

    /// The first reason not to retry, in the order that is most useful to report.
    pub(super) fn obstacle(&self, has_retries_left: bool) -> Option<StopReason> {
        let obstacles = [
            (self.hit_deadline, StopReason::Deadline),
            (self.vetoed, StopReason::Rule),
            (!self.may_resend() || self.own_conflict, StopReason::NotIdempotent),
            (self.inner_gave_up, StopReason::InnerGaveUp),
            (!has_retries_left, StopReason::RetriesExhausted),
            (self.body_lost, StopReason::BodyNotReplayable),
        ];
        obstacles.into_iter().find_map(|(applies, reason)| applies.then_some(reason))
    }
}
