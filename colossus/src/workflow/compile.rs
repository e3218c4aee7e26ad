//! Finds what is wrong with a definition, before anything runs.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::document::{API_VERSION, fields_of};
use super::expression::step_name;
use super::program::{Action, Node, Program};
use super::template::{Template, is_open};
use super::{Workflow, WorkflowStep};
use crate::agent::{Agent, PRIMARY_ROLE};
use crate::contracts::{Result, StepKind, WaitKind};
use crate::gateway::MODEL_ACTION;

const MAX_CALL_DEPTH: usize = 16;
const MAX_NESTING: usize = 48;
const MAX_ITEMS: usize = 100_000;
const MAX_TIMEOUT_MS: u64 = 366 * 86_400_000;
const MAX_FAULTS: usize = 20;
const SHELLS: [&str; 7] = ["sh", "bash", "dash", "zsh", "ksh", "ash", "fish"];

#[derive(Debug)]
pub struct Fault {
    /// A JSON pointer into the definition.
    pub at: String,
    pub message: String,
}

pub(super) struct Compiler<'a> {
    agent: &'a Agent,
    find: &'a dyn Fn(&str, &str) -> Result<Workflow>,
    /// The workflows that are being compiled, outermost first.
    chain: Vec<String>,
    called: HashMap<String, Arc<Program>>,
}

/// The state of one definition's check.
struct Pass<'a, 'b> {
    compiler: &'a mut Compiler<'b>,
    definition: &'a Workflow,
    tools: Vec<String>,
    ids: HashSet<String>,
    /// The variables that the next step can use.
    known: Vec<String>,
    depth: (usize, usize),
    faults: Vec<Fault>,
}

impl<'a> Compiler<'a> {
    pub fn new(agent: &'a Agent, find: &'a dyn Fn(&str, &str) -> Result<Workflow>) -> Self {
        Self { agent, find, chain: Vec::new(), called: HashMap::new() }
    }

    pub fn compile(&mut self, definition: Workflow) -> Result<Program, Vec<Fault>> {
        self.chain.push(format!("{}@{}", definition.name(), definition.version()));
        let mut pass = Pass {
            compiler: self,
            definition: &definition,
            tools: Vec::new(),
            ids: HashSet::new(),
            known: vec!["inputs".into()],
            depth: (1, 1),
            faults: Vec::new(),
        };
        pass.check_head();
        let steps = pass.sequence(&definition.steps, "/steps", 1);
        pass.known.push("error".into());
        let forward = pass.known.len();
        let compensation = definition.compensation.iter().enumerate().filter_map(|(place, step)| {
            pass.known.truncate(forward);
            pass.step(step, &format!("/compensation/{place}"), 1)
        });
        let compensation = compensation.collect();
        let Pass { tools, depth, faults, .. } = pass;
        self.chain.pop();
        if faults.is_empty() { Ok(Program { definition, tools, steps, compensation, depth }) } else { Err(faults) }
    }

    fn callee(&mut self, name: &str, version: &str) -> Result<Arc<Program>, String> {
        let key = format!("{name}@{version}");
        if self.chain.contains(&key) {
            return Err(format!("the calls make a cycle: {} > {key}", self.chain.join(" > ")));
        } else if self.chain.len() >= MAX_CALL_DEPTH {
            return Err(too_deep());
        } else if let Some(program) = self.called.get(&key) {
            return Ok(program.clone());
        }
        let definition = (self.find)(name, version).map_err(|error| error.to_string())?;
        let program = self.compile(definition).map_err(|faults| format!("in {key}, {}", faults[0].message))?;
        Ok(self.called.entry(key).or_insert(Arc::new(program)).clone())
    }
}

fn too_deep() -> String {
    format!("workflows call each other deeper than the limit of {MAX_CALL_DEPTH}")
}

fn is_name(text: &str, more: &str) -> bool {
    (1..=64).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || more.contains(c))
}

