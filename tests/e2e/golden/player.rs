//! Takes a transcript's steps with one program, and removes from its replies what varies by chance.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use super::grpc::{Call, Client};
use super::reply::Reply;
use super::scripted;
use super::transcript::{Step, split_word};
use crate::support::services::Running;
use crate::support::{Done, Server, World};

/// The fields whose numbers vary from one run to the next.
const VARYING_NUMBERS: [&str; 3] = ["duration_ms", "elapsed_seconds", "pid"];

/// The text that varies from one run to the next, and what stands for it.
static VARYING_TEXT: LazyLock<[(Regex, &str); 4]> = LazyLock::new(|| {
    [
        ("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "<id>"),
        ("[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:.]+Z", "<time>"),
        ("[0-9a-f]{32,}", "<hash>"),
        ("[0-9.]+ ms", "<duration>"),
    ]
    .map(|(pattern, placeholder)| (Regex::new(pattern).unwrap(), placeholder))
});

pub struct Player {
    program: PathBuf,
    /// The value of each placeholder that steps may use, such as `<server>`.
    names: BTreeMap<String, String>,
    open_call: Option<Call>,
    client: Option<Client>,
    worker: Option<Running>,
    runtime: Runtime,
    server: Server,
    world: World,
}

impl Player {
    pub fn new(program: PathBuf) -> Self {
        let world = World::new();
        let server = scripted::server();
        configure(&world, &server, &program, json!({}));
        let top = world.path("").display().to_string();
        let names = [
            ("<top>".into(), top.trim_end_matches('/').into()),
            ("<server>".into(), server.origin.clone()),
        ];
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        Self {
            program,
            names: names.into(),
            open_call: None,
            client: None,
            worker: None,
            // Its thread answers the worker's pings while a command runs.
            runtime: runtime.worker_threads(1).enable_all().build().unwrap(),
            server,
            world,
        }
    }

    /// Takes a step, and returns its reply if it is of a kind that has one.
    pub fn take(&mut self, step: &Step) -> Option<Reply> {
        let argument = self.fill_in(&step.argument);
        let mut reply = match &*step.verb {
            "$" => self.run_command(&argument),
            "rpc" => self.call(&argument, step),
            "rest" => {
                let call = self.open_call.as_mut().unwrap();
                self.runtime.block_on(call.read(step.until.as_deref()))
            }
            _ => {
                self.prepare(&argument, step);
                return None;
            }
        };
        for name in &step.names {
            let Some(Value::String(value)) = reply.body.pointer(&name.pointer) else {
                panic!("`{argument}` gave no string at {}: {reply}", name.pointer);
            };
            self.names.insert(format!("<{}>", name.name), value.clone());
        }
        self.normalise(&mut reply.body, "", &step.skipped);
        Some(reply)
    }

    fn prepare(&mut self, argument: &str, step: &Step) {
        match &*step.verb {
            "configure" => {
                let changes = serde_json::from_str(argument).unwrap();
                configure(&self.world, &self.server, &self.program, changes);
            }
            "file" => {
                let contents = self.fill_in(&step.contents);
                self.world.write(&format!("work/{argument}"), contents);
            }
            _ => self.start_worker(),
        }
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command
            .current_dir(self.world.path("work"))
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .env("HOME", self.world.path("user"))
            .env("COLOSSUS_HOME", self.world.path("home"))
            .env("COLOSSUS_SIGNING_KEY", hex::encode([1; 32]))
            .env("COLOSSUS_JOURNAL_KEY", hex::encode([2; 32]))
            .env("GOLDEN_SECRET", "a-made-up-secret")
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    fn run_command(&self, line: &str) -> Reply {
        let mut command = self.command();
        let mut arguments = line;
        if let Some((before, file)) = line.rsplit_once(" < ") {
            arguments = before;
            command.stdin(std::fs::File::open(self.world.path("work").join(file)).unwrap());
        }
        command.args(shlex::split(arguments).unwrap());
        let done = Done::of(command.spawn().unwrap());

        // An export is one value on each line.
        let values = serde_json::Deserializer::from_str(&done.stdout).into_iter();
        let body = match values.collect::<Result<Vec<Value>, _>>() {
            Ok(mut values) if values.len() == 1 => values.remove(0),
            Ok(values) => json!({"lines": values}),
            Err(cause) => panic!("`{line}` printed no JSON ({cause}): {}", done.stdout),
        };
        Reply {
            ending: format!("exit {}", done.code),
            body,
        }
    }

    fn start_worker(&mut self) {
        let mut worker = Running(self.command().arg("worker").spawn().unwrap());
        let mut notes = BufReader::new(worker.0.stderr.as_mut().unwrap()).lines();
        assert!(notes.any(|line| line.unwrap().contains("is ready")));
        self.worker = Some(worker);

        // The link gives the socket a path that is short enough for an address.
        let socket = PathBuf::from(self.world.bare("find ../home -name api.sock").trim());
        let folder = self.world.path("work").join(socket.parent().unwrap());
        self.world.link("worker", folder);
        let link = self.world.path("worker");
        let workspace = self.world.path("work");
        self.client = Some(self.runtime.block_on(Client::connect(&link, &workspace)));
    }

    fn call(&mut self, line: &str, step: &Step) -> Reply {
        let (method, request) = split_word(line);
        let client = self.client.as_ref().unwrap();
        let mut call = self.runtime.block_on(client.call(method, request));
        let reply = self.runtime.block_on(call.read(step.until.as_deref()));
        if step.until.is_some() {
            self.open_call = Some(call);
        }
        reply
    }

    fn fill_in(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for (placeholder, value) in &self.names {
            text = text.replace(placeholder, value);
        }
        text
    }

    fn normalise(&self, value: &mut Value, pointer: &str, skipped: &[Regex]) {
        let field = pointer.rsplit('/').next().unwrap_or_default();
        match value {
            _ if skipped.iter().any(|pattern| pattern.is_match(pointer)) => {
                *value = "<skipped>".into();
            }
            Value::Number(_) if VARYING_NUMBERS.contains(&field) => *value = "<number>".into(),
            Value::String(text) => {
                for (placeholder, named) in &self.names {
                    *text = text.replace(named, placeholder);
                }
                for (pattern, placeholder) in &*VARYING_TEXT {
                    *text = pattern.replace_all(text, *placeholder).into_owned();
                }
            }
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.normalise(item, &format!("{pointer}/{index}"), skipped);
                }
            }
            Value::Object(fields) => {
                for (key, field) in fields {
                    self.normalise(field, &format!("{pointer}/{key}"), skipped);
                }
            }
            _ => {}
        }
    }
}

/// Writes the document. It turns off the built-in instructions, a setting that 0.1.0 would refuse.
fn configure(world: &World, server: &Server, program: &std::path::Path, changes: Value) {
    world.configure(server, changes);
    if program != *crate::support::BINARY {
        let mut document: Value = world.read("home/config.yaml").parse().unwrap();
        document.as_object_mut().unwrap().remove("instructions");
        world.write("home/config.yaml", document.to_string());
    }
}
