//! Reads a Claude Code plugin's hooks, and runs them with the input and output that they expect.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use colossus_core::contracts::{HookPoint, Result};
use colossus_core::gateway::{Call, ToolUse};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::claude::{CLAUDE_TOOLS, own_tools, read_json};
use super::package::Package;
use super::placement::Placement;
use crate::adapters::process::CommandOutput;
use crate::adapters::process::hooks::{
    HookFormat, Invocation, OBJECTION, Occasion, Said, describe_failure,
};
use crate::adapters::process::server::Program;

const FILE: &str = "hooks/hooks.json";
const DEFAULT_TIMEOUT_SECONDS: u64 = 60;
const EVENTS: [(&str, HookPoint); 5] = [
    ("UserPromptSubmit", HookPoint::BeforePrompt),
    ("PreToolUse", HookPoint::BeforeTool),
    ("PostToolUse", HookPoint::AfterTool),
    ("Stop", HookPoint::AfterRun),
    ("Notification", HookPoint::OnWaiting),
];

/// A hook as a plugin declares it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct DeclaredHook {
    pub point: HookPoint,
    /// The tools that it runs for. `None` stands for all.
    pub tools: Option<Vec<String>>,
    /// A line for a shell.
    pub line: String,
    timeout_seconds: u64,
}

/// A hook of an installed plugin.
pub(crate) struct PluginHook {
    pub declared: DeclaredHook,
    pub placement: Placement,
}

#[derive(Deserialize)]
struct HooksFile {
    hooks: BTreeMap<String, Vec<Group>>,
}

#[derive(Deserialize)]
struct Group {
    #[serde(default)]
    matcher: String,
    hooks: Vec<Handler>,
}

#[derive(Deserialize)]
struct Handler {
    #[serde(rename = "type")]
    kind: String,
    command: Option<String>,
    timeout: Option<u64>,
}

/// The JSON that a hook may print.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Printed {
    decision: String,
    reason: String,
    hook_specific_output: Specific,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Specific {
    permission_decision: String,
    permission_decision_reason: String,
    additional_context: String,
}

pub(super) fn read_hooks(package: &Package, warnings: &mut Vec<String>) -> Vec<DeclaredHook> {
    if !package.has(FILE) {
        return Vec::new();
    }
    let events = read_json(package, FILE)
        .map(|file: HooksFile| file.hooks)
        .unwrap_or_else(|error| {
            warnings.push(format!("its hooks are skipped: {error}"));
            BTreeMap::new()
        });
    let mut hooks = Vec::new();
    for (event, groups) in events {
        let Some(&(_, point)) = EVENTS.iter().find(|(name, _)| *name == event) else {
            warnings.push(format!("its {event:?} hooks are not run"));
            continue;
        };
        for group in groups {
            let is_around_tools = matches!(point, HookPoint::BeforeTool | HookPoint::AfterTool);
            let tools = if is_around_tools {
                matched_tools(&group.matcher, warnings)
            } else {
                None
            };
            for handler in group.hooks {
                match handler.command.filter(|_| handler.kind == "command") {
                    Some(line) => hooks.push(DeclaredHook {
                        point,
                        tools: tools.clone(),
                        line,
                        timeout_seconds: handler.timeout.unwrap_or(DEFAULT_TIMEOUT_SECONDS),
                    }),
                    None => {
                        warnings.push(format!("a {event} hook is not run, since it is no command"))
                    }
                }
            }
        }
    }
    hooks
}

/// Returns the tools that do the job of those in a matcher such as `Edit|Write`, or `None` for all.
fn matched_tools(matcher: &str, warnings: &mut Vec<String>) -> Option<Vec<String>> {
    if ["", "*", ".*"].contains(&matcher) {
        return None;
    }
    let mut tools = BTreeSet::new();
    for name in matcher.split('|') {
        let matched = own_tools(name.trim_matches(['^', '$', '(', ')', ' ']));
        if matched.is_empty() {
            warnings.push(format!(
                "a hook is not run for {name:?}, which matches no tool"
            ));
        }
        tools.extend(matched.iter().map(ToString::to_string));
    }
    Some(tools.into_iter().collect())
}