impl Pass<'_, '_> {
    fn require(&mut self, holds: bool, at: impl Into<String>, message: impl Into<String>) {
        self.faults.extend((!holds).then(|| Fault { at: at.into(), message: message.into() }));
    }

    fn check_head(&mut self) {
        let Workflow {
            api_version,
            kind,
            metadata,
            inputs,
            outputs,
            capabilities,
            max_concurrency,
            step_budget,
            steps,
            ..
        } = self.definition;
        self.require(api_version == API_VERSION, "/apiVersion", format!("apiVersion must be {API_VERSION}"));
        self.require(kind == "Workflow", "/kind", "kind must be Workflow");
        self.require(
            is_name(&metadata.name, "._-"),
            "/metadata/name",
            "a name is up to 64 letters, digits, `.`, `_` and `-`",
        );
        self.require(
            is_name(&metadata.version, "._-+"),
            "/metadata/version",
            "a version is up to 64 letters, digits, `.`, `_`, `-` and `+`",
        );
        self.require(
            max_concurrency.is_none_or(|most| (1..=256).contains(&most)),
            "/maxConcurrency",
            "maxConcurrency must be 1 to 256",
        );
        self.require(
            step_budget.is_none_or(|most| (1..=1_000_000).contains(&most)),
            "/stepBudget",
            "stepBudget must be 1 to 1000000",
        );
        self.require(!steps.is_empty(), "/steps", "there are no steps");
        self.check_schema(inputs, "/inputs");
        self.check_schema(outputs, "/outputs");
        let gateway = &self.compiler.agent.runtime.gateway;
        let all = gateway.catalog.survey(&gateway.access, &self.compiler.agent.caller);
        for (place, capability) in capabilities.iter().enumerate() {
            let tools: Vec<_> = all
                .iter()
                .filter(|(tool, _)| tool.name == *capability || tool.action == *capability)
                .map(|(tool, _)| tool.name.clone())
                .collect();
            self.require(
                !tools.is_empty() || capability == MODEL_ACTION,
                format!("/capabilities/{place}"),
                format!("there is no tool or action `{capability}`"),
            );
            self.tools.extend(tools);
        }
    }

    fn check_schema(&mut self, schema: &Option<Value>, at: &str) {
        let fault = schema.as_ref().and_then(|schema| crate::gateway::compile(schema).err());
        self.faults
            .extend(fault.map(|fault| Fault { at: at.into(), message: format!("that is no JSON Schema: {fault}") }));
    }

    fn sequence(&mut self, steps: &[WorkflowStep], at: &str, nesting: usize) -> Vec<Node> {
        let step = |(place, step): (usize, &WorkflowStep)| {
            self.require(
                step.compensates.is_none(),
                format!("{at}/{place}/compensates"),
                "`compensates` is only for the entries of `compensation`",
            );
            self.step(step, &format!("{at}/{place}"), nesting)
        };
        steps.iter().enumerate().filter_map(step).collect()
    }

    /// Lists of which each is taken without the others' results. Later steps see all of them.
    fn alternatives<'s>(
        &mut self,
        lists: impl Iterator<Item = (String, &'s Vec<WorkflowStep>)>,
        nesting: usize,
    ) -> Vec<Vec<Node>> {
        let (shared, mut added, mut all) = (self.known.len(), Vec::new(), Vec::new());
        for (at, steps) in lists {
            all.push(self.sequence(steps, &at, nesting + 1));
            added.extend(self.known.drain(shared..));
        }
        self.known.extend(added);
        all
    }

