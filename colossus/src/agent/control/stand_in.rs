//! Stands in for a run's own tools in a replay, which has only what the journal kept of them.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};

use super::playback::{PlayedTool, Player};
use crate::contracts::{Error, ErrorKind, Result, StoredTerms, StoredTool, ToolSpec};
use crate::gateway::{LocalTerms, Operation, ToolAdapter};

/// Returns terms whose tools play the recorded results of a run's own. They have no hooks, since
/// what those did is recorded too.
pub(super) fn played_terms(stored: &StoredTerms, player: &Player) -> Result<LocalTerms> {
    let played = |tool: &StoredTool| -> Arc<dyn ToolAdapter> {
        let mut spec = ToolSpec::new(&tool.name, "", tool.class, json!({"type": "object"}));
        spec.action = tool.action.clone();
        let stand_in = StandIn {
            spec,
            digest: tool.digest,
            player: player.clone(),
        };
        Arc::new(PlayedTool {
            tool: Arc::new(stand_in),
            player: player.clone(),
        })
    };
    LocalTerms::new(stored.tools.iter().map(played).collect(), Vec::new())
}

/// A tool with the name, action, class and digest of a recorded one. It lacks that one's schema, so
/// it refuses the arguments that were refused then.
struct StandIn {
    spec: ToolSpec,
    digest: u32,
    player: Player,
}

#[async_trait]
impl ToolAdapter for StandIn {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn digest(&self) -> u32 {
        self.digest
    }

    async fn prepare(&self, _: &str, arguments: &Value) -> Result<Operation> {
        match self.player.why_invalid(&self.spec.name, arguments) {
            Some(fault) => Err(Error::new(ErrorKind::InvalidToolCall, fault)),
            None => Ok(Operation::new((), async |_, _| Ok(String::new()))),
        }
    }
}
