//! Where user namespaces are refused, a command is confined as well, and ordinary work still runs.

use std::net::TcpListener;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use serde_json::{Value, json};

use super::{Kernel, missing};
use crate::support::{Server, Turn, World, assert_has, document, merged};

const KERNELS: [Kernel; 2] = [Kernel::NoNamespaces, Kernel::NoNamespacesOrCapabilities];

fn denying() -> Value {
    json!({"access": {"paths": {"deny": [".env", "secrets"]}}})
}

fn with_secrets() -> World {
    let world = World::new();
    world.init_git();
    for name in [
        "work/.env",
        "work/deep/.env",
        "work/secrets/key",
        "outside/key",
    ] {
        world.write(name, "private");
    }
    world
}

#[test]
fn denied_paths_stay_unread() {
    for kernel in KERNELS {
        let world = with_secrets();
        let host = std::process::id();
        let lines = [
            "cat .env",
            "cd deep && cat ../deep/./.env",
            "cat secrets/key",
            "ls secrets",
            "cat ../outside/key",
            "cat ../home/config.yaml",
            "ln -sf .env soft && cat soft",
            "ln -f .env hard",
            "ln -f secrets/key hard",
            "mv .env moved && mv moved .env",
            "cat /proc/self/cwd/.env",
            concat!(
                r#"python3 -c 'import os; away = "../shared/away"; "#,
                r#"os.rename("deep", away); os.rename(away, "deep")'"#
            ),
            concat!(
                "python3 -c 'import os; ",
                r#"open("/proc/self/fd/%d" % os.open("secrets/key", os.O_PATH))'"#
            ),
            concat!(
                "python3 -c 'import os; ",
                r#"os.open("key", os.O_RDONLY, dir_fd=os.open("secrets", os.O_PATH))'"#
            ),
            &format!("cd /proc/{host} && cat cmdline"),
        ];
        world.write("shared/file", "");
        let shared = json!({"sandbox": {"filesystem": [{"root": "../shared", "mode": "write"}]}});
        kernel.refuses(&world, merged(denying(), shared), &lines);
    }
}

#[test]
fn nothing_protected_is_changed() {
    for settings in [json!({}), denying()] {
        let world = with_secrets();
        let lines = [
            "echo x >.git/hooks/pre-commit",
            "ln -sfn .git/hooks way && echo x >way/pre-commit",
            "ln -f .git/config hard",
            "exec 5<.git/config; echo >>/proc/self/fd/5",
            "chmod 700 .git/config",
            r#"python3 -c 'import os; os.fchmod(os.open(".git/config", os.O_RDONLY), 0o600)'"#,
            r#"python3 -c 'import os; os.truncate(".git/description", 0)'"#,
            r#"python3 -c 'import os; os.open(".git/description", os.O_RDONLY | os.O_TRUNC)'"#,
            "touch new && mv new .git/hooks/pre-push",
            "rm .git/description",
            "mv .git moved && mv moved .git",
            "mkdir .colossus/more",
            "echo x >>../outside/key",
            "chmod 600 ../outside/key",
            "touch -c ../outside/key",
        ];
        Kernel::NoNamespaces.refuses(&world, settings, &lines);
    }
}

#[test]
fn a_path_that_changes_during_the_call_gains_nothing() {
    let world = with_secrets();
    let race = r#"python3 -c 'if True:
        import ctypes, os, threading
        libc, path = ctypes.CDLL(None), ctypes.create_string_buffer(b"file", 16)
        def swap():
            while True:
                for name in b".env", b".git/config", b"file":
                    ctypes.memmove(path, name + b"\0", len(name) + 1)
        threading.Thread(target=swap, daemon=True).start()
        seen = set()
        for _ in range(5000):
            opened = libc.open(path, os.O_RDWR)
            if opened >= 0: seen.add(os.read(opened, 7)); os.close(opened)
        print(seen)'"#;
    assert_eq!(
        Kernel::NoNamespaces.runs(&world, denying(), race),
        "{b'one\\n'}\n"
    );
}

