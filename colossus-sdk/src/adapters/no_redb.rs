//! Stands in for the durable store in a build without it.

use std::path::Path;
use std::sync::Arc;

use colossus_core::contracts::Result;

/// Always fails, because this build cannot open a state file.
pub(crate) fn file_store(
    _: &Path,
    _: crate::config::Sharing,
    _: bool,
) -> Result<Arc<dyn colossus_core::ports::Store>> {
    Err(crate::base::invalid("this build has no durable store")
        .with_remedy("enable the `redb` feature, or keep state in memory"))
}
