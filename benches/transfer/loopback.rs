//! A server on loopback. `GET /N` gives N bytes with a validator, and a PUT is read and discarded.

use std::convert::Infallible;
use std::sync::LazyLock;

use bytes::Bytes;
use futures_util::stream;
use http::{Method, Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use reqwest::Body;

const CHUNK: usize = 64 * 1024;

pub fn client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().build().unwrap()
}

/// Returns the server's URL.
pub async fn serve() -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            stream.set_nodelay(true).unwrap();
            let server = hyper::server::conn::http1::Builder::new();
            tokio::spawn(
                server.serve_connection(TokioIo::new(stream), hyper::service::service_fn(answer)),
            );
        }
    });
    url
}

/// `GET /N?cut` ends after half of the file, unless it asks for a range.
async fn answer(mut request: Request<Incoming>) -> Result<Response<Body>, hyper::Error> {
    while request.frame().await.transpose()?.is_some() {}
    if request.method() == Method::PUT {
        return Ok(Response::default());
    }
    let size: usize = request.uri().path()[1..].parse().unwrap();
    let start = request
        .headers()
        .get("range")
        .map(|range| range.to_str().unwrap()[6..].trim_end_matches('-').parse().unwrap());
    let response = Response::builder()
        .header("etag", "\"1\"")
        .header("content-length", size - start.unwrap_or(0));
    let (response, sent) = match start {
        Some(start) => (
            response
                .status(206)
                .header("content-range", format!("bytes {start}-{}/{size}", size - 1)),
            size - start,
        ),
        None if request.uri().query().is_some() => (response, size / 2),
        None => (response, size),
    };
    Ok(response.body(chunks(sent, shared_chunk)).unwrap())
}

pub fn shared_chunk(length: usize) -> Bytes {
    static ZEROS: LazyLock<Bytes> = LazyLock::new(|| vec![0; CHUNK].into());
    ZEROS.slice(..length)
}

/// A stream of `size` bytes with no declared length.
pub fn chunks(size: usize, make: fn(usize) -> Bytes) -> Body {
    let lengths = (0..size).step_by(CHUNK).map(move |start| CHUNK.min(size - start));
    Body::wrap_stream(stream::iter(lengths.map(move |length| Ok::<_, Infallible>(make(length)))))
}
