//! CEL, bounded before it is parsed and while it is evaluated.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};

use cel::common::ast::{CallExpr, EntryExpr, Expr, ListExpr, LiteralValue};
use cel::common::value::{CowVal, Val};
use cel::context::VariableResolver;
use cel::{Context, Env, ExecutionError, IdedExpr};
use serde_json::Value;

use super::invalid;
use crate::contracts::Result;
use crate::domain::clip;

const MAX_BYTES: usize = 4096;
const MAX_TOKENS: usize = 256;
const MAX_DEPTH: usize = 12;
const MAX_LOOPS: usize = 4;
/// The items that all the loops of one evaluation may visit.
const FUEL: i64 = 1_000_000;
const FUNCTIONS: &str = "size contains startsWith endsWith matches int uint double string bool bytes dyn type json \
    charAt indexOf lastIndexOf lowerAscii upperAscii replace split substring trim join";
const TYPES: &str = "int uint double string bool bytes list map null_type type";

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib().with_optional_support(false);
    env.add_extension(cel::extensions::strings).expect("it declares nothing that the standard library does");
    Arc::new(env)
});

/// A value that expressions can name. It is converted for them once, however often they do.
#[derive(Clone)]
pub(super) struct Datum(Arc<(Value, Converted)>);

type Converted = OnceLock<Option<Box<dyn Val>>>;

/// By name. A step's result is under `steps ID`, which no expression can spell by itself.
#[derive(Clone, Default)]
pub(super) struct Names(pub BTreeMap<Arc<str>, Datum>);

pub(super) struct Expression {
    source: String,
    tree: IdedExpr,
    /// Each variable that it uses, with the field that it takes of it.
    pub uses: Vec<(String, Option<String>)>,
    loops: usize,
}

pub(super) fn step_name(id: &str) -> String {
    format!("steps {id}")
}

impl Datum {
    pub fn new(value: Value) -> Self {
        Self(Arc::new((value, OnceLock::new())))
    }

    pub fn json(&self) -> &Value {
        &self.0.0
    }
}

impl VariableResolver for Names {
    fn resolve<'b>(&'b self, name: &str) -> Option<CowVal<'b, 'b>> {
        if let Some(step) = name.strip_prefix("has ") {
            return Box::<dyn Val>::try_from(cel::Value::Bool(self.0.contains_key(step))).ok().map(CowVal::Owned);
        }
        let (json, converted) = &*self.0.get(name)?.0;
        converted.get_or_init(|| to_cel(json).try_into().ok()).as_deref().map(CowVal::Borrowed)
    }
}

/// Whole numbers are signed, as CEL's literals are.
fn to_cel(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => cel::Value::Bool(*flag),
        Value::Number(number) => {
            number.as_i64().map_or_else(|| cel::Value::Float(number.as_f64().unwrap_or(f64::NAN)), cel::Value::Int)
        }
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(to_cel).collect::<Vec<_>>().into(),
        Value::Object(fields) => cel::Value::Map(
            fields.iter().map(|(key, value)| (key.clone(), to_cel(value))).collect::<HashMap<_, _>>().into(),
        ),
    }
}

/// Where the expression at the start of `text` ends: at a `}}` that closes nothing, or else with the text.
pub(super) fn extent(text: &str) -> Result<usize, String> {
    let (mut depth, mut tokens, mut quote, mut escaped, mut in_word) = (0_usize, 0, None, false, false);
    for (at, c) in text.char_indices() {
        let is_word = c.is_alphanumeric() || c == '_';
        match (quote, c) {
            (Some(mark), _) => (quote, escaped) = ((escaped || c != mark).then_some(mark), !escaped && c == '\\'),
            (None, '}') if depth == 0 && text[at..].starts_with("}}") => return Ok(at),
            (None, _) => {
                tokens += usize::from(!(c.is_whitespace() || (is_word && in_word)));
                depth = (depth + usize::from("([{".contains(c))).saturating_sub(usize::from(")]}".contains(c)));
                quote = "'\"".contains(c).then_some(c);
            }
        }
        in_word = is_word;
        for (count, most, what) in
            [(depth, MAX_DEPTH, "nested brackets"), (tokens, MAX_TOKENS, "tokens"), (at + 1, MAX_BYTES, "bytes")]
        {
            if count > most {
                return Err(format!("an expression is over the limit of {most} {what}"));
            }
        }
    }
    Ok(text.len())
}

impl Expression {
    pub fn parse(source: &str) -> Result<Self, String> {
        let source = source.trim();
        let misread = |why: &str| format!("`{}` is not CEL: {why}", clip(source, 200));
        if extent(source)? < source.len() {
            return Err(misread("it has a stray }}"));
        }
        let parsed = ENV.parser().max_recursion_depth(4 * MAX_DEPTH as u16).parse(source);
        let mut tree =
            parsed.map_err(|faults| misread(&clip(faults.errors.first().map_or("", |fault| &fault.msg), 200)))?;
        let mut expression = Self { source: source.into(), tree: IdedExpr::default(), uses: Vec::new(), loops: 0 };
        expression.prepare(&mut tree.expr, &[])?;
        Ok(Self { tree, ..expression })
    }

