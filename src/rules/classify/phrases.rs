//! The texts of errors whose types are private, or belong to a library that users may not have.
//!
//! A library can reword an error in any release, so a test provokes each of these for real.

use http::StatusCode;

use crate::rules::AnyError;

/// From rustls, and from OpenSSL.
pub(super) const BAD_CERTIFICATE: &[&str] =
    &["invalid peer certificate", "certificate verify failed"];

pub(super) const EARLY_CERTIFICATE: &[&str] = &[
    // rustls, with the dates and without them.
    "peer certificate: certificate not valid yet",
    "peer certificate: NotValidYet",
    // OpenSSL.
    "certificate is not yet valid",
];

/// The alerts by which a server says that it shares no parameters with us, or rejects our
/// certificate (RFC 8446, 6.2). A damaged record or a passing fault can cause the others.
pub(super) const TLS_REFUSAL: &[&str] = &[
    "alert handshake failure",
    "alert protocol version",
    "alert insufficient security",
    "alert no application protocol",
    "alert bad certificate",
    "alert unsupported certificate",
    "alert certificate",
    "alert unknown ca",
    "alert access denied",
    "alert: UnrecognisedName",
    "tlsv1 unrecognized name",
];

/// The port speaks something else, such as plain HTTP. From rustls, and from OpenSSL.
pub(super) const NOT_TLS: &[&str] = &["InvalidContentType", "wrong version number"];

/// From hyper-util, hyper-rustls, rustls and tonic.
pub(super) const BAD_URL: &[&str] =
    &["invalid URL", "unsupported scheme", "invalid dns name", "HTTPS without TLS enabled"];

/// From an HTTP tunnel, and then from SOCKS: wrong credentials, or none where some are needed.
pub(super) const BAD_PROXY_CREDENTIALS: &[&str] = &[
    "proxy authorization required",
    "credentials not accepted",
    "does not support user/pass authentication",
    "implements authentication incorrectly",
];

pub(super) const RUNTIME_GONE: &[&str] = &["runtime dropped the dispatch task"];

/// What one link of a chain displays.
pub(super) struct Text(String);

impl Text {
    pub(super) fn of(link: AnyError<'_>) -> Self {
        Self(link.to_string())
    }

    /// Compares only letters and digits, in any case, so that rustls's `alert: UnknownCA` and
    /// OpenSSL's `alert unknown ca` are one phrase.
    pub(super) fn mentions(&self, phrases: &[&str]) -> bool {
        let plain = |text: &str| text.replace(|c: char| !c.is_alphanumeric(), "").to_lowercase();
        let text = plain(&self.0);
        phrases.iter().any(|phrase| text.contains(&plain(phrase)))
    }

    /// reqwest's timeout, or tonic's.
    pub(super) fn is_timeout(&self) -> bool {
        matches!(&*self.0, "operation timed out" | "Timeout expired")
    }

    /// The standard library gives a failure of `getaddrinfo` no kind.
    pub(super) fn is_failed_lookup(&self) -> bool {
        self.0.starts_with("failed to lookup address information")
    }

    /// The status in an error from reqwest's `error_for_status`.
    pub(super) fn status(&self) -> Option<StatusCode> {
        self.0.strip_prefix("HTTP status ")?.split_once('(')?.1.get(..3)?.parse().ok()
    }

    /// The code in an `io::Error` from the operating system.
    pub(super) fn os_code(&self) -> Option<i32> {
        self.0.strip_suffix(')')?.rsplit_once("(os error ")?.1.parse().ok()
    }
}
