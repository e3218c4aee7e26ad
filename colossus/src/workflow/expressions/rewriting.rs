//! Rewrites a call in an expression's tree so that it pays for its work.
//!
//! CEL's interpreter has no limits of its own. So operands are passed through the functions that
//! are named here, which no author can spell. `functions.rs` implements them.

use cel::IdedExpr;
use cel::common::ast::{CallExpr, Expr, LiteralValue, operators};

/// Returns its operand, which is about to be compared or searched.
pub(super) const READ: &str = "@read";
/// Returns its operand, which is about to be copied into a list or a map.
pub(super) const COPY: &str = "@copy";
/// Returns its operand, which is the index of a list or a map.
pub(super) const KEY: &str = "@key";
/// Returns its operand, whose `size` is about to be taken.
pub(super) const SIZED: &str = "@sized";
/// Returns its operand, which follows `in`.
pub(super) const CONTAINER: &str = "@container";
/// Returns what a loop goes over. It also takes the number of operations in the loop's body.
pub(super) const RANGE: &str = "@range";
/// Returns its operand, with the strings in it marked as having come from data.
pub(super) const MARK: &str = "@mark";
/// Calls a function that builds a value. It takes the function's name, whether that is a method,
/// and then the function's operands.
pub(super) const CALL: &str = "@call";

/// The variable in which CEL's macros gather a loop's result.
pub(super) const ACCUMULATOR: &str = "@result";

/// Has a call pay for what it does with each operand.
pub(super) fn meter_call(call: &mut CallExpr) {
    let name = call.func_name.as_str();
    // CEL adds to a loop's result in place, but only while that step keeps its macro's shape.
    if name == operators::ADD && is_variable(&call.args[0], ACCUMULATOR) {
        return;
    }
    if builds_value(name) {
        route_through_call(call);
        return;
    }
    let operands = call.target.as_deref_mut().into_iter().chain(&mut call.args);
    for (position, operand) in operands.enumerate() {
        if is_variable(operand, ACCUMULATOR) || gives_boolean(operand) {
            continue;
        }
        let function = match (name, position) {
            (operators::INDEX, 0) | (operators::CONDITIONAL, 1..) => continue,
            (operators::INDEX, _) => KEY,
            (operators::IN, 1) => CONTAINER,
            ("size", _) => SIZED,
            _ => READ,
        };
        pass_through(function, operand, None);
    }
}

/// Makes an operand the first argument of a call to one of the functions above.
pub(super) fn pass_through(function: &str, operand: &mut IdedExpr, second: Option<LiteralValue>) {
    let mut args = vec![std::mem::take(operand)];
    args.extend(second.map(literal));
    operand.expr = Expr::Call(CallExpr {
        func_name: function.into(),
        target: None,
        args,
    });
}

/// Returns whether an operand is just the variable with this name.
pub(super) fn is_variable(operand: &IdedExpr, variable: &str) -> bool {
    matches!(&operand.expr, Expr::Ident(name) if name == variable)
}

pub(super) fn is_arithmetic(name: &str) -> bool {
    use operators::{ADD, DIVIDE, MODULO, MULTIPLY, SUBSTRACT};
    matches!(name, ADD | SUBSTRACT | MULTIPLY | DIVIDE | MODULO)
}

fn builds_value(name: &str) -> bool {
    let only_reads = matches!(name, "size" | "contains" | "startsWith" | "endsWith");
    is_arithmetic(name) || (name.starts_with(char::is_alphabetic) && !only_reads)
}

/// Turns `a.f(b)` into `@call('f', true, a, b)`.
fn route_through_call(call: &mut CallExpr) {
    let name = std::mem::replace(&mut call.func_name, CALL.into());
    let target = call.target.take();
    let mut args = vec![
        literal(LiteralValue::String(name.into())),
        literal(LiteralValue::Boolean(target.is_some().into())),
    ];
    args.extend(target.map(|target| *target));
    args.append(&mut call.args);
    call.args = args;
}

fn literal(value: LiteralValue) -> IdedExpr {
    IdedExpr {
        id: 0,
        expr: Expr::Literal(value),
    }
}

/// Returns whether an operand is a comparison or a logical operation. Its result is never a gap,
/// and costs nothing to read.
fn gives_boolean(operand: &IdedExpr) -> bool {
    use operators::{
        EQUALS, GREATER, GREATER_EQUALS, IN, LESS, LESS_EQUALS, LOGICAL_AND, LOGICAL_OR, NOT_EQUALS,
    };
    let Expr::Call(call) = &operand.expr else {
        return false;
    };
    let name = call.func_name.as_str();
    matches!(name, EQUALS | NOT_EQUALS | IN | LOGICAL_AND | LOGICAL_OR)
        || matches!(name, LESS | LESS_EQUALS | GREATER | GREATER_EQUALS)
}
