//! Finds the cause of an error from the stage at which it arose.
//!
//! Networks fail in too many ways to list. So each stage has a transient default, and only the
//! exceptions are listed. An error that shows no stage may be anyone's, and is known by its kind or
//! not at all.

mod phrases;
mod stage;

use std::io::{self, ErrorKind};

use super::error_chain::links;
use super::marked::Mark;
use super::{AnyError, Cause};
use crate::engine::TimeoutError;
use phrases::Text;
use stage::Stage;
pub(super) use stage::is_tonic_connecting;

/// Reads from the outside in, and the outermost link that knows the stage decides it. An upload's
/// own source can fail with a connect error, which says nothing about this request.
pub(super) fn classify(error: AnyError<'_>) -> Cause {
    let mut stage = None;
    let settled = links(error).find_map(|link| {
        // Read from the link above, whose text is that of the error that was marked.
        if let Some(mark) = link.source().and_then(|source| source.downcast_ref::<Mark>()) {
            return Some(mark.verdict);
        }
        stage = stage.or_else(|| Stage::of(link));
        match stage {
            Some(Stage::Connecting) => while_connecting(link),
            Some(Stage::Connected) => once_connected(link),
            None => at_no_stage(link),
        }
    });
    settled.unwrap_or(match stage {
        Some(Stage::Connecting) => Cause::Connect,
        Some(Stage::Connected) => Cause::ConnectionLost,
        None => Cause::Unknown,
    })
}

/// Whether a certificate was rejected as not valid yet, as on a device whose clock is still unset.
pub(crate) fn is_certificate_early(error: AnyError<'_>) -> bool {
    links(error).any(|link| Text::of(link).mentions(phrases::EARLY_CERTIFICATE))
}

fn while_connecting(link: AnyError<'_>) -> Option<Cause> {
    let text = Text::of(link);
    let mentions_any = |lists: &[&[&str]]| lists.iter().any(|list| text.mentions(list));
    if mentions_any(&[phrases::BAD_CERTIFICATE, phrases::TLS_REFUSAL, phrases::NOT_TLS]) {
        Some(Cause::Tls)
    } else {
        mentions_any(&[phrases::BAD_URL, phrases::BAD_PROXY_CREDENTIALS])
            .then_some(Cause::Permanent)
    }
}

fn once_connected(link: AnyError<'_>) -> Option<Cause> {
    if let Some(error) = link.downcast_ref::<hyper_util::client::legacy::Error>() {
        // Only here has hyper handed the request back unsent, and only the text says so.
        if error.to_string() == "client error (Canceled)" {
            return Some(Cause::Refused);
        }
        // With no error from a connection below it, the client rejected the request itself.
        link.source().is_none().then_some(Cause::Permanent)
    } else if let Some(error) = link.downcast_ref::<hyper::Error>() {
        // hyper also blames the user when the runtime that drove a pooled connection shuts down.
        let orphaned = || links(link).any(|link| Text::of(link).mentions(phrases::RUNTIME_GONE));
        if error.is_user() && !orphaned() {
            Some(Cause::Permanent)
        } else {
            error.is_timeout().then_some(Cause::Timeout)
        }
    } else if let Some(error) = link.downcast_ref::<h2::Error>() {
        Some(of_h2(error))
    } else if is_timeout(link) {
        Some(Cause::Timeout)
    } else {
        // In TLS 1.3 the server judges our certificate after our side of the handshake is over.
        Text::of(link).mentions(phrases::TLS_REFUSAL).then_some(Cause::Tls)
    }
}

fn of_h2(error: &h2::Error) -> Cause {
    let we_reset_it = error.is_reset() && !error.is_remote() && !error.is_library();
    match (error.get_io(), error.reason()) {
        (Some(io), _) if is_timeout(io) => Cause::Timeout,
        // h2 would not send the request.
        (None, None) => Cause::Permanent,
        // The request's body failed.
        _ if we_reset_it => Cause::Permanent,
        // A GOAWAY is no refusal, since hyper also gives it to a request that has just gone out.
        (_, Some(h2::Reason::REFUSED_STREAM)) if error.is_reset() && error.is_remote() => {
            Cause::Refused
        }
        _ => Cause::ConnectionLost,
    }
}

