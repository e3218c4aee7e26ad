//! Real services, which `.ci/services` installs and each test starts for itself.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use super::{Done, World, eventually};

/// gnome-keyring on a D-Bus session of its own, which ends when this is dropped.
pub struct Session<'a> {
    world: &'a World,
    pub address: String,
    _shell: Child,
}

impl<'a> Session<'a> {
    /// Starts an unlocked keyring, whose files are in the folder `user`.
    pub fn start(world: &'a World, user: &str) -> Self {
        let script = concat!(
            "printf password | gnome-keyring-daemon --unlock --components=secrets >/dev/null; ",
            r#"echo "$DBUS_SESSION_BUS_ADDRESS"; cat"#,
        );
        std::fs::create_dir_all(world.path(user)).unwrap();
        let mut shell = Command::new("dbus-run-session");
        shell
            .args(["--", "sh", "-ec", script])
            .env("HOME", world.path(user))
            .env("XDG_RUNTIME_DIR", world.path(user))
            .env_remove("XDG_DATA_HOME");
        let mut shell = shell
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut address = String::new();
        BufReader::new(shell.stdout.as_mut().unwrap())
            .read_line(&mut address)
            .unwrap();
        Self {
            world,
            address: address.trim().into(),
            _shell: shell,
        }
    }

    /// Starts `colossus` with this keyring, and writes `input` to it.
    pub fn spawn(&self, arguments: &[&str], input: &str) -> Child {
        let mut child = self
            .world
            .command(arguments)
            .env("DBUS_SESSION_BUS_ADDRESS", &self.address)
            .stdin(Stdio::piped())
            .spawn()
            .unwrap();
        let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
        child
    }

    /// Runs `colossus` with this keyring, to its end.
    pub fn cli(&self, arguments: &[&str]) -> Done {
        Done::of(self.spawn(arguments, ""))
    }
}

/// A server on a free port, until this is dropped.
pub struct Service {
    pub address: String,
    child: Child,
}

impl Service {
    /// Runs a shell line that listens on `$PORT`, and returns once it accepts connections.
    pub fn start(world: &World, line: &str) -> Self {
        let address = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap();
        let mut command = Command::new("sh");
        command
            .args(["-ec", line])
            .env("PORT", address.port().to_string())
            .current_dir(world.path(""));
        let child = command
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let service = Self {
            address: address.to_string(),
            child,
        };
        eventually(|| TcpStream::connect(address).is_ok());
        service
    }

    /// Starts OPA with a policy in Rego.
    pub fn opa(world: &World, policy: &str) -> Self {
        world.write("policy.rego", policy);
        Self::start(
            world,
            "exec opa run --server --skip-version-check --addr 127.0.0.1:$PORT policy.rego",
        )
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// The path of a program of npm's, below a folder that every sandbox reads.
pub fn npm(program: &str) -> String {
    format!(
        "{}/node_modules/.bin/{program}",
        std::env::var("COLOSSUS_TEST_PARTS").expect("source .ci/services first")
    )
}

/// The policy that is published among the examples.
pub const SAMPLE_POLICY: &str = include_str!("../../../examples/policy.rego");

/// A process that is killed when this is dropped.
pub struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