    /// Notes what it uses, makes each step a variable of its own, and has each loop pay for its items.
    fn prepare(&mut self, expr: &mut Expr, bound: &[String]) -> Result<(), String> {
        let is_free = |name: &String| !bound.contains(name) && !TYPES.split(' ').any(|known| known == name);
        if let Some((variable, field, is_test)) = field_of(expr).filter(|(variable, ..)| is_free(variable)) {
            if variable == "steps" {
                *expr = Expr::Ident(format!("{}{}", if is_test { "has " } else { "" }, step_name(&field)));
                self.uses.push((step_name(&field), None));
            } else {
                self.uses.push((variable, Some(field)));
            }
            return Ok(());
        }
        match expr {
            Expr::Ident(name) if is_free(name) => self.uses.push((name.clone(), None)),
            Expr::Select(select) => {
                let known = self.uses.len();
                self.prepare(&mut select.operand.expr, bound)?;
                if let (Expr::Ident(_), [(_, field @ None)]) = (&select.operand.expr, &mut self.uses[known..]) {
                    *field = Some(select.field.clone());
                }
            }
            Expr::Call(call) => {
                if call.func_name.starts_with(char::is_alphabetic)
                    && !FUNCTIONS.split_whitespace().any(|known| known == call.func_name)
                {
                    return Err(format!("there is no function `{}`", call.func_name));
                }
                call.target
                    .as_deref_mut()
                    .into_iter()
                    .chain(&mut call.args)
                    .try_for_each(|part| self.prepare(&mut part.expr, bound))?;
            }
            Expr::List(list) => list.elements.iter_mut().try_for_each(|item| self.prepare(&mut item.expr, bound))?,
            Expr::Map(map) => {
                for entry in &mut map.entries {
                    if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                        self.prepare(&mut entry.key.expr, bound)
                            .and_then(|()| self.prepare(&mut entry.value.expr, bound))?;
                    }
                }
            }
            Expr::Struct(_) => return Err("an expression cannot make a message".into()),
            Expr::Comprehension(each) => {
                self.loops += 1;
                if self.loops > MAX_LOOPS {
                    return Err(format!("an expression is over the limit of {MAX_LOOPS} loops"));
                }
                self.prepare(&mut each.iter_range.expr, bound)?;
                let inner: Vec<_> =
                    bound.iter().chain([&each.iter_var, &each.accu_var]).chain(&each.iter_var2).cloned().collect();
                self.prepare(&mut each.loop_step.expr, &inner)?;
                let call = |name: &str, args| IdedExpr {
                    id: 0,
                    expr: Expr::Call(CallExpr { func_name: name.into(), target: None, args }),
                };
                let (range, none) = (
                    std::mem::take(&mut each.iter_range),
                    IdedExpr { id: 0, expr: Expr::List(ListExpr::new(Vec::new())) },
                );
                each.iter_range =
                    call("_?_:_", vec![call("@pay", vec![call("size", vec![range.clone()])]), range, none]);
            }
            _ => {}
        }
        Ok(())
    }

    pub fn evaluate(&self, names: &Names) -> Result<Value> {
        let (mut context, fuel) = (Context::with_env(ENV.clone()), AtomicI64::new(FUEL));
        let pay = move |items: i64| match fuel.fetch_sub(items, Ordering::Relaxed) >= items {
            true => Ok(true),
            false => Err(ExecutionError::function_error("a loop", "the limit is 1,000,000 items")),
        };
        let json = |text: Arc<String>| {
            serde_json::from_str(&text)
                .map(|value| to_cel(&value))
                .map_err(|cause| ExecutionError::function_error("json", cause))
        };
        let declared = context
            .add_function("@pay", pay)
            .and(context.add_function("json", json))
            .map_err(|cause| cause.to_string());
        context.set_variable_resolver(names);
        let value = declared.and_then(|()| {
            context.resolve(&self.tree).map_err(|cause| cause.to_string().replace("'steps ", "'steps."))
        });
        let value = value.and_then(|value| value.json().map_err(|cause| cause.to_string()));
        value.map_err(|why| {
            invalid(
                format!("`{}` has no value: {}", clip(&self.source, 200), clip(&why, 300)),
                "correct it, or guard it with has()",
            )
        })
    }
}

/// Of `a.b`, `a['b']` and `has(a.b)`.
fn field_of(expr: &Expr) -> Option<(String, String, bool)> {
    match expr {
        Expr::Select(select) => match &select.operand.expr {
            Expr::Ident(name) => Some((name.clone(), select.field.clone(), select.test)),
            _ => None,
        },
        Expr::Call(CallExpr { func_name, args, .. }) if func_name == "_[_]" => {
            match (&args.first()?.expr, &args.get(1)?.expr) {
                (Expr::Ident(name), Expr::Literal(LiteralValue::String(field))) => {
                    Some((name.clone(), field.inner().into(), false))
                }
                _ => None,
            }
        }
        _ => None,
    }
}

#[test]
fn the_largest_expressions_fit_the_stack_and_loops_are_paid_for() {
    let names = Names([("all".into(), Datum::new((0..2000).collect()))].into());
    let value = |source: &str| {
        Expression::parse(source).and_then(|parsed| parsed.evaluate(&names).map_err(|error| error.to_string()))
    };
    assert_eq!(value(&format!("{}1{}", "(".repeat(MAX_DEPTH), ")".repeat(MAX_DEPTH))), Ok(1.into()));
    assert_eq!(value(&format!("1{}", "+1".repeat(40))), Ok(41.into()));
    assert_eq!(value(&format!("{}true", "!".repeat(254))), Ok(true.into()));
    assert_eq!(value("all.filter(n, n < 2).map(n, json('{\"a\": [1]}').a[0] + n)"), Ok(vec![1, 2].into()));
    assert!(value(&format!("{}1", "false?1:".repeat(60))).is_err_and(|fault| fault.contains("not CEL")));
    assert!(value("all.map(a, all.filter(b, false))").is_err_and(|fault| fault.contains("1,000,000 items")));
}
