//! Hooks that are programs. Each gets JSON on its stdin, and answers with its exit code and output.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use colossus_core::contracts::{HookPoint, Result, ToolResult};
use colossus_core::domain::clip;
use colossus_core::gateway::{Call, Hook, HookDecision, ToolUse};
use futures_util::FutureExt;
use serde_json::{Value, json};

use super::command::CommandOutput;
use super::job::{HookJob, Job, JobKind, Observer};
use super::runner::Runner;
use crate::base::blocking;
use crate::config::HookProgram;

/// The exit code by which a hook objects.
pub(crate) const OBJECTION: i32 = 2;
const MAX_SAID_BYTES: usize = 8 << 10;

/// What a hook is run for.
pub(crate) enum Occasion {
    Prompt(String),
    Call(ToolUse),
    Result(ToolUse, ToolResult),
    /// A run has ended. This is its JSON.
    RunEnded(String),
    /// A run waits for a person, for this reason.
    Waiting(String),
}

impl Occasion {
    /// The session that it belongs to. After a run, the hook's own call is outside that.
    pub fn session_id(&self, call: &Call) -> Value {
        match self {
            Self::RunEnded(run) => run.parse::<Value>().unwrap_or_default()["session_id"].clone(),
            _ => json!(call.session()),
        }
    }
}

/// What a hook's program has said.
pub(crate) enum Said {
    /// It agrees. The text, if there is any, is for the model.
    Agrees(String),
    Objects(String),
}

/// One start of a hook's program.
pub(crate) struct Invocation {
    pub argv: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// The paths that it sees beyond what any command does, each with whether it may write there.
    pub paths: Vec<(PathBuf, bool)>,
    pub input: Value,
    pub timeout: Duration,
    pub is_confined: bool,
}

/// How a kind of hook is started and understood.
pub(crate) trait HookFormat: Send + Sync + 'static {
    /// Says what to run for an occasion. It may block.
    fn invocation(&self, occasion: &Occasion, call: &Call, workspace: &Path) -> Result<Invocation>;

    fn understand(&self, occasion: &Occasion, output: &CommandOutput) -> Said;
}

/// A program that runs as a hook.
#[derive(Clone)]
struct ProgramHook {
    name: Arc<str>,
    format: Arc<dyn HookFormat>,
    runner: Arc<Runner>,
}

/// Makes the hook that runs a program at `point`, for these tools or else for all.
pub(crate) fn hook(
    name: &str,
    point: HookPoint,
    tools: Option<Vec<String>>,
    format: impl HookFormat,
    runner: &Arc<Runner>,
) -> Hook {
    let program = ProgramHook {
        name: name.into(),
        format: Arc::new(format),
        runner: runner.clone(),
    };
    let hook = match point {
        HookPoint::BeforeTool => Hook::before_tool(name, move |tool_use, call| {
            program
                .clone()
                .guard(Occasion::Call(tool_use), call)
                .boxed()
        }),
        HookPoint::AfterTool => Hook::after_tool(name, move |tool_use, result, call| {
            program.clone().after_tool(tool_use, result, call).boxed()
        }),
        HookPoint::AfterRun => Hook::on_text(name, point, move |run, call| {
            program.clone().guard(Occasion::RunEnded(run), call).boxed()
        }),
        HookPoint::OnWaiting => Hook::on_text(name, point, move |reason, call| {
            program
                .clone()
                .guard(Occasion::Waiting(reason), call)
                .boxed()
        }),
        HookPoint::BeforePrompt | HookPoint::OnAnswer => {
            Hook::on_text(name, point, move |text, call| {
                program.clone().before_prompt(text, call).boxed()
            })
        }
    };
    match tools {
        Some(tools) => hook.running_program().only_for(tools),
        None => hook.running_program(),
    }
}

impl ProgramHook {
    async fn guard<T>(self, occasion: Occasion, call: Call) -> Result<HookDecision<T>> {
        Ok(match self.run(occasion, call).await? {
            Said::Agrees(_) => HookDecision::Allow,
            Said::Objects(reason) => HookDecision::Refuse(shorten(&reason)),
        })
    }

    async fn before_prompt(self, prompt: String, call: Call) -> Result<HookDecision<String>> {
        Ok(
            match self.run(Occasion::Prompt(prompt.clone()), call).await? {
                Said::Agrees(text) => self.add_to(prompt, &text),
                Said::Objects(reason) => HookDecision::Refuse(shorten(&reason)),
            },
        )
    }

