//! How far a request had come when it failed.

use std::io;

use crate::rules::AnyError;

#[derive(Clone, Copy)]
pub(super) enum Stage {
    /// Resolving, connecting, or shaking hands with a proxy or for TLS. Nothing was sent.
    Connecting,
    /// hyper had a connection, and may have sent the request on it.
    Connected,
}

impl Stage {
    /// The stage that this one link shows, if any.
    pub(super) fn of(link: AnyError<'_>) -> Option<Self> {
        if let Some(error) = link.downcast_ref::<hyper_util::client::legacy::Error>() {
            Some(if error.is_connect() { Self::Connecting } else { Self::Connected })
        } else if link.is::<hyper::Error>() || link.is::<h2::Error>() {
            Some(Self::Connected)
        } else {
            is_from_a_connector(link).then_some(Self::Connecting)
        }
    }
}

/// hyper-util's `ConnectError` is private.
fn is_from_a_connector(link: AnyError<'_>) -> bool {
    link.source().is_some() && is_named(link, "ConnectError(") || is_tonic_connecting(link)
}

/// tonic's types are known by their names, so that users need not build it. Its timeout around a
/// custom connector is a bare I/O error, where any later one would be inside one of hyper's.
pub(crate) fn is_tonic_connecting(link: AnyError<'_>) -> bool {
    link.source().is_some_and(|source| {
        is_named(link, "tonic::transport::Error(")
            && (source.is::<io::Error>() || is_named(source, "ConnectError("))
    })
}

/// `Debug` begins with the name of the type, unless it only repeats the message, as anyhow's does.
fn is_named(link: AnyError<'_>, name: &str) -> bool {
    format!("{link:?}").starts_with(name) && !link.to_string().starts_with(name)
}
