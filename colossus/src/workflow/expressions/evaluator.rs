//! Evaluates expressions, and words their errors.

use std::sync::Arc;

use cel::{Context, ExecutionError};
use serde_json::Value;

use super::conversion::{Gap, to_json};
use super::expression::Expression;
use super::functions;
use super::meter::Meter;
use super::source::ENVIRONMENT;
use super::variables::Variables;
use crate::contracts::{Error, ErrorKind, Result};
use crate::domain::clip;
use crate::workflow::values::{Traced, invalid};

/// Evaluates expressions with one set of variables, from one budget.
pub(crate) struct Evaluator<'a> {
    context: Context<'a, 'a>,
    meter: Arc<Meter>,
}

impl<'a> Evaluator<'a> {
    pub fn new(variables: &'a Variables, meter: &Arc<Meter>) -> Self {
        let mut context = Context::with_env(ENVIRONMENT.clone());
        context.set_variable_resolver(variables);
        functions::declare(meter, &mut context);
        Self {
            context,
            meter: meter.clone(),
        }
    }

    /// Evaluates an expression, and says where each part of its result came from.
    ///
    /// Fails if the expression has no value, uses a gap, or is over the budget.
    pub fn trace(&self, expression: &Expression) -> Result<Traced> {
        Ok(expression.origins.read(self.evaluate(expression)?))
    }

    fn evaluate(&self, expression: &Expression) -> Result<Value> {
        let result = cel::Value::resolve_val(&expression.tree, &self.context)
            .and_then(|value| self.meter.charge_copy(&*value).map(|()| value));

        let source = clip(&expression.source, 200);
        if self.meter.is_spent() {
            return Err(over_budget(&source));
        }
        match result {
            Ok(value) => to_json(&*value).map_err(|why| no_value(&source, &why)),
            Err(ExecutionError::FunctionError { function, message }) if function == Gap::ERROR => {
                let cause = format!("`{source}` needs a value that cannot be used: {message}");
                Err(Error::new(ErrorKind::InvalidInput, cause))
            }
            Err(cause) => {
                // Names a step's variable as its author wrote it.
                let why = cause.to_string().replace("'steps ", "'steps.");
                Err(no_value(&source, &why))
            }
        }
    }
}

fn over_budget(source: &str) -> Error {
    invalid(
        format!(
            "`{source}` is over the limit on the work and the memory of one field's expressions, \
             which is about 1 GiB read, 128 MiB copied or a million turns of a loop"
        ),
        "give it less data, or have a tool do the work",
    )
}

