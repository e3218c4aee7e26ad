//! Compiles one step of a definition, with the steps inside it.
//!
//! `nesting` counts the steps that a step is inside, and itself. A function that returns `None`
//! has noted a fault, or found a field missing for which one was noted.

use std::time::Duration;

use serde_json::{Value, json};

use super::compiler::{Compilation, MAX_CALL_DEPTH, MAX_FAULTS, calls_too_deep, is_name};
use super::program::{Action, AgentStep, Fault, ForeachStep, Node, Program, ToolStep, WaitStep};
use super::step::{Fields, WorkflowStep};
use crate::agent::PRIMARY_ROLE;
use crate::contracts::{StepKind, WaitKind};
use crate::workflow::expressions::{VariableUse, step_id, step_variable};
use crate::workflow::templates::{Destination, Template, has_expression};

const MAX_NESTING: usize = 48;
const DEFAULT_MAX_ITEMS: usize = 1000;
const MAX_ITEMS: usize = 100_000;
const MAX_TIMEOUT_MS: u64 = 366 * 86_400_000;
const MAX_RETRIES: u32 = 10;
/// The variables that a foreach's `as` may not hide.
const RESERVED_NAMES: [&str; 4] = ["inputs", "steps", "index", "error"];

impl Compilation<'_, '_> {
    /// Compiles steps that are taken one after another.
    pub fn sequence(&mut self, steps: &[WorkflowStep], at: &str, nesting: usize) -> Vec<Node> {
        let mut nodes = Vec::new();
        for (index, step) in steps.iter().enumerate() {
            if step.compensates.is_some() {
                self.fault(
                    format!("{at}/{index}/compensates"),
                    "`compensates` is only for the entries of `compensation`",
                );
            }
            nodes.extend(self.step(step, &format!("{at}/{index}"), nesting));
        }
        nodes
    }

    /// Compiles one step, and makes its result known to the steps after it.
    pub fn step(&mut self, step: &WorkflowStep, at: &str, nesting: usize) -> Option<Node> {
        if self.faults.len() >= MAX_FAULTS {
            return None;
        }
        self.check_id(step, at);
        self.check_field_names(step, at);
        self.check_common_fields(step, at);

        self.depth.steps = self.depth.steps.max(nesting);
        let action = if nesting <= MAX_NESTING {
            self.action(step, at, nesting)
        } else {
            self.fault(at, nests_too_deep());
            None
        };
        self.variables.push(step_variable(&step.id));
        Some(Node {
            id: step.id.clone(),
            variable: step_variable(&step.id).into(),
            action: action?,
            timeout: step.timeout_ms.map(Duration::from_millis),
            retries: step.retries.unwrap_or(0),
            continues_on_error: step.continue_on_error == Some(true),
            compensates: step.compensates.as_deref().map(step_variable),
        })
    }

    fn check_id(&mut self, step: &WorkflowStep, at: &str) {
        let id = &step.id;
        if !is_name(id, "_-") {
            self.fault(
                format!("{at}/id"),
                "an id is up to 64 letters, digits, `_` and `-`",
            );
        }
        if !self.step_ids.insert(id.clone()) {
            self.fault(format!("{at}/id"), format!("the id `{id}` is used twice"));
        }
    }

    /// Checks that a step has the fields that its kind needs, and none that it does not take.
    fn check_field_names(&mut self, step: &WorkflowStep, at: &str) {
        let Fields { required, optional } = Fields::of(step.kind);
        let given = step.given_fields();
        for field in &given {
            if !required.contains(field) && !optional.contains(field) {
                let message = format!("a step of type {} takes no `{field}`", step.kind);
                self.fault(format!("{at}/{field}"), message);
            }
        }
        for field in required {
            if !given.contains(field) {
                self.fault(at, format!("the step `{}` lacks `{field}`", step.id));
            }
        }
    }

