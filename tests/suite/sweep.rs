//! Breaks an exchange at each of its first bytes, and at seeded later ones.
//!
//! The callers take turns from one offset to the next. With `FULL_SWEEP=1`, all meet every offset.

use std::error::Error;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Mutex};

use bytes::Bytes;
use futures_util::future::join_all;
use http::{Method, Request, Response};
use http_backoff::{Cause, RetryMiddleware, RetryRequestExt};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tower::BoxError;

use crate::support::*;

const FIRST_OFFSETS: usize = 300;
const LATER_OFFSETS: usize = 20;
/// Exchanges at once, each with a server of its own.
const LANES: usize = 4;

/// It spans more than one TLS record and h2 frame.
static FILE: LazyLock<Bytes> = LazyLock::new(|| noise(1, 20_000));

/// The bytes that a fault's offset counts.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Place {
    Plain,
    TlsHandshake,
    TlsRecords,
    /// A cut here is announced by `close_notify`.
    InsideTls,
}

#[derive(Clone, Copy, Debug)]
enum Caller {
    Get(Way),
    Post(Way),
    Run,
    Download,
}

macro_rules! sweeps {
    ($($name:ident: $place:ident, $harms:expr;)+) => {$(
        mod $name {
            use super::{Harm::*, *};

            #[tokio::test]
            async fn h1() {
                sweep(false, Place::$place, &$harms).await;
            }

            #[tokio::test]
            async fn h2() {
                sweep(true, Place::$place, &$harms).await;
            }
        }
    )+};
}

sweeps! {
    cuts_in_plain_text: Plain, [Fin, Reset];
    faults_in_a_handshake: TlsHandshake, [Fin, Reset, Flip(0)];
    faults_in_tls_records: TlsRecords, [Fin, Reset, Flip(0)];
    cuts_inside_tls: InsideTls, [Fin];
}

async fn sweep(h2: bool, place: Place, harms: &[Harm]) {
    let (identity, cases) = (Identity::valid(), cases(place, harms));
    let network = Network { h2, trusts: Some(&identity) };
    let lanes = cases.chunks(cases.len().div_ceil(LANES)).map(async |cases| {
        let origin = Origin { place, acceptor: identity.acceptor.clone(), log: Arc::default() };
        let (log, server) =
            (Arc::clone(&origin.log), Server::raw(move |_, stream| origin.clone().serve(stream)));
        let url = if place == Place::Plain { server.url() } else { server.https_url() };
        for (id, &(caller, fault)) in cases.iter().enumerate() {
            *log.next_fault.lock().unwrap() = Some(fault);
            let call = tokio::time::timeout(secs(60), caller.call(network, format!("{url}{id}")));
            if let Err(error) = call.await.unwrap_or_else(|hung| Err(hung.into())) {
                assert!(
                    looks_like_a_plain_port(place, fault, &*error),
                    "{caller:?} {fault:?}: {error:?}"
                );
            }
        }
        let mut writes = log.writes.lock().unwrap().clone();
        writes.sort();
        assert_eq!(writes.windows(2).find(|pair| pair[0] == pair[1]), None, "a POST ran twice");
        log.struck.load(SeqCst)
    });
    // A request can end before the offset.
    let struck: usize = join_all(lanes).await.into_iter().sum();
    assert!(struck > cases.len() / 2, "only {struck} of {} faults struck", cases.len());
}

fn cases(place: Place, harms: &[Harm]) -> Vec<(Caller, Fault)> {
    let ways = [Way::Middleware, Way::HttpLayer, Way::StreamingLayer, Way::ReqwestLayer];
    let callers =
        [&ways.map(Caller::Get)[..], &ways.map(Caller::Post), &[Caller::Run, Caller::Download]]
            .concat();
    let turns = if std::env::var_os("FULL_SWEEP").is_some() { callers.len() } else { 1 };
    let (mut random, mut cases) = (fastrand::Rng::with_seed(7), Vec::new());
    let mut next_caller = callers.iter().copied().cycle();
    for &harm in harms {
        let later = std::iter::repeat_with(|| random.usize(FIRST_OFFSETS..FILE.len()));
        let later: Vec<_> = later.take(LATER_OFFSETS).collect();
        let mut spots: Vec<_> =
            (0..FIRST_OFFSETS).chain(later).map(|at| (Direction::Response, at)).collect();
        // A server answers a damaged hello as it does one with nothing in common, which is final.
        if !matches!((place, harm), (Place::TlsHandshake, Harm::Flip(_))) {
            spots.extend((0..FIRST_OFFSETS / 2).map(|at| (Direction::Request, at)));
        }
        for (direction, offset) in spots {
            let harm = if let Harm::Flip(_) = harm { Harm::Flip(random.u8(..8)) } else { harm };
            let fault = Fault { direction, offset, harm };
            cases.extend(next_caller.by_ref().take(turns).map(|caller| (caller, fault)));
        }
        // Gives each offset another caller under the next harm.
        next_caller.nth(2);
    }
    cases
}

