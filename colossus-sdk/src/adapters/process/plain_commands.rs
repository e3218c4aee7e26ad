//! Finds the programs that a command runs, so that standing rules can be matched against them.
//!
//! Only a line that does nothing but run programs with literal arguments has any. An expansion, a
//! redirection to a file, an assignment or any other syntax leaves it to an approver.

use tree_sitter::{Node, Parser};

const MAX_LINE_BYTES: usize = 8 << 10;
const SHELLS: [&str; 4] = ["bash", "sh", "/bin/bash", "/bin/sh"];
const SEPARATORS: [&str; 4] = ["&&", "||", ";", "|"];
const HARMLESS_REDIRECTIONS: [&str; 4] = ["2>&1", ">/dev/null", "1>/dev/null", "2>/dev/null"];
/// What an unquoted word may hold beside letters and digits.
const PLAIN_PUNCTUATION: &str = "-_./:=,+@%";

/// Returns the words of each program that `argv` runs, or nothing if that is not certain.
pub(super) fn of_argv(argv: &[String]) -> Vec<Vec<String>> {
    match argv {
        [shell, option, line] if SHELLS.contains(&shell.as_str()) && option == "-c" => {
            of_line(line)
        }
        _ => vec![argv.to_vec()],
    }
}

/// Returns the words of each program that a line runs, or nothing if that is not certain.
pub(super) fn of_line(line: &str) -> Vec<Vec<String>> {
    let mut commands = parse(line.trim_matches([' ', '\n'])).unwrap_or_default();
    commands.retain(|words| !enters_subfolder(words));
    commands
}

fn parse(line: &str) -> Option<Vec<Vec<String>>> {
    // The grammar and bash disagree on where these end a word or a command.
    let is_doubtful = |letter: char| {
        letter == '\\' || letter.is_control() || (letter.is_whitespace() && letter != ' ')
    };
    if line.len() > MAX_LINE_BYTES || line.contains(is_doubtful) {
        return None;
    }
    let mut parser = Parser::new();
    parser
        .set_language(&tree_sitter_bash::LANGUAGE.into())
        .ok()?;
    let tree = parser.parse(line, None)?;
    if tree.root_node().has_error() {
        return None;
    }

    let mut commands = Vec::new();
    let mut pending = vec![tree.root_node()];
    while let Some(node) = pending.pop() {
        let text = &line[node.byte_range()];
        match node.kind() {
            "program" | "list" | "pipeline" | "redirected_statement" => {
                pending.extend(children(node).into_iter().rev())
            }
            "command" if has_only_literals(node, line) => commands.push(shlex::split(text)?),
            "file_redirect" if is_harmless(text) => {}
            kind if SEPARATORS.contains(&kind) => {}
            _ => return None,
        }
    }
    Some(commands)
}

fn is_harmless(redirection: &str) -> bool {
    HARMLESS_REDIRECTIONS.contains(&redirection.replacen("> ", ">", 1).as_str())
}

fn has_only_literals(node: Node<'_>, line: &str) -> bool {
    let text = &line[node.byte_range()];
    match node.kind() {
        "command" | "command_name" | "concatenation" => children(node)
            .into_iter()
            .all(|child| has_only_literals(child, line)),
        "word" | "number" => text
            .chars()
            .all(|letter| letter.is_alphanumeric() || PLAIN_PUNCTUATION.contains(letter)),
        "string" => !text.contains(['$', '`']),
        "raw_string" => true,
        _ => false,
    }
}

fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.children(&mut node.walk()).collect()
}

/// Whether a command is a `cd` that does no more than the argument `cwd` could.
fn enters_subfolder(words: &[String]) -> bool {
    matches!(words, [program, folder] if program == "cd" && !folder.starts_with(['/', '-']) && !folder.contains(".."))
}

#[test]
fn every_program_of_a_plain_line_is_found() {
    for (line, expected) in [
        ("cargo test -p a", "cargo,test,-p,a"),
        ("cd web && npm test 2>&1 | tail -n 5", "npm,test; tail,-n,5"),
        ("a > /dev/null; b || c\n", "a; b; c"),
        (
            r#"git commit -m 'a; $(b)' --x="c d" e'f'"#,
            "git,commit,-m,a; $(b),--x=c d,ef",
        ),
        ("cd .. && make", "cd,..; make"),
    ] {
        let found: Vec<_> = of_line(line).iter().map(|words| words.join(",")).collect();
        assert_eq!(found.join("; "), expected, "{line}");
    }
}

#[test]
fn a_line_that_could_do_more_has_no_programs() {
    for line in [
        "a $(b)",
        "a `b`",
        "a \"$(b)\"",
        "a $B",
        "a <(b)",
        "a >file",
        "a >/dev/null b",
        "a 2>&1 >b",
        "a <<<b",
        "a & b",
        "a\nb",
        "a\rb",
        "a \\; b",
        "a # b",
        "a#;b",
        "A=1 a",
        "(a)",
        "{ a; }",
        "a {b,c}",
        "a *",
        "a ~",
        "! a",
        "a() { b; }",
        "if a; then b; fi",
        "a $'b'",
        "a 'b",
        "export A=1; a",
        "a |& b",
        "a\u{a0}b",
        "",
    ] {
        assert_eq!(of_line(line), Vec::<Vec<String>>::new(), "{line}");
    }
}