    fn check_common_fields(&mut self, step: &WorkflowStep, at: &str) {
        if !matches!(step.timeout_ms, None | Some(1..=MAX_TIMEOUT_MS)) {
            self.fault(
                format!("{at}/timeout_ms"),
                "timeout_ms must be from 1 ms to 366 days",
            );
        }
        if step.retries.unwrap_or(0) > MAX_RETRIES {
            self.fault(
                format!("{at}/retries"),
                format!("retries must be at most {MAX_RETRIES}"),
            );
        }
        if let Some(undone) = &step.compensates
            && !self.variables.contains(&step_variable(undone))
        {
            self.fault(
                format!("{at}/compensates"),
                format!("there is no step `{undone}` outside a foreach"),
            );
        }
        let what = format!("the `schema` of step `{}`", step.id);
        self.check_schema(step.schema.as_ref(), &format!("{at}/schema"), &what);
    }

    fn action(&mut self, step: &WorkflowStep, at: &str, nesting: usize) -> Option<Action> {
        match step.kind {
            StepKind::Agent => self.agent(step, at),
            StepKind::Tool => self.tool(step, at),
            StepKind::Approval => Some(Action::Wait(WaitStep {
                kind: WaitKind::Approval,
                prompt: self.prompt(step, at)?,
                schema: Some(json!({"type": "boolean"})),
            })),
            StepKind::WaitForInput => Some(Action::Wait(WaitStep {
                kind: WaitKind::Input,
                prompt: self.prompt(step, at)?,
                schema: step.schema.clone(),
            })),
            StepKind::Condition => self.condition(step, at, nesting),
            StepKind::Parallel => self.parallel(step, at, nesting),
            StepKind::Foreach => self.foreach(step, at, nesting),
            StepKind::Workflow => self.call(step, at, nesting),
            StepKind::Emit => {
                let parsed = Template::parse(step.value.as_ref()?);
                let value = self.template(step, parsed, format!("{at}/value"));
                Some(Action::Emit { value })
            }
        }
    }

    fn prompt(&mut self, step: &WorkflowStep, at: &str) -> Option<Template> {
        let parsed = Template::parse(&step.prompt.as_deref()?.into());
        Some(self.template(step, parsed, format!("{at}/prompt")))
    }

    fn agent(&mut self, step: &WorkflowStep, at: &str) -> Option<Action> {
        let prompt = self.prompt(step, at);
        let role = step.role.as_deref().unwrap_or(PRIMARY_ROLE);
        let agent = self.compiler.agent;
        let has_model = agent.runtime.gateway.routes.contains_key(role);
        if !has_model || agent.caller.require_role(role).is_err() {
            self.fault(
                format!("{at}/role"),
                format!("no model that this caller may use has the role `{role}`"),
            );
        }
        self.has_agents = true;
        Some(Action::Agent(AgentStep {
            prompt: prompt?,
            role: step.role.clone(),
            schema: step.schema.clone(),
        }))
    }

    fn tool(&mut self, step: &WorkflowStep, at: &str) -> Option<Action> {
        let tool = step.tool.as_deref()?;
        let tool_at = format!("{at}/tool");
        let agent = self.compiler.agent;
        let gateway = &agent.runtime.gateway;
        let catalog = gateway.catalog.survey(&gateway.access, &agent.caller);
        let Some((spec, why_hidden)) = catalog.into_iter().find(|(spec, _)| spec.name == tool)
        else {
            self.fault(tool_at, format!("there is no tool `{tool}`"));
            return None;
        };
        if let Some(why) = why_hidden {
            self.fault(&tool_at, format!("{tool} is not on offer: {why}"));
        }
        if !self.tools.contains(&spec.name) {
            self.fault(
                tool_at,
                format!("`capabilities` does not list {}", spec.action),
            );
        }
        let only_reads = spec.class.is_repeatable();
        if step.retries.unwrap_or(0) > 0 && !only_reads {
            self.fault(
                format!("{at}/retries"),
                format!("{tool} is not safe to repeat, so it takes no retries"),
            );
        }

        let no_arguments = json!({});
        let arguments = step.arguments.as_ref().unwrap_or(&no_arguments);
        let arguments_at = format!("{at}/arguments");
        if let Some(fault) = gateway.catalog.misfit(tool, arguments, has_expression) {
            self.fault(
                &arguments_at,
                format!("the arguments of {tool} are wrong: {fault}"),
            );
        }
        let destination = match spec.action.as_str() {
            "shell.run" => Destination::Command,
            "network.http" => Destination::Request,
            _ => Destination::Data,
        };
        let parsed = Template::parse_for(destination, arguments);
        Some(Action::Tool(ToolStep {
            tool: tool.into(),
            arguments: self.template(step, parsed, arguments_at),
            only_reads,
        }))
    }

