//! The tools that a server says it offers. None of what it says is trusted.

use std::collections::HashSet;

use colossus_core::contracts::{
    Error, ErrorKind, FoundTool, Result, ToolSpec, canonical_json, provider_name, sha256_hex,
};
use colossus_core::domain::{ActionClass, clip};
use colossus_core::gateway::{Validator, compile, faults};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::failure::server_error;
use crate::adapters::schema::portable_arguments;
use crate::base::nearest;

const MAX_ID_BYTES: usize = 256;

/// The tools of one MCP server that its `allowedTools` admits.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct McpTools {
    /// The tools, in the server's order.
    pub tools: Vec<McpTool>,
    /// What was left out, and why.
    pub warnings: Vec<String>,
    /// What the server says of how to use them.
    #[serde(default)]
    pub instructions: Option<String>,
    /// Whether the server has resources too.
    #[serde(default)]
    pub has_resources: bool,
}

/// A tool as its server describes it. None of that is trusted.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct McpTool {
    /// The server's name for it.
    pub id: String,
    /// The name by which a model calls it, once it has found it.
    pub call_name: String,
    /// What it is said to do.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub input_schema: Value,
    /// The SHA-256 of that schema, to which an approval is bound.
    pub schema_hash: String,
    /// The server's hints, such as `readOnlyHint`. They decide nothing.
    pub annotations: Value,
}

impl McpTool {
    /// Describes the tool for a model, whose calls of it then go through `mcp.call`.
    pub(super) fn to_found_tool(&self, server: &str) -> FoundTool {
        let schema = portable_arguments(&self.input_schema);
        let class = ActionClass::Network;
        let fixed_arguments = Map::from_iter([
            ("server".into(), server.into()),
            ("tool".into(), self.id.clone().into()),
        ]);
        let spec = ToolSpec::new(&self.call_name, &self.description, class, schema);
        FoundTool::new(spec, Some(("mcp.call".into(), fixed_arguments)))
    }
}

/// One of a server's lists as it sent it.
#[derive(Default)]
pub(super) struct RawListing {
    pub entries: Vec<Value>,
    /// Why the server may have more than these.
    pub cut_because: Option<String>,
}

/// A server's usable tools, ready to check arguments against.
pub(super) struct Listing {
    server_name: String,
    pub listed: McpTools,
    /// One validator for each of the listed tools.
    validators: Vec<Validator>,
    /// The warning that the list was cut, if it was.
    cut_warning: Option<String>,
}

impl Listing {
    /// Compiles each tool's schema, which can take long. A malformed tool becomes a warning.
    pub fn new(server_name: String, raw: RawListing) -> Self {
        let cut_warning = raw
            .cut_because
            .map(|why| format!("the list of {server_name}'s tools was cut, because {why}"));
        let mut listed = McpTools::default();
        listed.warnings.extend(cut_warning.clone());
        let mut validators = Vec::new();
        let mut seen_ids = HashSet::new();

        for raw_tool in raw.entries {
            let tool = read_tool(&server_name, raw_tool);
            let id = &tool.id;
            let validator = if (1..=MAX_ID_BYTES).contains(&id.len()) && seen_ids.insert(id.clone())
            {
                compile(&tool.input_schema)
            } else {
                Err("its name is missing, too long or repeated".into())
            };
            match validator {
                Ok(validator) => {
                    listed.tools.push(tool);
                    validators.push(validator);
                }
                Err(why) => {
                    let id = clip(id, 100);
                    let warning = format!("{server_name}'s tool {id:?} is left out: {why}");
                    listed.warnings.push(warning);
                }
            }
        }
        Self {
            server_name,
            listed,
            validators,
            cut_warning,
        }
    }

    pub fn has(&self, id: &str) -> bool {
        self.listed.tools.iter().any(|tool| tool.id == id)
    }

    /// Finds a tool, and checks the arguments against the server's own schema for it.
    pub fn check_call(&self, id: &str, arguments: &Value) -> Result<&McpTool> {
        let mut tools = self.listed.tools.iter().zip(&self.validators);
        let Some((tool, validator)) = tools.find(|(tool, _)| tool.id == id) else {
            return Err(self.explain_absence(id));
        };
        let Some(faults) = faults(validator, arguments) else {
            return Ok(tool);
        };
        let schema = tool.input_schema.to_string();
        let schema = clip(&schema, 4000);
        let cause = format!("the arguments of {id} are wrong: {faults}");
        Err(Error::new(ErrorKind::InvalidToolCall, cause)
            .with_remedy(format!("call it again with arguments that fit {schema}")))
    }

    /// Makes the error for a call of a tool that is not listed.
    fn explain_absence(&self, id: &str) -> Error {
        let left_out = format!("tool {id:?} is left out");
        let mut warnings = self.listed.warnings.iter();
        if let Some(warning) = warnings.find(|warning| warning.contains(&left_out)) {
            return Error::new(ErrorKind::Tool, warning);
        }
        if let Some(warning) = &self.cut_warning {
            let cause = format!("{id:?} cannot be called, though it may exist: {warning}");
            return Error::new(ErrorKind::Tool, cause).with_remedy(
                "use a listed tool; the user can shorten the list with the server's allowedTools",
            );
        }
        let known: Vec<_> = self.listed.tools.iter().map(|tool| &*tool.id).collect();
        let remedy = match nearest(id, &known) {
            Some(similar) => format!("did you mean {similar}?"),
            None => "list its tools".into(),
        };
        let what = format!("has no tool {id:?}");
        server_error(&self.server_name, ErrorKind::InvalidToolCall, what).with_remedy(remedy)
    }
}

/// Takes what matters from a server's description of a tool, with defaults for what is missing.
fn read_tool(server_name: &str, mut raw: Value) -> McpTool {
    let input_schema = match raw.get_mut("inputSchema").map(Value::take) {
        None | Some(Value::Null) => json!({"type": "object"}),
        Some(schema) => schema,
    };
    let id = raw["name"].as_str().unwrap_or_default();
    let description = raw["description"].as_str().unwrap_or_default();
    McpTool {
        id: id.into(),
        call_name: call_name(server_name, id),
        description: clip(description, 4000).into_owned(),
        schema_hash: sha256_hex(canonical_json(&input_schema)),
        input_schema,
        annotations: raw["annotations"].clone(),
    }
}

/// Makes the name by which a model calls a tool.
///
/// It depends on nothing but the two names, and a hash keeps apart those that would look alike.
fn call_name(server: &str, tool: &str) -> String {
    let joined = format!("mcp_{server}_{tool}");
    let safe = provider_name(&joined);
    if safe == joined && !server.contains('_') && server != "tools" {
        return safe;
    }
    let start = &safe[..safe.len().min(55)];
    let hash = sha256_hex(format!("{server}\n{tool}"));
    format!("{start}_{}", &hash[..8])
}
