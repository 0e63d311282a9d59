//! The view of a finished attempt that rules and hooks are given.

use std::error::Error;
use std::fmt;
use std::time::{Duration, SystemTime};

use http::{HeaderMap, Method, StatusCode, Uri};

use super::marked::Mark;
use super::{AnyError, Cause, Refusal, Target, error_chain, hints};

#[derive(Clone, Copy)]
pub(crate) enum Outcome<'a> {
    Response(StatusCode, &'a HeaderMap),
    /// `None` for an error that is only text.
    Error(Option<AnyError<'a>>),
}

impl Outcome<'_> {
    pub(crate) fn refusal(self) -> Option<Refusal> {
        match self {
            Self::Response(status, _) => Refusal::of_status(status),
            Self::Error(error) => Refusal::of_error(error?),
        }
    }
}

/// What there is to show of a response's body.
#[derive(Clone, Copy)]
pub(crate) enum Peek<'a> {
    NotAsked,
    Unreadable,
    Start(&'a [u8]),
}

/// A finished attempt, as the policy's rule and hooks see it.
///
/// [`RetryPolicy::run`](crate::RetryPolicy::run) and reconnect loops know no request, so there the
/// request's parts are `None`.
pub struct Attempt<'a> {
    number: u32,
    pub(crate) target: Option<Target<'a>>,
    outcome: Outcome<'a>,
    cause: Cause,
    body: Peek<'a>,
}

impl<'a> Attempt<'a> {
    #[inline]
    pub(crate) fn new(number: u32, target: Option<Target<'a>>, outcome: Outcome<'a>) -> Self {
        let cause = match outcome {
            Outcome::Response(status, _) => Cause::Status(status),
            Outcome::Error(error) => error.map_or(Cause::Unknown, Cause::of),
        };
        Self { number, target, outcome, cause, body: Peek::NotAsked }
    }

    #[inline]
    pub(crate) fn with_body(self, body: Peek<'a>) -> Self {
        Self { body, ..self }
    }

    /// Whether a rule can still ask for the body.
    pub(crate) fn has_unread_body(&self) -> bool {
        matches!((self.outcome, self.body), (Outcome::Response(..), Peek::NotAsked))
    }

    /// Which attempt this was, counting from 1.
    pub fn number(&self) -> u32 {
        self.number
    }

    /// The request's method.
    pub fn method(&self) -> Option<&'a Method> {
        Some(self.target?.method)
    }

    /// The request's URI. It may hold secrets, so log [`host`](Self::host) instead.
    pub fn uri(&self) -> Option<Uri> {
        self.target?.address.to_uri()
    }

    /// The request's host, unless its URI is relative.
    pub fn host(&self) -> Option<&'a str> {
        self.target?.address.host()
    }

    /// The request's port, or its scheme's default one.
    pub fn port(&self) -> Option<u16> {
        self.target?.address.port()
    }

    /// What the attempt came to.
    pub fn cause(&self) -> Cause {
        self.cause
    }

    /// The status of the response, or of an error from `error_for_status`.
    pub fn status(&self) -> Option<StatusCode> {
        match self.cause {
            Cause::Status(status) => Some(status),
            _ => None,
        }
    }

    /// The response's headers, if there was a response.
    pub fn headers(&self) -> Option<&'a HeaderMap> {
        match self.outcome {
            Outcome::Response(_, headers) => Some(headers),
            Outcome::Error(_) => None,
        }
    }

    /// The start of the response's body, once a rule has answered [`Decision::ReadBody`].
    pub fn body(&self) -> Option<&'a [u8]> {
        match self.body {
            Peek::Start(start) => Some(start),
            Peek::NotAsked | Peek::Unreadable => None,
        }
    }

    /// The error, if there was one. The text of reqwest's errors holds the whole URL.
    pub fn error(&self) -> Option<&'a (dyn Error + 'static)> {
        match self.outcome {
            Outcome::Response(..) => None,
            Outcome::Error(error) => error,
        }
    }

    /// The least wait that the outcome asks for.
    pub(crate) fn hint(&self, now: fn() -> SystemTime) -> Option<Duration> {
        match self.outcome {
            Outcome::Response(_, headers) => hints::wait(headers, now),
            Outcome::Error(error) => error_chain::find::<Mark>(error?)?.wait,
        }
    }
}

// The URI, the headers and the error's text can all hold secrets.
impl fmt::Debug for Attempt<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Attempt")
            .field("number", &self.number)
            .field("method", &self.method())
            .field("host", &self.host())
            .field("port", &self.port())
            .field("cause", &self.cause)
            .finish_non_exhaustive()
    }
}

/// A [rule](crate::RetryPolicyBuilder::rule)'s verdict on an attempt.
///
/// No verdict lifts `max_retries`, `max_retry_after`, the deadline or the budget. Only
/// [`Rejected`](Self::Rejected) lets a write be resent.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Decision {
    /// Treat the outcome as transient.
    Retry,
    /// Treat the outcome as transient, and this wait like a `Retry-After`.
    RetryAfter(Duration),
    /// Treat the outcome as a 429: it is transient and **the server did not act**, so even a POST is
    /// resent, unless it was redirected first.
    Rejected {
        /// A wait to treat like a `Retry-After`.
        after: Option<Duration>,
    },
    /// Read the start of the response's body, and ask again with [`Attempt::body`]. That is up to
    /// 64 KiB, or what has come after 5 s. The caller still gets the whole body.
    ///
    /// Over `http::Request` this needs [`RetryLayer::read_bodies`](crate::RetryLayer::read_bodies).
    /// Where there is no body to read, or it has been read, this means [`Default`](Self::Default).
    ReadBody,
    /// Return the outcome to the caller.
    Stop,
    /// Leave it to the next rule, and then to the policy's statuses and the classifier.
    Default,
}