    fn step(&mut self, step: &WorkflowStep, at: &str, nesting: usize) -> Option<Node> {
        if self.faults.len() >= MAX_FAULTS {
            return None;
        }
        let (id, kind, (required, optional)) = (&step.id, step.kind, fields_of(step.kind));
        self.require(is_name(id, "_-"), format!("{at}/id"), "an id is up to 64 letters, digits, `_` and `-`");
        let is_first = self.ids.insert(id.clone());
        self.require(is_first, format!("{at}/id"), format!("the id `{id}` is used twice"));
        let given = step.given();
        for field in given.iter().filter(|field| !required.contains(field) && !optional.contains(field)) {
            self.require(false, format!("{at}/{field}"), format!("a step of type {kind} takes no `{field}`"));
        }
        for field in required.iter().filter(|field| !given.contains(field)) {
            self.require(false, at, format!("the step `{id}` lacks `{field}`"));
        }
        self.require(
            step.timeout_ms.is_none_or(|limit| (1..=MAX_TIMEOUT_MS).contains(&limit)),
            format!("{at}/timeout_ms"),
            "timeout_ms must be from 1 ms to 366 days",
        );
        self.require(
            step.retries.is_none_or(|count| count <= 10),
            format!("{at}/retries"),
            "retries must be at most 10",
        );
        if let Some(undone) = &step.compensates {
            self.require(
                self.known.contains(&step_name(undone)),
                format!("{at}/compensates"),
                format!("there is no step `{undone}` outside a foreach"),
            );
        }
        self.check_schema(&step.schema, &format!("{at}/schema"));

        self.depth.1 = self.depth.1.max(nesting);
        self.require(nesting <= MAX_NESTING, at, format!("steps nest deeper than the limit of {MAX_NESTING}"));
        let action = if nesting <= MAX_NESTING { self.action(step, at, nesting) } else { None };
        self.known.push(step_name(id));
        Some(Node {
            id: id.clone(),
            name: step_name(id).into(),
            action: action?,
            timeout: step.timeout_ms.map(Duration::from_millis),
            retries: step.retries.unwrap_or(0),
            is_optional: step.continue_on_error == Some(true),
            compensates: step.compensates.as_deref().map(step_name),
        })
    }

    fn action(&mut self, step: &WorkflowStep, at: &str, nesting: usize) -> Option<Action> {
        let prompt = step
            .prompt
            .as_deref()
            .and_then(|text| self.template(Template::parse(&text.into()), format!("{at}/prompt")));
        let (schema, empty) = (step.schema.clone(), Value::Object(Default::default()));
        Some(match step.kind {
            StepKind::Agent => {
                let role = step.role.as_deref().unwrap_or(PRIMARY_ROLE);
                let agent = self.compiler.agent;
                let has_model =
                    agent.runtime.gateway.routes.contains_key(role) && agent.caller.require_role(role).is_ok();
                self.require(
                    has_model,
                    format!("{at}/role"),
                    format!("no model that this caller may use has the role `{role}`"),
                );
                Action::Agent { prompt: prompt?, role: step.role.clone(), schema }
            }
            StepKind::Tool => {
                let (tool, arguments) = (step.tool.clone()?, step.arguments.as_ref().unwrap_or(&empty));
                self.check_tool(step, &tool, arguments, at);
                Action::Tool { tool, arguments: self.template(Template::parse(arguments), format!("{at}/arguments"))? }
            }
            StepKind::Approval => {
                Action::Wait { kind: WaitKind::Approval, prompt: prompt?, schema: Some(json!({"type": "boolean"})) }
            }
            StepKind::WaitForInput => Action::Wait { kind: WaitKind::Input, prompt: prompt?, schema },
            StepKind::Condition => {
                let test =
                    self.template(Template::bare(&step.expression.as_deref()?.into()), format!("{at}/expression"));
                let lists = [
                    ("then", step.then.as_ref()?),
                    ("otherwise", step.otherwise.as_ref().unwrap_or(const { &Vec::new() })),
                ];
                let [then, otherwise] = self
                    .alternatives(lists.into_iter().map(|(field, steps)| (format!("{at}/{field}"), steps)), nesting)
                    .try_into()
                    .ok()?;
                Action::Condition { test: test?, then, otherwise }
            }
            StepKind::Parallel => {
                let lists = step
                    .branches
                    .as_ref()?
                    .iter()
                    .enumerate()
                    .map(|(place, steps)| (format!("{at}/branches/{place}"), steps));
                Action::Parallel { branches: self.alternatives(lists, nesting) }
            }
            StepKind::Foreach => self.foreach(step, at, nesting)?,
            StepKind::Workflow => {
                let inputs =
                    self.template(Template::parse(step.inputs.as_ref().unwrap_or(&empty)), format!("{at}/inputs"));
                Action::Call { program: self.call(step, at, nesting)?, inputs: inputs? }
            }
            StepKind::Emit => {
                Action::Emit { value: self.template(Template::parse(step.value.as_ref()?), format!("{at}/value"))? }
            }
        })
    }

