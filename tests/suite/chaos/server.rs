//! An h1 and h2 server that gives each write a seeded fate, and keeps a ledger of what it ran.

use std::collections::HashMap;
use std::future::pending;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::pin::pin;
use std::sync::{Arc, Mutex};

use http::{Method, Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::net::TcpStream;
use tokio::sync::Notify;
use tower::BoxError;

use crate::support::{ClosedPort, Server};

pub const CHECKSUM: &str = "x-checksum";

/// How far the server gets with a write, and how it then answers.
pub type Fate = (Progress, Answer);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress {
    /// It answers early, with the body unread.
    Head,
    /// It reads the body, and does not act.
    Read,
    /// It reads the body, and runs the write.
    Ran,
    /// It runs the write and answers early, with the body unread.
    RanOnHead,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    Status(u16),
    /// Shuts the connection down gracefully, which on h2 is a GOAWAY.
    StatusAndGoAway(u16),
    Redirect(u16, Location),
    /// Resets an h2 stream, or closes an h1 connection.
    ResetStream(h2::Reason),
    ResetConnection,
    Stall,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Location {
    SameUrl,
    OtherUrl,
    Closed,
}

/// What became of one write.
#[derive(Clone, Debug, Default)]
pub struct Entry {
    /// One for each time that it arrived.
    pub fates: Vec<Fate>,
    pub runs: usize,
    pub ran_with_a_wrong_body: bool,
}

pub struct Chaos {
    seed: u64,
    fates: Vec<Fate>,
    ledger: Mutex<HashMap<u64, Entry>>,
    pub closed_port: ClosedPort,
}

/// What a request asks of its connection.
#[derive(Default)]
struct Signals {
    go_away: Notify,
    reset: Notify,
}

impl Chaos {
    /// Each arrival of a write draws one of `fates`, by the seed and its id.
    pub fn start(seed: u64, fates: Vec<Fate>) -> (Arc<Self>, Server) {
        let chaos = Self { seed, fates, ledger: Mutex::default(), closed_port: ClosedPort::new() };
        let chaos = Arc::new(chaos);
        (Arc::clone(&chaos), Server::raw(move |_, stream| Arc::clone(&chaos).serve(stream)))
    }

    pub fn entry(&self, id: u64) -> Entry {
        self.with_entry(id, |entry| entry.clone())
    }

    fn with_entry<T>(&self, id: u64, visit: impl FnOnce(&mut Entry) -> T) -> T {
        visit(self.ledger.lock().unwrap().entry(id).or_default())
    }

    async fn serve(self: Arc<Self>, stream: TcpStream) -> Result<(), BoxError> {
        // hyper owns the stream, so a reset needs a second handle to its socket.
        let stream = stream.into_std()?;
        let socket = TcpStream::from_std(stream.try_clone()?)?;
        let signals = Arc::new(Signals::default());
        let service = hyper::service::service_fn(|request| {
            let (chaos, signals) = (Arc::clone(&self), Arc::clone(&signals));
            async move { chaos.handle(request, &signals).await }
        });
        let builder = auto::Builder::new(TokioExecutor::new());
        let stream = TokioIo::new(TcpStream::from_std(stream)?);
        let mut connection = pin!(builder.serve_connection(stream, service));
        loop {
            tokio::select! {
                result = &mut connection => return result,
                () = signals.go_away.notified() => connection.as_mut().graceful_shutdown(),
                () = signals.reset.notified() => return Ok(socket.set_zero_linger()?),
            }
        }
    }

    async fn handle(
        &self,
        request: Request<Incoming>,
        signals: &Signals,
    ) -> Result<Response<String>, h2::Error> {
        let id = id_in(request.uri());
        let answer = match *request.method() {
            Method::POST => self.write(id, request).await?,
            // A redirect's second hop. Its 429 tempts the client to resend a write that has run.
            _ => Answer::Status(if id.is_multiple_of(4) { 200 } else { 429 }),
        };
        let response = match answer {
            Answer::Status(status) => Response::builder().status(status),
            Answer::StatusAndGoAway(status) => {
                signals.go_away.notify_one();
                Response::builder().status(status)
            }
            Answer::Redirect(status, location) => {
                Response::builder().status(status).header("location", self.url(location, id))
            }
            Answer::ResetStream(reason) => return Err(reason.into()),
            Answer::ResetConnection => {
                signals.reset.notify_one();
                pending().await
            }
            Answer::Stall => pending().await,
        };
        Ok(response.body("answer".to_owned()).unwrap())
    }

    async fn write(&self, id: u64, request: Request<Incoming>) -> Result<Answer, h2::Error> {
        let (progress, answer) = self.with_entry(id, |entry| {
            let draw = hash((self.seed, id, entry.fates.len())) % self.fates.len() as u64;
            entry.fates.push(self.fates[draw as usize]);
            self.fates[draw as usize]
        });
        let (head, body) = request.into_parts();
        let mut is_intact = true;
        if matches!(progress, Progress::Read | Progress::Ran) {
            let body = body.collect().await.map_err(|_| h2::Reason::CANCEL)?;
            let checksum = hash(body.to_bytes()).to_string();
            is_intact = head.headers.get(CHECKSUM).is_some_and(|sent| *sent == checksum);
        }
        if matches!(progress, Progress::Ran | Progress::RanOnHead) {
            self.with_entry(id, |entry| {
                entry.runs += 1;
                entry.ran_with_a_wrong_body |= !is_intact;
            });
        }
        Ok(answer)
    }

    fn url(&self, location: Location, id: u64) -> String {
        match location {
            Location::SameUrl => format!("/{id}"),
            Location::OtherUrl => format!("/moved/{id}"),
            Location::Closed => format!("{}{id}", self.closed_port.url()),
        }
    }
}

/// A write's id is the last segment of its path.
pub fn id_in(uri: &http::Uri) -> u64 {
    uri.path().rsplit('/').next().unwrap().parse().unwrap()
}

pub fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