/// Damage to the header of a handshake's record cannot be told from a server that has no TLS.
fn looks_like_a_plain_port(place: Place, fault: Fault, error: &(dyn Error + 'static)) -> bool {
    let text = format!("{error:?}");
    matches!((place, fault.harm), (Place::TlsHandshake, Harm::Flip(_)))
        && Cause::of(error) == Cause::Tls
        && (text.contains("InvalidContentType") || text.contains("wrong version number"))
}

impl Caller {
    /// Each call has a new client, so that it meets the fault on a new connection.
    async fn call(self, network: Network<'_>, url: String) -> Result<(), BoxError> {
        let url = &url;
        let body = match self {
            Self::Get(way) => {
                let response = Client::on(network, way, quick()).send(get(url)).await?;
                // These ways in end at the head. A loop around them would try again.
                match response.into_body().collect().await {
                    Err(error) if Cause::of(&error) == Cause::ConnectionLost => return Ok(()),
                    body => body?.to_bytes(),
                }
            }
            Self::Post(way) => match Client::on(network, way, quick()).send(post(url)).await {
                Err(error) if Cause::of(&*error) != Cause::ConnectionLost => return Err(error),
                _ => return Ok(()),
            },
            Self::Run => {
                let client = network.reqwest().build()?;
                let fetch = || async { client.get(url).send().await?.bytes().await };
                quick().build()?.run(fetch).await?
            }
            Self::Download => {
                let client = reqwest_middleware::ClientBuilder::new(network.reqwest().build()?);
                let client = client.with(RetryMiddleware::new(quick().build()?)).build();
                client.get(url).send_resumable().await?.bytes().await?
            }
        };
        if body == *FILE { Ok(()) } else { Err("the wrong bytes".into()) }
    }
}

#[derive(Default)]
struct Log {
    next_fault: Mutex<Option<Fault>>,
    struck: AtomicUsize,
    /// The path of each POST that arrived.
    writes: Mutex<Vec<String>>,
}

#[derive(Clone)]
struct Origin {
    place: Place,
    acceptor: TlsAcceptor,
    log: Arc<Log>,
}

impl Origin {
    async fn serve(self, stream: TcpStream) -> Result<(), BoxError> {
        // This also keeps thousands of closed connections from holding the machine's ports.
        stream.set_zero_linger()?;
        let Self { place, acceptor, log } = self;
        let harmless =
            Fault { direction: Direction::Response, offset: usize::MAX, harm: Harm::Fin };
        let fault = log.next_fault.lock().unwrap().take().unwrap_or(harmless);
        let writes = Arc::clone(&log);
        let handler = move |request| std::future::ready(answer(&request, &writes));
        let struck = match place {
            Place::Plain => fault.strike(stream, |it, _| serve_http(it, handler), true).await,
            Place::InsideTls => {
                let stream = acceptor.accept(stream).await?;
                fault.strike(stream, |it, _| serve_http(it, handler), true).await
            }
            Place::TlsHandshake | Place::TlsRecords => {
                let serve = move |stream, counting: Arc<std::sync::atomic::AtomicBool>| async move {
                    let stream = acceptor.accept(stream).await?;
                    counting.store(true, SeqCst);
                    serve_http(stream, handler).await
                };
                fault.strike(stream, serve, place == Place::TlsHandshake).await
            }
        };
        log.struck.fetch_add(struck.into(), SeqCst);
        Ok(())
    }
}

fn answer(request: &Request<Incoming>, log: &Log) -> Result<Response<reqwest::Body>, BoxError> {
    if request.method() == Method::POST {
        log.writes.lock().unwrap().push(request.uri().path().to_owned());
    }
    let response = Response::builder().header("etag", "\"1\"");
    let Some(range) = request.headers().get("range") else {
        return Ok(response.body(FILE.clone().into())?);
    };
    let start: usize = range.to_str()?.trim_matches(|c: char| !c.is_ascii_digit()).parse()?;
    let range = format!("bytes {start}-{}/{}", FILE.len() - 1, FILE.len());
    Ok(response.status(206).header("content-range", range).body(FILE.slice(start..).into())?)
}
