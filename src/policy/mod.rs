//! Settings: how they are given, checked and shared.

mod builder;
#[cfg(feature = "serde")]
mod deserialize;
mod validate;
mod variants;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;

pub use builder::RetryPolicyBuilder;
pub use validate::ConfigError;

use crate::engine::{Backoff, Budget, Limits, Report, Safety};
use crate::rules::{Attempt, Cause, Decision, Target, is_certificate_early, safety};

/// What to retry, how long to wait, and when to stop.
///
/// Clones are cheap and share one retry budget, so make a policy once and clone it.
///
/// ```
/// use http_backoff::RetryPolicy;
/// use std::time::Duration;
///
/// let policy = RetryPolicy::builder()
///     .max_retries(3)
///     .max_delay(Duration::from_secs(5))
///     .deadline(Duration::from_secs(10))
///     .build()?;
/// # Ok::<_, http_backoff::ConfigError>(())
/// ```
///
/// With the `serde` feature a policy can also be read from a settings file.
#[derive(Clone)]
pub struct RetryPolicy(Arc<Shared>);

#[derive(Clone)]
struct Shared {
    settings: RetryPolicyBuilder,
    limits: Limits,
    budget: Option<Arc<Budget>>,
    reconnecting: bool,
    /// Whether a rule's `Rejected` counts as proof.
    trusts_rules: bool,
}

/// The policy's opinion of an attempt, before any limit is applied.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Verdict {
    /// A success, or a failure that would only happen again.
    Final,
    /// The same, and a rule wants it returned.
    Accepted,
    /// A transient failure, with the wait that the rule asked for.
    Transient(Option<Duration>),
    /// The same, and the rule says that the server did not act.
    Rejected(Option<Duration>),
    /// A transient failure that the rule wants returned.
    Vetoed,
}

impl Verdict {
    pub(crate) fn wait(self) -> Option<Duration> {
        match self {
            Self::Transient(wait) | Self::Rejected(wait) => wait,
            Self::Final | Self::Accepted | Self::Vetoed => None,
        }
    }
}

impl RetryPolicy {
    /// A builder that starts from the defaults.
    pub fn builder() -> RetryPolicyBuilder {
        RetryPolicyBuilder::default()
    }

    /// A policy that makes one attempt.
    pub fn never() -> Self {
        Self::from_valid(Self::builder().max_retries(0))
    }

    /// A builder that starts from this policy's settings, as when adding hooks to a policy from a
    /// file. The policy that it builds has a budget of its own.
    pub fn to_builder(&self) -> RetryPolicyBuilder {
        self.0.settings.clone()
    }

    /// The waits that a call would make if every attempt failed: `max_retries` of them.
    ///
    /// ```
    /// use http_backoff::{Jitter, RetryPolicy};
    ///
    /// let policy = RetryPolicy::builder().jitter(Jitter::None).build()?;
    /// let waits: Vec<_> = policy.backoff().map(|wait| wait.as_millis()).collect();
    /// assert_eq!(waits, [200, 400, 800, 1600, 3200]);
    /// # Ok::<_, http_backoff::ConfigError>(())
    /// ```
    pub fn backoff(&self) -> Backoff {
        Backoff::new(self.0.limits.schedule, self.0.limits.max_retries)
    }

    fn from_valid(settings: RetryPolicyBuilder) -> Self {
        let limits = settings.limits();
        let needs_lines = limits.budgeted || limits.pacing.is_on();
        let budget = needs_lines.then(|| Arc::new(Budget::new(settings.budget)));
        Self(Arc::new(Shared { limits, settings, budget, reconnecting: false, trusts_rules: true }))
    }

    pub(crate) fn limits(&self) -> &Limits {
        &self.0.limits
    }

    pub(crate) fn budget(&self) -> Option<&Arc<Budget>> {
        self.0.budget.as_ref()
    }

    /// False while every origin is healthy and nothing is paced, when a call need take no lock.
    #[inline]
    pub(crate) fn uses_lines(&self) -> bool {
        self.0.limits.pacing.is_on() || self.budget().is_some_and(|budget| budget.has_lines())
    }

    #[inline(always)]
    pub(crate) fn safety(
        &self,
        target: Target<'_>,
        headers: &HeaderMap,
        marked_safe: Option<bool>,
    ) -> Safety {
        let settings = &self.0.settings;
        let is_recognised = || {
            let uri = target.address.to_uri();
            uri.is_some_and(|uri| {
                settings.idempotent_if.iter().any(|it| it(target.method, &uri, headers))
            })
        };
        match safety(target.method, headers, marked_safe) {
            Some(Safety::Keyed) | None if settings.retry_non_idempotent => Safety::Idempotent,
            Some(safety) => safety,
            // What the predicate saw may be a key, which another call would not share.
            None if !settings.idempotent_if.is_empty() && is_recognised() => Safety::Keyed,
            None => Safety::Once,
        }
    }

    pub(crate) fn max_replay_bytes(&self) -> usize {
        if self.0.limits.max_retries == 0 { 0 } else { self.0.settings.max_replay_bytes }
    }

    pub(crate) fn is_reconnecting(&self) -> bool {
        self.0.reconnecting
    }

    /// `None` if a rule must see the body first.
    #[inline(always)]
    pub(crate) fn verdict(&self, attempt: &Attempt<'_>) -> Option<Verdict> {
        let decision =
            self.0.settings.rules.iter().map(|rule| rule(attempt)).find(
                |decision| match decision {
                    Decision::Default => false,
                    Decision::ReadBody => attempt.has_unread_body(),
                    _ => true,
                },
            );
        Some(match decision {
            Some(Decision::ReadBody) => return None,
            Some(Decision::Retry) => Verdict::Transient(None),
            Some(Decision::RetryAfter(wait)) => Verdict::Transient(Some(wait)),
            Some(Decision::Rejected { after }) if self.0.trusts_rules => Verdict::Rejected(after),
            Some(Decision::Rejected { after }) => Verdict::Transient(after),
            Some(Decision::Stop) if !self.is_transient(attempt) => Verdict::Accepted,
            _ if !self.is_transient(attempt) => Verdict::Final,
            Some(Decision::Stop) => Verdict::Vetoed,
            Some(Decision::Default) | None => Verdict::Transient(None),
        })
    }

    #[inline]
    fn is_transient(&self, attempt: &Attempt<'_>) -> bool {
        let settings = &self.0.settings;
        match attempt.cause() {
            Cause::Status(status) if settings.retry_statuses.contains(&status) => true,
            Cause::Status(status) if settings.never_retry_statuses.contains(&status) => false,
            // Other protocols fail in ways that we cannot know, and staying down is worse.
            Cause::Unknown => self.0.reconnecting,
            Cause::Tls => self.0.reconnecting && attempt.error().is_some_and(is_certificate_early),
            cause => cause.is_transient(),
        }
    }

    pub(crate) fn notify_retry(&self, attempt: &Attempt<'_>, wait: Duration) {
        if let Some(hook) = &self.0.settings.on_retry {
            hook(attempt, wait);
        }
    }

    pub(crate) fn notify_give_up(&self, attempt: &Attempt<'_>, report: &Report) {
        if let Some(hook) = &self.0.settings.on_give_up {
            hook(attempt, report);
        }
    }
}

/// Five retries, after waits that start at 200 ms and double, under a retry budget.
impl Default for RetryPolicy {
    fn default() -> Self {
        Self::from_valid(Self::builder())
    }
}

impl fmt::Debug for RetryPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.settings.describe("RetryPolicy", f)
    }
}
