//! Instructions and allocations that retrying adds to a call over a real client:
//! `cargo bench --bench instructions`. Add `-- hyper` or `-- reqwest` for one client alone.
//!
//! The program runs itself as the server, and under callgrind once for each case, so that neither
//! the server nor an earlier case's heap weighs on a count.

mod callgrind;
#[path = "../transfer/loopback.rs"]
#[expect(dead_code, reason = "the transfer benchmark uses the rest")]
mod loopback;
mod peers;
mod requests;

use std::fmt::{self, Debug};
use std::hint::black_box;
use std::io::{self, BufRead, BufReader};
use std::process::{Command, Stdio};
use std::{env, thread};

use anyhow::Context;
use bytes::Bytes;
use http::{Request, Response};
use http_backoff::{RetryLayer, RetryMiddleware};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use reqwest_middleware::ClientBuilder;
use tokio::runtime::Runtime;
use tower::{BoxError, Layer, Service, ServiceExt};

use callgrind::Cost;
use requests::Shape;

const REQUESTS: [(&str, Shape); 3] = [
    ("GET with a fresh token, a fresh id and two constant headers", Shape::Get),
    ("The same as a JSON POST", Shape::Post),
    ("GET with 14 fresh headers", Shape::Fresh(14)),
];
/// Each client, and the peer that is measured over it.
const CLIENTS: [(&str, &str); 3] = [
    ("hyper", "`tower::retry`"),
    ("reqwest", "reqwest-retry"),
    ("wrapped hyper", "`tower::retry`"),
];
const ANSWER_BYTES: usize = 100;
const ROUNDS: usize = 60;
const CALLS_IN_A_ROUND: u32 = 10;

fn main() -> anyhow::Result<()> {
    let arguments: Vec<_> = env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["serve"] => serve()?,
        ["call", client, retries, request, url] => {
            let shape = REQUESTS[request.parse::<usize>()?].1;
            on_many_heaps(|| make_calls(client, retries, shape, url));
        }
        _ if !callgrind::is_installed() => println!("Skipped: valgrind is not installed."),
        ref filters => print_table(filters)?,
    }
    Ok(())
}

fn print_table(filters: &[&str]) -> anyhow::Result<()> {
    let mut server = Command::new(env::current_exe()?)
        .arg("serve")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
    let url = lines.next().context("the server did not start")??;

    println!("Figures are instructions / allocations a call.\n");
    println!("| Request | Over | With no retries | We add | The peer adds | Share |");
    println!("|---|---|---|---|---|---|");
    for (client, peer_name) in CLIENTS {
        if !filters.iter().all(|filter| client.contains(filter)) {
            continue;
        }
        for (request, (name, _)) in REQUESTS.iter().enumerate() {
            let cost = |retries| cost_of(&["call", client, retries, &request.to_string(), &url]);
            let bare = cost("none")?;
            let (ours, peer) = (cost("ours")? - bare, cost("peer")? - bare);
            let share = ours.instructions / peer.instructions;
            println!("| {name} | {client} | {bare} | {ours} | {peer} ({peer_name}) | {share:.2} |");
        }
    }
    // Waiting closes the server's input.
    server.wait()?;
    Ok(())
}

/// The mean of the middle half of the rounds, since an early answer can spare a poll in any.
fn cost_of(arguments: &[&str]) -> anyhow::Result<Cost> {
    let mut rounds = callgrind::run(arguments)?;
    rounds.sort_by(|a, b| a.instructions.total_cmp(&b.instructions));
    let middle = rounds.get(ROUNDS / 4..ROUNDS * 3 / 4).context("callgrind counted too little")?;
    let calls = f64::from(CALLS_IN_A_ROUND) * middle.len() as f64;
    let mean = |part: fn(&Cost) -> f64| middle.iter().map(part).sum::<f64>() / calls;
    Ok(Cost { instructions: mean(|it| it.instructions), allocations: mean(|it| it.allocations) })
}

/// Prints the URL to call, and serves until its input closes, so that it cannot outlive its parent.
fn serve() -> io::Result<()> {
    let runtime = runtime();
    println!("{}/{ANSWER_BYTES}", runtime.block_on(loopback::serve()));
    thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
    io::copy(&mut io::stdin(), &mut io::sink()).map(drop)
}

fn make_calls(client: &str, retries: &str, shape: Shape, url: &str) {
    let hyper = || Client::builder(TokioExecutor::new()).build_http();
    // Under any other layer, a write must be watched.
    let wrapped = || hyper().map_err(BoxError::from);
    // Loading the system's certificates would take seconds under callgrind.
    let reqwest = || {
        ClientBuilder::new(
            reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap(),
        )
    };
    match (client, retries) {
        ("hyper", "ours") => call_tower(RetryLayer::default().layer(hyper()), shape, url),
        ("hyper", "peer") => call_tower(peers::tower_retry(hyper()), shape, url),
        ("hyper", _) => call_tower(hyper(), shape, url),
        ("wrapped hyper", "ours") => call_tower(RetryLayer::default().layer(wrapped()), shape, url),
        ("wrapped hyper", "peer") => call_tower(peers::tower_retry(wrapped()), shape, url),
        ("wrapped hyper", _) => call_tower(wrapped(), shape, url),
        (_, "ours") => call_reqwest(reqwest().with(RetryMiddleware::default()), shape, url),
        (_, "peer") => call_reqwest(reqwest().with(peers::reqwest_retry()), shape, url),
        _ => call_reqwest(reqwest(), shape, url),
    }
}

fn call_tower<S>(mut service: S, shape: Shape, url: &str)
where
    S: Service<Request<Full<Bytes>>, Response = Response<Incoming>, Error: Debug>,
{
    count_calls(async || {
        let response = service.ready().await.unwrap().call(shape.for_tower(url)).await.unwrap();
        response.collect().await.unwrap().to_bytes()
    });
}

fn call_reqwest(builder: ClientBuilder, shape: Shape, url: &str) {
    let client = builder.build();
    count_calls(async || {
        client.execute(shape.for_reqwest(url)).await.unwrap().bytes().await.unwrap()
    });
}

/// Where the allocator's free blocks lie moves a call's count by hundreds of instructions, for better
/// or worse. So each round has a thread, which has its own cache of blocks, and other blocks in use.
fn on_many_heaps(round: impl Fn() + Sync) {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..ROUNDS {
        let mut block = |_| {
            let bits = random.u32(4..14);
            black_box(Vec::<u8>::with_capacity(random.usize(1..1 << bits)))
        };
        thread::scope(|scope| {
            scope.spawn(|| {
                let mut blocks: Vec<_> = (0..64).map(&mut block).collect();
                blocks.retain(|block| block.capacity() % 2 == 0);
                round();
            });
        });
    }
}

/// The first calls connect, and are not counted.
fn count_calls(mut call: impl AsyncFnMut() -> Bytes) {
    let runtime = runtime();
    let mut make_calls = || {
        runtime.block_on(async {
            for _ in 0..CALLS_IN_A_ROUND {
                assert_eq!(call().await.len(), ANSWER_BYTES);
            }
        });
    };
    make_calls();
    callgrind::counted(&mut make_calls);
}

fn runtime() -> Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.0} / {}", self.instructions, self.allocations.round() as i64)
    }
}
