//! Refuses an entry of `access.paths.deny` that is a valid glob, and still would not match what its
//! author meant.

use colossus_core::contracts::Result;

use crate::base::invalid;

pub(super) fn check(rules: &[String]) -> Result<()> {
    for rule in rules {
        if let Some((fault, remedy)) = mistake(rule) {
            return Err(
                invalid(format!("access.paths.deny has {rule:?}, which {fault}"))
                    .with_remedy(remedy),
            );
        }
    }
    Ok(())
}

/// What is wrong with a rule, and the remedy.
fn mistake(rule: &str) -> Option<(&'static str, &'static str)> {
    let glob = mask_classes(rule);
    let below_start = glob
        .strip_prefix("./")
        .or(glob.strip_prefix('/'))
        .unwrap_or(&glob)
        .trim_end_matches('/');
    let has_stray_space = |part: &str| part.trim() != part;
    if below_start
        .split('/')
        .any(|name| matches!(name, "" | "." | ".."))
    {
        Some((
            "is empty or has a part that is empty, `.` or `..`",
            "write the path from the workspace, from / or from ~/",
        ))
    } else if rule.eq_ignore_ascii_case("null") {
        Some((
            "is how YAML writes no value",
            "remove the entry, or write [n]ull for a file of that name",
        ))
    } else if glob.contains('\\') {
        Some((
            "has a backslash",
            "separate folders with /, and write a literal * as [*]",
        ))
    } else if has_separator(&glob) {
        Some((
            "looks like several rules",
            "make each an entry of the list, and write a literal comma as [,]",
        ))
    } else if glob.split(['/', ',']).any(has_stray_space)
        || glob.contains("{ ")
        || glob.contains(" }")
    {
        Some((
            "has a space at the start or end of a name",
            "remove it, or write a literal one as [ ]",
        ))
    } else if glob.starts_with(['!', '^', '"', '\'', '“', '‘']) {
        Some((
            "starts with a sign that means nothing in a glob",
            "remove it; a rule only denies, and has no exceptions",
        ))
    } else if glob.starts_with(['$', '%'])
        || glob == "~"
        || (glob.starts_with('~') && glob.contains('/') && !glob.starts_with("~/"))
    {
        Some((
            "starts with something that is not expanded",
            "write the path out, or start it with ~/; a literal $ is [$]",
        ))
    } else {
        None
    }
}

/// The glob with a letter in place of each `[...]`, in which any character is meant literally.
fn mask_classes(glob: &str) -> String {
    let mut masked = String::new();
    let mut rest = glob;
    while let Some((before, class)) = rest.split_once('[')
        && let Some((_, after)) = class.split_once(']')
    {
        masked.extend([before, "x"]);
        rest = after;
    }
    masked + rest
}

/// Whether it has a line break, a semicolon, or a comma outside `{a,b}`.
fn has_separator(glob: &str) -> bool {
    let mut depth = 0_usize;
    glob.chars().any(|character| {
        match character {
            '{' => depth += 1,
            '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        character.is_control() || character == ';' || (character == ',' && depth == 0)
    })
}
