//! Whether an outcome says that the server did not act on a request.
//!
//! Only a status or an error's type can say so. Text cannot, since a server can supply it. Whether
//! the outcome belongs to our request, and to its first hop, is for the redirect watch to say.

use http::StatusCode;
use hyper_util::client::legacy;

use super::classify::is_tonic_connecting;
use super::marked::Mark;
use super::{AnyError, Cause, error_chain};

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Refusal {
    /// The request never left the client.
    Unsent,
    /// The server saw it, and turned it away.
    TurnedAway,
}

impl Refusal {
    /// Too Early (RFC 8470, 5.2) and Too Many Requests (RFC 6585, 4).
    pub(crate) fn of_status(status: StatusCode) -> Option<Self> {
        matches!(status.as_u16(), 425 | 429).then_some(Self::TurnedAway)
    }

    /// The outermost link that belongs to a client decides, since what lies below it can be the
    /// failure of an upload's own source.
    pub(crate) fn of_error(error: AnyError<'_>) -> Option<Self> {
        let mut is_below_client = false;
        for link in error_chain::links(error) {
            if link.downcast_ref::<Mark>().is_some_and(|mark| mark.verdict == Cause::Permanent) {
                return None;
            }
            #[cfg(feature = "reqwest")]
            if let Some(error) = link.downcast_ref::<reqwest::Error>() {
                match error.status() {
                    Some(status) => return Self::of_status(status),
                    None if error.is_builder() => return Some(Self::Unsent),
                    None if error.is_request() => continue,
                    None => return None,
                }
            }
            if let Some(error) = link.downcast_ref::<legacy::Error>() {
                // The kind has no accessor, but it is all that this type displays.
                if error.is_connect() || error.to_string() == "client error (Canceled)" {
                    return Some(Self::Unsent);
                }
                is_below_client = true;
            } else if let Some(error) = link.downcast_ref::<hyper::Error>() {
                // A GOAWAY is no proof: hyper can report one after our headers have gone out.
                let h2 = std::error::Error::source(error)?.downcast_ref::<h2::Error>()?;
                let is_refused = h2.is_reset() && h2.reason() == Some(h2::Reason::REFUSED_STREAM);
                return (is_refused && h2.is_remote() && !error.is_user())
                    .then_some(Self::TurnedAway);
            } else if is_below_client {
                return None;
            } else if link.is::<tower::load_shed::error::Overloaded>() || is_tonic_connecting(link)
            {
                return Some(Self::Unsent);
            }
        }
        None
    }
}