fn no_value(source: &str, why: &str) -> Error {
    invalid(
        format!("`{source}` has no value: {}", clip(why, 300)),
        "correct it, or guard it with has()",
    )
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::super::meter::FULL_BUDGET;
    use super::{Evaluator, Expression, Meter, Variables};
    use crate::workflow::values::Data;

    fn value_within(budget: u64, source: &str) -> Result<Value, String> {
        let mut variables = Variables::default();
        variables.set("all", json!((0..2000).collect::<Vec<_>>()));
        variables.set("text", json!("a".repeat(100_000)));
        variables.set("id", json!(u64::MAX - 1));
        variables.set(
            "rows",
            Data::list([json!({"n": 1}).into(), Data::missing("it was cut")]),
        );
        let evaluator = Evaluator::new(&variables, &Meter::new(budget));
        evaluator
            .evaluate(&Expression::parse(source)?)
            .map_err(|error| error.to_string())
    }

    fn value(source: &str) -> Result<Value, String> {
        value_within(FULL_BUDGET, source)
    }

    #[test]
    fn functions_and_loops_give_what_cel_gives() {
        for (source, expected) in [
            (
                "all.filter(n, n < 2).map(n, json('{\"a\": [1]}').a[0] + n)",
                json!([1, 2]),
            ),
            (
                "[all.exists(n, n == 7), all.all(n, n < 7), all.exists_one(n, n == 7)]",
                json!([true, false, true]),
            ),
            (
                "{'b': 1, 'c': 2, 'a': 3, 'd': 4}.map(key, key)",
                json!(["a", "b", "c", "d"]),
            ),
            (
                "'a,b'.split(',').join('-').replace('-', '+').upperAscii().reverse()",
                json!("B+A"),
            ),
            (
                "strings.quote('%.2f'.format([1.5])) + string(size(text))",
                json!("\"1.50\"100000"),
            ),
            (
                "[text.matches('^a+$'), matches('b', 'a'), 'k' in {'k': 1}, 7 in all]",
                json!([true, false, true, true]),
            ),
            (
                "[type(1) == int, [1] + [2], bytes('a'), -all[3], null]",
                json!([true, [1, 2], "YQ==", -3, null]),
            ),
            ("size(all.map(a, all[a] + size(all)))", json!(2000)),
        ] {
            assert_eq!(value(source), Ok(expected), "{source}");
        }
    }

    #[test]
    fn every_way_to_multiply_work_or_memory_is_charged() {
        for source in [
            "text.replace('a', text)",
            "text.split('').join(text)",
            "all.map(a, text.split(''))",
            "all.map(a, text)",
            "all.map(a, {'k': all})",
            "all.map(a, all.filter(b, false))",
            "all.filter(a, -1 in all)",
            "all.filter(a, all != all)",
            "all.filter(a, text.contains('b'))",
            "all.filter(a, size(text) == 0)",
            "all.exists(a, text + text == '') || true",
            "text.indexOf(text.substring(50000) + 'b')",
            "text.matches('[ab]*a[ab]{900}c')",
            "all.exists(a, 'a'.matches('\\\\pL{20}' + string(a)))",
            "json('[' + text.replace('a', '[],') + '0]')",
        ] {
            let refusal = value_within(FULL_BUDGET / 32, source).err();
            assert!(
                refusal
                    .as_ref()
                    .is_some_and(|fault| fault.contains("over the limit")),
                "{source}: {refusal:?}"
            );
        }
    }

    #[test]
    fn ordinary_work_on_large_inputs_is_within_the_budget() {
        let row = |n: usize| -> Value {
            let fields = (0..40).map(|field| (format!("field_{field}"), json!(n)));
            fields
                .chain([("name".into(), json!(format!("row {n}")))])
                .collect()
        };
        let patterns: Vec<_> = (0..12).map(|n| format!("^row {n}[0-9]{{3}}$")).collect();
        let mut variables = Variables::default();
        variables.set("rows", (0..10_000).map(row).collect::<Value>());
        variables.set("patterns", json!(patterns));
        variables.set("text", json!("a line of text.\n".repeat(1 << 16)));
        for (source, length) in [
            (
                "rows.filter(row, row.field_0 >= 0).filter(row, true)",
                10_000,
            ),
            ("rows.map(row, {'title': '%s!'.format([row.name])})", 10_000),
            (
                "rows.filter(row, patterns.exists(p, row.name.matches(p)))",
                9000,
            ),
            (
                "text.split('\\n').filter(line, line.matches('^a .*t[.]$'))",
                1 << 16,
            ),
            (
                "text.replace('line', 'word').upperAscii().trim().split(' ')",
                (3 << 16) + 1,
            ),
        ] {
            let evaluator = Evaluator::new(&variables, &Meter::new(FULL_BUDGET));
            let result = evaluator.evaluate(&Expression::parse(source).unwrap());
            assert_eq!(
                result.unwrap().as_array().unwrap().len(),
                length,
                "{source}"
            );
        }
    }

    #[test]
    fn work_that_is_over_the_budget_is_refused_before_it_is_done() {
        let started = std::time::Instant::now();
        let refusal = value("text.replace('a', text)").unwrap_err();
        assert!(refusal.contains("a million turns of a loop"), "{refusal}");
        assert!(started.elapsed().as_secs() < 5);
    }

    #[test]
    fn integers_and_decimals_mix_and_nothing_is_rounded() {
        assert_eq!(
            value("[19.5 * 2, 2 * 20, 7 / 2, 7 / 2.0, 1 - 0.5]"),
            Ok(json!([39.0, 40, 3, 3.5, 0.5]))
        );
        assert_eq!(
            value("[2 == 2.0, 1 < 1.5, id > 1, id + 1, id % 10]"),
            Ok(json!([true, true, true, u64::MAX, 4]))
        );
        for (source, cause) in [
            ("id + 2", "does not fit 64 bits"),
            ("id * 1.0", "would be rounded"),
            ("1 / 0", "by zero"),
            ("1.0 / 0", "infinite"),
            ("json('[100000000000000000001]')[0]", "more than 64 bits"),
        ] {
            assert!(
                value(source).is_err_and(|fault| fault.contains(cause)),
                "{source}"
            );
        }
    }

    #[test]
    fn a_gap_fails_only_what_uses_it() {
        assert_eq!(
            value("[size(rows), rows[0].n, rows.map(row, 1)]"),
            Ok(json!([2, 1, [1, 1]]))
        );
        for source in [
            "rows",
            "rows[1] == null",
            "has(rows[1].n)",
            "rows[1] ? 1 : 2",
            "size(rows[1])",
            "string(rows[1])",
            "rows[1] + 1",
            "1 in rows",
            "rows[1].map(n, n)",
            "rows.map(row, row.n)",
        ] {
            let outcome = value(source);
            assert!(
                outcome
                    .as_ref()
                    .is_err_and(|fault| fault.contains("it was cut")),
                "{source}: {outcome:?}"
            );
        }
    }
}
