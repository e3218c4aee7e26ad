//! Works out what checking a value against a schema could cost, before the check is made.
//!
//! The validator cannot be stopped once it has begun. So the schema and the value are walked first,
//! with every branch taken and nothing compared, until the walk ends or its budget runs out.

use std::collections::{HashMap, HashSet};

use jsonschema::{Draft, Registry};
use serde_json::Value;

use super::pattern::{PatternCost, compile_cost};
use crate::domain::clip;

/// The budget for finding out whether a value fits, in steps of about one byte read or compared.
const CHECK_BUDGET: u64 = 256 << 20;
/// The budget for listing the faults. It is smaller, because each fault is kept in memory.
const EXPLAIN_BUDGET: u64 = 16 << 20;
/// The cost of applying one subschema to one value.
const VISIT_COST: u64 = 32;
/// How many subschemas can apply to one value.
const MAX_APPLIED: u64 = 100_000;
/// How many of those can be one within another.
const MAX_CHAIN: usize = 64;
/// How many subschemas a check can be inside at once, so that it fits the stack.
const MAX_DEPTH: usize = 400;
/// The work of compiling all the patterns of one schema, in units of one ordinary byte of them.
const PATTERN_BUDGET: u64 = 512 << 10;

/// Estimates the cost of checking values against one schema.
pub(super) struct SchemaCost {
    /// The root is the first. They refer to each other by index.
    subschemas: Vec<Subschema>,
}

/// The parts of one subschema that decide what applying it costs.
#[derive(Default)]
struct Subschema {
    /// The subschemas that apply to the same value, such as those of `allOf` and `$ref`.
    in_place: Vec<usize>,
    properties: HashMap<String, usize>,
    /// The subschemas that may apply to any item or property.
    members: Vec<usize>,
    property_names: Option<usize>,
    pattern: Option<PatternCost>,
    name_patterns: Vec<PatternCost>,
    /// The size of what the value is compared with, as in `enum` and `required`.
    constants: u64,
    /// It reads all of the value, as `uniqueItems` does.
    reads_all: bool,
    /// It has `anyOf` or `oneOf`, whose fault holds each branch's faults with a copy of the value.
    has_branches: bool,
    /// It is the target of a reference.
    is_referred_to: bool,
}

impl SchemaCost {
    /// Reads a schema. Fails if its references circle or multiply, or its patterns are too large.
    pub fn of(schema: &Value) -> Result<Self, String> {
        let subschemas =
            read_subschemas(schema).map_err(|cause| clip(&cause.to_string(), 300).into_owned())?;
        let cost = Self { subschemas };
        let mut known = vec![None; cost.subschemas.len()];
        for index in 0..cost.subschemas.len() {
            cost.expansion(index, 0, &mut known)?;
        }
        Ok(cost)
    }

    /// Returns how many automata the schema's patterns are compiled to.
    pub fn automata(&self) -> usize {
        self.subschemas
            .iter()
            .flat_map(|subschema| subschema.pattern.iter().chain(&subschema.name_patterns))
            .map(PatternCost::automata)
            .sum()
    }

    /// Returns whether finding out if the value fits is within the budget.
    pub fn can_check(&self, value: &Value) -> bool {
        let mut estimate = Estimate::new(self, Task::Check);
        estimate.visit(0, value, Nesting::default()).is_ok()
    }

    /// Returns whether listing the ways in which the value does not fit is within the budget.
    pub fn can_explain(&self, value: &Value) -> bool {
        let mut estimate = Estimate::new(self, Task::Explain);
        estimate.visit(0, value, Nesting::default()).is_ok()
    }

    /// Returns what a subschema expands to for one value, when `above` others lead to it.
    fn expansion(
        &self,
        index: usize,
        above: usize,
        known: &mut [Option<Expansion>],
    ) -> Result<Expansion, String> {
        if above + known[index].map_or(0, |expansion| expansion.chain) > MAX_CHAIN {
            return Err(format!(
                "its references go in a circle, or more than {MAX_CHAIN} deep, for one value"
            ));
        }
        if let Some(expansion) = known[index] {
            return Ok(expansion);
        }
        let mut own = Expansion {
            applied: 1,
            chain: 0,
        };
        for &next in &self.subschemas[index].in_place {
            let inner = self.expansion(next, above + 1, known)?;
            own.applied += inner.applied;
            own.chain = own.chain.max(inner.chain + 1);
        }
        if own.applied > MAX_APPLIED {
            return Err(format!(
                "it applies more than {MAX_APPLIED} subschemas to one value"
            ));
        }
        known[index] = Some(own);
        Ok(own)
    }
}

