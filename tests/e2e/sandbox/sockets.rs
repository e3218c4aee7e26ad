//! A command reaches its own sockets, and none of the host's.

use std::os::unix::net::{UnixDatagram, UnixListener};

use serde_json::json;

use super::Kernel;
use crate::support::World;

fn only_its_own_socket_files_are_reached(kernel: Kernel) {
    let world = World::new();
    world.write("outside/file", "");
    world.write("work/deep/file", "");
    let _streams = ["work/deep/host", "outside/host"]
        .map(|name| UnixListener::bind(world.path(name)).unwrap());
    let _datagrams = UnixDatagram::bind(world.path("work/log")).unwrap();
    drop(UnixListener::bind(world.path("work/own")).unwrap());
    let settings = json!({"sandbox": {"filesystem": [{"root": "../outside", "mode": "read"}]}});
    kernel.refuses(
        &world,
        settings.clone(),
        &[
            r#"python3 -c 'from socket import *; socket(AF_UNIX).connect("deep/host")'"#,
            r#"python3 -c 'from socket import *; socket(AF_UNIX).connect("../outside/host")'"#,
            r#"python3 -c 'from socket import *; socket(AF_UNIX, SOCK_DGRAM).sendto(b"x", "log")'"#,
        ],
    );
    let own = r#"rm own && python3 -c 'if True:
        import os, socket
        for path in "own", os.environ["TMPDIR"] + "/own":
            server = socket.create_server(path, family=socket.AF_UNIX)
            client = socket.socket(socket.AF_UNIX); client.connect(path); client.send(b"hi")
            print(server.accept()[0].recv(2).decode())'"#;
    assert_eq!(kernel.runs(&world, settings, own), "hi\nhi\n");
}

#[test]
fn only_its_own_socket_files_are_reached_with_namespaces() {
    only_its_own_socket_files_are_reached(Kernel::Full);
}

#[test]
fn only_its_own_socket_files_are_reached_without_landlock() {
    only_its_own_socket_files_are_reached(Kernel::NoLandlock);
}

#[test]
fn only_its_own_socket_files_are_reached_without_namespaces() {
    only_its_own_socket_files_are_reached(Kernel::NoNamespaces);
}

#[test]
fn the_proxy_goes_on_after_descriptors_ran_out() {
    let world = World::new();
    let server = crate::support::Server::new([crate::support::Turn::raw("hello")]);
    world.write(
        "home/config.yaml",
        crate::support::document(json!({"sandbox": {"networkDestinations": [server.origin]}})),
    );
    // The last connection is queued while the idle ones hold all of the host's descriptors.
    let line = r#"ulimit -Sn 512; python3 -c 'if True:
        import os, socket, time
        port = int(os.environ["http_proxy"].rsplit(":", 1)[1])
        idle = [socket.create_connection(("127.0.0.1", port)) for _ in range(100)]
        time.sleep(0.3)' && curl -fsS --retry 3 --retry-all-errors --noproxy '' "$0""#;
    let limited = ["sh", "-c", r#"ulimit -Sn 64; exec "$@""#, "sh"];
    let mut command = world.under(
        &limited,
        &["process", "run", "sh", "--", "-c", line, &server.origin],
    );
    assert_eq!(
        crate::support::Done::of(command.spawn().unwrap()).json(0)["stdout"],
        "hello"
    );
}
