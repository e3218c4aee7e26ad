use colossus_sdk::{EffectId, Result};

use crate::args::{Global, Page};
use crate::output::{Exit, Output, brief, or_blank};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the effects that may or may not have happened, newest first
    List(Page<EffectId>),
    /// Record what really became of one; the session's model is told
    Settle {
        effect_id: EffectId,
        outcome: Outcome,
        /// What else the model should know
        #[arg(long, default_value = "", hide_default_value = true)]
        note: String,
    },
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Outcome {
    Happened,
    DidNotHappen,
}

pub async fn execute(command: Command, global: &Global, output: Output) -> Result<Exit> {
    match command {
        Command::List(page) => {
            let effects = page.of(global.inspect().await?.effects().list()).await?;
            output.table(&effects, ["id", "started", "run", "action", "arguments"], |effect| {
                [
                    effect.id.to_string(),
                    effect.started_at.to_string(),
                    or_blank(effect.run_id),
                    effect.action.clone(),
                    brief(&effect.arguments, 80),
                ]
            })
        }
        Command::Settle { effect_id, outcome, note } => {
            let settled =
                global.builder().await?.effects().settle(effect_id, outcome == Outcome::Happened, note).await?;
            output.show(&settled, |effect| format!("settled {} {}", effect.action, brief(&effect.arguments, 80)))
        }
    }
}
