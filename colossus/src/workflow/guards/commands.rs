//! Finds where a value would be run as code by the command that a step starts.

use super::interpreters::{Certainty, Reading, Word, read_arguments};
use super::programs::{self, Wrapping, is_among, program_name};
use crate::workflow::values::Traced;

/// Fails if a value in the arguments of `shell.run` would be run as code.
pub(crate) fn check_command(arguments: &Traced) -> Result<(), String> {
    let has_value = |part: &Traced| !part.computed_parts().is_empty();
    let is_one_value = !matches!(arguments, Traced::Object(_)) && has_value(arguments);
    if is_one_value || arguments.field("command").as_ref().is_some_and(has_value) {
        return Err(
            "an expression cannot be a part of a shell's command; pass its value in \
                    `argv` or `env`"
                .into(),
        );
    }

    let argv = arguments.field("argv").map(|argv| argv.items());
    let words: Vec<_> = argv.into_iter().flatten().map(Word::new).collect();
    let started = started_positions(&words);

    let env = arguments.field("env").map(|env| env.fields());
    for (name, value) in env.unwrap_or_default() {
        if has_value(&value) && programs::is_code_variable(&name) {
            return Err(sets_code(&name));
        }
    }
    if let Some(name) = code_assigned_in_argv(&words, &started) {
        return Err(sets_code(name));
    }

    match program_that_runs_value(&words, &started) {
        None => Ok(()),
        Some(program) => Err(format!(
            "an expression cannot be a part of a shell's command, or of the code or the options \
             of {program}; pass its value in `env`, or after the code as an argument"
        )),
    }
}

fn sets_code(name: &str) -> String {
    format!("an expression cannot set {name}, which programs run as code; use another variable")
}

/// Returns the positions of the words that may be started: the first, and those that known
/// wrappers such as `env` and `timeout` start.
fn started_positions(words: &[Word]) -> Vec<bool> {
    let mut started = vec![false; words.len()];
    if let Some(first) = started.first_mut() {
        *first = true;
    }
    for (position, word) in words.iter().enumerate() {
        if !started[position] {
            continue;
        }
        let rest = position + 1;
        match programs::wrapping(program_name(&word.text)) {
            Some(Wrapping::AfterOperands(count)) => {
                let candidates = words_up_to_command(&words[rest..], count);
                started[rest..rest + candidates].fill(true);
            }
            Some(Wrapping::AfterWords(marks)) => {
                for next in rest..words.len() {
                    started[next] |= is_among(&words[next - 1].text, marks);
                }
            }
            None => {}
        }
    }
    started
}

/// Returns how many of a wrapper's arguments there are up to the last that could be its command.
///
/// The wrapper's options are not known, so a word after an option may be that option's argument.
fn words_up_to_command(arguments: &[Word], mut operands: usize) -> usize {
    let mut follows_option = false;
    for (index, word) in arguments.iter().enumerate() {
        let is_option = word.text.starts_with('-');
        let is_setting = word.text.contains('=') || word.text.starts_with(char::is_numeric);
        if !(is_option || follows_option || is_setting || word.has_value()) {
            if operands == 0 {
                return index + 1;
            }
            operands -= 1;
        }
        follows_option = is_option;
    }
    arguments.len()
}

/// Returns the name in a `NAME=value` that a wrapper or Git would run as code.
fn code_assigned_in_argv<'a>(words: &'a [Word], started: &[bool]) -> Option<&'a str> {
    let first_program = program_name(&words.first()?.text);
    let is_wrapped = programs::wrapping(first_program).is_some();
    let starts_git = words
        .iter()
        .zip(started)
        .any(|(word, is_started)| *is_started && program_name(&word.text) == "git");
    words.windows(2).find_map(|pair| {
        let assignment = pair[1].text.trim_start_matches("--env=");
        let (name, _) = assignment.split_once('=')?;
        let is_git_setting = starts_git && pair[0].text == "-c";
        let is_code = (is_wrapped && programs::is_code_variable(name))
            || (is_git_setting && programs::is_git_command_setting(name));
        (is_code && pair[1].has_value()).then_some(name)
    })
}

/// Returns the program that would run a value. A program that is not known may be a wrapper too,
/// so the interpreters among its arguments are looked at.
fn program_that_runs_value<'a>(words: &'a [Word], started: &[bool]) -> Option<&'a str> {
    let may_wrap = !programs::starts_nothing(program_name(&words.first()?.text));
    let mut script_name_at = None;
    for (position, word) in words.iter().enumerate() {
        if script_name_at == Some(position) {
            continue;
        }
        let certainty = if started[position] {
            Certainty::Started
        } else if may_wrap && !word.has_value() {
            Certainty::Named
        } else {
            continue;
        };
        let arguments = &words[position + 1..];
        let follows_entrypoint = position > 0 && words[position - 1].text == ENTRYPOINT;
        if follows_entrypoint || word.text.starts_with(ENTRYPOINT) {
            if let Some(name) = entrypoint_that_runs_value(word, arguments) {
                return Some(name);
            }
            continue;
        }
        let name = program_name(&word.text);
        match read_arguments(name, arguments, certainty) {
            Reading::RunsValue => return Some(name),
            Reading::ShellCodeAt(index) => script_name_at = Some(position + index + 2),
            Reading::Harmless => {}
        }
    }
    None
}

/// The option that names a container's program, whose arguments come later, after the image.
const ENTRYPOINT: &str = "--entrypoint";

fn entrypoint_that_runs_value<'a>(entrypoint: &'a Word, rest: &[Word]) -> Option<&'a str> {
    let name = program_name(entrypoint.text.rsplit('=').next()?);
    let runs_value_after = |image: usize| {
        let reading = read_arguments(name, &rest[image + 1..], Certainty::Named);
        !rest[image].text.starts_with('-') && matches!(reading, Reading::RunsValue)
    };
    let last_image = words_up_to_command(rest, 0);
    (0..last_image).any(runs_value_after).then_some(name)
}

