//! Takes the steps of `tour.txt` in two workspaces: by `api call` in one, and by each operation's
//! own command in the other. Both must print the same, and all of it must fit the schema.
//!
//! | Line | What it does |
//! | --- | --- |
//! | `OPERATION JSON` | Calls the operation |
//! | `configure JSON` | Writes the configuration: the usual one, with these changes |
//! | `file PATH TEXT` | Writes a file in the workspace. `<PATH>` then stands for its text |
//!
//! Indented lines add to the call before them:
//!
//! | Line | What it does |
//! | --- | --- |
//! | `$ ARGUMENTS` | Is the command for the same. Without one, both workspaces use `api call` |
//! | `with OPTIONS` | Gives global options to both |
//! | `name NAME POINTER` | Calls that string of the reply `<NAME>`, in later steps |

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use super::{SCHEMA, assert_fits};
use crate::golden::scripted;
use crate::support::{Done, Server, World};

/// What differs by chance between two workspaces: durations, ids, times and hashes.
static VARYING: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = [
        r#""(duration_ms|elapsed_seconds)":[0-9.e-]+"#,
        "[0-9.]+ ms",
        "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
        "[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:.]+Z",
        "[0-9a-f]{12,}",
    ];
    Regex::new(&patterns.join("|")).unwrap()
});

struct Step {
    /// An operation, `configure` or `file`.
    verb: &'static str,
    argument: &'static str,
    /// The indented lines, as their first word and the rest.
    additions: Vec<(&'static str, &'static str)>,
}

impl Step {
    fn parse_all(text: &'static str) -> Vec<Self> {
        let mut steps: Vec<Self> = Vec::new();
        for line in text
            .lines()
            .filter(|line| !line.is_empty() && !line.starts_with('#'))
        {
            let (verb, argument) = line.trim_start().split_once(' ').unwrap();
            if line.starts_with(' ') {
                steps.last_mut().unwrap().additions.push((verb, argument));
            } else {
                steps.push(Self {
                    verb,
                    argument,
                    additions: Vec::new(),
                });
            }
        }
        steps
    }

    /// The rest of each indented line that starts with this word.
    fn added(&self, word: &'static str) -> impl Iterator<Item = &'static str> {
        let matching = self
            .additions
            .iter()
            .filter(move |(first, _)| *first == word);
        matching.map(|(_, rest)| *rest)
    }
}

/// What a step printed, without what varies by chance.
#[derive(Debug, PartialEq)]
struct Outcome {
    exit_code: i32,
    reply: String,
}

/// A workspace in which the steps are taken.
struct Tour<'a> {
    world: World,
    server: &'a Server,
    /// The value of each placeholder, such as `<server>`.
    names: BTreeMap<String, String>,
    /// Whether a step that has a command uses it.
    uses_commands: bool,
}

impl<'a> Tour<'a> {
    fn new(server: &'a Server, uses_commands: bool) -> Self {
        let world = World::new();
        world.configure(server, json!({}));
        world.write("work/server.sh", include_str!("server.sh"));
        let top = world.path("home").parent().unwrap().display().to_string();
        let names = [
            ("<top>".into(), top),
            ("<server>".into(), server.origin.clone()),
        ];
        Self {
            world,
            server,
            names: names.into(),
            uses_commands,
        }
    }

    /// Takes a step, and returns its outcome if it is a call.
    fn take(&mut self, step: &Step) -> Option<Outcome> {
        let argument = self.fill_in(step.argument);
        match step.verb {
            "configure" => {
                let changes = serde_json::from_str(&argument).unwrap();
                self.world.configure(self.server, changes);
            }
            "file" => {
                let (path, text) = argument.split_once(' ').unwrap();
                self.world.write(&format!("work/{path}"), text);
                self.names.insert(format!("<{path}>"), text.into());
            }
            _ => return Some(self.call(step, &argument)),
        }
        None
    }

    fn call(&mut self, step: &Step, request: &str) -> Outcome {
        let command = step.added("$").next().filter(|_| self.uses_commands);
        let arguments = match command {
            Some(line) => shlex::split(&self.fill_in(line)).unwrap(),
            None => ["api", "call", "--events", step.verb, request]
                .map(String::from)
                .into(),
        };
        let done = self.run(step, arguments);
        let printed = serde_json::Deserializer::from_str(&done.stdout).into_iter::<Value>();
        let mut events: Vec<_> = printed.map(Result::unwrap).collect();
        let reply = events
            .pop()
            .unwrap_or_else(|| panic!("{}: {}", step.verb, done.stderr));

        if !self.uses_commands {
            assert_call_fits(step.verb, request, &events, &reply);
        }
        for naming in step.added("name") {
            let (name, pointer) = naming.split_once(' ').unwrap();
            let value = reply.pointer(pointer).and_then(Value::as_str);
            let value = value.unwrap_or_else(|| panic!("{} has no {pointer}: {reply}", step.verb));
            self.names.insert(format!("<{name}>"), value.into());
        }
        let reply = reply.to_string().replace(&self.names["<top>"], "<top>");
        Outcome {
            exit_code: done.code,
            reply: VARYING.replace_all(&reply, "_").into(),
        }
    }

    fn run(&self, step: &Step, arguments: Vec<String>) -> Done {
        let options: Vec<_> = step.added("with").flat_map(str::split_whitespace).collect();
        let mut command = self.world.command(&options);
        command.args(arguments);
        command
            .env("HOME", self.world.path("user"))
            .env("TOUR_SECRET", "a-made-up-secret");
        Done::of(command.spawn().unwrap())
    }

    fn fill_in(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for (placeholder, value) in &self.names {
            text = text.replace(placeholder, value);
        }
        text
    }
}

fn assert_call_fits(operation: &str, request: &str, events: &[Value], reply: &Value) {
    let schemas = &SCHEMA["operations"][operation];
    let request = serde_json::from_str(request).unwrap();
    assert_fits(
        &schemas["request"],
        &request,
        &format!("the request of {operation}"),
    );
    assert_fits(
        &schemas["reply"],
        reply,
        &format!("the reply of {operation}"),
    );
    for event in events {
        assert_fits(
            &schemas["event"],
            &event["event"],
            &format!("an event of {operation}"),
        );
    }
}

#[test]
fn operations_reply_as_their_commands_do_and_fit_their_schemas() {
    let steps = Step::parse_all(include_str!("tour.txt"));
    let server = scripted::server();
    let mut by_operation = Tour::new(&server, false);
    let mut by_command = Tour::new(&server, true);

    let mut compared = 0;
    let mut differences = Vec::new();
    for step in &steps {
        let called = by_operation.take(step);
        let commanded = by_command.take(step);
        let Some(command) = step.added("$").next() else {
            continue;
        };
        compared += 1;
        if called != commanded {
            differences.push(format!("{command}\n  {called:?}\n  {commanded:?}"));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    assert!(compared > 100);
}
