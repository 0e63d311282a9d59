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

/// hyper-util's `ConnectError` is private, and tonic's would cost every user a dependency.
fn is_from_a_connector(link: AnyError<'_>) -> bool {
    let Some(source) = link.source() else { return false };
    // tonic's timeout around a custom connector is outside its `ConnectError`. Any later I/O error
    // would be inside one of hyper's.
    is_named(link, "ConnectError(")
        || (source.is::<io::Error>() && is_named(link, "tonic::transport::Error("))
}

/// `Debug` begins with the name of the type, unless it only repeats the message, as anyhow's does.
fn is_named(link: AnyError<'_>, name: &str) -> bool {
    format!("{link:?}").starts_with(name) && !link.to_string().starts_with(name)
}
