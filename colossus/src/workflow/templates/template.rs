//! A value with `${{ expressions }}` in its strings.
//!
//! A template is parsed once, from the definition, so what an expression gives is only ever data.

use std::sync::Arc;

use serde_json::Value;

use super::secrets::SecretGuard;
use crate::contracts::Result;
use crate::gateway::Redactor;
use crate::workflow::expressions::{Evaluator, Expression, Meter, VariableUse, Variables, extent};
use crate::workflow::guards::{check_command, check_request, escape_request};
use crate::workflow::values::{ROUNDED, Traced, check_value, invalid, is_rounded};

const OPEN: &str = "${{";

/// A parsed template. It is cheap to clone.
#[derive(Clone)]
pub(crate) struct Template(Arc<Parsed>);

/// What a template's value is used as, which decides how the values in it are guarded.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Destination {
    Data,
    /// The arguments of an HTTP request, in which values are escaped.
    Request,
    /// The arguments of a command, in which no value may be code.
    Command,
}

enum Parsed {
    Usable {
        layout: Layout,
        expressions: Vec<Expression>,
        destination: Destination,
    },
    /// An earlier release accepted the template, and this one refuses it for this reason.
    Refused(String),
}

/// The written parts of a template, and the places of its expressions among them.
enum Layout {
    Written(Value),
    /// The result of the expression with this index, whatever its type.
    Result(usize),
    Text(Vec<Layout>),
    List(Vec<Layout>),
    Object(Vec<(String, Layout)>),
}

/// Returns whether a value is a string with an expression in it.
pub(crate) fn has_expression(value: &Value) -> bool {
    value.as_str().is_some_and(|text| text.contains(OPEN))
}

impl Template {
    /// Parses a template whose value is plain data.
    pub fn parse(value: &Value) -> Result<Self, String> {
        Self::parse_for(Destination::Data, value)
    }

    /// Parses a template. Fails too if its text shows that a value would be code, or go unescaped.
    pub fn parse_for(destination: Destination, value: &Value) -> Result<Self, String> {
        let mut parser = Parser::new(destination);
        let layout = parser.value(value)?;
        let sample = || {
            let expressions = parser.expressions.iter();
            let samples = expressions.map(Expression::sample);
            layout.fill(samples.collect())
        };
        match destination {
            Destination::Data => {}
            Destination::Request => check_request(&sample())?,
            Destination::Command => check_command(&sample())?,
        }
        Ok(parser.finish(layout))
    }

    /// Parses a field in which a string can only be an expression, and so needs no `${{ }}`.
    pub fn parse_bare(value: &Value) -> Result<Self, String> {
        let mut parser = Parser::new(Destination::Data);
        let layout = match value {
            Value::String(text) if text.trim_start().starts_with(OPEN) => {
                parser.text(text.trim())?
            }
            Value::String(source) => parser.expression(source)?,
            other => parser.value(other)?,
        };
        Ok(parser.finish(layout))
    }

    /// Returns a template that fails with this reason whenever it is filled.
    pub fn refused(reason: String) -> Self {
        Self(Arc::new(Parsed::Refused(reason)))
    }

    /// Returns whether the author wrote it as a mapping.
    pub fn is_mapping(&self) -> bool {
        matches!(&*self.0, Parsed::Usable { layout, .. } if matches!(layout, Layout::Object(_)))
    }

    /// Returns each place where its expressions name a variable.
    pub fn uses(&self) -> impl Iterator<Item = &VariableUse> {
        let expressions = self.expressions().iter();
        expressions.flat_map(|expression| &expression.uses)
    }

    /// Returns how many levels its deepest expression has.
    pub fn depth(&self) -> usize {
        let depths = self.expressions().iter().map(|expression| expression.depth);
        depths.max().unwrap_or(0)
    }

    fn expressions(&self) -> &[Expression] {
        match &*self.0 {
            Parsed::Usable { expressions, .. } => expressions,
            Parsed::Refused(_) => &[],
        }
    }

