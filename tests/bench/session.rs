//! Compares continuing a long, compacted session with continuing a short one.

use std::path::Path;

use colossus_sdk::ports::{ModelRequest, Permit, Provider, Reply, async_trait};
use colossus_sdk::{Caller, Colossus, Model, Result, SessionId};

use crate::support::filler;
use crate::{compare, peak_mib};

pub async fn run() {
    let folder = tempfile::tempdir().unwrap();
    let short = Conversation::of_length(100, folder.path()).await;
    let long = Conversation::of_length(10_000, folder.path()).await;
    compare(
        "resuming 10,000 messages over 100",
        21,
        async || short.take_a_turn().await,
        async || long.take_a_turn().await,
    )
    .await;
}

/// A session in a state of its own.
struct Conversation {
    colossus: Colossus,
    session: SessionId,
}

impl Conversation {
    /// Makes a session of so many messages, and prints the peak memory that this took.
    async fn of_length(messages: u32, folder: &Path) -> Self {
        let colossus = Colossus::open_workspace(".", Caller::app("bench"))
            .model(Model::custom("reader", Reader).context_window(32_768))
            .tool(filler())
            .max_turns(messages / 2)
            .state_dir(folder.join(messages.to_string()))
            .await
            .unwrap();

        peak_mib();
        // The model never stops by itself, so the run fails at its last turn.
        let session = colossus.run("go").await.unwrap_err().session_id().unwrap();
        let peak = peak_mib();
        println!("a session of {messages} messages: peak memory {peak:.0} MiB");
        Self { colossus, session }
    }

    async fn take_a_turn(&self) {
        let run = self.colossus.run("stop").session(self.session);
        run.await.unwrap();
    }
}

/// A model that reads 2 KiB on every turn, until the prompt is `stop`.
struct Reader;

#[async_trait]
impl Provider for Reader {
    async fn generate(
        &self,
        permit: Permit<ModelRequest<'_>>,
        reply: &mut Reply<'_>,
    ) -> Result<()> {
        let request = permit.into_request();
        let is_told_to_stop = request.messages().last().unwrap().content() == "stop";
        let is_summarizing = request.tools().is_empty();
        if is_told_to_stop || is_summarizing {
            reply.text("done");
        } else {
            reply.call("", "fill", r#"{"n": 2048}"#);
        }
        Ok(())
    }
}
