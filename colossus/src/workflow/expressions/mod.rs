//! CEL expressions: parsed within limits, and evaluated within a budget.

mod conversion;
mod evaluator;
mod expression;
mod functions;
mod meter;
mod numbers;
mod origins;
mod rewriting;
mod source;
mod variables;

pub(super) use evaluator::Evaluator;
pub(super) use expression::{Expression, VariableUse};
pub(super) use meter::{FULL_BUDGET, Meter};
pub(super) use source::extent;
pub(super) use variables::{Variable, Variables, step_id, step_variable};
