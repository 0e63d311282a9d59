//! Lets the loop read ahead in a blocking response, without being blocked by it.

use std::io::{self, Read};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::{mem, thread};

use bytes::Bytes;
use http::{Extensions, HeaderMap};
use http_body::{Frame, SizeHint};
use reqwest::Body;
use reqwest::blocking::Response;
use tokio::sync::mpsc;

use crate::exchange::Reply;
use crate::exchange::redirect::Source;
use crate::exchange::response::reqwest::Head;
use crate::rules::{Outcome, Target};

const CHUNK_BYTES: usize = 16 * 1024;

impl Reply for Response {
    type Body = Body;

    fn outcome(&self) -> Outcome<'_> {
        Outcome::Response(self.status(), self.headers())
    }

    fn source(&self, _: Target<'_>) -> Source {
        Source::Memory
    }

    fn extensions(&self) -> Option<&Extensions> {
        Some(self.extensions())
    }

    fn extensions_mut(&mut self) -> Option<&mut Extensions> {
        Some(self.extensions_mut())
    }

    fn headers_mut(&mut self) -> &mut HeaderMap {
        self.headers_mut()
    }

    fn into_body(self) -> Body {
        match self.content_length() {
            Some(0) => Body::default(),
            length => Body::wrap(Relayed::spawn(self, length)),
        }
    }

    fn map_body<T>(mut self, change: impl FnOnce(Body) -> (Body, T)) -> (Self, T) {
        let (mut parts, ()) = http::Response::new(()).into_parts();
        (parts.status, parts.version) = (self.status(), self.version());
        parts.headers = mem::take(self.headers_mut());
        parts.extensions = mem::take(self.extensions_mut());
        let head = Head { parts, url: self.url().clone() };
        let (body, other) = change(self.into_body());
        (head.join(body), other)
    }
}

/// A body that another thread reads. A blocking read cannot be given up, so on the caller's thread
/// a body that stalls would hold the retry back.
struct Relayed {
    chunks: mpsc::Receiver<io::Result<Bytes>>,
    length: Option<u64>,
}

impl Relayed {
    /// The thread ends with the body, or with the first read to return after `Self` is dropped.
    fn spawn(mut response: Response, length: Option<u64>) -> Self {
        let (sender, chunks) = mpsc::channel(1);
        let on_failure = sender.clone();
        let relay = move || {
            let mut buffer = [0; CHUNK_BYTES];
            loop {
                let chunk = match response.read(&mut buffer) {
                    Ok(0) => return,
                    read => read.map(|count| Bytes::copy_from_slice(&buffer[..count])),
                };
                let has_failed = chunk.is_err();
                if sender.blocking_send(chunk).is_err() || has_failed {
                    return;
                }
            }
        };
        if let Err(error) = thread::Builder::new().name("http-backoff-body".into()).spawn(relay) {
            // The channel is empty and open, so this cannot fail.
            let _ = on_failure.try_send(Err(error));
        }
        Self { chunks, length }
    }
}

impl http_body::Body for Relayed {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        self.chunks.poll_recv(cx).map_ok(Frame::data)
    }

    /// Asked only before the first frame.
    fn size_hint(&self) -> SizeHint {
        self.length.map(SizeHint::with_exact).unwrap_or_default()
    }
}