/// The subschemas that apply to a value because one does.
#[derive(Clone, Copy)]
struct Expansion {
    /// How many subschemas apply.
    applied: u64,
    /// The longest chain of them.
    chain: usize,
}

/// Why a schema cannot be used.
type Refusal = Box<dyn std::error::Error>;

/// What is left of the budget for compiling one schema's patterns.
struct PatternBudget(u64);

impl PatternBudget {
    /// Pays for compiling a pattern, and returns what matching it costs.
    fn price(&mut self, pattern: &str) -> Result<PatternCost, Refusal> {
        let left = self.0.checked_sub(compile_cost(pattern));
        self.0 = left.ok_or("its patterns are too large to compile; use fewer or shorter ones")?;
        Ok(PatternCost::of_schema(pattern)?)
    }
}

/// Returns every subschema that the root leads to. References resolve as in the validator.
fn read_subschemas(root: &Value) -> Result<Vec<Subschema>, Refusal> {
    const BASE: &str = "json-schema:///";
    let draft = Draft::default().detect(root);
    let registry = Registry::new()
        .draft(draft)
        .add(BASE, draft.create_resource_ref(root))?
        .prepare()?;
    let resolver = registry
        .resolver(jsonschema::uri::from_str(BASE)?)
        .in_subresource(draft.create_resource_ref(root))?;

    let mut pending = vec![(root, resolver)];
    let mut indexes = HashMap::from([(std::ptr::from_ref(root), 0)]);
    let mut subschemas = Vec::new();
    let mut targets = Vec::new();
    let mut patterns = PatternBudget(PATTERN_BUDGET);
    while let Some((schema, resolver)) = pending.get(subschemas.len()).cloned() {
        let mut index_of = |inner, resolver| {
            *indexes.entry(std::ptr::from_ref(inner)).or_insert_with(|| {
                pending.push((inner, resolver));
                pending.len() - 1
            })
        };
        let mut subschema = Subschema::read(schema, &mut patterns, |inner| {
            Ok(index_of(
                inner,
                resolver.descend_into(draft.create_resource_ref(inner))?,
            ))
        })?;
        let references = [
            schema["$ref"]
                .as_str()
                .map(|reference| resolver.lookup(reference)),
            schema["$dynamicRef"]
                .as_str()
                .map(|reference| resolver.lookup_dynamic_ref(reference)),
            schema["$recursiveRef"]
                .as_str()
                .map(|_| resolver.lookup_recursive_ref()),
        ];
        for resolved in references.into_iter().flatten() {
            let (target, resolver, _) = resolved?.into_inner();
            let index = index_of(target, resolver);
            subschema.in_place.push(index);
            targets.push(index);
        }
        subschemas.push(subschema);
    }
    for index in targets {
        subschemas[index].is_referred_to = true;
    }
    Ok(subschemas)
}

impl Subschema {
    /// Reads all but a schema's references. `index_of` numbers a subschema written inside it.
    fn read<'a>(
        schema: &'a Value,
        patterns: &mut PatternBudget,
        mut index_of: impl FnMut(&'a Value) -> Result<usize, Refusal>,
    ) -> Result<Self, Refusal> {
        let mut own = Self::default();
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            let listed = value
                .as_array()
                .map_or(std::slice::from_ref(value), Vec::as_slice);
            let named = value.as_object().into_iter().flatten();
            match keyword.as_str() {
                "allOf" | "anyOf" | "oneOf" | "not" | "if" | "then" | "else" => {
                    own.has_branches |= keyword == "anyOf" || keyword == "oneOf";
                    for inner in listed {
                        own.in_place.push(index_of(inner)?);
                    }
                }
                "dependentSchemas" | "dependencies" => {
                    own.constants += size(value);
                    for (_, inner) in named {
                        own.in_place.push(index_of(inner)?);
                    }
                }
                "items"
                | "prefixItems"
                | "additionalItems"
                | "unevaluatedItems"
                | "contains"
                | "additionalProperties"
                | "unevaluatedProperties" => {
                    for inner in listed {
                        own.members.push(index_of(inner)?);
                    }
                }
                "properties" => {
                    for (name, inner) in named {
                        own.properties.insert(name.clone(), index_of(inner)?);
                    }
                }
                "patternProperties" => {
                    for (pattern, inner) in named {
                        own.name_patterns.push(patterns.price(pattern)?);
                        own.members.push(index_of(inner)?);
                    }
                }
                "propertyNames" => own.property_names = Some(index_of(value)?),
                "pattern" => {
                    if let Some(pattern) = value.as_str() {
                        own.pattern = Some(patterns.price(pattern)?);
                    }
                }
                "enum" | "const" | "required" | "dependentRequired" => own.constants += size(value),
                "uniqueItems" | "format" | "contentEncoding" | "contentMediaType" => {
                    own.reads_all = true
                }
                _ => {}
            }
        }
        Ok(own)
    }
}

