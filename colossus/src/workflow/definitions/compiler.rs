//! Compiles a definition, and finds what is wrong with it before anything runs.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::Value;

use super::document::{API_VERSION, Workflow};
use super::program::{Depth, Fault, Node, Program};
use crate::agent::Agent;
use crate::contracts::Result;
use crate::gateway::MODEL_ACTION;

pub(super) const MAX_CALL_DEPTH: usize = 16;
/// The most faults that are reported for one definition.
pub(super) const MAX_FAULTS: usize = 20;

/// Finds the definition with a name and a version.
type FindDefinition<'a> = &'a dyn Fn(&str, &str) -> Result<Workflow>;

/// Compiles a definition and those that it calls, for one caller.
pub(super) struct Compiler<'a> {
    pub agent: &'a Agent,
    find: FindDefinition<'a>,
    /// The workflows that are being compiled, outermost first, each as `name@version`.
    chain: Vec<String>,
    /// The called workflows that have been compiled, by `name@version`.
    callees: HashMap<String, Arc<Program>>,
}

/// The state of compiling one definition. In its methods, `at` is a JSON pointer into that.
pub(super) struct Compilation<'a, 'b> {
    pub compiler: &'a mut Compiler<'b>,
    pub definition: &'a Workflow,
    /// The tools that its capabilities allow.
    pub tools: Vec<String>,
    pub step_ids: HashSet<String>,
    /// The variables that the next step can use.
    pub variables: Vec<String>,
    pub depth: Depth,
    pub has_agents: bool,
    /// What keeps it from being compiled.
    pub faults: Vec<Fault>,
    /// See [`Program::violations`].
    pub violations: Vec<Fault>,
}

impl<'a> Compiler<'a> {
    pub fn new(agent: &'a Agent, find: FindDefinition<'a>) -> Self {
        Self {
            agent,
            find,
            chain: Vec::new(),
            callees: HashMap::new(),
        }
    }

    /// Compiles a definition. Fails with its faults, of which there is at least one.
    pub fn compile(&mut self, definition: Workflow) -> Result<Program, Vec<Fault>> {
        self.chain
            .push(key(definition.name(), definition.version()));
        let mut compilation = Compilation::new(self, &definition);
        compilation.check_root();
        compilation.resolve_capabilities();
        let steps = compilation.sequence(&definition.steps, "/steps", 1);
        let compensation = compilation.compensation();

        let Compilation {
            tools,
            depth,
            has_agents,
            mut faults,
            violations,
            ..
        } = compilation;
        self.chain.pop();
        if !faults.is_empty() {
            faults.extend(violations);
            return Err(faults);
        }
        Ok(Program {
            definition,
            tools,
            steps,
            compensation,
            depth,
            has_agents,
            violations,
        })
    }

    /// Returns the program of a workflow that a step calls.
    pub fn callee(&mut self, name: &str, version: &str) -> Result<Arc<Program>, String> {
        let key = key(name, version);
        if self.chain.contains(&key) {
            let chain = self.chain.join(" > ");
            return Err(format!("the calls make a cycle: {chain} > {key}"));
        }
        if self.chain.len() >= MAX_CALL_DEPTH {
            return Err(calls_too_deep());
        }
        if let Some(program) = self.callees.get(&key) {
            return Ok(program.clone());
        }

        let definition = (self.find)(name, version).map_err(|error| error.to_string())?;
        let program = self
            .compile(definition)
            .map(Arc::new)
            .map_err(|faults| format!("in {key}, {}", faults[0].message))?;
        self.callees.insert(key, program.clone());
        Ok(program)
    }
}

impl<'a, 'b> Compilation<'a, 'b> {
    fn new(compiler: &'a mut Compiler<'b>, definition: &'a Workflow) -> Self {
        Self {
            compiler,
            definition,
            tools: Vec::new(),
            step_ids: HashSet::new(),
            variables: vec!["inputs".into()],
            depth: Depth {
                workflows: 1,
                steps: 1,
            },
            has_agents: false,
            faults: Vec::new(),
            violations: Vec::new(),
        }
    }

