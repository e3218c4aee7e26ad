//! Ratios within one run, for `docs/performance.md`: `cargo bench --workspace --bench ratios -- [NAME...]`.

mod journal;
mod mcp;
mod search;
mod session;
mod spawn;
mod stream;
#[allow(unused, reason = "the tests use the rest")]
#[path = "../e2e/support/mod.rs"]
mod support;
mod tui;
mod work;
mod worker;
mod workflow;

use std::time::{Duration, Instant};

const NAMES: &str = "kills journal children memories workflows worker postgres mcp search session stream tui spawn";

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let given: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let names: Vec<_> = if given.is_empty() { NAMES.split(' ').map(String::from).collect() } else { given };
    if let [name] = &names[..] {
        return run(name).await;
    }
    // A process for each, or the memory that one has kept would count toward the next one's peak.
    for name in names {
        assert!(std::process::Command::new(std::env::current_exe().unwrap()).arg(name).status().unwrap().success());
    }
}

async fn run(name: &str) {
    match name {
        "kills" => {
            let (effects, unknown) = support::kills::run(1000);
            println!(
                "1,000 kills: {effects} commands ran, each once and with a record; {unknown} outcomes were unknown"
            );
        }
        "journal" => journal::run().await,
        "children" => work::children().await,
        "memories" => work::memories().await,
        "workflows" => {
            workflow::foreach().await;
            workflow::idle().await;
        }
        "worker" => worker::turns().await,
        "postgres" => worker::postgres().await,
        "mcp" => mcp::run().await,
        "search" => search::run().await,
        "session" => session::run().await,
        "stream" => stream::run().await,
        "tui" => tui::run().await,
        "spawn" => spawn::run().await,
        _ => panic!("{name} is not one of: {NAMES}"),
    }
}

/// Alternates two jobs, so that both meet the same noise, and prints their medians.
async fn compare(title: &str, rounds: usize, mut base: impl AsyncFnMut(), mut subject: impl AsyncFnMut()) {
    async fn timed(job: &mut impl AsyncFnMut()) -> Duration {
        let start = Instant::now();
        job().await;
        start.elapsed()
    }
    compare_timed(title, rounds, async || timed(&mut base).await, async || timed(&mut subject).await).await;
}

/// The same for jobs that time only a part of themselves.
async fn compare_timed(
    title: &str,
    rounds: usize,
    mut base: impl AsyncFnMut() -> Duration,
    mut subject: impl AsyncFnMut() -> Duration,
) {
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..rounds {
        times[0].push(base().await);
        times[1].push(subject().await);
    }
    let [base, subject] = times.map(|mut times| {
        times.sort();
        times[rounds / 2].as_secs_f64() * 1000.0
    });
    println!("{title}: {subject:.2} ms against {base:.2} ms, ratio {:.2}", subject / base);
}

/// The process's peak resident memory since the last call.
fn peak_mib() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let kib: f64 = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:")?.trim_end_matches("kB").trim().parse().ok())
        .unwrap();
    std::fs::write("/proc/self/clear_refs", "5").unwrap();
    kib / 1024.0
}
