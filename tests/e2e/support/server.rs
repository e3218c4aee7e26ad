//! A scripted HTTP server on loopback. As a model it is as strict about history as hosted providers
//! are.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use colossus_sdk::Model;
use serde_json::{Value, json};

use super::strict::objection;
use super::{Format, Turn};

/// An HTTP request that the server received.
#[derive(Clone)]
pub struct Request {
    /// The request line and the headers, in lower case.
    pub head: String,
    /// The same as they were sent.
    pub exact_head: String,
    pub body: Value,
    pub text: String,
}

impl Request {
    /// Returns the path and the query, as they were sent.
    pub fn path(&self) -> &str {
        self.exact_head.split(' ').nth(1).unwrap()
    }

    /// Returns the value of the header with this name in lower case.
    pub fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self
            .exact_head
            .lines()
            .filter_map(|line| line.split_once(": "));
        headers
            .find(|(sent, _)| sent.eq_ignore_ascii_case(name))
            .map(|(_, value)| value)
    }

    /// Returns the provider format that the path names, if this is a request to a model.
    pub fn format(&self) -> Option<Format> {
        let path = self.head.split(' ').nth(1)?;
        let paths = ["/chat/completions", "/responses", "/messages"];
        Format::ALL
            .into_iter()
            .zip(paths)
            .find(|(_, end)| path.ends_with(end))
            .map(|(format, _)| format)
    }
}

type Script = Box<dyn FnMut(&Request) -> Turn + Send>;

struct State {
    script: Script,
    requests: Vec<Request>,
}

/// An HTTP server that answers from a script, and records every request.
pub struct Server {
    pub origin: String,
    state: Arc<Mutex<State>>,
}

impl Server {
    /// Starts a server that gives these responses in order, and then status 400.
    pub fn new(turns: impl IntoIterator<Item = Turn>) -> Self {
        let mut turns: VecDeque<_> = turns.into_iter().collect();
        Self::answering(move |_| {
            turns
                .pop_front()
                .unwrap_or_else(|| Turn::error(400, "the script has ended"))
        })
    }

    /// Starts a server that passes each request to `script`.
    pub fn answering(script: impl FnMut(&Request) -> Turn + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = Arc::new(Mutex::new(State {
            script: Box::new(script),
            requests: Vec::new(),
        }));
        let server = Self {
            origin: format!("http://{}", listener.local_addr().unwrap()),
            state: state.clone(),
        };
        std::thread::spawn(move || {
            for connection in listener.incoming().flatten() {
                let state = state.clone();
                std::thread::spawn(move || serve(connection, &state));
            }
        });
        server
    }

    /// Returns a model that calls this server with Chat Completions.
    pub fn model(&self) -> Model {
        self.speaking(Format::Chat)
    }

    /// Returns a model that calls this server in `format`.
    pub fn speaking(&self, format: Format) -> Model {
        let url = format!("{}/v1", self.origin);
        match format {
            Format::Chat => Model::openai_compatible(url, "scripted"),
            Format::Responses => Model::openai_responses(url, "scripted"),
            Format::Messages => Model::anthropic_messages(url, "scripted"),
        }
    }

    /// Returns the settings that make this server the primary model.
    pub fn document(&self) -> Value {
        json!({
            "providers": {
                "profiles": {
                    "p": {"kind": "open_ai_compatible", "baseUrl": format!("{}/v1", self.origin)},
                },
            },
            "models": {
                "profiles": {"m": {"providerProfile": "p", "model": "scripted"}},
                "roles": {"primary": "m"},
            },
        })
    }

    /// Returns the requests so far, oldest first.
    pub fn requests(&self) -> Vec<Request> {
        self.state.lock().unwrap().requests.clone()
    }

    /// The messages of the newest request.
    pub fn messages(&self) -> Vec<Value> {
        self.requests().pop().unwrap().body["messages"]
            .as_array()
            .unwrap()
            .clone()
    }
}

/// Answers the requests of one connection, until the client closes it.
fn serve(mut connection: TcpStream, state: &Mutex<State>) -> std::io::Result<()> {
    connection.set_nodelay(true)?;
    let mut reader = BufReader::new(connection.try_clone()?);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if reader.read_line(&mut head)? == 0 {
                return Ok(());
            }
        }
        let exact_head = head.clone();
        let head = head.to_lowercase();
        let mut body = vec![
            0;
            head.lines()
                .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok())
                .unwrap_or(0)
        ];
        reader.read_exact(&mut body)?;
        let text = String::from_utf8_lossy(&body).into_owned();
        let request = Request {
            head,
            exact_head,
            body: serde_json::from_str(&text).unwrap_or_else(|_| text.clone().into()),
            text,
        };
        let turn = {
            let mut state = state.lock().unwrap();
            let turn = objection(&request)
                .map_or_else(|| (state.script)(&request), |why| Turn::error(400, why));
            state.requests.push(request);
            turn
        };
        write!(
            connection,
            "HTTP/1.1 {} -\r\n{}transfer-encoding: chunked\r\n\r\n",
            turn.status, turn.headers
        )?;
        for piece in turn.body.chunks(turn.split) {
            connection.write_all(
                &[format!("{:x}\r\n", piece.len()).as_bytes(), piece, b"\r\n"].concat(),
            )?;
        }
        if !turn.hangs {
            connection.write_all(b"0\r\n\r\n")?;
        }
    }
}
