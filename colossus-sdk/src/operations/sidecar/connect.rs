//! The other first message of a sidecar, by which it relays its client to a running worker.

use std::path::PathBuf;

use colossus_core::contracts::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::initialize::{Initialized, check_schemas, yes};
use crate::api::colossus::Colossus;
use crate::call::Target;
use crate::call::messages::ClientTool;
use crate::call::row::{reply_schema, request_schema};
use crate::serve::{ClientLink, ClientOffer};
use crate::worker::WorkerPin;

/// Which worker to connect to, as an enrolled application.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Connect {
    /// The release that the client was made for. A sidecar of another refuses.
    #[expect(dead_code, reason = "it is checked before the rest is read")]
    version: Option<String>,
    /// The directory in which the worker publishes itself.
    directory: PathBuf,
    /// The worker's id. Take it from the enrollment, and never from that directory.
    instance_id: String,
    /// The hash of the worker's certificate, from the enrollment too.
    certificate_sha256: String,
    /// The application's secret.
    bearer: String,
    /// The tools that the client gives each run which it starts or resumes.
    #[serde(default)]
    tools: Vec<ClientTool>,
    /// Whether the client answers `approval.ask`. If not, a run that needs an approval waits.
    #[serde(default = "yes")]
    answers_approvals: bool,
    /// Whether the client answers `question.ask`.
    #[serde(default = "yes")]
    answers_questions: bool,
}

impl Connect {
    /// Connects, and returns the worker with what the client offers it in each call.
    pub async fn connect(self, link: &ClientLink) -> Result<(Target, ClientOffer)> {
        let tools: Vec<_> = self
            .tools
            .iter()
            .map(|tool| link.tool(tool.clone()))
            .collect();
        check_schemas(&tools)?;
        let pin = WorkerPin::new(&self.instance_id, &self.certificate_sha256);
        let colossus = Colossus::connect(self.directory, pin, self.bearer).await?;
        let offer = ClientOffer {
            tools: self.tools,
            approvals: self.answers_approvals,
            questions: self.answers_questions,
            ..ClientOffer::default()
        };
        Ok((colossus.target, offer))
    }
}

/// The schemas of the request `connect` and of its reply.
pub(super) fn connect_schema() -> Value {
    json!({
        "description": "Connects to a running worker. It is sent in place of `initialize`.",
        "request": request_schema::<Connect>(),
        "reply": reply_schema::<Initialized>(),
    })
}
