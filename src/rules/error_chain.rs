//! Reads a chain of errors from the outside in, until one link settles its cause.
//!
//! Order matters: an upload's own source can fail with a connect error, which then sits below
//! hyper's "user error" and proves nothing about this request.

use std::io::{self, ErrorKind};

use super::marked::Mark;
use super::{AnyError, Cause};
use crate::engine::TimeoutError;

/// Guards against an error that is its own source.
const MAX_LINKS: usize = 64;

/// How far the request had come, as far as the links so far have said.
#[derive(Clone, Copy, Eq, PartialEq)]
enum Stage {
    Unknown,
    Connecting,
    Connected,
}

struct Reading {
    stage: Stage,
    /// reqwest's timeout error has no public type, so it is known only from the links around it.
    timed_out: bool,
}

pub(super) fn classify(error: AnyError<'_>) -> Cause {
    let mut reading = Reading { stage: Stage::Unknown, timed_out: false };
    let settled = links(error).find_map(|link| reading.read(link));
    settled.unwrap_or(if reading.timed_out {
        reading.broke(Cause::Timeout)
    } else {
        Cause::Unknown
    })
}

/// The error and all below it, including those that `source()` skips.
pub(super) fn links(error: AnyError<'_>) -> impl Iterator<Item = AnyError<'_>> {
    std::iter::successors(Some(error), |link| below(*link)).take(MAX_LINKS)
}

fn below(link: AnyError<'_>) -> Option<AnyError<'_>> {
    if let Some(io) = link.downcast_ref::<io::Error>() {
        return io.get_ref().map(|payload| payload as AnyError<'_>);
    }
    #[cfg(feature = "reqwest")]
    match link.downcast_ref() {
        Some(reqwest_middleware::Error::Reqwest(error)) => return Some(error),
        // anyhow hides the type of an error that it was given in a box.
        Some(reqwest_middleware::Error::Middleware(error)) => {
            return Some(
                error.downcast_ref::<tower::BoxError>().map_or(error.as_ref(), |boxed| &**boxed),
            );
        }
        None => {}
    }
    link.source()
}

impl Reading {
    fn read(&mut self, link: AnyError<'_>) -> Option<Cause> {
        // Read from the link above, whose text is that of the error that was marked.
        if let Some(mark) = link.source().and_then(|source| source.downcast_ref::<Mark>()) {
            return Some(mark.verdict);
        }
        #[cfg(feature = "reqwest")]
        if let Some(error) = link.downcast_ref::<reqwest::Error>() {
            self.timed_out |= error.is_timeout();
            let permanent = error.is_builder() || error.is_redirect();
            return error.status().map(Cause::Status).or(permanent.then_some(Cause::Permanent));
        }
        if let Some(error) = link.downcast_ref::<hyper_util::client::legacy::Error>() {
            self.reach(if error.is_connect() { Stage::Connecting } else { Stage::Connected });
            // Only here has hyper handed the request back unsent, and only the text says so.
            (error.to_string() == "client error (Canceled)").then_some(Cause::Refused)
        } else if let Some(error) = link.downcast_ref::<hyper::Error>() {
            self.read_hyper(error)
        } else if let Some(error) = link.downcast_ref::<h2::Error>() {
            self.read_h2(error)
        } else if let Some(error) = link.downcast_ref::<io::Error>() {
            self.read_io(error)
        } else if link.is::<tower::load_shed::error::Overloaded>() {
            Some(Cause::Overloaded)
        } else if link.is::<TimeoutError>()
            || link.is::<tower::timeout::error::Elapsed>()
            || link.is::<tokio::time::error::Elapsed>()
        {
            Some(self.broke(Cause::Timeout))
        } else {
            let text = link.to_string();
            self.read_text(&text)
                .or_else(|| self.read_os_code(&text).filter(|_| link.source().is_none()))
        }
    }

    fn read_hyper(&mut self, error: &hyper::Error) -> Option<Cause> {
        self.reach(Stage::Connected);
        if error.is_user() || error.is_parse() {
            Some(Cause::Permanent)
        } else if error.is_timeout() {
            Some(self.broke(Cause::Timeout))
        } else if error.is_incomplete_message() || error.is_closed() || error.is_canceled() {
            // On h2 a request can be canceled after its headers have gone out.
            Some(self.broke(Cause::ConnectionLost))
        } else {
            None
        }
    }

    fn read_h2(&mut self, error: &h2::Error) -> Option<Cause> {
        self.reach(Stage::Connected);
        if let Some(io) = error.get_io() {
            self.read_io(io)
        } else if error.reason().is_some() && !error.is_reset() && !error.is_go_away() {
            // hyper's word for a connection that failed while our stream was being opened.
            Some(Cause::ConnectionLost)
        } else if !error.is_remote() {
            // Our side reset the stream: its body failed, or the peer broke the protocol.
            Some(Cause::Permanent)
        } else if error.is_go_away() || error.reason() == Some(h2::Reason::REFUSED_STREAM) {
            // h2 gives a GOAWAY error only to streams above the last one the peer processed.
            Some(Cause::Refused)
        } else {
            Some(Cause::ConnectionLost)
        }
    }

    fn read_io(&mut self, error: &io::Error) -> Option<Cause> {
        match error.kind() {
            ErrorKind::ConnectionRefused | ErrorKind::AddrNotAvailable => {
                self.reach(Stage::Connecting);
                Some(self.broke(Cause::ConnectionLost))
            }
            ErrorKind::ConnectionReset
            | ErrorKind::ConnectionAborted
            | ErrorKind::NotConnected
            | ErrorKind::BrokenPipe
            | ErrorKind::UnexpectedEof
            | ErrorKind::HostUnreachable
            | ErrorKind::NetworkUnreachable
            | ErrorKind::NetworkDown => Some(self.broke(Cause::ConnectionLost)),
            ErrorKind::TimedOut => Some(self.broke(Cause::Timeout)),
            ErrorKind::PermissionDenied => Some(Cause::Permanent),
            // How rustls reports a failed handshake. Only one alert blames a passing fault.
            ErrorKind::InvalidData if self.stage == Stage::Connecting => {
                let passing = error.to_string().ends_with("fatal alert: InternalError");
                Some(if passing { Cause::Connect } else { Cause::Tls })
            }
            // Such as running out of file descriptors.
            _ if self.stage == Stage::Connecting && error.raw_os_error().is_some() => {
                Some(Cause::Connect)
            }
            _ if error.get_ref().is_none() => self.read_text(&error.to_string()),
            _ => None,
        }
    }

    /// For errors whose types are private, or belong to a TLS library that users may not have.
    fn read_text(&mut self, text: &str) -> Option<Cause> {
        let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
        if mentions(&["invalid peer certificate", "certificate verify failed"]) {
            return Some(Cause::Tls);
        }
        // A transparent wrapper hides reqwest's error, and leaves only these texts.
        if let Some(status) = text.strip_prefix("HTTP status ") {
            return status.split_once('(')?.1.get(..3)?.parse().ok().map(Cause::Status);
        }
        self.timed_out |= text == "operation timed out";
        if text == "dns error" || text.starts_with("failed to lookup address information") {
            self.reach(Stage::Connecting);
            return Some(self.broke(Cause::Unknown));
        }
        if text == "tcp connect error" {
            self.reach(Stage::Connecting);
        }
        if self.stage != Stage::Connecting {
            None
        } else if mentions(&["invalid URL", "proxy authorization required"]) {
            Some(Cause::Permanent)
        } else {
            let cut_handshake = ["unexpected EOF", "unexpected eof", "alert internal error"];
            let failed_tunnel =
                ["tunnel error: unsuccessful", "tunnel error: unexpected end of file"];
            // What other h2 requests get when the connection that they were to share fails.
            let lost_checkout = ["request was canceled", "checked out connection was closed"];
            (mentions(&cut_handshake) || mentions(&failed_tunnel) || mentions(&lost_checkout))
                .then_some(Cause::Connect)
        }
    }

    /// All that a transparent wrapper leaves of an `io::Error`. It proves nothing about a write.
    fn read_os_code(&self, text: &str) -> Option<Cause> {
        let code = text.strip_suffix(')')?.rsplit_once("(os error ")?.1.parse().ok()?;
        classify(&io::Error::from_raw_os_error(code))
            .is_transient()
            .then(|| self.broke(Cause::ConnectionLost))
    }

    /// The outermost link that knows the stage decides it.
    fn reach(&mut self, stage: Stage) {
        if self.stage == Stage::Unknown {
            self.stage = stage;
        }
    }

    /// Whatever breaks while connecting, the request was never sent.
    fn broke(&self, cause: Cause) -> Cause {
        if self.stage == Stage::Connecting { Cause::Connect } else { cause }
    }
}
