//! The functions through which a rewritten expression pays for its work. They also refuse gaps.

use std::sync::Arc;

use cel::common::ast::{CallExpr, Expr};
use cel::common::types::{CelBool, CelList, CelMap, CelString};
use cel::common::value::{CowVal, Val};
use cel::{Context, ExecutionError, FunctionContext, IdedExpr};

use super::conversion::{to_cel, to_json};
use super::meter::{COPYING, Meter, READING};
use super::numbers::Number;
use super::rewriting::{CALL, CONTAINER, COPY, KEY, MARK, RANGE, READ, SIZED, is_arithmetic};
use crate::workflow::values::{Data, mark_strings};

/// The most digits with which `format` can write one number.
const MAX_FORMATTED_DIGITS: u64 = 400;

type Evaluated<'a, 'v> = Result<CowVal<'a, 'v>, ExecutionError>;
type MeteredFunction = for<'a, 'v> fn(&Meter, &mut FunctionContext<'a, 'v>) -> Evaluated<'a, 'v>;
type CelFunction =
    Box<dyn for<'a, 'v> Fn(&mut FunctionContext<'a, 'v>) -> Evaluated<'a, 'v> + Send + Sync>;

/// Adds the functions to a context, each paying from this meter.
pub(super) fn declare(meter: &Arc<Meter>, context: &mut Context<'_, '_>) {
    let functions: [(&str, MeteredFunction); 8] = [
        (READ, read),
        (COPY, copy),
        (KEY, key),
        (SIZED, sized),
        (CONTAINER, container),
        (RANGE, range),
        (MARK, mark),
        (CALL, call),
    ];
    for (name, function) in functions {
        let meter = meter.clone();
        let function: CelFunction = Box::new(move |call| function(&meter, call));
        context
            .add_function(name, function)
            .expect("CEL has no function of that name");
    }
}

fn read<'a, 'v>(meter: &Meter, call: &mut FunctionContext<'a, 'v>) -> Evaluated<'a, 'v> {
    let operand = call.args.remove(0);
    meter.charge_read(&*operand)?;
    Ok(operand)
}

fn copy<'a, 'v>(meter: &Meter, call: &mut FunctionContext<'a, 'v>) -> Evaluated<'a, 'v> {
    let operand = call.args.remove(0);
    meter.charge_copy(&*operand)?;
    Ok(operand)
}

fn key<'a, 'v>(meter: &Meter, call: &mut FunctionContext<'a, 'v>) -> Evaluated<'a, 'v> {
    // CEL's own error for this would copy the whole list.
    if let Some(Number::Decimal(index)) = Number::of(&*call.args[0])
        && index != f64::from(index as i32)
    {
        return Err(ExecutionError::function_error(
            "[]",
            "an index is a whole number",
        ));
    }
    read(meter, call)
}

/// A list or a map knows its size. A string has to be read for it.
fn sized<'a, 'v>(meter: &Meter, call: &mut FunctionContext<'a, 'v>) -> Evaluated<'a, 'v> {
    if call.args[0].as_iterable().is_some() {
        Ok(call.args.remove(0))
    } else {
        read(meter, call)
    }
}

/// A map finds a key at once. A list has to be read for an item.
fn container<'a, 'v>(meter: &Meter, call: &mut FunctionContext<'a, 'v>) -> Evaluated<'a, 'v> {
    if call.args[0].downcast_ref::<CelMap>().is_some() {
        Ok(call.args.remove(0))
    } else {
        read(meter, call)
    }
}

/// Pays for all the turns of a loop in advance.
fn range<'a, 'v>(meter: &Meter, call: &mut FunctionContext<'a, 'v>) -> Evaluated<'a, 'v> {
    let mut range = call.args.remove(0);
    // A loop goes over a map's keys in order, so that a run which is resumed gets the same result.
    if let Some(entries) = range.downcast_ref::<CelMap>() {
        let mut keys: Vec<_> = entries.keys().collect();
        for key in &keys {
            meter.charge_copy(key.inner())?;
        }
        keys.sort();
        let keys: Vec<Box<dyn Val + 'v>> = keys
            .into_iter()
            .map(|key| key.inner().clone_as_boxed())
            .collect();
        range = CowVal::owned(CelList::from(keys));
    }

    if let Some(items) = range.downcast_ref::<CelList>()
        && let Some(Number::Integer(operations)) = Number::of(&*call.args[0])
    {
        meter.spend(items.len() as u64 * operations as u64 * READING.value)?;
        meter.charge_items(&*range)?;
    } else {
        meter.charge_read(&*range)?;
    }
    Ok(range)
}

