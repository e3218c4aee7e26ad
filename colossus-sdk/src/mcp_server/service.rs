//! Answers an MCP client's requests.

use std::borrow::Cow;

use colossus_core::contracts::{
    Attachment, Error, ErrorKind, Result, SessionId, ToolSpec, provider_name,
};
use colossus_core::domain::{ActionClass, ApprovalMode, Verdict};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, ListToolsResult,
    PaginatedRequestParams, ProtocolVersion, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::client_user::ClientUser;
use crate::api::colossus::Colossus;
use crate::api::open::Open;
use crate::base::tool::bare_schema;
use crate::ops;

const AGENT_TOOL: &str = "agent";
/// The starts of the names of tools that work only within a run.
const RUN_TOOLS: [&str; 8] = [
    "agent.",
    "decision.",
    "goal.",
    "handoff",
    "plan.",
    "task.",
    "tool.search",
    "user.ask",
];

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct AgentArguments {
    /// The whole task. The agent sees nothing of your conversation.
    prompt: String,
    /// An earlier answer's session, to go on in it.
    session_id: Option<SessionId>,
}

/// Opens a workspace, and serves it over MCP on stdin and stdout until the client hangs up.
///
/// It replaces the builder's callbacks for approvals and questions.
pub async fn serve_stdio(open: Open) -> Result<()> {
    let user = ClientUser::default();
    let approver = user.clone();
    let answerer = user.clone();
    let colossus = open
        .default_approval_mode(ApprovalMode::Ask)
        .on_approval(move |approval| approver.clone().approve(approval))
        .on_question(move |question| answerer.clone().ask(question))
        .await?;

    let service = Service {
        tools: served_tools(&colossus),
        colossus: colossus.clone(),
        user,
    };
    let serving = service
        .serve(rmcp::transport::stdio())
        .await
        .map_err(|cause| {
            Error::new(
                ErrorKind::InvalidInput,
                format!("no MCP client began a session: {cause}"),
            )
            .with_remedy("have an MCP client start this command")
        })?;
    let _ = serving.waiting().await;
    colossus.shutdown().await;
    Ok(())
}

fn served_tools(colossus: &Colossus) -> Vec<ToolSpec> {
    let tools = colossus.effective().tools.into_iter();
    let usable = tools.filter(|tool| tool.visible && tool.decision != Verdict::Deny);
    let needs_run = |spec: &ToolSpec| RUN_TOOLS.iter().any(|start| spec.name.starts_with(start));
    let mut specs: Vec<_> = usable
        .map(|tool| tool.spec)
        .filter(|spec| !needs_run(spec) && spec.name != AGENT_TOOL)
        .collect();
    let description = "Have the Colossus agent do a task in its workspace, and get its answer.";
    specs.push(ToolSpec::new(
        AGENT_TOOL,
        description,
        ActionClass::Mutation,
        bare_schema::<AgentArguments>().to_value(),
    ));
    specs
}

struct Service {
    colossus: Colossus,
    tools: Vec<ToolSpec>,
    user: ClientUser,
}

impl ServerHandler for Service {
    fn get_info(&self) -> ServerConfig {
        let mut info = ServerConfig::new(ServerCapabilities::builder().enable_tools().build());
        info.server_info = Implementation::new("colossus", env!("CARGO_PKG_VERSION"));
        info.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        info
    }

    /// In later versions a server cannot ask a question in the middle of a call, which is where an
    /// approval arises.
    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        let known = ProtocolVersion::KNOWN_VERSIONS.iter();
        known
            .filter(|version| **version <= ProtocolVersion::LATEST_WITH_INITIALIZE)
            .cloned()
            .collect()
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let describe = |spec: &ToolSpec| {
            json!({
                "name": provider_name(&spec.name),
                "description": spec.description,
                "inputSchema": spec.schema,
                "annotations": {"readOnlyHint": spec.class.is_repeatable()},
            })
        };
        typed(json!({"tools": self.tools.iter().map(describe).collect::<Value>()}))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let _ = self.user.0.set(context.peer);
        let Some(spec) = self
            .tools
            .iter()
            .find(|spec| provider_name(&spec.name) == request.name)
        else {
            return Err(ErrorData::invalid_params(
                format!("there is no tool {:?}", request.name),
                None,
            ));
        };
        let calling = self.call(&spec.name, request.arguments.unwrap_or_default().into());
        let cancelled = || Err(Error::new(ErrorKind::Cancelled, "the call was cancelled"));
        let outcome = context
            .ct
            .run_until_cancelled(calling)
            .await
            .unwrap_or_else(cancelled);

        let is_error = outcome.is_err();
        let content = outcome.unwrap_or_else(|error| vec![text_block(error.to_string())]);
        typed::<CallToolResult>(json!({"content": content, "isError": is_error}))
            .map(CallToolResponse::Complete)
    }
}

impl Service {
    /// Makes a call, and returns the blocks of its result's content.
    async fn call(&self, tool: &str, arguments: Value) -> Result<Vec<Value>> {
        if tool != AGENT_TOOL {
            let reply = ops::tools::call(&self.colossus.target, tool.into(), arguments).await?;
            let mut blocks = vec![text_block(reply.output)];
            blocks.extend(reply.attachments.iter().map(attachment_block));
            return Ok(blocks);
        }
        let AgentArguments { prompt, session_id } =
            serde_json::from_value(arguments).map_err(|cause| {
                Error::new(
                    ErrorKind::InvalidToolCall,
                    format!("the arguments of agent are wrong: {cause}"),
                )
            })?;
        let mut run = self.colossus.run(prompt);
        if let Some(session) = session_id {
            run = run.session(session);
        }
        let run = run.await?;
        let session = format!("session_id: {}", run.session_id);
        Ok(vec![text_block(run.output), text_block(session)])
    }
}

fn text_block(text: String) -> Value {
    json!({"type": "text", "text": text})
}

fn attachment_block(file: &Attachment) -> Value {
    let media_type = file.media_type();
    if file.is_image() {
        return json!({"type": "image", "mimeType": media_type, "data": file.data()});
    }
    let uri = format!("attachment:{}", provider_name(file.name()));
    let field = if file.is_text() { "text" } else { "blob" };
    json!({"type": "resource", "resource": {"uri": uri, "mimeType": media_type, field: file.data()}})
}

fn typed<T: DeserializeOwned>(json: Value) -> Result<T, ErrorData> {
    serde_json::from_value(json).map_err(|cause| ErrorData::internal_error(cause.to_string(), None))
}