    fn foreach(&mut self, step: &WorkflowStep, at: &str, nesting: usize) -> Option<Action> {
        let (listed, most, outer) = (step.items.as_ref()?, step.max_items.unwrap_or(1000), self.known.len());
        self.require(
            (1..=MAX_ITEMS).contains(&most),
            format!("{at}/max_items"),
            format!("max_items must be 1 to {MAX_ITEMS}"),
        );
        let fits = listed.as_array().map_or(listed.is_string(), |items| items.len() <= most);
        self.require(
            fits,
            format!("{at}/items"),
            format!("items must be an expression, or a list within max_items ({most})"),
        );
        let is_free =
            |name: &String| is_name(name, "_") && !["inputs", "steps", "index", "error"].contains(&name.as_str());
        self.require(
            step.alias.iter().all(is_free),
            format!("{at}/as"),
            "`as` must be a new name of letters, digits and `_`",
        );
        let items = self.template(Template::bare(listed), format!("{at}/items"));
        self.known.extend(["item".into(), "index".into()].into_iter().chain(step.alias.clone()));
        let steps = step.steps.as_ref().map(|steps| self.sequence(steps, &format!("{at}/steps"), nesting + 1));
        self.known.truncate(outer);
        Some(Action::Foreach { items: items?, most, alias: step.alias.as_deref().map(Into::into), steps: steps? })
    }

    fn call(&mut self, step: &WorkflowStep, at: &str, nesting: usize) -> Option<Arc<Program>> {
        let at = format!("{at}/workflow");
        let program = self
            .compiler
            .callee(step.workflow.as_ref()?, step.version.as_ref()?)
            .map_err(|fault| self.require(false, &at, fault))
            .ok()?;
        self.depth = (self.depth.0.max(program.depth.0 + 1), self.depth.1.max(program.depth.1 + nesting));
        self.require(program.depth.0 < MAX_CALL_DEPTH, &at, too_deep());
        self.require(
            program.depth.1 + nesting <= MAX_NESTING,
            &at,
            format!("steps nest deeper than the limit of {MAX_NESTING}"),
        );
        let lacking = program.tools.iter().find(|tool| !self.tools.contains(tool));
        self.faults.extend(lacking.map(|tool| Fault {
            at,
            message: format!("{} may use {tool}, which `capabilities` does not list", program.definition.name()),
        }));
        Some(program)
    }

