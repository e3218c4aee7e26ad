//! Reads and writes a transcript.
//!
//! A line that starts with `#` is a comment. These lines each begin a step:
//!
//! | Line | What it does |
//! | --- | --- |
//! | `$ ARGUMENTS` | Runs the command. `< FILE` at its end gives it a file as its input |
//! | `rpc METHOD JSON` | Calls the worker, and reads all that it answers |
//! | `rest` | Reads on in the stream that an `until` left open |
//! | `serve` | Starts the worker |
//! | `configure JSON` | Writes the user's configuration: the usual one, with these changes |
//! | `file PATH` | Writes a file in the workspace, from the lines after it that start with `\|` |
//!
//! These lines add to the step before them:
//!
//! | Line | What it does |
//! | --- | --- |
//! | `name NAME POINTER` | Calls that string of the reply `<NAME>`, in later steps and replies |
//! | `until POINTER` | Stops reading a stream at the first message that has this field |
//! | `skip REGEX` | Leaves out the values whose JSON pointers match |
//! | `grows REGEX` | Lets the arrays whose JSON pointers match have more items than were recorded |
//!
//! A `skip` before the first step holds for every step. The indented lines after a step are its
//! recorded reply: the exit code or the gRPC status, and then the JSON.

use std::fmt;

use regex::Regex;

use super::reply::Reply;

pub struct Transcript {
    /// The lines before the first step.
    preamble: String,
    pub steps: Vec<Step>,
}

#[derive(Default)]
pub struct Step {
    pub line_number: usize,
    /// The first word of its line, such as `$`.
    pub verb: String,
    /// The rest of that line.
    pub argument: String,
    /// The text of a `file`.
    pub contents: String,
    pub names: Vec<Name>,
    pub until: Option<String>,
    pub skipped: Vec<Regex>,
    pub growing: Vec<Regex>,
    pub recorded: Option<Reply>,
    /// Its lines as they were written, down to the last that adds to it.
    source: String,
    /// The comments and blank lines between it and the next step.
    trailer: String,
}

/// A name for the string at a JSON pointer in a reply.
pub struct Name {
    pub name: String,
    pub pointer: String,
}

const VERBS: [&str; 6] = ["$", "rpc", "rest", "serve", "configure", "file"];

impl Transcript {
    pub fn parse(text: &str) -> Self {
        let lines: Vec<_> = text.lines().collect();
        let starts: Vec<_> = (0..lines.len())
            .filter(|&index| VERBS.contains(&split_word(lines[index]).0))
            .chain([lines.len()])
            .collect();
        let preamble = &lines[..starts[0]];
        let always_skipped: Vec<_> = preamble
            .iter()
            .filter_map(|line| line.strip_prefix("skip "))
            .map(|pattern| Regex::new(pattern).unwrap())
            .collect();
        let steps = starts.windows(2).map(|bounds| {
            let mut step = Step::parse(&lines[bounds[0]..bounds[1]]);
            step.line_number = bounds[0] + 1;
            step.skipped.extend(always_skipped.clone());
            step
        });
        Self {
            preamble: preamble.iter().map(|line| format!("{line}\n")).collect(),
            steps: steps.collect(),
        }
    }
}

impl Step {
    fn parse(lines: &[&str]) -> Self {
        let (verb, argument) = split_word(lines[0]);
        let mut step = Self {
            verb: verb.into(),
            argument: argument.into(),
            source: format!("{}\n", lines[0]),
            ..Self::default()
        };
        let mut recorded = String::new();
        for line in &lines[1..] {
            if let Some(part) = line.strip_prefix("  ") {
                recorded += &format!("{part}\n");
                continue;
            }
            step.trailer += &format!("{line}\n");
            if !line.is_empty() && !line.starts_with('#') {
                step.add(line);
                step.source += &std::mem::take(&mut step.trailer);
            }
        }
        if !recorded.is_empty() {
            step.recorded = Some(Reply::parse(&recorded));
        }
        step
    }

    fn add(&mut self, line: &str) {
        match split_word(line) {
            ("|", text) => self.contents += &format!("{text}\n"),
            ("name", rest) => {
                let (name, pointer) = split_word(rest);
                self.names.push(Name {
                    name: name.into(),
                    pointer: pointer.into(),
                });
            }
            ("until", pointer) => self.until = Some(pointer.into()),
            ("skip", pattern) => self.skipped.push(Regex::new(pattern).unwrap()),
            ("grows", pattern) => self.growing.push(Regex::new(pattern).unwrap()),
            _ => panic!("a transcript cannot have this line: {line}"),
        }
    }
}

impl fmt::Display for Transcript {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.preamble)?;
        for step in &self.steps {
            out.write_str(&step.source)?;
            if let Some(reply) = &step.recorded {
                for line in reply.to_string().lines() {
                    writeln!(out, "  {line}")?;
                }
            }
            out.write_str(&step.trailer)?;
        }
        Ok(())
    }
}

/// Splits a line into its first word and the rest.
pub fn split_word(line: &str) -> (&str, &str) {
    line.split_once(' ').unwrap_or((line, ""))
}
