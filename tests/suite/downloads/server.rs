//! A file server that follows a script.

use std::io;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{HeaderMap, Response};
use reqwest::Body;
use tower::BoxError;

use crate::support::*;

pub const SIZE: usize = 50_000;

/// How the server meets one request for the file.
#[derive(Clone, Copy, Debug)]
pub struct Serve {
    /// The seed of the file's bytes.
    pub version: u64,
    pub headers: &'static [(&'static str, &'static str)],
    /// Turns the range that was asked for into the one that is sent.
    pub range: fn(usize, usize) -> Option<(usize, usize)>,
    pub cut_after: usize,
    pub status: Option<u16>,
    /// Leaves out `Content-Length`.
    pub chunked: bool,
}

pub const WHOLE: Serve = Serve {
    version: 1,
    headers: &[("etag", "\"1\"")],
    range: |start, end| Some((start, end)),
    cut_after: usize::MAX,
    status: None,
    chunked: false,
};
pub const CUT: Serve = Serve { cut_after: 10_000, ..WHOLE };
pub const IGNORES_RANGE: Serve = Serve { range: |_, _| None, ..WHOLE };

impl Serve {
    pub fn answer(self, headers: &HeaderMap) -> Result<Response<Body>, BoxError> {
        if let Some(status) = self.status {
            return reply_with(status, self.headers);
        }
        let asked = headers
            .get("range")
            .and_then(|range| range.to_str().ok()?.strip_prefix("bytes=")?.split_once('-'));
        let range = asked.and_then(|(first, last)| {
            (self.range)(first.parse().unwrap(), last.parse().map_or(SIZE, |last: usize| last + 1))
        });
        let (start, end) = range.unwrap_or((0, SIZE));
        let mut response = reply_with(if range.is_some() { 206 } else { 200 }, self.headers)?;
        if !self.chunked {
            response.headers_mut().insert("content-length", (end - start).into());
        }
        if range.is_some() {
            response
                .headers_mut()
                .entry("content-range")
                .or_insert(format!("bytes {start}-{}/{SIZE}", end - 1).parse()?);
        }
        let data =
            noise(self.version, SIZE).slice(start..end.min(start.saturating_add(self.cut_after)));
        // A chunked body can also be cut between its last byte and its end.
        let is_cut = self.cut_after < end - start + usize::from(self.chunked);
        Ok(response.map(|_| if is_cut { cut_after(data) } else { streamed(data) }))
    }
}

/// hyper adds no `Content-Length` of its own to a stream.
pub fn streamed(data: Bytes) -> Body {
    Body::wrap_stream(stream::iter([io::Result::Ok(data)]))
}

pub fn cut_after(data: Bytes) -> Body {
    Body::wrap_stream(stream::iter([Ok(data)]).chain(stream::once(async {
        // Lets the client read what came before, which an h2 reset would discard.
        tokio::time::sleep(ms(30)).await;
        Err(io::Error::other("cut"))
    })))
}

pub fn file_server(script: &[Serve]) -> Server {
    let script = script.to_vec();
    Server::http(move |earlier, request| {
        std::future::ready(script[earlier.min(script.len() - 1)].answer(request.headers()))
    })
}