    fn condition(&mut self, step: &WorkflowStep, at: &str, nesting: usize) -> Option<Action> {
        let parsed = Template::parse_bare(&step.expression.as_deref()?.into());
        let test = self.template(step, parsed, format!("{at}/expression"));

        let then = step.then.as_deref()?;
        let otherwise = step.otherwise.as_deref().unwrap_or_default();
        let mut added = Vec::new();
        let then = self.branch(then, &format!("{at}/then"), nesting, &mut added);
        let otherwise = self.branch(otherwise, &format!("{at}/otherwise"), nesting, &mut added);
        self.variables.extend(added);
        Some(Action::Condition {
            test,
            then,
            otherwise,
        })
    }

    fn parallel(&mut self, step: &WorkflowStep, at: &str, nesting: usize) -> Option<Action> {
        let mut added = Vec::new();
        let mut branches = Vec::new();
        for (index, steps) in step.branches.as_ref()?.iter().enumerate() {
            let at = format!("{at}/branches/{index}");
            branches.push(self.branch(steps, &at, nesting, &mut added));
        }
        self.variables.extend(added);
        Some(Action::Parallel { branches })
    }

    /// Compiles one branch. The other branches must not see its variables, so they go to `added`.
    fn branch(
        &mut self,
        steps: &[WorkflowStep],
        at: &str,
        nesting: usize,
        added: &mut Vec<String>,
    ) -> Vec<Node> {
        let shared_variables = self.variables.len();
        let nodes = self.sequence(steps, at, nesting + 1);
        added.extend(self.variables.drain(shared_variables..));
        nodes
    }

    fn foreach(&mut self, step: &WorkflowStep, at: &str, nesting: usize) -> Option<Action> {
        let items = step.items.as_ref()?;
        let max_items = step.max_items.unwrap_or(DEFAULT_MAX_ITEMS);
        if !(1..=MAX_ITEMS).contains(&max_items) {
            self.fault(
                format!("{at}/max_items"),
                format!("max_items must be 1 to {MAX_ITEMS}"),
            );
        }
        let are_items_valid = match items {
            Value::Array(items) => items.len() <= max_items,
            other => other.is_string(),
        };
        if !are_items_valid {
            self.fault(
                format!("{at}/items"),
                format!("items must be an expression, or a list within max_items ({max_items})"),
            );
        }
        if let Some(alias) = step.alias.as_deref()
            && (!is_name(alias, "_") || RESERVED_NAMES.contains(&alias))
        {
            self.fault(
                format!("{at}/as"),
                "`as` must be a new name of letters, digits and `_`",
            );
        }
        let items = self.template(step, Template::parse_bare(items), format!("{at}/items"));

        let body = step.steps.as_ref()?;
        let outer_variables = self.variables.len();
        self.variables.extend(["item".into(), "index".into()]);
        self.variables.extend(step.alias.clone());
        let steps = self.sequence(body, &format!("{at}/steps"), nesting + 1);
        self.variables.truncate(outer_variables);
        Some(Action::Foreach(ForeachStep {
            items,
            max_items,
            alias: step.alias.as_deref().map(Into::into),
            steps,
        }))
    }