/// What the validator is asked to do.
#[derive(Clone, Copy, PartialEq)]
enum Task {
    /// Say whether a value fits.
    Check,
    /// List the ways in which it does not.
    Explain,
}

/// The estimate has passed its budget.
struct OverBudget;

/// Where in the schema a walk is.
#[derive(Clone, Copy, Default)]
struct Nesting {
    depth: usize,
    /// It is inside an `anyOf` or a `oneOf`.
    is_in_branch: bool,
}

/// One walk over a schema and a value, which spends what the validator would.
struct Estimate<'a> {
    schema: &'a SchemaCost,
    task: Task,
    budget: u64,
    /// The lists and objects that each reference's target has been applied to.
    visited: HashSet<(usize, *const Value)>,
}

impl<'a> Estimate<'a> {
    fn new(schema: &'a SchemaCost, task: Task) -> Self {
        let budget = match task {
            Task::Check => CHECK_BUDGET,
            Task::Explain => EXPLAIN_BUDGET,
        };
        Self {
            schema,
            task,
            budget,
            visited: HashSet::new(),
        }
    }

    /// Spends what it costs to apply the subschema with this index to a value.
    fn visit(&mut self, index: usize, value: &Value, nesting: Nesting) -> Result<(), OverBudget> {
        let subschema = &self.schema.subschemas[index];
        if nesting.depth > MAX_DEPTH {
            return Err(OverBudget);
        }
        self.spend(VISIT_COST)?;

        // The validator remembers if a list or an object fits a reference's target, but not why.
        let is_remembered = subschema.is_referred_to && (value.is_array() || value.is_object());
        if is_remembered && self.task == Task::Check {
            if !self.visited.insert((index, std::ptr::from_ref(value))) {
                return Ok(());
            }
            self.spend(2 * VISIT_COST)?;
        }

        self.spend(match self.task {
            Task::Check => subschema.constants / 8,
            Task::Explain => subschema.constants,
        })?;
        let copies_value = self.task == Task::Explain && nesting.is_in_branch;
        if subschema.reads_all || copies_value {
            self.spend(size(value))?;
        }

        let inside = Nesting {
            depth: nesting.depth + 1,
            is_in_branch: nesting.is_in_branch || subschema.has_branches,
        };
        for &next in &subschema.in_place {
            self.visit(next, value, inside)?;
        }
        self.visit_content(subschema, value, inside)
    }

    /// Spends what a subschema costs for the text, the items or the fields of a value.
    fn visit_content(
        &mut self,
        subschema: &Subschema,
        value: &Value,
        inside: Nesting,
    ) -> Result<(), OverBudget> {
        match value {
            Value::String(text) => {
                self.spend(text.len() as u64 / 8)?;
                if let Some(pattern) = &subschema.pattern {
                    self.spend(pattern.for_text(text))?;
                }
            }
            Value::Array(items) => {
                for &next in &subschema.members {
                    for item in items {
                        self.visit(next, item, inside)?;
                    }
                }
            }
            Value::Object(fields) => {
                self.spend(subschema.properties.len() as u64)?;
                for (name, field) in fields {
                    self.visit_name(subschema, name, inside)?;
                    let named = subschema.properties.get(name);
                    for &next in named.into_iter().chain(&subschema.members) {
                        self.visit(next, field, inside)?;
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn visit_name(
        &mut self,
        subschema: &Subschema,
        name: &str,
        inside: Nesting,
    ) -> Result<(), OverBudget> {
        self.spend(name.len() as u64 + 1)?;
        for pattern in &subschema.name_patterns {
            self.spend(pattern.for_text(name))?;
        }
        match subschema.property_names {
            Some(next) => self.visit(next, &name.into(), inside),
            None => Ok(()),
        }
    }

    fn spend(&mut self, cost: u64) -> Result<(), OverBudget> {
        self.budget = self.budget.checked_sub(cost).ok_or(OverBudget)?;
        Ok(())
    }
}

/// Returns about how many bytes a value takes in memory.
pub(crate) fn size(value: &Value) -> u64 {
    let inside = match value {
        Value::String(text) => text.len() as u64,
        Value::Array(items) => items.iter().map(size).sum(),
        Value::Object(fields) => fields
            .iter()
            .map(|(name, field)| name.len() as u64 + size(field))
            .sum(),
        _ => 0,
    };
    size_of::<Value>() as u64 + inside
}
