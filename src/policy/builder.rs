//! Every setting, with its default.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, Method, StatusCode, Uri};

use super::validate::validate;
use super::{ConfigError, RetryPolicy};
use crate::engine::{BudgetLimits, Jitter, Limits, Pacing, Report, Schedule};
use crate::rules::{Attempt, Decision};

const MAX_RETRIES: u32 = 5;
const INITIAL_DELAY: Duration = Duration::from_millis(200);
const MAX_DELAY: Duration = Duration::from_secs(30);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(60);
const MAX_PACE_WAIT: Duration = Duration::from_secs(5 * 60);

type Rule = dyn Fn(&Attempt<'_>) -> Decision + Send + Sync;
type Predicate = dyn Fn(&Method, &Uri, &HeaderMap) -> bool + Send + Sync;
type RetryHook = dyn Fn(&Attempt<'_>, Duration) + Send + Sync;
type GiveUpHook = dyn Fn(&Attempt<'_>, &Report) + Send + Sync;

/// Builds a [`RetryPolicy`]. Made by [`RetryPolicy::builder`].
#[derive(Clone)]
#[must_use = "a builder does nothing until `build` is called"]
pub struct RetryPolicyBuilder {
    // These five have defaults that depend on the other settings or on the interface.
    pub(super) max_retries: Option<u32>,
    pub(super) initial_delay: Option<Duration>,
    pub(super) max_delay: Option<Duration>,
    pub(super) max_retry_after: Option<Duration>,
    pub(super) max_pace_wait: Option<Duration>,

    pub(super) multiplier: f64,
    pub(super) jitter: Jitter,
    pub(super) attempt_timeout: Option<Duration>,
    pub(super) deadline: Option<Duration>,
    pub(super) retry_non_idempotent: bool,
    pub(super) retry_statuses: Vec<StatusCode>,
    pub(super) never_retry_statuses: Vec<StatusCode>,
    pub(super) max_replay_bytes: usize,
    pub(super) no_budget: bool,
    pub(super) budget: BudgetLimits,
    pub(super) pace: bool,
    pub(super) max_in_flight: Option<u32>,
    pub(super) idempotent_if: Vec<Arc<Predicate>>,
    pub(super) rules: Vec<Arc<Rule>>,
    pub(super) on_retry: Option<Arc<RetryHook>>,
    pub(super) on_give_up: Option<Arc<GiveUpHook>>,
}

impl Default for RetryPolicyBuilder {
    fn default() -> Self {
        Self {
            max_retries: None,
            initial_delay: None,
            max_delay: None,
            max_retry_after: None,
            max_pace_wait: None,
            multiplier: 2.0,
            jitter: Jitter::Equal,
            attempt_timeout: None,
            deadline: None,
            retry_non_idempotent: false,
            retry_statuses: Vec::new(),
            never_retry_statuses: Vec::new(),
            max_replay_bytes: 1024 * 1024,
            no_budget: false,
            budget: BudgetLimits { burst: 10, max_waiting_calls: 10_000, max_held_responses: 256 },
            pace: false,
            max_in_flight: None,
            idempotent_if: Vec::new(),
            rules: Vec::new(),
            on_retry: None,
            on_give_up: None,
        }
    }
}

impl RetryPolicyBuilder {
    /// The most retries after the first attempt. The default is 5, whose waits add up to between
    /// 3.1 and 6.2 s. A [`Reconnect`](crate::Reconnect) has no limit unless this is set.
    pub fn max_retries(self, retries: u32) -> Self {
        Self { max_retries: Some(retries), ..self }
    }

    /// The first wait, before jitter. The default is 200 ms, or `max_delay` if that is less.
    /// A shorter one recovers sooner, but spends the retries on a shorter outage.
    pub fn initial_delay(self, delay: Duration) -> Self {
        Self { initial_delay: Some(delay), ..self }
    }

    /// How much longer each wait is than the last. The default is 2; 1 keeps the waits level.
    pub fn multiplier(self, multiplier: f64) -> Self {
        Self { multiplier, ..self }
    }

    /// The longest backoff, jitter included. The default is 30 s, or `initial_delay` if that is
    /// more.
    pub fn max_delay(self, delay: Duration) -> Self {
        Self { max_delay: Some(delay), ..self }
    }

    /// How much of each wait is random. The default is [`Jitter::Equal`].
    pub fn jitter(self, jitter: Jitter) -> Self {
        Self { jitter, ..self }
    }

    /// The longest `Retry-After` to wait for. A response that asks for more is returned at once,
    /// since an earlier retry would defy the server. The default is `max_delay` if that is set, or
    /// else the `deadline`, or else 60 s. It also bounds how long a call may wait in a line that is
    /// moving, once its schedule is over.
    pub fn max_retry_after(self, wait: Duration) -> Self {
        Self { max_retry_after: Some(wait), ..self }
    }

    /// Cuts an attempt that has no response head after this long. That is a transient failure, but
    /// the server may have acted. There is none by default.
    pub fn attempt_timeout(self, timeout: Duration) -> Self {
        Self { attempt_timeout: Some(timeout), ..self }
    }

    /// Bounds the whole call up to the final response head. A wait that would pass it is not begun,
    /// and an attempt that reaches it is cut. There is none by default.
    pub fn deadline(self, deadline: Duration) -> Self {
        Self { deadline: Some(deadline), ..self }
    }

    /// Treats every request as safe to repeat, so **a write may run twice**. Off by default. Prefer
    /// an `Idempotency-Key` header, or marking single requests as idempotent.
    pub fn retry_non_idempotent(self, retry: bool) -> Self {
        Self { retry_non_idempotent: retry, ..self }
    }

    /// Treats the requests that `predicate` accepts as safe to repeat, for clients whose call sites
    /// you do not own. Each call adds a predicate. It is asked only about requests that are not
    /// idempotent otherwise.
    ///
    /// ```
    /// let policy = http_backoff::RetryPolicy::builder()
    ///     .idempotent_if(|_method, uri, headers| {
    ///         uri.path().ends_with("/search") || headers.contains_key("paypal-request-id")
    ///     })
    ///     .build()?;
    /// # Ok::<_, http_backoff::ConfigError>(())
    /// ```
    pub fn idempotent_if(
        mut self,
        predicate: impl Fn(&Method, &Uri, &HeaderMap) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.idempotent_if.push(Arc::new(predicate));
        self
    }

    /// Adds a status to the transient ones. This does not make a POST safe to repeat.
    pub fn retry_status(mut self, status: StatusCode) -> Self {
        self.retry_statuses.push(status);
        self
    }

    /// Removes a status from the transient ones.
    pub fn never_retry_status(mut self, status: StatusCode) -> Self {
        self.never_retry_statuses.push(status);
        self
    }

    /// Adds a rule that may overrule the classifier. It sees every response, successes too, and
    /// every error. Rules are asked in the order that they were added, until one answers anything
    /// but [`Decision::Default`].
    ///
    /// ```
    /// use http_backoff::{Decision, RetryPolicy};
    ///
    /// // For an API that sends `x-should-retry: true` only if it did not act.
    /// let policy = RetryPolicy::builder()
    ///     .rule(|attempt| {
    ///         let failed = attempt.status().is_some_and(|status| status.as_u16() >= 400);
    ///         match attempt.headers().and_then(|headers| headers.get("x-should-retry")) {
    ///             Some(value) if failed && value == "true" => Decision::Rejected { after: None },
    ///             Some(value) if value == "false" => Decision::Stop,
    ///             _ => Decision::Default,
    ///         }
    ///     })
    ///     .build()?;
    /// # Ok::<_, http_backoff::ConfigError>(())
    /// ```
    pub fn rule(mut self, rule: impl Fn(&Attempt<'_>) -> Decision + Send + Sync + 'static) -> Self {
        self.rules.push(Arc::new(rule));
        self
    }

    /// Calls `hook` once for each retry, as soon as it is certain, with the failed attempt and the
    /// wait between the two.
    pub fn on_retry(self, hook: impl Fn(&Attempt<'_>, Duration) + Send + Sync + 'static) -> Self {
        Self { on_retry: Some(Arc::new(hook)), ..self }
    }

    /// Calls `hook` when a call ends on a transient failure. A permanent one, such as a 404, is an
    /// answer and does not count.
    pub fn on_give_up(self, hook: impl Fn(&Attempt<'_>, &Report) + Send + Sync + 'static) -> Self {
        Self { on_give_up: Some(Arc::new(hook)), ..self }
    }

    /// How much of a streamed request body is kept for a retry. The default is 1 MiB. Each upload
    /// in flight can hold this much memory.
    pub fn max_replay_bytes(self, bytes: usize) -> Self {
        Self { max_replay_bytes: bytes, ..self }
    }

    /// Turns the retry budget off, so that every call makes all of its retries. In an outage that
    /// multiplies the server's load by `max_retries + 1`.
    pub fn no_budget(self) -> Self {
        Self { no_budget: true, ..self }
    }

    /// How many retries an origin can be sent before its answers must pay for more. The default is
    /// 10. More lets a larger burst of failures retry on time, and hits a failing server harder.
    pub fn budget_burst(mut self, retries: u32) -> Self {
        self.budget.burst = retries;
        self
    }

    /// The most calls that may be retrying one origin at once; further ones return their first
    /// outcome. The default is 10,000. It is part of the budget, and bounds memory in an outage.
    pub fn max_waiting_calls(mut self, calls: u32) -> Self {
        self.budget.max_waiting_calls = calls;
        self
    }

    /// The most sockets that the failed responses of one origin's waiting calls may keep open. The
    /// default is 256. Past it, a body that can be read ahead is cut short, and any other response
    /// is returned at once.
    pub fn max_held_responses(mut self, responses: u32) -> Self {
        self.budget.max_held_responses = responses;
        self
    }

    /// Makes first attempts wait too, for the rate that the origin has shown it will take, and lets
    /// one hint pause them all. Off by default, when only calls that got a 429 are paced.
    pub fn pace(self, pace: bool) -> Self {
        Self { pace, ..self }
    }

    /// How long a call may wait for its turns in all, under `pace` or `max_in_flight`. The default
    /// is 5 minutes. A call that was never sent then gets a timeout error.
    pub fn max_pace_wait(self, wait: Duration) -> Self {
        Self { max_pace_wait: Some(wait), ..self }
    }

    /// The most attempts to one origin and scope that may be waiting for a response head. Others
    /// wait their turn. There is no limit by default.
    pub fn max_in_flight(self, attempts: u32) -> Self {
        Self { max_in_flight: Some(attempts), ..self }
    }

    /// Checks the settings and makes the policy.
    ///
    /// # Errors
    ///
    /// If `initial_delay` is above `max_delay`, `multiplier` is under 1 or not finite, a time limit,
    /// `max_in_flight` or `max_waiting_calls` is zero, or a status was both added and removed.
    pub fn build(self) -> Result<RetryPolicy, ConfigError> {
        validate(&self)?;
        Ok(RetryPolicy::from_valid(self))
    }

    pub(super) fn limits(&self) -> Limits {
        let max_delay =
            self.max_delay.unwrap_or(MAX_DELAY.max(self.initial_delay.unwrap_or_default()));
        let initial_delay = self.initial_delay.unwrap_or(INITIAL_DELAY.min(max_delay));
        Limits {
            schedule: Schedule {
                initial_delay,
                multiplier: self.multiplier,
                max_delay,
                jitter: self.jitter,
            },
            max_retries: self.max_retries.unwrap_or(MAX_RETRIES).into(),
            max_retry_after: self
                .max_retry_after
                .or(self.max_delay)
                .or(self.deadline)
                .unwrap_or(MAX_RETRY_AFTER.max(max_delay)),
            attempt_timeout: self.attempt_timeout,
            deadline: self.deadline,
            budgeted: !self.no_budget,
            pacing: Pacing {
                pace: self.pace,
                max_in_flight: self.max_in_flight,
                max_wait: self.max_pace_wait.unwrap_or(MAX_PACE_WAIT),
            },
        }
    }

    pub(super) fn describe(&self, name: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Limits {
            schedule,
            max_retries,
            max_retry_after,
            attempt_timeout,
            deadline,
            pacing,
            ..
        } = self.limits();
        f.debug_struct(name)
            .field("max_retries", &max_retries)
            .field("initial_delay", &schedule.initial_delay)
            .field("multiplier", &schedule.multiplier)
            .field("max_delay", &schedule.max_delay)
            .field("jitter", &schedule.jitter)
            .field("max_retry_after", &max_retry_after)
            .field("attempt_timeout", &attempt_timeout)
            .field("deadline", &deadline)
            .field("retry_non_idempotent", &self.retry_non_idempotent)
            .field("retry_statuses", &self.retry_statuses)
            .field("never_retry_statuses", &self.never_retry_statuses)
            .field("max_replay_bytes", &self.max_replay_bytes)
            .field("budget", &(!self.no_budget).then_some(self.budget))
            .field("pace", &pacing.pace)
            .field("max_pace_wait", &pacing.max_wait)
            .field("max_in_flight", &pacing.max_in_flight)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for RetryPolicyBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.describe("RetryPolicyBuilder", f)
    }
}
