//! Spreads work on many files over a few threads.

/// Beyond this many, threads mostly wait for the file system's locks.
const MAX_THREADS: usize = 8;

/// Runs `work` on this thread and on others, at most `wanted` in all, and waits for them.
///
/// There may be fewer, down to this thread alone, so `work` must take its tasks from a shared
/// queue until that is empty.
pub(super) fn run_on_threads(wanted: usize, work: impl Fn() + Sync) {
    if wanted <= 1 {
        return work();
    }
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        for _ in 1..wanted.min(cores).min(MAX_THREADS) {
            // If a thread cannot be started, the others do its share.
            let _ = std::thread::Builder::new().spawn_scoped(scope, &work);
        }
        work();
    });
}
