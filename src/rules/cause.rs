//! The kinds of outcome, and the default verdict on each.

use std::error::Error;
use std::fmt;

use http::StatusCode;

use super::classify::classify;
use crate::engine::Strain;

/// What an attempt came to. This is the classifier that every interface uses.
///
/// ```
/// use http_backoff::Cause;
/// use std::io;
///
/// let reset = io::Error::from(io::ErrorKind::ConnectionReset);
/// assert_eq!(Cause::of(&reset), Cause::ConnectionLost);
/// assert!(Cause::of(&reset).is_transient());
/// assert!(!Cause::Status(http::StatusCode::UNAUTHORIZED).is_transient());
/// ```
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum Cause {
    /// A response, or an error from reqwest's `error_for_status`.
    Status(StatusCode),
    /// No connection was made, as after a refusal, a DNS failure, a connect timeout, a broken
    /// handshake or a proxy's failure.
    Connect,
    /// The connection turned the request away unread: h2's `REFUSED_STREAM`, or a close while the
    /// request was still queued.
    Refused,
    /// tower's `LoadShed` dropped the request before sending it.
    Overloaded,
    /// The connection or the protocol failed after the request may have been sent. That includes
    /// h2's `GOAWAY`, a damaged TLS record and a response that cannot be parsed.
    ConnectionLost,
    /// Time ran out after the request may have been sent.
    Timeout,
    /// A certificate was rejected, or the two sides have no TLS in common.
    Tls,
    /// An error that was [marked](crate::Marked) as transient.
    Transient,
    /// A bad URL, a redirect loop, refused proxy credentials, a failure of the request's own body,
    /// or an error that was [marked](crate::Marked) as permanent.
    Permanent,
    /// An error that this crate does not know.
    Unknown,
}

impl Cause {
    /// Classifies an error of reqwest, reqwest-middleware, hyper, h2, tonic, tower, tokio or
    /// `std::io`, or any error that has one among its sources.
    pub fn of(error: &(dyn Error + 'static)) -> Self {
        classify(error)
    }

    /// Whether another attempt may go better, by the default rules.
    #[inline]
    pub fn is_transient(self) -> bool {
        match self {
            Self::Status(status) => match status.as_u16() {
                408 | 425 | 429 => true,
                501 | 505 | 506 | 510 | 511 => false,
                code => (500..600).contains(&code),
            },
            Self::Connect | Self::Refused | Self::Overloaded => true,
            Self::ConnectionLost | Self::Timeout | Self::Transient => true,
            Self::Tls | Self::Permanent | Self::Unknown => false,
        }
    }

    /// Whether this kind of failure comes before a server acts. It is not proof: it speaks only for
    /// the last hop of a redirect, and may have been read from an error's text. For a write, ask
    /// [`Report::may_have_been_applied`](crate::Report::may_have_been_applied).
    pub fn is_unprocessed(self) -> bool {
        match self {
            Self::Status(status) => matches!(status.as_u16(), 425 | 429),
            cause => matches!(cause, Self::Connect | Self::Refused | Self::Overloaded),
        }
    }

    /// A short fixed name for metrics and logs, such as `connect`. Every status is `status`;
    /// `Display` gives its code instead.
    pub fn label(self) -> &'static str {
        match self {
            Self::Status(_) => "status",
            Self::Connect => "connect",
            Self::Refused => "refused",
            Self::Overloaded => "overloaded",
            Self::ConnectionLost => "connection_lost",
            Self::Timeout => "timeout",
            Self::Tls => "tls",
            Self::Transient => "transient",
            Self::Permanent => "permanent",
            Self::Unknown => "unknown",
        }
    }

    #[inline]
    pub(crate) fn is_success(self) -> bool {
        matches!(self, Self::Status(status) if status.as_u16() < 400)
    }

    pub(crate) fn strain(self) -> Strain {
        match self {
            Self::Timeout => Strain::Silent,
            Self::Status(StatusCode::TOO_MANY_REQUESTS) => Strain::Throttled,
            Self::Status(StatusCode::GATEWAY_TIMEOUT) => Strain::Slow,
            _ => Strain::Light,
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Status(status) => f.pad(status.as_str()),
            cause => f.pad(cause.label()),
        }
    }
}
