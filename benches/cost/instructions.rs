//! Instructions and allocations that retrying adds to a call: `cargo bench --bench instructions`.
//!
//! It runs itself under valgrind's callgrind, whose counts do not depend on a busy machine.

mod cases;
#[expect(dead_code, reason = "the scale benchmark uses the rest")]
mod clients;
#[path = "../transfer/loopback.rs"]
mod loopback;
mod shape;

use std::hint::black_box;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use http_backoff::RetryMiddleware;
use reqwest_middleware::ClientBuilder;

const CALLS: u32 = 200;

fn main() -> anyhow::Result<()> {
    if env::args().any(|argument| argument == "--counted") {
        make_calls();
        return Ok(());
    }
    let directory = tempfile::tempdir()?;
    let output = directory.path().join("counts");
    let counted = Command::new("valgrind")
        .args([
            "--tool=callgrind",
            "--quiet",
            "--compress-strings=no",
            "--zero-before=instructions::counted",
            "--dump-after=instructions::counted",
        ])
        .arg(format!("--callgrind-out-file={}", output.display()))
        .args([env::current_exe()?.as_os_str(), "--counted".as_ref()])
        .status();
    let Ok(status) = counted else {
        println!("Skipped: valgrind is not installed.");
        return Ok(());
    };
    anyhow::ensure!(status.success(), "valgrind failed");

    let mut costs = (1..).map_while(|dump| Cost::read(&output.with_extension(dump.to_string())));
    println!("| Call | Interface | Ours | Best peer | Ratio |\n|---|---|---|---|---|");
    let mut print_row = |name: &str, interface: String, peers: Vec<String>| {
        let (bare, ours) = (costs.next().unwrap(), costs.next().unwrap());
        let (peer, best) = peers
            .into_iter()
            .zip(&mut costs)
            .min_by(|a, b| a.1.instructions.total_cmp(&b.1.instructions))
            .unwrap();
        let ratio =
            (ours.instructions - bare.instructions) / (best.instructions - bare.instructions);
        println!(
            "| {name} | {interface} | {} | {} ({peer}) | {ratio:.2} |",
            ours.above(bare),
            best.above(bare)
        );
        bare
    };
    for row in cases::rows() {
        print_row(
            row[0].name,
            format!("{:?}", row[0].interface),
            row[2..].iter().map(|case| format!("{:?}", case.retrier)).collect(),
        );
    }
    let request = print_row(
        "GET over loopback, 8 fresh headers",
        "Middleware".to_owned(),
        vec!["ReqwestRetry".to_owned()],
    );
    println!(
        "\nThe whole loopback request, with its server and no retries, is {:.0} instructions.",
        request.instructions
    );
    Ok(())
}

/// In the order in which `main` reads the counts.
fn make_calls() {
    for case in cases::rows().concat() {
        // A new thread has a new malloc cache, so that earlier cases weigh less on this one.
        let measure = move || {
            let ((client, _subscriber), runtime) = (case.client(), clients::paused_runtime());
            client.repeat(&runtime, 20);
            counted(&|| client.repeat(&runtime, CALLS));
        };
        std::thread::spawn(measure).join().unwrap();
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let (url, client) = (runtime.block_on(loopback::serve()) + "/0", loopback::client());
    let bare = || ClientBuilder::new(client.clone());
    for client in
        [bare(), bare().with(RetryMiddleware::default()), bare().with(clients::reqwest_retry())]
            .map(ClientBuilder::build)
    {
        let calls = || {
            runtime.block_on(async {
                for _ in 0..CALLS {
                    client.execute(clients::reqwest_request(&shape::GET, &url)).await.unwrap();
                }
            });
        };
        calls();
        counted(&calls);
    }
}

/// callgrind writes one file for each call to this.
#[inline(never)]
fn counted(work: &dyn Fn()) {
    black_box(work)();
    // Keeps the call above from becoming a jump, which would leave this function early.
    black_box(());
}

#[derive(Clone, Copy)]
struct Cost {
    instructions: f64,
    allocations: f64,
}

impl Cost {
    fn read(dump: &Path) -> Option<Self> {
        let text = fs::read_to_string(dump).ok()?;
        let number = |text: &str| text.split_whitespace().next()?.parse::<f64>().ok();
        let instructions = number(text.split_once("\ntotals:")?.1)?;
        let calls = |function| {
            text.split(&format!("\ncfn={function}\ncalls=")).skip(1).filter_map(number).sum::<f64>()
        };
        let allocations: f64 = ["malloc", "calloc", "realloc"].map(calls).iter().sum();
        Some(Self {
            instructions: instructions / f64::from(CALLS),
            allocations: allocations / f64::from(CALLS),
        })
    }

    fn above(self, bare: Self) -> String {
        format!(
            "{:.0} / {}",
            self.instructions - bare.instructions,
            (self.allocations - bare.allocations).round() as i64
        )
    }
}
