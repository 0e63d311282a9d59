//! Wall time for 100 of each call that `instructions` counts: `cargo bench --bench time`.

mod cases;
#[expect(dead_code, reason = "the scale benchmark uses the rest")]
mod clients;
mod shape;

fn main() {
    divan::main();
}

#[divan::bench(args = cases::rows().concat())]
fn hundred_calls(bencher: divan::Bencher<'_, '_>, case: &cases::Case) {
    let ((client, _subscriber), runtime) = (case.client(), clients::paused_runtime());
    bencher.bench_local(|| client.repeat(&runtime, 100));
}
