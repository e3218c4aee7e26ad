//! A parsed expression, and the pass over its tree that makes it ready to evaluate.

use cel::IdedExpr;
use cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue, operators};

use super::origins::Origins;
use super::rewriting::{COPY, RANGE, is_variable, meter_call, pass_through};
use super::source::parse_tree;
use super::variables::{presence_variable, step_variable};
use crate::workflow::values::Traced;

const MAX_LOOPS: usize = 4;
/// The functions that an expression may call.
const FUNCTIONS: &str = "size contains startsWith endsWith matches int uint double string bool \
    bytes dyn type json charAt indexOf lastIndexOf lowerAscii upperAscii replace split substring \
    trim join format reverse strings.quote";
/// The names that stand for types, and so are not variables.
const TYPES: &str = "int uint double string bool bytes list map null_type type";

/// An expression that pays for its work as it is evaluated.
pub(crate) struct Expression {
    pub(super) source: String,
    pub(super) tree: IdedExpr,
    pub(super) origins: Origins,
    pub uses: Vec<VariableUse>,
    /// The strings that are written in it.
    pub literals: Vec<String>,
    /// How many levels its tree has.
    pub depth: usize,
}

/// One place where an expression names a variable.
pub(crate) struct VariableUse {
    pub name: String,
    /// The field that it takes of the variable, if it names one.
    pub field: Option<String>,
}

impl Expression {
    /// Parses an expression whose whole result counts as data.
    pub fn parse(source: &str) -> Result<Self, String> {
        let source = source.trim();
        Self::from_tree(source, parse_tree(source)?, Origins::untraced())
    }

    /// Parses an expression whose result is to say which of its text came from data.
    pub fn parse_traced(source: &str) -> Result<Self, String> {
        let source = source.trim();
        let mut tree = parse_tree(source)?;
        let origins = Origins::trace(&mut tree);
        Self::from_tree(source, tree, origins)
    }

    /// Returns the shape of a result, for the checks that are made before anything runs.
    pub fn sample(&self) -> Traced {
        self.origins.sample.clone()
    }

    fn from_tree(source: &str, mut tree: IdedExpr, origins: Origins) -> Result<Self, String> {
        let mut preparation = Preparation::default();
        preparation.prepare(&mut tree.expr, &[])?;
        Ok(Self {
            source: source.into(),
            tree,
            origins,
            uses: preparation.uses,
            literals: preparation.literals,
            depth: preparation.depth,
        })
    }
}

/// A pass that notes what an expression uses, makes each step a variable of its own, and has each
/// operation pay. In its methods, `bound` holds the variables of the enclosing loops.
#[derive(Default)]
struct Preparation {
    uses: Vec<VariableUse>,
    literals: Vec<String>,
    depth: usize,
    loops: usize,
    operations: i64,
}

impl Preparation {
    fn prepare(&mut self, expr: &mut Expr, bound: &[String]) -> Result<(), String> {
        let deepest_sibling = std::mem::take(&mut self.depth);
        self.prepare_node(expr, bound)?;
        self.depth = deepest_sibling.max(self.depth + 1);
        self.operations += 1;
        Ok(())
    }

