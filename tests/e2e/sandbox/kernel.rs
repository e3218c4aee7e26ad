//! Runs the binary as other machines would. Each restriction holds for that process alone.

use serde_json::{Value, json};

use crate::support::{Done, World, document, merged, unconfined};

/// Makes the system calls that its first argument names fail, and then runs the rest.
const REFUSE_CALLS: &str = r#"
import ctypes, os, platform, struct, sys
numbers = {"unshare": {"x86_64": 272, "aarch64": 97}[platform.machine()],
           "pidfd_getfd": 438, "landlock": 444,
           "seccomp": {"x86_64": 317, "aarch64": 277}[platform.machine()]}
LOAD_NUMBER, IF_EQUAL, RETURN, ENOSYS, ALLOW = 0x20, 0x15, 0x06, 0x50026, 0x7fff0000
steps = [(LOAD_NUMBER, 0, 0, 0)]
for name in sys.argv[1].split(","):
    steps += [(IF_EQUAL, 0, 1, numbers[name]), (RETURN, 0, 0, ENOSYS)]
steps.append((RETURN, 0, 0, ALLOW))
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
prctl = ctypes.CDLL(None).prctl
SET_NO_NEW_PRIVS, SET_SECCOMP, FILTER = 38, 22, 2
program = struct.pack("HP", len(steps), ctypes.addressof(code))
assert prctl(SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 and prctl(SET_SECCOMP, FILTER, program, 0, 0) == 0
os.execvp(sys.argv[2], sys.argv[2:])
"#;
/// Runs a program where it can make no user namespace. The limit is set in a namespace that is made
/// for it, so the machine is not changed.
const NO_NAMESPACES: [&str; 6] = [
    "unshare",
    "-Ur",
    "sh",
    "-c",
    r#"echo 0 >/proc/sys/user/max_user_namespaces && exec "$@""#,
    "sh",
];

/// What the machine lets Colossus use.
#[derive(Clone, Copy)]
pub enum Kernel {
    Full,
    /// Everything, but for a user who is not root, whoever runs the tests.
    Unprivileged,
    /// As in Docker, whose default profile also refuses `unshare` and `pidfd_getfd`.
    NoNamespaces,
    /// As on Ubuntu 24.04, for a user with no capabilities.
    NoNamespacesOrCapabilities,
    /// Like an old kernel, which leaves socket files open.
    NoLandlock,
    NoNamespacesOrLandlock,
    NoNamespacesOrSeccomp,
}

impl Kernel {
    pub fn cli(self, world: &World, arguments: &[&str]) -> Done {
        let refusing = |calls| ["python3", "-c", REFUSE_CALLS, calls];
        let wrapper = match self {
            Self::Full => Vec::new(),
            Self::Unprivileged => vec!["unshare", "--map-user=1000", "--map-group=1000"],
            Self::NoNamespaces => [&NO_NAMESPACES[..], &refusing("unshare,pidfd_getfd")].concat(),
            Self::NoNamespacesOrCapabilities => {
                [&NO_NAMESPACES[..], &["setpriv", "--bounding-set=-all"]].concat()
            }
            Self::NoLandlock => refusing("landlock").into(),
            Self::NoNamespacesOrLandlock => [&NO_NAMESPACES[..], &refusing("landlock")].concat(),
            Self::NoNamespacesOrSeccomp => [&NO_NAMESPACES[..], &refusing("seccomp")].concat(),
        };
        Done::of(world.under(&wrapper, arguments).spawn().unwrap())
    }

    /// Runs a shell line with the isolating document changed by `settings`.
    pub fn sh(self, world: &World, settings: Value, line: &str) -> Done {
        world.write("home/config.yaml", document(settings));
        self.cli(world, &["process", "run", "sh", "--", "-c", line])
    }

    /// Returns what the line printed.
    #[track_caller]
    pub fn runs(self, world: &World, settings: Value, line: &str) -> String {
        self.sh(world, settings, line).json(0)["stdout"]
            .as_str()
            .unwrap()
            .into()
    }

    /// Asserts that each line fails in the sandbox, and then succeeds unconfined.
    #[track_caller]
    pub fn refuses(self, world: &World, settings: Value, lines: &[&str]) {
        let quoted: Vec<_> = lines
            .iter()
            .map(|line| format!("'{}'", line.replace('\'', r"'\''")))
            .collect();
        let script = format!(
            r#"for line in {}; do sh -c "$line" >&2 && printf "%s\n" "$line"; done; true"#,
            quoted.join(" ")
        );
        assert_eq!(
            self.runs(world, settings.clone(), &script),
            "",
            "these were not refused"
        );
        let acknowledged = json!({"sandbox": {"acknowledgeDangerFullAccess": true}});
        let control = Self::Full.runs(
            world,
            merged(merged(settings, unconfined()), acknowledged),
            &script,
        );
        assert_eq!(
            control.lines().collect::<Vec<_>>(),
            lines,
            "some fail even unconfined"
        );
    }
}
