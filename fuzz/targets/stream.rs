//! Serves the input as a provider's reply. Nothing may panic, every request must be JSON, and the
//! journal must verify afterwards.
//!
//! The first byte chooses the API. The rest is the reply, to a first turn and to a second.
#![no_main]

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{LazyLock, Mutex};

use colossus_fuzz::{block_on, open};
use colossus_sdk::{Model, Tool};
use serde::de::IgnoredAny;
use serde_json::Value;

/// The body with which the server answers every request.
static REPLY: Mutex<Vec<u8>> = Mutex::new(Vec::new());

static SERVER_URL: LazyLock<String> = LazyLock::new(start_server);

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [api, reply @ ..] = input else { return };
    *REPLY.lock().unwrap() = reply.into();

    let model = match api % 3 {
        0 => Model::openai_compatible(&*SERVER_URL, "m"),
        1 => Model::openai_responses(&*SERVER_URL, "m"),
        _ => Model::anthropic_messages(&*SERVER_URL, "m"),
    };
    let tool = Tool::read("f", "", async |arguments: Value, _cx| Ok(arguments));
    let builder = open().model(model.max_retries(0)).tool(tool).max_turns(2);
    let colossus = block_on(builder).unwrap();

    let _ = block_on(colossus.run("go"));
    assert!(block_on(colossus.audit().verify()).unwrap().ok);
});

/// Starts an HTTP server on a thread of its own, and returns its base URL.
fn start_server() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for connection in listener.incoming().flatten() {
            // The client may hang up before it has read all of a bad reply.
            let _ = answer(&connection);
        }
    });
    url
}

fn answer(mut connection: &TcpStream) -> io::Result<()> {
    let request = read_body(connection)?;
    let is_json = serde_json::from_slice::<IgnoredAny>(&request).is_ok();
    assert!(request.is_empty() || is_json, "the request is not JSON");

    let reply = REPLY.lock().unwrap().clone();
    let length = reply.len();
    let head = format!("HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n");
    connection.write_all(&[head.into_bytes(), reply].concat())
}

/// Reads one HTTP request, and returns its body.
fn read_body(connection: &TcpStream) -> io::Result<Vec<u8>> {
    let mut reader = BufReader::new(connection);
    let mut head = String::new();
    // An empty line ends the head.
    while reader.read_line(&mut head)? > "\r\n".len() {}

    let length = head
        .lines()
        .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok())
        .unwrap_or(0);
    let mut body = vec![0; length];
    reader.read_exact(&mut body)?;
    Ok(body)
}