    /// Evaluates the expressions, and returns the template's value.
    ///
    /// This may take seconds. `Evaluations` chooses the budget and the thread.
    pub fn fill(
        &self,
        meter: &Arc<Meter>,
        variables: &Variables,
        redactor: &Redactor,
    ) -> Result<Value> {
        let evaluator = Evaluator::new(variables, meter);
        let names = self.uses().map(|used| used.name.as_str());
        let value = match variables.redacted(names, redactor) {
            None => {
                let expressions = self.expressions().iter();
                let results = expressions.map(|expression| evaluator.trace(expression));
                self.assemble(results.collect::<Result<_>>()?)?
            }
            Some(redacted) => SecretGuard::new(evaluator, &redacted, meter, redactor)
                .fill(self.expressions(), |results| self.assemble(results))?,
        };
        check_value("a value", &value)?;
        Ok(value)
    }

    /// Puts the results of the expressions in their places, guarded as the destination needs.
    fn assemble(&self, results: Vec<Traced>) -> Result<Value> {
        let refusal = |reason: &str| invalid(reason, "correct the step in a new version");
        let (layout, destination) = match &*self.0 {
            Parsed::Usable {
                layout,
                destination,
                ..
            } => (layout, destination),
            Parsed::Refused(reason) => return Err(refusal(reason)),
        };
        let filled = layout.fill(results);
        match destination {
            Destination::Data => Ok(filled.into_value()),
            Destination::Request => escape_request(filled),
            // Only now is it known which values look like options, and what a list holds.
            Destination::Command => match check_command(&filled) {
                Ok(()) => Ok(filled.into_value()),
                Err(reason) => Err(refusal(&reason)),
            },
        }
    }
}

impl Layout {
    fn fill(&self, mut results: Vec<Traced>) -> Traced {
        self.take_results(&mut results)
    }

    fn take_results(&self, results: &mut [Traced]) -> Traced {
        match self {
            Self::Written(value) => Traced::Written(value.clone()),
            Self::Result(index) => {
                std::mem::replace(&mut results[*index], Traced::Written(Value::Null))
            }
            Self::Text(parts) => {
                let parts = parts.iter().map(|part| part.take_results(results));
                Traced::Text(parts.flat_map(Traced::into_pieces).collect())
            }
            Self::List(items) => {
                let items = items.iter().map(|item| item.take_results(results));
                Traced::List(items.collect())
            }
            Self::Object(fields) => {
                let fields = fields
                    .iter()
                    .map(|(name, field)| (name.clone(), field.take_results(results)));
                Traced::Object(fields.collect())
            }
        }
    }
}

/// Collects a template's expressions while its layout is read.
struct Parser {
    destination: Destination,
    expressions: Vec<Expression>,
}

impl Parser {
    fn new(destination: Destination) -> Self {
        Self {
            destination,
            expressions: Vec::new(),
        }
    }

    fn finish(self, layout: Layout) -> Template {
        Template(Arc::new(Parsed::Usable {
            layout,
            expressions: self.expressions,
            destination: self.destination,
        }))
    }

    fn value(&mut self, value: &Value) -> Result<Layout, String> {
        match value {
            Value::String(text) if has_expression(value) => self.text(text),
            Value::Array(items) => {
                let items = items.iter().map(|item| self.value(item));
                items.collect::<Result<_, _>>().map(Layout::List)
            }
            Value::Object(fields) => {
                let fields = fields
                    .iter()
                    .map(|(name, field)| Ok((name.clone(), self.value(field)?)));
                fields.collect::<Result<_, String>>().map(Layout::Object)
            }
            number if is_rounded(number) => Err(format!("{number} cannot be used: {ROUNDED}")),
            written => Ok(Layout::Written(written.clone())),
        }
    }

    /// Reads a string with expressions. One that is a single expression takes that one's type.
    fn text(&mut self, mut rest: &str) -> Result<Layout, String> {
        let mut parts = Vec::new();
        while let Some((before, inside)) = rest.split_once(OPEN) {
            let (source, after) = inside.split_at(extent(inside)?);
            rest = after.strip_prefix("}}").ok_or("a ${{ is not closed")?;
            if !before.is_empty() {
                parts.push(Layout::Written(before.into()));
            }
            parts.push(self.expression(source)?);
        }
        if !rest.is_empty() {
            parts.push(Layout::Written(rest.into()));
        }
        if parts.len() == 1 {
            return Ok(parts.remove(0));
        }
        Ok(Layout::Text(parts))
    }

    fn expression(&mut self, source: &str) -> Result<Layout, String> {
        self.expressions.push(match self.destination {
            Destination::Data => Expression::parse(source)?,
            Destination::Request | Destination::Command => Expression::parse_traced(source)?,
        });
        Ok(Layout::Result(self.expressions.len() - 1))
    }
}