#[cfg(test)]
mod tests {
    use super::{Traced, check_command};
    use crate::workflow::values::Piece;

    /// `VALUE` comes from an expression, and so does all of a word that begins with `@`.
    fn is_refused(line: &str) -> bool {
        let word = |text: &str| {
            if let Some(value) = text.strip_prefix('@') {
                return Traced::Computed(value.into());
            }
            match text.split_once("VALUE") {
                None => Traced::Written(text.into()),
                Some(("", "")) => Traced::Computed(text.into()),
                Some((before, after)) => Traced::Text(vec![
                    Piece::Written(before.into()),
                    Piece::Computed(format!("VALUE{after}").into()),
                ]),
            }
        };
        let argv = Traced::List(line.split(' ').map(word).collect());
        check_command(&Traced::Object(vec![("argv".into(), argv)])).is_err()
    }

    #[test]
    fn a_value_is_never_code_or_an_interpreters_option() {
        let lines = [
            "sh -c VALUE",
            "taskset -c 0 sh -c VALUE",
            "sh -c script sh bash -c VALUE",
            "bash --noprofile --norc -eo pipefail -c VALUE",
            "bash -c -o pipefail VALUE",
            "bash -oc pipefail VALUE",
            "bash -oO pipefail extglob -c VALUE",
            "bash --rcfile file.sh +x -lc -- VALUE",
            "bash -VALUE script",
            "BASH.EXE -lc VALUE",
            "busybox sh -c VALUE",
            "sudo -u app xargs -n 1 bash -lc VALUE",
            "sudo -s echo VALUE",
            "timeout 5 env A=b /bin/dash -ec VALUE",
            "./wrapper sh -c VALUE",
            "docker run --entrypoint sh alpine -c VALUE",
            "docker run --entrypoint=/bin/sh --rm alpine -c VALUE",
            "uv run python3.12 -W ignore -Ic VALUE",
            "python3.13t -cVALUE",
            "python -Wignore::ResourceWarning -c VALUE",
            "python -m timeit VALUE",
            "find . -exec sh -c VALUE ;",
            "find . -name x -exec sed VALUE {} ;",
            "node --require ./setup --eval VALUE",
            "node --env-file a.js -e VALUE",
            "node -pe VALUE",
            "node --eval=VALUE",
            "node @--title=x main.js",
            "node --import VALUE main.js",
            "node --loader=VALUE main.js",
            "perl -Mstrict -ne VALUE",
            "perl -MDBI -e VALUE",
            "perl -MVALUE script.pl",
            "perl -e print -eVALUE",
            "perl -i.bak -pe VALUE",
            "ruby -r json -e VALUE",
            "php -r VALUE",
            "awk -F , VALUE file",
            "gawk -i inplace VALUE file",
            "toybox awk VALUE",
            "sed -i s/a/VALUE/ file",
            "sed -i.f VALUE file",
            "sed --in-place VALUE file",
            "sed -e p file -e VALUE",
            "sed -e p --expr VALUE",
            "uv run sed VALUE",
            "jq --arg a b VALUE",
            "sqlite3 -cmd VALUE db",
            "su user -c VALUE",
            "ssh -p 22 host echo VALUE",
            "ssh @-oProxyCommand=x uptime",
            "sshpass -f file ssh host VALUE",
            "env -S VALUE",
            "env BASH_ENV=VALUE bash script",
            "flock file -c VALUE",
            "git -c core.sshCommand=VALUE fetch",
            "git rebase --exec=VALUE main",
            "git submodule foreach VALUE",
            "rsync -e VALUE a b",
            "pwsh -NoProfile -Command echo VALUE",
        ];
        let allowed: Vec<_> = lines.iter().filter(|line| !is_refused(line)).collect();
        assert!(allowed.is_empty(), "{allowed:#?}");
    }

    #[test]
    fn a_value_can_be_data() {
        let lines = [
            "git commit -m VALUE",
            "git -c user.name=VALUE commit -m @--exec=x",
            "sh -c script sh -VALUE VALUE",
            "bash -eo pipefail script.sh -c VALUE",
            "bash --norc script.sh --name=VALUE",
            "bash VALUE",
            "python -u tool.py -c VALUE",
            "python -m pytest -c VALUE",
            "python -c code VALUE",
            "python -c code --name=VALUE @-c VALUE",
            "node main.js -e VALUE",
            "node --no-warnings main.js -p VALUE",
            "node --max-old-space-size=VALUE main.js",
            "perl -e code -- -VALUE",
            "awk -v n=VALUE program VALUE",
            "awk -FVALUE --assign n=VALUE program",
            "sed -n -e p VALUE",
            "sed -ep VALUE",
            "sed --in-place s/a/b/ VALUE",
            "sed --file script VALUE",
            "jq -r --arg name VALUE program VALUE",
            "psql --dbname=VALUE -hVALUE -f script.sql",
            "ssh VALUE uptime",
            "ssh -pVALUE host uptime",
            "env NAME=VALUE timeout VALUE make",
            "sudo -u VALUE ls -s VALUE",
            "flock file grep -c x VALUE",
            "gh run watch VALUE",
            "timeout 60 gh run watch VALUE",
            "find . -name sed -newer VALUE",
            "grep -c sed VALUE",
            "grep -r node -e VALUE",
            "npm install node -CVALUE",
            "./report --language @python -c VALUE",
        ];
        let refused: Vec<_> = lines.iter().filter(|line| is_refused(line)).collect();
        assert!(refused.is_empty(), "{refused:#?}");
    }
}