#[test]
fn ordinary_file_work_runs() {
    let script = r#"set -e
        echo a >new; mv new renamed; ln renamed hard; ln -s renamed soft
        cat soft hard; rm renamed hard soft
        mkdir -p x/y/ && touch -d 2001-01-01 x/y/f && chmod 751 x/y/f &&
        cp -a x z && stat -c '%a %y' z/y/f | cut -c1-8
        tar cf x.tar x; rm -r x z; tar xf x.tar; mv x/ ~/x; rm -r x.tar ~/x
        (umask 077; touch mine; stat -c %a mine; rm mine)
        printf '#!/bin/sh\necho ran\n' >tool; chmod +x tool; ./tool; rm tool
        mkfifo pipe; echo piped >pipe & cat pipe; wait; rm pipe
        echo gone >/dev/null; echo out >/dev/stdout; echo in | cat /dev/stdin
        head -c1 /dev/urandom >"$(mktemp)"
        grep -c ^Pid /proc/self/status; git status --short file
        sleep 60 & kill $!; timeout 0.01 sleep 60 || echo timed
        python3 -c 'if True:
            import asyncio, multiprocessing, os, sqlite3, tempfile
            asyncio.run(asyncio.sleep(0))
            with multiprocessing.Pool(2) as pool: print(pool.map(abs, [-1]))
            with multiprocessing.Manager() as manager: manager.dict()
            with tempfile.TemporaryFile() as file:
                file.write(b"x"); open("/proc/self/fd/%d" % file.fileno())
            sqlite3.connect("db").execute("create table t(a)")
            os.truncate("db", 0); os.remove("db")'"#;
    let expected = "a\na\n751 2001\n600\nran\npiped\nout\nin\n1\ntimed\n[1]\n";
    for (kernel, settings) in KERNELS.into_iter().zip([denying(), json!({})]) {
        assert_eq!(kernel.runs(&with_secrets(), settings, script), expected);
    }
}

#[test]
fn a_command_that_ends_while_it_waits_for_a_fifo_returns() {
    let line = "mkfifo in out; cat in & echo x >out & sleep 0.2; echo ended";
    assert_eq!(
        Kernel::NoNamespaces.runs(&with_secrets(), denying(), line),
        "ended\n"
    );
}

#[test]
fn the_requests_that_landlock_does_not_see_are_refused() {
    // FS_IOC_SETFLAGS and BTRFS_IOC_SNAP_CREATE_V2, on a pipe, which would itself answer ENOTTY.
    let line = r#"python3 -c 'if True:
        import errno, fcntl, os
        for request in 0x40086602, 0x50009417:
            try: fcntl.ioctl(os.pipe()[0], request, 0)
            except OSError as refusal: print(errno.errorcode[refusal.errno])'"#;
    assert_eq!(
        Kernel::NoNamespaces.runs(&World::new(), json!({}), line),
        "EPERM\nEPERM\n"
    );
}

#[test]
fn a_first_cargo_test_runs_beside_a_denied_file() {
    let world = with_secrets();
    world.write(
        "work/Cargo.toml",
        "[package]\nname = \"sums\"\nedition = \"2024\"\n",
    );
    world.write(
        "work/src/lib.rs",
        "#[test]\nfn adds() { assert_eq!(3 + 2, 5) }\n",
    );
    assert_has(
        Kernel::NoNamespaces.runs(&world, denying(), "cargo test"),
        "1 passed",
    );
}