fn at_no_stage(link: AnyError<'_>) -> Option<Cause> {
    #[cfg(feature = "reqwest")]
    if let Some(error) = link.downcast_ref::<reqwest::Error>() {
        return of_reqwest(error);
    }
    if is_timeout(link) {
        Some(Cause::Timeout)
    } else if link.is::<tower::load_shed::error::Overloaded>() {
        Some(Cause::Overloaded)
    } else {
        link.downcast_ref().and_then(of_io).or_else(|| of_text(link))
    }
}

#[cfg(feature = "reqwest")]
fn of_reqwest(error: &reqwest::Error) -> Option<Cause> {
    if error.is_builder() || error.is_redirect() {
        Some(Cause::Permanent)
    } else if error.is_timeout() && links(error).all(|link| Stage::of(link).is_none()) {
        Some(Cause::Timeout)
    } else if crate::platform::USES_FETCH && is_failed_fetch(error) {
        Some(Cause::ConnectionLost)
    } else {
        error.status().map(Cause::Status)
    }
}

/// On wasm, reqwest reports a body that was cut as one that it could not decode. Only the text of
/// JavaScript's exception tells that from bad JSON.
#[cfg(feature = "reqwest")]
fn is_failed_fetch(error: &reqwest::Error) -> bool {
    let is_exception = |link: AnyError<'_>| link.to_string().starts_with("JsValue(");
    error.is_request() || error.is_decode() && links(error).any(is_exception)
}

fn of_io(error: &io::Error) -> Option<Cause> {
    match error.kind() {
        ErrorKind::ConnectionRefused | ErrorKind::AddrNotAvailable => Some(Cause::Connect),
        ErrorKind::ConnectionReset
        | ErrorKind::ConnectionAborted
        | ErrorKind::NotConnected
        | ErrorKind::BrokenPipe
        | ErrorKind::UnexpectedEof
        | ErrorKind::HostUnreachable
        | ErrorKind::NetworkUnreachable
        | ErrorKind::NetworkDown => Some(Cause::ConnectionLost),
        ErrorKind::PermissionDenied => Some(Cause::Permanent),
        _ => None,
    }
}

/// For errors whose types are private, or hidden by a transparent wrapper.
fn of_text(link: AnyError<'_>) -> Option<Cause> {
    let text = Text::of(link);
    if text.mentions(phrases::BAD_CERTIFICATE) {
        Some(Cause::Tls)
    } else if let Some(status) = text.status() {
        Some(Cause::Status(status))
    } else if link.source().is_some() {
        // A wrapper may quote its source, which is the better witness.
        None
    } else if text.is_timeout() {
        Some(Cause::Timeout)
    } else if text.is_failed_lookup() {
        Some(Cause::Connect)
    } else {
        let error = io::Error::from_raw_os_error(text.os_code()?);
        let transient = is_timeout(&error) || of_io(&error).is_some_and(Cause::is_transient);
        transient.then_some(Cause::ConnectionLost)
    }
}

fn is_timeout(link: AnyError<'_>) -> bool {
    link.is::<TimeoutError>()
        || link.is::<tower::timeout::error::Elapsed>()
        || link.is::<tokio::time::error::Elapsed>()
        || link.downcast_ref::<io::Error>().is_some_and(|io| io.kind() == ErrorKind::TimedOut)
}

#[cfg(test)]
mod tests {
    use rustls::CertificateError::{self, *};
    use rustls::pki_types::UnixTime;

    #[test]
    fn only_a_certificate_from_the_future_is_put_down_to_the_clock() {
        let is_early = |error: CertificateError| {
            let error = std::io::Error::other(rustls::Error::InvalidCertificate(error));
            super::is_certificate_early(&error)
        };
        let time = UnixTime::now();
        assert!(!is_early(Expired) && !is_early(ExpiredContext { time, not_after: time }));
        assert!(is_early(NotValidYet));
        assert!(is_early(NotValidYetContext { time, not_before: time }));
        assert!(!is_early(UnknownIssuer) && !is_early(NotValidForName));
    }
}
