//! The handle for a workspace's skills and commands.

use colossus_core::contracts::Result;

use crate::adapters::skills::SkillEntry;
use crate::call::Target;
use crate::ops;
use crate::ops::skills::TrustedSkills;

/// Lists, trusts and fills in skills and commands.
#[derive(Clone, Debug)]
pub struct Skills(pub(crate) Target);

impl Skills {
    /// Lists the workspace's skills and commands, and those of the project that are not trusted.
    pub async fn list(&self) -> Result<Vec<SkillEntry>> {
        ops::skills::list(&self.0).await
    }

    /// Trusts the project's skills as they now are, as the action `skill.trust`. They reach the
    /// workspaces that are opened after it.
    pub async fn trust(&self) -> Result<TrustedSkills> {
        ops::skills::trust(&self.0).await
    }

    /// Stops trusting the project's skills, as the action `skill.trust`.
    pub async fn distrust(&self) -> Result<()> {
        ops::skills::distrust(&self.0).await.map(drop)
    }

    /// Returns the text to start a run with, for a skill, a command or an MCP server's
    /// `SERVER:PROMPT`. Each shell snippet in it is a call of `shell.run`, under the access rules.
    pub async fn prompt(&self, name: &str, arguments: &str) -> Result<String> {
        Ok(ops::skills::prompt(&self.0, name.into(), arguments.into())
            .await?
            .output)
    }
}
