//! A client that has nothing but the sidecar's two pipes.

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdin, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::support::World;
use crate::support::services::Running;

pub struct Pipes {
    /// `None` once it is closed.
    pub stdin: Option<ChildStdin>,
    stdout: BufReader<ChildStdout>,
    process: Running,
}

impl Pipes {
    /// Starts a sidecar, and sends it nothing.
    pub fn spawn(world: &World) -> Self {
        let mut command = world.command(&["worker", "--stdio"]);
        command.stdin(Stdio::piped()).stderr(Stdio::inherit());
        let mut child = command.spawn().unwrap();
        Self {
            stdin: child.stdin.take(),
            stdout: BufReader::new(child.stdout.take().unwrap()),
            process: Running(child),
        }
    }

    /// Starts a sidecar, and has it open the workspace with these settings.
    pub fn open(world: &World, settings: Value) -> Self {
        let mut pipes = Self::spawn(world);
        pipes.result_of("initialize", settings);
        pipes
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.stdin.as_mut().unwrap().write_all(bytes).unwrap();
    }

    /// Sends a message, and adds its `jsonrpc`.
    pub fn send_message(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.write(format!("{message}\n").as_bytes());
    }

    /// Sends a request whose id is its method.
    pub fn send(&mut self, method: &str, params: Value) {
        self.send_message(json!({"id": method, "method": method, "params": params}));
    }

    /// Cancels the call of this method.
    pub fn cancel(&mut self, method: &str) {
        self.send_message(json!({"method": "$/cancel", "params": {"id": method}}));
    }

    /// Answers one of the sidecar's requests.
    pub fn answer(&mut self, request: &Value, result: Value) {
        self.send_message(json!({"id": request["id"], "result": result}));
    }

    /// Reads the next message.
    pub fn read(&mut self) -> Value {
        let mut line = String::new();
        self.stdout.read_line(&mut line).unwrap();
        assert!(!line.is_empty(), "the sidecar has ended");
        serde_json::from_str(&line).unwrap()
    }

    /// Skips messages up to the first that is wanted, and returns that.
    pub fn read_until(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        std::iter::repeat_with(|| self.read())
            .find(is_wanted)
            .unwrap()
    }

    /// Skips events, and returns the next request or response.
    pub fn after_events(&mut self) -> Value {
        self.read_until(|message| message["method"] != "event")
    }

    /// Makes a call during which the sidecar asks nothing, and returns its response.
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.send(method, params);
        let response = self.after_events();
        assert_eq!(response["id"], method, "{response}");
        response
    }

    /// Makes a call that must succeed, and returns its result.
    pub fn result_of(&mut self, method: &str, params: Value) -> Value {
        let mut response = self.call(method, params);
        assert!(response["error"].is_null(), "{response}");
        response["result"].take()
    }

    pub fn close_stdin(&mut self) {
        self.stdin = None;
    }

    /// Closes both pipes, as a client that dies does, and returns the sidecar's exit code.
    pub fn leave(mut self) -> Option<i32> {
        drop(self.stdin);
        drop(self.stdout);
        self.process.0.wait().unwrap().code()
    }

    /// Waits for the sidecar to end by itself, and returns its exit code.
    pub fn exit_code(mut self) -> Option<i32> {
        self.process.0.wait().unwrap().code()
    }

    /// The most memory that the sidecar has held, in MiB.
    pub fn peak_mib(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.process.0.id()));
        let status = status.unwrap();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        let kib: u64 = peak.unwrap().trim_end_matches("kB").trim().parse().unwrap();
        kib / 1024
    }
}
