//! Settings: how they are given, checked and shared.

mod builder;
#[cfg(feature = "serde")]
mod deserialize;
mod validate;
mod variants;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::{Extensions, HeaderMap, Method};

pub use builder::RetryPolicyBuilder;
pub use validate::ConfigError;

use crate::engine::{Backoff, Budget, Limits, Report, Safety};
use crate::rules::{Attempt, Cause, Decision, is_idempotent};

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
}

/// The policy's opinion of an attempt, before any limit is applied.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Verdict {
    /// A success, or a failure that would only happen again.
    Final,
    /// A transient failure, with the wait that the rule asked for.
    Transient(Option<Duration>),
    /// A transient failure that the rule wants returned.
    Vetoed,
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
        let budget = (!settings.no_budget).then(|| Arc::new(Budget::new(settings.budget)));
        Self(Arc::new(Shared { limits: settings.limits(), settings, budget, reconnecting: false }))
    }

    pub(crate) fn limits(&self) -> &Limits {
        &self.0.limits
    }

    pub(crate) fn budget(&self) -> Option<&Arc<Budget>> {
        self.0.budget.as_ref()
    }

    pub(crate) fn is_tracking_origins(&self) -> bool {
        self.budget().is_some_and(|budget| !budget.all_healthy())
    }

    pub(crate) fn safety(
        &self,
        method: &Method,
        headers: &HeaderMap,
        extensions: &Extensions,
    ) -> Safety {
        let trusts_all = self.0.settings.retry_non_idempotent;
        if is_idempotent(method, headers, extensions) || trusts_all {
            Safety::Repeatable
        } else {
            Safety::Once
        }
    }

    pub(crate) fn max_replay_bytes(&self) -> usize {
        if self.0.limits.max_retries == 0 { 0 } else { self.0.settings.max_replay_bytes }
    }

    pub(crate) fn is_reconnecting(&self) -> bool {
        self.0.reconnecting
    }

    pub(crate) fn verdict(&self, attempt: &Attempt<'_>) -> Verdict {
        let decision =
            self.0.settings.rule.as_ref().map_or(Decision::Default, |rule| rule(attempt));
        match decision {
            Decision::Retry => Verdict::Transient(None),
            Decision::RetryAfter(wait) => Verdict::Transient(Some(wait)),
            _ if !self.is_transient(attempt.cause()) => Verdict::Final,
            Decision::Stop => Verdict::Vetoed,
            Decision::Default => Verdict::Transient(None),
        }
    }

    fn is_transient(&self, cause: Cause) -> bool {
        let settings = &self.0.settings;
        match cause {
            Cause::Status(status) if settings.retry_statuses.contains(&status) => true,
            Cause::Status(status) if settings.never_retry_statuses.contains(&status) => false,
            // Other protocols fail in ways that we cannot know, and staying down is worse.
            Cause::Unknown => self.0.reconnecting,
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
