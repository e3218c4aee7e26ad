//! Arithmetic in which integers and decimals mix, and no integer is silently rounded.

use cel::common::ast::operators;
use cel::common::types::{CelDouble, CelInt, CelUInt};
use cel::common::value::Val;

/// Any of CEL's three kinds of number.
///
/// Unlike in CEL itself they mix, because JSON writes `20` for the price `20.00`.
#[derive(Clone, Copy)]
pub(super) enum Number {
    Integer(i128),
    Decimal(f64),
}

impl Number {
    /// Returns the number that a CEL value is, if it is one.
    pub fn of(value: &dyn Val) -> Option<Self> {
        if let Some(signed) = value.downcast_ref::<CelInt>() {
            return Some(Self::Integer((*signed.inner()).into()));
        }
        if let Some(unsigned) = value.downcast_ref::<CelUInt>() {
            return Some(Self::Integer((*unsigned.inner()).into()));
        }
        let decimal = value.downcast_ref::<CelDouble>()?;
        Some(Self::Decimal(*decimal.inner()))
    }

    /// Applies one of CEL's five arithmetic operators.
    ///
    /// Fails if an integer would overflow, be rounded or be divided by zero.
    pub fn calculate(self, operator: &str, other: Self) -> Result<Box<dyn Val>, String> {
        if let (Self::Integer(left), Self::Integer(right)) = (self, other) {
            return calculate_exactly(left, operator, right);
        }
        let left = self.as_decimal()?;
        let right = other.as_decimal()?;
        let result = match operator {
            operators::ADD => left + right,
            operators::SUBSTRACT => left - right,
            operators::MULTIPLY => left * right,
            operators::DIVIDE => left / right,
            _ => left % right,
        };
        Ok(Box::new(CelDouble::from(result)))
    }

    fn as_decimal(self) -> Result<f64, String> {
        match self {
            Self::Decimal(number) => Ok(number),
            Self::Integer(number) if number as f64 as i128 == number => Ok(number as f64),
            Self::Integer(number) => Err(format!(
                "{number} would be rounded as a decimal; double() allows that"
            )),
        }
    }
}

fn calculate_exactly(left: i128, operator: &str, right: i128) -> Result<Box<dyn Val>, String> {
    let result = match operator {
        operators::ADD => left.checked_add(right),
        operators::SUBSTRACT => left.checked_sub(right),
        operators::MULTIPLY => left.checked_mul(right),
        _ if right == 0 => return Err("it divides by zero".into()),
        operators::DIVIDE => left.checked_div(right),
        _ => left.checked_rem(right),
    };
    result
        .and_then(cel_integer)
        .ok_or_else(|| "the result does not fit 64 bits".into())
}

/// Returns a CEL integer, if the number fits 64 bits. It is signed if it can be, as literals are.
pub(super) fn cel_integer(number: i128) -> Option<Box<dyn Val>> {
    match i64::try_from(number) {
        Ok(signed) => Some(Box::new(CelInt::from(signed))),
        Err(_) => Some(Box::new(CelUInt::from(u64::try_from(number).ok()?))),
    }
}
