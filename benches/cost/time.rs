//! Wall time for 100 of each call that `instructions` counts: `cargo bench --bench time`.

mod cases;
#[expect(dead_code, reason = "the scale benchmark uses the rest")]
mod clients;
mod shape;

use clients::{Interface, Retrier};

fn main() {
    divan::main();
}

#[divan::bench(args = cases::rows().concat())]
fn hundred_calls(bencher: divan::Bencher<'_, '_>, case: &cases::Case) {
    let ((client, _subscriber), runtime) = (case.client(), clients::paused_runtime());
    bencher.bench_local(|| client.repeat(&runtime, 100));
}

/// One client and one policy for all threads, which a lock would slow down.
#[divan::bench(args = [Retrier::Bare, Retrier::Ours, Retrier::ReqwestRetry], threads = [1, 2])]
fn ten_thousand_shared_calls(bencher: divan::Bencher<'_, '_>, retrier: Retrier) {
    let policy = http_backoff::RetryPolicy::builder();
    let client = clients::client(Interface::Middleware, retrier, &shape::GET, policy);
    bencher
        .with_inputs(clients::paused_runtime)
        .bench_refs(|runtime| client.repeat(runtime, 10_000));
}
