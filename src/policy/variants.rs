//! Policies that the interfaces derive from the user's.

use std::sync::Arc;
use std::time::Duration;

use super::{RetryPolicy, Shared};

impl RetryPolicy {
    /// The policy for a request on this policy's client. A request's own policy still draws on the
    /// client's budget and keeps its pace, or a new policy for each request would escape them.
    #[inline]
    pub(crate) fn overridden_by(&self, own: Option<&Self>) -> Self {
        match own {
            None => self.clone(),
            Some(own) if self.budget().is_none() => own.clone(),
            Some(own) if own.budget().is_none() && !self.limits().pacing.is_on() => own.clone(),
            Some(own) => own.changed(|policy| {
                let (pacing, shared) = (&mut policy.limits.pacing, self.limits().pacing);
                pacing.pace |= shared.pace;
                pacing.max_in_flight = pacing.max_in_flight.or(shared.max_in_flight);
                pacing.max_wait = policy.settings.max_pace_wait.unwrap_or(shared.max_wait);
                policy.budget = self.0.budget.clone();
            }),
        }
    }

    pub(crate) fn for_reconnecting(&self) -> Self {
        self.changed(|policy| {
            policy.reconnecting = true;
            policy.limits.max_retries = policy.settings.max_retries.map_or(u64::MAX, u64::from);
            policy.limits.max_retry_after =
                policy.settings.max_retry_after.unwrap_or(Duration::MAX);
        })
    }

    #[cfg(feature = "reqwest")]
    pub(crate) fn without_retries(&self) -> Self {
        self.changed(|policy| policy.limits.max_retries = 0)
    }

    #[cfg(feature = "reqwest")]
    pub(crate) fn without_proof_by_rule(&self) -> Self {
        self.changed(|policy| policy.trusts_rules = false)
    }

    /// Splits the policy between the loop that resumes a download and each request that it sends.
    /// The time limits go to the requests, since they never cut the reading of a body. So does
    /// the pacing, or each request would wait for two turns.
    #[cfg(feature = "reqwest")]
    pub(crate) fn for_resuming(&self) -> (Self, Self) {
        let resuming = self.changed(|policy| {
            (policy.limits.attempt_timeout, policy.limits.deadline) = (None, None);
            (policy.limits.pacing.pace, policy.limits.pacing.max_in_flight) = (false, None);
        });
        let requesting = self.changed(|Shared { settings, limits, .. }| {
            (settings.rules, settings.on_give_up) = (Vec::new(), None);
            limits.max_retries = 0;
            limits.attempt_timeout =
                limits.attempt_timeout.into_iter().chain(limits.deadline.take()).min();
        });
        (resuming, requesting)
    }

    fn changed(&self, change: impl FnOnce(&mut Shared)) -> Self {
        let mut policy = Shared::clone(&self.0);
        change(&mut policy);
        Self(Arc::new(policy))
    }
}