fn mark<'a, 'v>(meter: &Meter, call: &mut FunctionContext<'a, 'v>) -> Evaluated<'a, 'v> {
    let operand = copy(meter, call)?;
    let json = to_json(&*operand).map_err(|why| ExecutionError::function_error(MARK, why))?;
    Ok(CowVal::Owned(to_cel(&mark_strings(json).into())))
}

fn call<'a, 'v>(meter: &Meter, call: &mut FunctionContext<'a, 'v>) -> Evaluated<'a, 'v> {
    let operands = call.args.split_off(2);
    let name = text(&call.args[0]).unwrap_or_default();
    let is_method = call.args[1]
        .downcast_ref::<CelBool>()
        .is_some_and(|flag| *flag.inner());
    let failed = |why: String| ExecutionError::function_error(name, why);

    if let [left, right] = &operands[..] {
        if is_arithmetic(name)
            && let Some(left) = Number::of(&**left)
            && let Some(right) = Number::of(&**right)
        {
            let result = left.calculate(name, right).map_err(failed)?;
            return Ok(CowVal::Owned(result));
        }
        if name == "matches"
            && let Some(subject) = text(left)
            && let Some(pattern) = text(right)
        {
            let is_match = meter.matches(subject, pattern)?;
            return Ok(CowVal::owned(CelBool::from(is_match)));
        }
    }

    for operand in &operands {
        meter.charge_copy(&**operand)?;
    }
    meter.spend(extra_cost(name, &operands).unwrap_or(0))?;

    if let ("json", [json]) = (name, &operands[..]) {
        let json = text(json).ok_or_else(|| failed("it takes a string".into()))?;
        let data = Data::parse(json).map_err(|cause| failed(cause.to_string()))?;
        return Ok(CowVal::Owned(to_cel(&data)));
    }
    call_library(call.ptx, name, is_method, operands)
}

/// Returns what a function costs beyond copying its operands, if its work or its result can be
/// much larger than they are.
fn extra_cost(name: &str, operands: &[CowVal<'_, '_>]) -> Option<u64> {
    let text_at = |index: usize| text(operands.get(index)?);
    let bytes_at = |index| text_at(index).map(|text| text.len() as u64);
    let items_at = |index: usize| {
        let items = operands.get(index)?.downcast_ref::<CelList>()?;
        Some(items.len() as u64)
    };
    // The operand at `limit_at` is the most that the function is to find.
    let occurrences = |limit_at: usize| {
        let limit = match operands
            .get(limit_at)
            .and_then(|limit| Number::of(&**limit))
        {
            Some(Number::Integer(limit)) => usize::try_from(limit).unwrap_or(usize::MAX),
            _ => usize::MAX,
        };
        Some(text_at(0)?.matches(text_at(1)?).take(limit).count() as u64)
    };
    Some(match name {
        "replace" => occurrences(3)? * bytes_at(2)? * COPYING.byte,
        "split" => occurrences(2)? * COPYING.value,
        "join" => items_at(0)? * bytes_at(1)? * COPYING.byte,
        "indexOf" | "lastIndexOf" => bytes_at(0)? * bytes_at(1)? / 4,
        "format" => items_at(1)? * MAX_FORMATTED_DIGITS * COPYING.byte,
        "json" => text_at(0)?.matches([',', '[', '{', ':']).count() as u64 * COPYING.value,
        _ => return None,
    })
}

/// Has CEL apply one of its own functions or operators to operands that have been evaluated.
fn call_library<'a, 'v>(
    context: &Context<'_, 'v>,
    name: &str,
    is_method: bool,
    operands: Vec<CowVal<'a, 'v>>,
) -> Evaluated<'a, 'v> {
    let mut scope = context.new_inner_scope();
    let mut args = Vec::new();
    for operand in operands {
        let variable = format!("@{}", args.len());
        scope.add_variable_as_val(&variable, operand.into_owned());
        args.push(IdedExpr {
            id: 0,
            expr: Expr::Ident(variable),
        });
    }
    let target = is_method.then(|| Box::new(args.remove(0)));
    let call = IdedExpr {
        id: 0,
        expr: Expr::Call(CallExpr {
            func_name: name.into(),
            target,
            args,
        }),
    };
    cel::Value::resolve_val(&call, &scope).map(|result| CowVal::Owned(result.into_owned()))
}

fn text<'a>(value: &'a CowVal<'_, '_>) -> Option<&'a str> {
    value.downcast_ref::<CelString>().map(CelString::inner)
}
