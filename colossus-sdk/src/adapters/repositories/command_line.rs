//! Finds the files that a shell line in Git's configuration names.
//!
//! Nothing is run to find out. So a file that the program loads by itself is not found, and
//! neither is one whose name the shell would compute.

use std::ffi::OsStr;
use std::mem::take;
use std::path::{Path, PathBuf};

use super::control::Control;
use super::git_config::expand_path;
use crate::platform::path_from_bytes;

/// The usual ways to spell the top of the work tree and the user's home, each with a plain one.
const KNOWN_EXPANSIONS: [(&str, &str); 7] = [
    ("$(git rev-parse --show-toplevel)", "."),
    ("`git rev-parse --show-toplevel`", "."),
    ("$(pwd)", "."),
    ("${PWD}", "."),
    ("$PWD", "."),
    ("${HOME}", "~"),
    ("$HOME", "~"),
];
const SHELLS: [&str; 4] = ["sh", "bash", "dash", "zsh"];
/// The programs, beside shells, whose first argument is a script. A version may follow the name.
const INTERPRETERS: [&str; 4] = ["python", "node", "perl", "ruby"];
/// The words that can stand before a program's name.
const PREFIXES: [&str; 3] = ["exec", "env", "command"];
/// How deep `sh -c` is followed inside `sh -c`.
const MAX_SHELL_DEPTH: usize = 4;

type Word = Vec<u8>;

/// The files that `line` runs or passes to a program, when it is run in `folder`.
///
/// A folder is never among them, and neither is a program that is looked for on `PATH`.
pub(super) fn named_files(line: &[u8], folder: &Path) -> Vec<Control> {
    let mut controls = Vec::new();
    // A path with spaces, for the settings that Git does not give to a shell.
    if line.contains(&b'/') && line.contains(&b' ') {
        controls.extend(existing_file(line, folder));
    }
    add_line(&expand_known(line), folder.into(), 0, &mut controls);
    controls
}

fn add_line(line: &[u8], mut folder: PathBuf, depth: usize, controls: &mut Vec<Control>) {
    for command in split_commands(line) {
        let start = command.iter().position(|word| !is_prefix(word));
        let words = &command[start.unwrap_or(command.len())..];
        match words {
            [] => {}
            [program, target] if program == b"cd" => {
                folder = expand_path(target, &folder).unwrap_or(folder);
            }
            [program, option, inner_line, ..]
                if is_one_of(program, &SHELLS) && option == b"-c" && depth < MAX_SHELL_DEPTH =>
            {
                add_line(inner_line, folder.clone(), depth + 1, controls);
            }
            [program, arguments @ ..] => add_command(program, arguments, &folder, controls),
        }
    }
}

fn add_command(program: &[u8], arguments: &[Word], folder: &Path, controls: &mut Vec<Control>) {
    if program.contains(&b'/') {
        controls.extend(script(program, folder));
    }
    let takes_script = is_one_of(program, &SHELLS) || is_one_of(program, &INTERPRETERS);
    for (position, argument) in arguments.iter().enumerate() {
        if takes_script && position == 0 && !argument.starts_with(b"-") {
            controls.extend(script(argument, folder));
        } else {
            // The value of `--option=value`, or else the whole word.
            let value = argument.rsplit(|&byte| byte == b'=').next();
            controls.extend(value.and_then(|value| existing_file(value, folder)));
        }
    }
}

/// The control for a word that is certainly run, whether or not its file exists yet.
fn script(word: &[u8], folder: &Path) -> Option<Control> {
    let is_computed = word.iter().any(|byte| b"$%*?[{".contains(byte));
    if is_computed {
        return existing_file(word, folder);
    }
    let path = expand_path(word, folder)?;
    (!path.is_dir()).then(|| Control::script(path))
}

fn existing_file(word: &[u8], folder: &Path) -> Option<Control> {
    let path = expand_path(word, folder)?;
    path.is_file().then(|| Control::existing(path))
}

/// Whether a word only prepares for the program, as `exec` and `NAME=value` do.
fn is_prefix(word: &[u8]) -> bool {
    let after_name = word
        .iter()
        .find(|byte| !byte.is_ascii_alphanumeric() && **byte != b'_');
    after_name == Some(&b'=') || is_one_of(word, &PREFIXES)
}

/// Whether a program has one of these names, whatever its folder and its version.
fn is_one_of(program: &[u8], names: &[&str]) -> bool {
    let path = path_from_bytes(program);
    let name = path.file_name().and_then(OsStr::to_str).unwrap_or_default();
    names.contains(&name.trim_end_matches(|last: char| last.is_ascii_digit() || last == '.'))
}

fn expand_known(line: &[u8]) -> Vec<u8> {
    let Ok(text) = str::from_utf8(line) else {
        return line.into();
    };
    let mut text = text.to_owned();
    for (spelling, plain) in KNOWN_EXPANSIONS {
        text = text.replace(spelling, plain);
    }
    text.into()
}

/// Splits a line into its simple commands, and each of those into words without their quotes.
fn split_commands(line: &[u8]) -> Vec<Vec<Word>> {
    let mut commands = Vec::new();
    let mut words = Vec::new();
    let mut word = Word::new();
    let mut open_quote = None;
    let mut bytes = line.iter().copied().chain([b'\n']);
    while let Some(byte) = bytes.next() {
        match (open_quote, byte) {
            (Some(quote), _) if byte == quote => open_quote = None,
            (None | Some(b'"'), b'\\') => word.extend(bytes.next()),
            (Some(_), _) => word.push(byte),
            (None, b'"' | b'\'') => open_quote = Some(byte),
            (None, _) if b" \t<>;|&()`\n".contains(&byte) => {
                if !word.is_empty() {
                    words.push(take(&mut word));
                }
                if !b" \t<>".contains(&byte) {
                    commands.push(take(&mut words));
                }
            }
            (None, _) => word.push(byte),
        }
    }
    commands
}

#[cfg(test)]
mod tests {
    use super::named_files;

    #[test]
    fn a_line_names_its_scripts_and_no_folder() {
        let top = tempfile::tempdir().unwrap();
        std::fs::create_dir(top.path().join("tools")).unwrap();
        for name in ["tools/strip.sed", "tools/my script", "cat"] {
            std::fs::write(top.path().join(name), "").unwrap();
        }
        let cases: [(&str, &[&str]); 13] = [
            ("true", &[]),
            ("git-lfs clean -- %f", &[]),
            ("npx foo . tools", &[]),
            ("perl -pe 's/a/b/' | cat", &[]),
            ("node .", &[]),
            ("$TOOLS/run", &[]),
            ("tools/absent %f", &["tools/absent"]),
            ("LC_ALL=C exec python3.12 absent.py", &["absent.py"]),
            ("sed --file=tools/strip.sed", &["tools/strip.sed"]),
            ("cat|'tools/my script' 2>&1", &["tools/my script"]),
            ("sh -c 'cd tools && ./run \"$1\"' -", &["tools/run"]),
            ("\"$(git rev-parse --show-toplevel)/run\"", &["run"]),
            ("/usr/bin/env sed -f tools/strip.sed", &["tools/strip.sed"]),
        ];
        for (line, expected) in cases {
            let controls = named_files(line.as_bytes(), top.path());
            let paths: Vec<_> = controls.into_iter().map(|control| control.path).collect();
            let expected: Vec<_> = expected.iter().map(|name| top.path().join(name)).collect();
            assert_eq!(paths, expected, "{line}");
        }
    }
}
