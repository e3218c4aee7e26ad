//! The `hooks` block.

use colossus_core::contracts::{HookPoint, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::checks::{MAX_TIMEOUT_MS, ensure, ensure_in_range};
use super::sandbox::{Backend, Sandbox};

/// Programs that run at points of every run, each with JSON on its stdin.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct HookSettings {
    /// An exit code other than 0 refuses the prompt.
    pub before_prompt: Vec<HookProgram>,
    /// An exit code other than 0 refuses the call.
    pub before_tool: Vec<HookProgram>,
    /// What these print is added to the result.
    pub after_tool: Vec<HookProgram>,
    pub after_run: Vec<HookProgram>,
    /// These run when a run begins to wait for a person.
    pub on_waiting: Vec<HookProgram>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct HookProgram {
    /// A program and its arguments, which no shell interprets.
    pub command: Vec<String>,
    /// The tools that it runs for. The default is all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tools: Option<Vec<String>>,
    /// With false, it runs outside the sandbox, with all of the host's variables.
    #[serde(default = "yes")]
    pub sandbox: bool,
    #[serde(default = "one_minute")]
    pub timeout_ms: u64,
}

fn yes() -> bool {
    true
}

fn one_minute() -> u64 {
    60_000
}

impl HookSettings {
    /// Lists every hook with its point, and with its name, such as `beforeTool[0]`.
    pub fn all(&self) -> impl Iterator<Item = (HookPoint, String, &HookProgram)> {
        let lists = [
            (HookPoint::BeforePrompt, "beforePrompt", &self.before_prompt),
            (HookPoint::BeforeTool, "beforeTool", &self.before_tool),
            (HookPoint::AfterTool, "afterTool", &self.after_tool),
            (HookPoint::AfterRun, "afterRun", &self.after_run),
            (HookPoint::OnWaiting, "onWaiting", &self.on_waiting),
        ];
        lists.into_iter().flat_map(|(point, key, programs)| {
            programs
                .iter()
                .enumerate()
                .map(move |(index, program)| (point, format!("{key}[{index}]"), program))
        })
    }

    pub fn is_empty(&self) -> bool {
        self.all().next().is_none()
    }

    pub(super) fn check(&self, sandbox: &Sandbox) -> Result<()> {
        for (point, name, program) in self.all() {
            let has_program = program.command.first().is_some_and(|word| !word.is_empty());
            ensure(
                has_program,
                format!("hooks.{name} names no program"),
                "write its command like [sh, check.sh]",
            )?;
            let is_around_tools = matches!(point, HookPoint::BeforeTool | HookPoint::AfterTool);
            let tools_apply = program
                .tools
                .as_ref()
                .is_none_or(|tools| is_around_tools && !tools.is_empty());
            ensure(
                tools_apply,
                format!("hooks.{name}.tools would choose no call"),
                "leave it out",
            )?;
            ensure_in_range(
                &format!("hooks.{name}.timeoutMs"),
                program.timeout_ms,
                1..=MAX_TIMEOUT_MS,
            )?;
            ensure(
                !program.sandbox || sandbox.backend() != Backend::Oci,
                format!("the oci back end cannot run hooks.{name}"),
                "give it `sandbox: false`, or use the native back end",
            )?;
        }
        Ok(())
    }
}
