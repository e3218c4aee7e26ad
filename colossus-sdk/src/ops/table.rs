//! The table of all operations.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use colossus_core::contracts::{Error, ErrorKind, Result};

use crate::base::nearest;
use crate::call::row::Row;

const FAMILIES: &[&[Row]] = &[
    super::agents::ROWS,
    super::agents::listing::ROWS,
    super::approvals::ROWS,
    super::audit::ROWS,
    super::callers::ROWS,
    #[cfg(feature = "cloud")]
    super::cloud::ROWS,
    super::context::ROWS,
    super::decisions::ROWS,
    super::decisions::listing::ROWS,
    super::effects::ROWS,
    #[cfg(feature = "files")]
    super::files::ROWS,
    super::goals::ROWS,
    super::goals::listing::ROWS,
    #[cfg(feature = "integrations")]
    super::integrations::ROWS,
    #[cfg(feature = "knowledge")]
    super::knowledge::ROWS,
    #[cfg(feature = "mcp")]
    super::mcp::ROWS,
    #[cfg(feature = "mcp-oauth")]
    super::mcp_auth::ROWS,
    #[cfg(feature = "memory")]
    super::memories::ROWS,
    #[cfg(feature = "network")]
    super::network::ROWS,
    super::plans::ROWS,
    super::plans::listing::ROWS,
    #[cfg(feature = "plugins")]
    super::plugins::ROWS,
    #[cfg(feature = "plugins")]
    super::skills::ROWS,
    #[cfg(feature = "shell")]
    super::process::ROWS,
    super::providers::ROWS,
    super::research::ROWS,
    super::research::listing::ROWS,
    super::runs::ROWS,
    #[cfg(feature = "search")]
    super::search::ROWS,
    super::sessions::ROWS,
    super::state::ROWS,
    super::tasks::ROWS,
    super::tasks::listing::ROWS,
    super::tools::ROWS,
    #[cfg(feature = "files")]
    super::undo::ROWS,
    #[cfg(feature = "worker")]
    super::worker::ROWS,
    #[cfg(feature = "workflows")]
    super::workflow::definitions::ROWS,
    #[cfg(feature = "workflows")]
    super::workflow::runs::ROWS,
    #[cfg(feature = "workflows")]
    super::workflow::triggers::ROWS,
    #[cfg(feature = "workflows")]
    super::workflow::webhooks::ROWS,
    #[cfg(feature = "workflows")]
    super::workflow::triggers::schedule::ROWS,
    #[cfg(feature = "workflows")]
    super::workflow::triggers::schedule::listing::ROWS,
    #[cfg(feature = "workflows")]
    super::workflow::triggers::subscription::ROWS,
    #[cfg(feature = "workflows")]
    super::workflow::triggers::subscription::listing::ROWS,
    #[cfg(feature = "workflows")]
    super::workflow::triggers::webhook::ROWS,
    #[cfg(feature = "workflows")]
    super::workflow::triggers::webhook::listing::ROWS,
    super::workspace::ROWS,
];

/// Every operation, by name.
pub(crate) static TABLE: LazyLock<BTreeMap<&str, &Row>> = LazyLock::new(|| {
    FAMILIES
        .iter()
        .copied()
        .flatten()
        .map(|row| (row.name, row))
        .collect()
});

/// Looks an operation up. The error suggests the nearest name.
pub(crate) fn find(name: &str) -> Result<&'static Row> {
    if let Some(row) = TABLE.get(name) {
        return Ok(row);
    }
    let family = name.split('.').next().unwrap_or_default();
    let mut names: Vec<_> = TABLE.keys().copied().collect();
    if names.iter().any(|known| known.starts_with(family)) {
        names.retain(|known| known.starts_with(family));
    }
    let suggestion = nearest(name, &names).unwrap_or_default();
    let cause = format!(
        "there is no operation {:?}",
        colossus_core::domain::clip(name, 100)
    );
    Err(Error::new(ErrorKind::InvalidInput, cause)
        .with_remedy(format!("did you mean `{suggestion}`?")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_is_declared_twice() {
        assert_eq!(
            TABLE.len(),
            FAMILIES.iter().map(|family| family.len()).sum::<usize>()
        );
    }
}
