//! `colossus effects`: the effects whose outcome is unknown.

use colossus_sdk::{EffectId, Result};

use crate::args::{Global, WithinPage};
use crate::output::{Exit, Output, or_blank, shorten};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the effects that may or may not have happened, newest first
    List(WithinPage<EffectId>),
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
        Command::List(WithinPage { page, within }) => {
            let effects = global.open_read_only().await?.effects();
            let list = page.apply(effects.list());
            let unknown = if within { list.within() } else { list }.await?;
            let headings = ["id", "started", "run", "action", "arguments"];
            output.table(&unknown, headings, |effect| {
                [
                    effect.id.to_string(),
                    effect.started_at.to_string(),
                    or_blank(effect.run_id),
                    effect.action.clone(),
                    shorten(&effect.arguments, 80),
                ]
            })
        }
        Command::Settle {
            effect_id,
            outcome,
            note,
        } => {
            let effects = global.builder().await?.effects();
            let has_happened = outcome == Outcome::Happened;
            let settled = effects.settle(effect_id, has_happened, note).await?;
            output.show(&settled, |effect| {
                format!(
                    "settled {} {}",
                    effect.action,
                    shorten(&effect.arguments, 80)
                )
            })
        }
    }
}