    fn call(&mut self, step: &WorkflowStep, at: &str, nesting: usize) -> Option<Action> {
        let no_inputs = json!({});
        let parsed = Template::parse(step.inputs.as_ref().unwrap_or(&no_inputs));
        let inputs = self.template(step, parsed, format!("{at}/inputs"));

        let at = format!("{at}/workflow");
        let name = step.workflow.as_ref()?;
        match self.compiler.callee(name, step.version.as_ref()?) {
            Ok(program) => {
                self.include_callee(step, &program, &at, nesting);
                Some(Action::Call { program, inputs })
            }
            Err(fault) => {
                self.fault(at, fault);
                None
            }
        }
    }

    /// Counts a called workflow's depth, agents, tools and violations as this one's too.
    fn include_callee(&mut self, step: &WorkflowStep, callee: &Program, at: &str, nesting: usize) {
        let name = callee.definition.name();
        let call_depth = callee.depth.workflows + 1;
        let step_depth = callee.depth.steps + nesting;
        self.depth.workflows = self.depth.workflows.max(call_depth);
        self.depth.steps = self.depth.steps.max(step_depth);
        self.has_agents |= callee.has_agents;

        if call_depth > MAX_CALL_DEPTH {
            self.fault(at, calls_too_deep());
        }
        if step_depth > MAX_NESTING {
            self.fault(at, nests_too_deep());
        }
        if let Some(tool) = callee.tools.iter().find(|tool| !self.tools.contains(tool)) {
            self.fault(
                at,
                format!("{name} may use {tool}, which `capabilities` does not list"),
            );
        }
        if let Some(violation) = callee.violations.first() {
            self.violations.push(Fault {
                at: at.into(),
                message: format!("step `{}` calls {name}: {}", step.id, violation.message),
            });
        }
    }

    /// Checks the variables that a template uses. One that did not parse is a violation.
    fn template(
        &mut self,
        step: &WorkflowStep,
        parsed: Result<Template, String>,
        at: String,
    ) -> Template {
        let template = match parsed {
            Ok(template) => template,
            Err(reason) => {
                let message = format!("in step `{}`, {reason}", step.id);
                self.violations.push(Fault { at, message });
                return Template::refused(reason);
            }
        };
        for used in template.uses() {
            if let Err(message) = self.check_use(used) {
                self.fault(&at, message);
            }
        }
        template
    }

    fn check_use(&self, VariableUse { name, field }: &VariableUse) -> Result<(), String> {
        let is_known = self.variables.contains(name);
        match (step_id(name), field.as_deref()) {
            (Some(id), _) if !is_known => Err(format!(
                "there is no step `{id}` whose result is known here"
            )),
            (Some(id), Some(field)) if field != "output" && field != "error" => Err(format!(
                "steps.{id} has `output` and `error`, and no `{field}`"
            )),
            (None, _) if name == "steps" => Err("name one step, as in steps.ID.output".into()),
            (None, _) if !is_known => Err(format!("there is no variable `{name}` here")),
            (None, Some(field)) if name == "inputs" && !self.may_have_input(field) => {
                Err(format!("`inputs` declares no `{field}`"))
            }
            _ => Ok(()),
        }
    }

    /// Returns false only if the inputs' schema lists properties, not this one, and offers no more.
    fn may_have_input(&self, name: &str) -> bool {
        let Some(schema) = &self.definition.inputs else {
            return true;
        };
        let offers_more = schema
            .get("additionalProperties")
            .is_some_and(|more| more != false);
        let declared = schema.get("properties").and_then(Value::as_object);
        offers_more || declared.is_none_or(|declared| declared.contains_key(name))
    }
}

fn nests_too_deep() -> String {
    format!("steps nest deeper than the limit of {MAX_NESTING}")
}
