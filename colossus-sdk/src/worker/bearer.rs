//! Finds the credential that an application's bearer stands for.

use colossus_core::agent::{Agent, Credential};
use colossus_core::contracts::Result;

/// The first part of every bearer, which has the form `PREFIX.ID.SECRET`.
pub(super) const PREFIX: &str = "colossus1";

/// Finds the active credential of this instance that a bearer stands for, if there is one.
pub(super) async fn authenticate(
    agent: &Agent,
    instance_id: &str,
    bearer: &str,
) -> Result<Option<Credential>> {
    let parts: Vec<_> = bearer.splitn(3, '.').collect();
    match parts[..] {
        [PREFIX, id, _] if id.len() == 36 => {
            agent.records().authenticate(id, instance_id, bearer).await
        }
        _ => Ok(None),
    }
}