    /// Notes a fault.
    pub fn fault(&mut self, at: impl Into<String>, message: impl Into<String>) {
        self.faults.push(Fault {
            at: at.into(),
            message: message.into(),
        });
    }

    /// Notes a violation, if a schema cannot be used. The message calls the schema `what`.
    pub fn check_schema(&mut self, schema: Option<&Value>, at: &str, what: &str) {
        if let Some(Err(fault)) = schema.map(crate::gateway::compile) {
            self.violations.push(Fault {
                at: at.into(),
                message: format!("{what} is no JSON Schema that can be used: {fault}"),
            });
        }
    }

    /// Checks the fields at the root of the definition.
    fn check_root(&mut self) {
        let definition = self.definition;
        if definition.api_version != API_VERSION {
            self.fault("/apiVersion", format!("apiVersion must be {API_VERSION}"));
        }
        if definition.kind != "Workflow" {
            self.fault("/kind", "kind must be Workflow");
        }
        if !is_name(definition.name(), "._-") {
            self.fault(
                "/metadata/name",
                "a name is up to 64 letters, digits, `.`, `_` and `-`",
            );
        }
        if !is_name(definition.version(), "._-+") {
            self.fault(
                "/metadata/version",
                "a version is up to 64 letters, digits, `.`, `_`, `-` and `+`",
            );
        }
        if !matches!(definition.max_concurrency, None | Some(1..=256)) {
            self.fault("/maxConcurrency", "maxConcurrency must be 1 to 256");
        }
        if !matches!(definition.step_budget, None | Some(1..=1_000_000)) {
            self.fault("/stepBudget", "stepBudget must be 1 to 1000000");
        }
        if definition.steps.is_empty() {
            self.fault("/steps", "there are no steps");
        }
        self.check_schema(definition.inputs.as_ref(), "/inputs", "`inputs`");
        self.check_schema(definition.outputs.as_ref(), "/outputs", "`outputs`");
    }

    /// Finds the tools that the capabilities name, directly or by their action.
    fn resolve_capabilities(&mut self) {
        let agent = self.compiler.agent;
        let gateway = &agent.runtime.gateway;
        let catalog = gateway.catalog.survey(&gateway.access, &agent.caller);
        for (index, capability) in self.definition.capabilities.iter().enumerate() {
            let tools: Vec<_> = catalog
                .iter()
                .filter(|(tool, _)| tool.name == *capability || tool.action == *capability)
                .map(|(tool, _)| tool.name.clone())
                .collect();
            if tools.is_empty() && capability != MODEL_ACTION {
                self.fault(
                    format!("/capabilities/{index}"),
                    format!("there is no tool or action `{capability}`"),
                );
            }
            self.tools.extend(tools);
        }
    }

    /// Compiles the compensation steps. Each sees the run's steps and `error`, and not the others.
    fn compensation(&mut self) -> Vec<Node> {
        self.variables.push("error".into());
        let shared_variables = self.variables.len();
        let mut nodes = Vec::new();
        for (index, step) in self.definition.compensation.iter().enumerate() {
            self.variables.truncate(shared_variables);
            nodes.extend(self.step(step, &format!("/compensation/{index}"), 1));
        }
        nodes
    }
}

fn key(name: &str, version: &str) -> String {
    format!("{name}@{version}")
}

pub(super) fn calls_too_deep() -> String {
    format!("workflows call each other deeper than the limit of {MAX_CALL_DEPTH}")
}

/// Returns whether a text is 1 to 64 ASCII letters, digits and characters of `punctuation`.
pub(super) fn is_name(text: &str, punctuation: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || punctuation.contains(c);
    (1..=64).contains(&text.len()) && text.chars().all(is_allowed)
}
