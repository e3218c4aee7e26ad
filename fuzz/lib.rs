//! What the fuzz targets share.
//!
//! The targets use only the public API. They need not look for panics, because libFuzzer stops at
//! a panic on any thread.

use std::sync::LazyLock;

use colossus_sdk::{Caller, Colossus, Open};
use tokio::runtime::{Builder, Runtime};

/// The temporary folder that every input uses as its workspace.
pub static WORKSPACE: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());
static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_all().build().unwrap());

/// Starts to open [`WORKSPACE`], with an empty state in memory.
pub fn open() -> Open {
    Colossus::open_workspace(WORKSPACE.path(), Caller::app("fuzz")).in_memory()
}

/// Runs async work to its end, on a runtime that all inputs share.
pub fn block_on<T>(work: impl IntoFuture<Output = T>) -> T {
    RUNTIME.block_on(work.into_future())
}
