//! Instructions and allocations that the blocking interfaces add to a call, beside backon's:
//! `cargo bench --features blocking --bench blocking`.

mod callgrind;
#[path = "../transfer/loopback.rs"]
#[expect(dead_code, reason = "the transfer benchmark uses the rest")]
mod loopback;

use std::hint::black_box;
use std::time::Duration;
use std::{env, io};

use backon::{BlockingRetryable, ExponentialBuilder};
use http_backoff::{BlockingRetryExt, RetryPolicy};

use callgrind::Cost;

const CASES: [&str; 3] = [
    "`run_blocking`, success",
    "`run_blocking`, two failures and no waits",
    "`send_retrying`, GET over loopback with its server",
];
const ROUNDS: usize = 9;
const CALLS_IN_A_ROUND: u32 = 50;

fn main() -> anyhow::Result<()> {
    if env::args().any(|argument| argument == "call") {
        return make_calls();
    }
    if !callgrind::is_installed() {
        println!("Skipped: valgrind is not installed.");
        return Ok(());
    }
    let medians: Vec<_> = callgrind::run(&["call"])?.chunks_mut(ROUNDS).map(median).collect();
    println!("Figures are instructions / allocations a call.\n");
    println!("| Call | With no retries | We add | backon adds |\n|---|---|---|---|");
    for (name, costs) in CASES.iter().zip(medians.chunks(3)) {
        let [bare, ours, peer] = [costs[0], costs[1] - costs[0], costs[2] - costs[0]].map(per_call);
        println!("| {name} | {bare} | {ours} | {peer} |");
    }
    Ok(())
}

fn median(rounds: &mut [Cost]) -> Cost {
    rounds.sort_by(|a, b| a.instructions.total_cmp(&b.instructions));
    rounds[rounds.len() / 2]
}

fn per_call(round: Cost) -> String {
    let share = |total: f64| (total / f64::from(CALLS_IN_A_ROUND)).round() as i64;
    format!("{} / {}", share(round.instructions), share(round.allocations))
}

/// For each of `CASES` in turn: with no retries, with ours and with backon's.
fn make_calls() -> anyhow::Result<()> {
    let policy = RetryPolicy::builder().initial_delay(Duration::ZERO).build()?;
    let backoff = ExponentialBuilder::new().with_min_delay(Duration::ZERO).with_jitter();
    for failures in [0, 2] {
        let operation = || {
            let mut errors = (0..failures).map(|_| io::Error::from(io::ErrorKind::ConnectionReset));
            move || black_box(errors.next().map_or(Ok(()), Err))
        };
        count_rounds(|| drop(operation()()));
        count_rounds(|| policy.run_blocking(operation()).unwrap());
        count_rounds(|| operation().retry(backoff).call().unwrap());
    }

    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_io().build()?;
    let url = runtime.block_on(loopback::serve()) + "/0";
    // Loading the system's certificates would take seconds under callgrind.
    let client = reqwest::blocking::Client::builder().no_proxy().tls_certs_only([]).build()?;
    let request = || client.get(&url).bearer_auth("token");
    let send = || request().send()?.error_for_status();
    count_rounds(|| drop(send().unwrap()));
    count_rounds(|| drop(request().send_retrying(&policy).unwrap()));
    count_rounds(|| drop(send.retry(backoff).call().unwrap()));
    Ok(())
}

fn count_rounds(call: impl Fn()) {
    for _ in 0..ROUNDS {
        callgrind::counted(&mut || (0..CALLS_IN_A_ROUND).for_each(|_| call()));
    }
}
