//! Templates: the values of a definition that hold expressions, and how they are filled.

mod evaluations;
mod secrets;
mod template;
#[cfg(test)]
mod tests;

pub(super) use evaluations::Evaluations;
pub(super) use template::{Destination, Template, has_expression};