    fn check_tool(&mut self, step: &WorkflowStep, tool: &str, arguments: &Value, at: &str) {
        let (agent, place) = (self.compiler.agent, format!("{at}/tool"));
        let gateway = &agent.runtime.gateway;
        let Some((spec, hidden)) =
            gateway.catalog.survey(&gateway.access, &agent.caller).into_iter().find(|(spec, _)| spec.name == tool)
        else {
            return self.require(false, place, format!("there is no tool `{tool}`"));
        };
        self.require(hidden.is_none(), &place, format!("{tool} is not on offer: {}", hidden.unwrap_or_default()));
        self.require(self.tools.contains(&spec.name), place, format!("`capabilities` does not list {}", spec.action));
        self.require(
            step.retries.unwrap_or(0) == 0 || spec.class.is_repeatable(),
            format!("{at}/retries"),
            format!("{tool} is not safe to repeat, so it takes no retries"),
        );
        let misfit = gateway.catalog.misfit(tool, arguments, is_open);
        self.faults.extend(misfit.map(|fault| Fault {
            at: format!("{at}/arguments"),
            message: format!("the arguments of {tool} are wrong: {fault}"),
        }));
        self.require(
            spec.action != "shell.run" || !splices(arguments),
            format!("{at}/arguments"),
            "an expression cannot be a part of a shell's command; pass its value in `argv` or `env`",
        );
    }

    fn template(&mut self, parsed: Result<Template, String>, at: String) -> Option<Template> {
        let template = parsed.map_err(|fault| self.require(false, &at, fault)).ok()?;
        let schema = self
            .definition
            .inputs
            .as_ref()
            .filter(|schema| schema.get("additionalProperties").is_none_or(|more| more == false));
        let declared = schema.and_then(|schema| schema.get("properties")?.as_object());
        for (name, field) in template.uses() {
            let fault = match (name.strip_prefix("steps "), field.as_deref()) {
                (Some(id), _) if !self.known.contains(name) => {
                    format!("there is no step `{id}` whose result is known here")
                }
                (Some(id), Some(field)) if field != "output" && field != "error" => {
                    format!("steps.{id} has `output` and `error`, and no `{field}`")
                }
                (None, _) if name == "steps" => "name one step, as in steps.ID.output".into(),
                (None, _) if !self.known.contains(name) => format!("there is no variable `{name}` here"),
                (None, Some(field)) if name == "inputs" && declared.is_some_and(|all| !all.contains_key(field)) => {
                    format!("`inputs` declares no `{field}`")
                }
                _ => continue,
            };
            self.require(false, &at, fault);
        }
        Some(template)
    }
}

/// Whether a value would be read as shell code: in `command`, or as the script of a shell that `argv` starts.
fn splices(arguments: &Value) -> bool {
    let words = arguments["argv"].as_array().map_or(&[][..], Vec::as_slice);
    let from_shell = words.iter().skip_while(|word| {
        !word.as_str().and_then(|word| word.rsplit('/').next()).is_some_and(|name| SHELLS.contains(&name))
    });
    let is_flag = |word: &&Value| word.as_str().is_some_and(|word| word.starts_with('-') && word.contains('c'));
    let script = from_shell
        .skip_while(|word| !is_flag(word))
        .find(|word| !word.as_str().is_some_and(|word| word.starts_with('-')));
    is_open(arguments) || is_open(&arguments["command"]) || script.is_some_and(is_open)
}

impl WorkflowStep {
    /// The names of the fields that it has, but for the common ones.
    fn given(&self) -> Vec<&'static str> {
        let fields = [
            ("prompt", self.prompt.is_some()),
            ("role", self.role.is_some()),
            ("schema", self.schema.is_some()),
            ("tool", self.tool.is_some()),
            ("arguments", self.arguments.is_some()),
            ("expression", self.expression.is_some()),
            ("then", self.then.is_some()),
            ("otherwise", self.otherwise.is_some()),
            ("branches", self.branches.is_some()),
            ("items", self.items.is_some()),
            ("max_items", self.max_items.is_some()),
            ("as", self.alias.is_some()),
            ("steps", self.steps.is_some()),
            ("workflow", self.workflow.is_some()),
            ("version", self.version.is_some()),
            ("inputs", self.inputs.is_some()),
            ("value", self.value.is_some()),
            ("timeout_ms", self.timeout_ms.is_some()),
            ("retries", self.retries.is_some()),
        ];
        fields.into_iter().filter_map(|(name, is_given)| is_given.then_some(name)).collect()
    }
}
