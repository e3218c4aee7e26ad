//! Fills in `${NAME}` and `${NAME:-DEFAULT}`, as other clients' server files write them.

use crate::base::is_variable_name;

/// One use of a variable in a text.
pub(crate) struct Variable<'a> {
    pub name: &'a str,
    pub default: Option<&'a str>,
}

/// Replaces each variable with what `value_of` gives. For `None` it stays as it is written. What a
/// value brings is not searched again.
pub(crate) fn expand<E>(
    text: &str,
    mut value_of: impl FnMut(Variable<'_>) -> Result<Option<String>, E>,
) -> Result<String, E> {
    let mut pieces = text.split("${");
    let mut expanded = String::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let (inside, after) = piece.split_once('}').unwrap_or_default();
        let variable = match inside.split_once(":-") {
            Some((name, default)) => Variable {
                name,
                default: Some(default),
            },
            None => Variable {
                name: inside,
                default: None,
            },
        };
        let value = if is_variable_name(variable.name) {
            value_of(variable)?
        } else {
            None
        };
        match value {
            Some(value) => expanded.extend([&value, after]),
            None => expanded.extend(["${", piece]),
        }
    }
    Ok(expanded)
}

/// Does the same for values that are known.
pub(crate) fn expand_known(
    text: &str,
    mut value_of: impl FnMut(Variable<'_>) -> Option<String>,
) -> String {
    let Ok(expanded) = expand::<std::convert::Infallible>(text, |variable| Ok(value_of(variable)));
    expanded
}

#[test]
fn only_whole_variables_are_filled_in_and_only_once() {
    let value_of = |variable: Variable<'_>| match variable.name {
        "A" => Some("${B:-b}".into()),
        _ => variable.default.map(Into::into),
    };
    assert_eq!(
        expand_known("${A} ${B:-x y} ${C} ${1} $A ${A", value_of),
        "${B:-b} x y ${C} ${1} $A ${A"
    );
}