    fn prepare_node(&mut self, expr: &mut Expr, bound: &[String]) -> Result<(), String> {
        let is_free = |name: &String| !bound.contains(name) && !is_listed(name, TYPES);
        if let Some(access) = FieldAccess::of(expr)
            && is_free(&access.variable)
        {
            self.prepare_field_access(expr, access);
            return Ok(());
        }
        match expr {
            Expr::Ident(name) if is_free(name) => self.uses.push(VariableUse {
                name: name.clone(),
                field: None,
            }),
            Expr::Literal(LiteralValue::String(text)) => self.literals.push(text.inner().into()),
            Expr::Select(select) => {
                let earlier_uses = self.uses.len();
                self.prepare(&mut select.operand.expr, bound)?;
                // In `steps.a.output`, the operand has just become a variable.
                if matches!(select.operand.expr, Expr::Ident(_))
                    && let [step] = &mut self.uses[earlier_uses..]
                {
                    step.field.get_or_insert_with(|| select.field.clone());
                }
            }
            Expr::Call(call) => self.prepare_call(call, bound)?,
            Expr::List(list) => {
                for item in &mut list.elements {
                    self.prepare_member(item, bound)?;
                }
            }
            Expr::Map(map) => {
                for entry in &mut map.entries {
                    if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                        self.prepare_member(&mut entry.key, bound)?;
                        self.prepare_member(&mut entry.value, bound)?;
                    }
                }
            }
            Expr::Struct(_) => return Err("an expression cannot make a message".into()),
            Expr::Comprehension(comprehension) => self.prepare_loop(comprehension, bound)?,
            _ => {}
        }
        Ok(())
    }

    fn prepare_field_access(&mut self, expr: &mut Expr, access: FieldAccess) {
        if access.variable != "steps" {
            self.uses.push(VariableUse {
                name: access.variable,
                field: Some(access.field),
            });
            return;
        }
        let name = step_variable(&access.field);
        *expr = Expr::Ident(if access.is_presence_test {
            presence_variable(&name)
        } else {
            name.clone()
        });
        self.uses.push(VariableUse { name, field: None });
    }

    /// Prepares an item of a list, or a key or a value of a map.
    fn prepare_member(&mut self, member: &mut IdedExpr, bound: &[String]) -> Result<(), String> {
        self.prepare(&mut member.expr, bound)?;
        pass_through(COPY, member, None);
        Ok(())
    }

    fn prepare_call(&mut self, call: &mut CallExpr, bound: &[String]) -> Result<(), String> {
        // The parser takes `strings.quote` for a method of a variable.
        let target = call.target.as_deref();
        let is_of_strings = target.is_some_and(|target| is_variable(target, "strings"));
        if call.func_name == "quote" && is_of_strings {
            call.func_name = "strings.quote".into();
            call.target = None;
        }

        let name = call.func_name.as_str();
        let is_function = name.starts_with(char::is_alphabetic) || name.starts_with('.');
        if is_function && !is_listed(name, FUNCTIONS) {
            return Err(format!("there is no function `{name}`"));
        }

        for operand in call.target.as_deref_mut().into_iter().chain(&mut call.args) {
            self.prepare(&mut operand.expr, bound)?;
        }
        meter_call(call);
        Ok(())
    }

    fn prepare_loop(
        &mut self,
        comprehension: &mut ComprehensionExpr,
        bound: &[String],
    ) -> Result<(), String> {
        self.loops += 1;
        if self.loops > MAX_LOOPS {
            return Err(format!(
                "an expression is over the limit of {MAX_LOOPS} loops"
            ));
        }
        self.prepare(&mut comprehension.iter_range.expr, bound)?;

        let mut bound_in_body = bound.to_vec();
        bound_in_body.push(comprehension.iter_var.clone());
        bound_in_body.push(comprehension.accu_var.clone());
        bound_in_body.extend(comprehension.iter_var2.clone());
        let operations_before = self.operations;
        self.prepare(&mut comprehension.loop_step.expr, &bound_in_body)?;

        let operations = LiteralValue::Int((self.operations - operations_before).into());
        pass_through(RANGE, &mut comprehension.iter_range, Some(operations));
        Ok(())
    }
}

fn is_listed(name: &str, list: &str) -> bool {
    list.split_whitespace().any(|known| known == name)
}

/// An expression of the form `a.b`, `a['b']` or `has(a.b)`.
struct FieldAccess {
    variable: String,
    field: String,
    is_presence_test: bool,
}

impl FieldAccess {
    fn of(expr: &Expr) -> Option<Self> {
        let new = |operand: &IdedExpr, field: &str, is_presence_test| match &operand.expr {
            Expr::Ident(variable) => Some(Self {
                variable: variable.clone(),
                field: field.into(),
                is_presence_test,
            }),
            _ => None,
        };
        match expr {
            Expr::Select(select) => new(&select.operand, &select.field, select.test),
            Expr::Call(call) if call.func_name == operators::INDEX => {
                let Expr::Literal(LiteralValue::String(field)) = &call.args.get(1)?.expr else {
                    return None;
                };
                new(call.args.first()?, field.inner(), false)
            }
            _ => None,
        }
    }
}