impl HookFormat for PluginHook {
    fn invocation(&self, occasion: &Occasion, call: &Call, workspace: &Path) -> Result<Invocation> {
        let mut input = match occasion {
            Occasion::Prompt(prompt) => json!({"prompt": prompt}),
            Occasion::Call(used) => describe_call(used, workspace),
            Occasion::Result(used, result) => {
                let mut input = describe_call(used, workspace);
                input["tool_response"] = json!(result.content);
                input
            }
            Occasion::RunEnded(_) => json!({"stop_hook_active": false}),
            Occasion::Waiting(reason) => json!({"message": reason}),
        };
        let event = EVENTS
            .iter()
            .find(|(_, point)| *point == self.declared.point);
        input["hook_event_name"] = json!(event.map(|(name, _)| name));
        input["session_id"] = occasion.session_id(call);
        input["cwd"] = json!(workspace.to_string_lossy());

        // The shell fills in the line's variables, so that no folder's name is read as code.
        let without_command = Program {
            argv: Vec::new(),
            cwd: None,
            env: BTreeMap::new(),
            paths: Vec::new(),
        };
        let Program { env, paths, .. } =
            self.placement.prepare_program(without_command, workspace)?;
        Ok(Invocation {
            argv: vec!["bash".into(), "-c".into(), self.declared.line.clone()],
            env,
            paths,
            input,
            timeout: Duration::from_secs(self.declared.timeout_seconds),
            is_confined: true,
        })
    }

    fn understand(&self, occasion: &Occasion, output: &CommandOutput) -> Said {
        match (
            output.exit_code,
            serde_json::from_str::<Printed>(&output.stdout),
        ) {
            (Some(0), Ok(printed)) => printed.into_said(),
            (Some(0), Err(_)) if matches!(occasion, Occasion::Prompt(_)) => {
                Said::Agrees(output.stdout.clone())
            }
            (Some(0), Err(_)) => Said::Agrees(String::new()),
            (Some(OBJECTION), _) => Said::Objects(output.stderr.clone()),
            _ => Said::Objects(describe_failure(output)),
        }
    }
}

impl Printed {
    /// A hook can neither allow a call nor have a person asked, so `ask` refuses too.
    fn into_said(self) -> Said {
        let specific = self.hook_specific_output;
        if self.decision == "block" {
            Said::Objects(self.reason)
        } else if ["deny", "ask"].contains(&specific.permission_decision.as_str()) {
            Said::Objects(specific.permission_decision_reason)
        } else {
            Said::Agrees(specific.additional_context)
        }
    }
}

/// Describes a call by Claude Code's names for the tool and its arguments, beside our own.
fn describe_call(used: &ToolUse, workspace: &Path) -> Value {
    let name = CLAUDE_TOOLS
        .iter()
        .find(|(_, own)| own.contains(&used.tool.as_str()));
    let arguments = &used.arguments;
    let mut input = arguments.as_object().cloned().unwrap_or_default();
    if let Some(path) = arguments["path"].as_str() {
        input.insert(
            "file_path".into(),
            json!(workspace.join(path).to_string_lossy()),
        );
    }
    if let Some(words) = arguments["argv"].as_array() {
        input.insert(
            "command".into(),
            json!(shlex::try_join(words.iter().filter_map(Value::as_str)).ok()),
        );
    }
    for (own, theirs) in [("old", "old_string"), ("new", "new_string")] {
        input.extend(arguments.get(own).map(|text| (theirs.into(), text.clone())));
    }
    json!({"tool_name": name.map_or(used.tool.as_str(), |(name, _)| name), "tool_input": input})
}