    /// The call has happened whatever the hook says, so that is only added to the result. A program
    /// that parses the result gets it as it is.
    async fn after_tool(
        self,
        tool_use: ToolUse,
        result: ToolResult,
        call: Call,
    ) -> Result<HookDecision<String>> {
        let content = result.content.clone();
        let is_for_model = call.is_models();
        let text = match self.run(Occasion::Result(tool_use, result), call).await {
            Ok(Said::Agrees(text) | Said::Objects(text)) => text,
            Err(error) => error.to_string(),
        };
        Ok(if is_for_model {
            self.add_to(content, &text)
        } else {
            HookDecision::Allow
        })
    }

    fn add_to(&self, content: String, said: &str) -> HookDecision<String> {
        if said.trim().is_empty() {
            return HookDecision::Allow;
        }
        HookDecision::Rewrite(format!(
            "{content}\n[The hook {} says:]\n{}",
            self.name,
            shorten(said)
        ))
    }

    async fn run(&self, occasion: Occasion, call: Call) -> Result<Said> {
        let occasion = Arc::new(occasion);
        let job = {
            let hook = self.clone();
            let occasion = occasion.clone();
            let call = call.clone();
            blocking(move || hook.job(&occasion, &call)).await?
        };
        let output = self
            .runner
            .run(job, &call, Observer::detached(&call))
            .await?;
        Ok(self.format.understand(&occasion, &output))
    }

    fn job(&self, occasion: &Occasion, call: &Call) -> Result<Job> {
        let workspace = self.runner.workspace();
        let invocation = self.format.invocation(occasion, call, workspace)?;
        Ok(Job {
            argv: invocation.argv,
            cwd: workspace.into(),
            env: invocation.env,
            timeout: invocation.timeout,
            kind: JobKind::Hook(HookJob {
                input: format!("{}\n", invocation.input).into(),
                is_confined: invocation.is_confined,
                // A linter needs the packages that commands have fetched. A guard must not run
                // with settings that a command has left for it.
                has_callers_home: matches!(occasion, Occasion::Result(..)),
                paths: invocation.paths,
            }),
            network: None,
        })
    }
}

/// A hook of the configuration.
impl HookFormat for HookProgram {
    fn invocation(&self, occasion: &Occasion, call: &Call, workspace: &Path) -> Result<Invocation> {
        let mut input = match occasion {
            Occasion::Prompt(prompt) => json!({"hook": "beforePrompt", "prompt": prompt}),
            Occasion::Call(used) => {
                json!({"hook": "beforeTool", "tool": used.tool, "arguments": used.arguments})
            }
            Occasion::Result(used, result) => json!({
                "hook": "afterTool",
                "tool": used.tool,
                "arguments": used.arguments,
                "status": result.status,
                "result": result.content,
            }),
            Occasion::RunEnded(run) => {
                json!({"hook": "afterRun", "run": run.parse::<Value>().ok()})
            }
            Occasion::Waiting(reason) => json!({"hook": "onWaiting", "reason": reason}),
        };
        input["workspace"] = json!(workspace.to_string_lossy());
        input["caller"] = json!(call.caller().id());
        input["session_id"] = occasion.session_id(call);
        Ok(Invocation {
            argv: self.command.clone(),
            env: BTreeMap::new(),
            paths: Vec::new(),
            input,
            timeout: Duration::from_millis(self.timeout_ms),
            is_confined: self.sandbox,
        })
    }

    fn understand(&self, occasion: &Occasion, output: &CommandOutput) -> Said {
        let is_guard = matches!(occasion, Occasion::Prompt(_) | Occasion::Call(_));
        match output.exit_code {
            Some(0) => Said::Agrees(output.stdout.clone()),
            Some(OBJECTION) if is_guard && !output.stderr.trim().is_empty() => {
                Said::Objects(output.stderr.clone())
            }
            _ => Said::Objects(describe_failure(output)),
        }
    }
}

/// Says how a program failed, and all that it printed.
pub(crate) fn describe_failure(output: &CommandOutput) -> String {
    let ending = output
        .exit_code
        .map(|code| format!("it exited with {code}"));
    let parts = ending
        .iter()
        .chain([&output.stdout, &output.stderr])
        .chain(&output.notes);
    let parts: Vec<_> = parts
        .map(|part| part.trim())
        .filter(|part| !part.is_empty())
        .collect();
    parts.join("\n")
}

fn shorten(said: &str) -> String {
    clip(said.trim(), MAX_SAID_BYTES).into()
}