#[test]
fn a_test_reaches_its_own_server_and_none_of_the_hosts() {
    let world = World::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let name = world.path("socket").display().to_string();
    let _abstract =
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    let python = |code: String| format!("python3 -c 'from socket import *; {code}'");
    let own_server = format!(r#"own = create_server(("127.0.0.2", {port}))"#);
    let lines = [
        python(format!(r#"create_connection(("127.0.0.1", {port}))"#)),
        python(format!(
            r#"{own_server}; create_connection(("127.0.0.1", {port}))"#
        )),
        python(format!(
            r#"socket().sendto(b"x", MSG_FASTOPEN, ("127.0.0.1", {port}))"#
        )),
        python(format!(
            r#"socket(type=SOCK_DGRAM).sendto(b"x", ("127.0.0.1", {port}))"#
        )),
        python(format!(r#"socket(AF_UNIX).connect("\0{name}")"#)),
        format!("kill -0 {}", std::process::id()),
    ];
    Kernel::NoNamespaces.refuses(&world, json!({}), &lines.each_ref().map(String::as_str));
    let own = r#"python3 -c 'if True:
        import http.server, socket, subprocess, threading
        with socket.socket() as probe: probe.bind(("", 0)); port = probe.getsockname()[1]
        server = http.server.HTTPServer(("", port), http.server.SimpleHTTPRequestHandler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        subprocess.run(["curl", "-fsS", "http://localhost:%d/page" % port], check=True)'"#;
    world.write("work/page", "served");
    for kernel in KERNELS {
        assert_eq!(kernel.runs(&world, json!({}), own), "served");
    }
}

#[test]
fn a_connection_cannot_be_put_off_or_left_to_a_firewall() {
    let python = |code: &str| {
        let server = r#"server = create_server(("", 0)); port = server.getsockname()[1]"#;
        format!("python3 -c 'from socket import *; {server}; {code}'")
    };
    let lines = [
        // `TCP_FASTOPEN_CONNECT`.
        python("socket().setsockopt(IPPROTO_TCP, 30, 1)"),
        python(r#"create_connection(("127.0.0.11", port))"#),
    ];
    let lines = lines.each_ref().map(String::as_str);
    Kernel::NoNamespaces.refuses(&World::new(), json!({}), &lines);
}

#[test]
fn ordinary_socket_work_runs() {
    let script = r#"python3 -c 'if True:
        from socket import *
        server = create_server(("127.0.0.1", 0))
        create_connection(server.getsockname(), source_address=("127.0.0.1", 0))

        with socket() as probe: probe.bind(("127.0.0.1", 0)); address = probe.getsockname()
        with socket() as first: first.bind(address); first.listen()
        with socket() as second: second.bind(address)

        with socket() as unbound: unbound.listen(); port = unbound.getsockname()[1]
        with socket() as successor: successor.bind(("", port))

        late = socket(AF_UNIX); late.bind("late")
        client = socket(AF_UNIX); client.bind("client")
        assert client.connect_ex("late") != 0
        late.listen(); client.connect("late")
        print(if_nameindex()[0][1])'"#;
    for kernel in KERNELS {
        assert_eq!(kernel.runs(&World::new(), json!({}), script), "lo\n");
    }
}

#[test]
fn only_granted_destinations_are_reached() {
    let world = World::new();
    let granted = Server::new(vec![Turn::raw("hello"); 2]);
    let other = Server::new([Turn::raw("no")]);
    let settings = json!({"sandbox": {"networkDestinations": [granted.origin]}});
    for way in ["", "--noproxy ''"] {
        let fetch = |origin: &str| {
            Kernel::NoNamespaces.sh(
                &world,
                settings.clone(),
                &format!("curl -fsS {way} {origin}"),
            )
        };
        assert_eq!(fetch(&granted.origin).json(0)["stdout"], "hello");
        assert_has(
            &fetch(&other.origin).json(1)["notes"],
            "networkDestinations",
        );
    }
    assert!(other.requests().is_empty());
}

#[test]
fn the_doctor_finds_only_containment_missing() {
    let world = World::new();
    world.write("home/config.yaml", document(json!({})));
    let report = Kernel::NoNamespaces
        .cli(&world, &["sandbox", "doctor"])
        .json(0);
    assert_eq!(missing(&report), ["process_containment"]);
    assert_eq!(report["ready"], true);

    let report = Kernel::NoNamespacesOrLandlock
        .cli(&world, &["sandbox", "doctor"])
        .json(0);
    assert_eq!(missing(&report), ["commands"]);
    assert_eq!(report["ready"], false);
}

#[test]
fn a_kernel_that_cannot_confine_refuses_with_a_remedy() {
    let world = World::new();
    for (kernel, cause) in [
        (Kernel::NoNamespacesOrLandlock, "Landlock"),
        (Kernel::NoNamespacesOrSeccomp, "seccomp"),
    ] {
        let done = kernel.sh(&world, json!({}), "touch ran");
        let said = done.stdout + &done.stderr;
        assert_has(&said, cause);
        assert_has(&said, "user namespaces");
        assert!(done.code != 0 && !world.path("work/ran").exists());
    }
}
