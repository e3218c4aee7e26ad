//! Serves one editor: reads its messages, keeps its sessions, and ends when it does.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use colossus_core::contracts::{Error, ErrorKind, SessionId};
use futures_util::future::join_all;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::editor::Editor;
use super::requests::{InSession, ListSessions, OpenSession, Prompt};
use super::session::Session;
use crate::api::open::Open;
use crate::api::underway::Underway;
use crate::call::row::parse_request;
use crate::operations::lines::{Line, read_lines, write_lines};
use crate::operations::rpc::{Code, Failure, Incoming, response};

const PROTOCOL_VERSION: u32 = 1;
const MAX_SESSIONS: usize = 64;
const MAX_PROMPTS: usize = 256;
const PAGE_SIZE: usize = 100;
/// How long the last messages may take to be written.
const GRACE: Duration = Duration::from_secs(2);

/// Serves the Agent Client Protocol, until `input` ends or the work is stopped. `colossus acp` is
/// this function on its standard streams.
///
/// `open` makes the builder for the folder that the editor names. `folder` stands in where the
/// editor names none.
pub fn serve_acp(
    open: impl Fn(&Path) -> Open + Send + Sync + 'static,
    folder: PathBuf,
    input: impl Read + Send + 'static,
    output: impl Write + Send + 'static,
) -> Underway<()> {
    Underway::spawn(async move |follower| {
        let no_thread = |cause| {
            Error::new(ErrorKind::Config, "the server cannot start a thread").with_source(cause)
        };
        let mut lines = read_lines(input).map_err(no_thread)?;
        let (output, all_written) = write_lines(output).map_err(no_thread)?;
        let editor = Editor::new(output);
        let mut server = Server {
            open: Box::new(open),
            folder,
            editor: editor.clone(),
            sessions: HashMap::new(),
            tasks: JoinSet::new(),
        };
        let reading = async {
            while let Some(line) = lines.recv().await {
                server.handle(line).await;
            }
        };
        tokio::select! {
            () = reading => {}
            () = editor.gone() => {}
            () = follower.halt.stopped() => {}
        }
        drop(editor);
        server.finish().await;
        let _ = timeout(GRACE, all_written).await;
        Ok(())
    })
}

struct Server {
    open: Box<dyn Fn(&Path) -> Open + Send + Sync>,
    folder: PathBuf,
    editor: Editor,
    sessions: HashMap<SessionId, Arc<Session>>,
    /// A task for each prompt that is under way.
    tasks: JoinSet<()>,
}

/// How a call is answered.
enum Reply {
    Now(Value),
    /// With a session that has been opened. Its commands follow the answer.
    Opened(Arc<Session>),
    /// By a task, once that has ended.
    Later,
}

impl Server {
    /// Interrupts the runs so that they can be resumed, and stops the background commands.
    async fn finish(mut self) {
        join_all(
            self.sessions
                .values()
                .map(|session| session.colossus.clone().shutdown()),
        )
        .await;
        self.tasks.shutdown().await;
    }

    async fn handle(&mut self, line: Line) {
        match line.parse() {
            Some(Incoming::Invalid { id, failure }) => {
                self.editor.send(response(&id, Err(failure))).await
            }
            Some(Incoming::Answer {
                id: Some(number),
                answer,
            }) => self.editor.receive(number, answer),
            Some(Incoming::Call {
                id: Some(id),
                method,
                params,
            }) => self.answer(id, &method, params).await,
            // A notification gets no answer, even if it is wrong.
            Some(Incoming::Call {
                id: None,
                method,
                params,
            }) if method == "session/cancel" => {
                self.session(&params)
                    .iter()
                    .for_each(|session| session.cancel());
            }
            _ => {}
        }
    }

    async fn answer(&mut self, id: Value, method: &str, params: Value) {
        match self.call(&id, method, params).await {
            Ok(Reply::Now(result)) => self.editor.send(response(&id, Ok(result))).await,
            Ok(Reply::Opened(session)) => {
                self.editor
                    .send(response(&id, Ok(json!({"sessionId": session.id}))))
                    .await;
                session.announce_commands().await;
            }
            Ok(Reply::Later) => {}
            Err(failure) => self.editor.send(response(&id, Err(failure))).await,
        }
    }

    async fn call(&mut self, id: &Value, method: &str, params: Value) -> Result<Reply, Failure> {
        match method {
            "initialize" => Ok(Reply::Now(capabilities())),
            "session/new" => self
                .open_session(parse(&params)?, None)
                .await
                .map(Reply::Opened),
            "session/load" => {
                let InSession { session_id } = parse(&params)?;
                let session = match self.sessions.get(&session_id) {
                    Some(session) => session.clone(),
                    None => self.open_session(parse(&params)?, Some(session_id)).await?,
                };
                session.replay().await.map_err(failed)?;
                Ok(Reply::Opened(session))
            }
            "session/list" => self
                .list_sessions(parse(&params)?)
                .await
                .map(Reply::Now)
                .map_err(failed),
            "session/prompt" => {
                self.start_prompt(id.clone(), self.session(&params)?, parse(&params)?)
            }
            "session/close" => {
                let session = self.session(&params)?;
                self.sessions.remove(&session.id);
                session.cancel();
                session.colossus.clone().shutdown().await;
                Ok(Reply::Now(json!({})))
            }
            _ => Err(Code::MethodNotFound.because(
                "there is no such method",
                "use those that `initialize` offers",
            )),
        }
    }

    fn session(&self, params: &Value) -> Result<Arc<Session>, Failure> {
        let InSession { session_id } = parse(params)?;
        let not_open = || Code::InvalidParams.because("the session is not open", "load it first");
        self.sessions.get(&session_id).cloned().ok_or_else(not_open)
    }

    async fn open_session(
        &mut self,
        request: OpenSession,
        id: Option<SessionId>,
    ) -> Result<Arc<Session>, Failure> {
        if !request.cwd.is_absolute() {
            return Err(
                Code::InvalidParams.because("cwd is a relative path", "give an absolute one")
            );
        }
        if self.sessions.len() >= MAX_SESSIONS {
            return Err(Code::InvalidRequest
                .because(format!("{MAX_SESSIONS} sessions are open"), "close one"));
        }
        let open = (self.open)(&request.cwd);
        let session = Arc::new(
            Session::open(open, request, id, self.editor.clone())
                .await
                .map_err(failed)?,
        );
        self.sessions.insert(session.id, session.clone());
        Ok(session)
    }

    async fn list_sessions(&self, request: ListSessions) -> Result<Value, Error> {
        let folder = request.cwd.as_ref().unwrap_or(&self.folder);
        let colossus = (self.open)(folder).read_only().await?;
        let mut list = colossus.sessions().list().limit(PAGE_SIZE);
        if let Some(last) = request.cursor {
            list = list.before(last);
        }
        let page = list.await?;
        let next_cursor = page
            .last()
            .filter(|_| page.len() == PAGE_SIZE)
            .map(|session| session.id);
        // Editors open a session before there is a prompt, and many never get one.
        let used = page
            .iter()
            .filter(|session| session.made_for.is_none() && session.last_run_id.is_some());
        let sessions = used.map(|session| json!({"sessionId": session.id, "cwd": folder.to_string_lossy(), "title": session.title, "updatedAt": session.updated_at}));
        Ok(json!({"sessions": sessions.collect::<Vec<_>>(), "nextCursor": next_cursor}))
    }

    fn start_prompt(
        &mut self,
        id: Value,
        session: Arc<Session>,
        prompt: Prompt,
    ) -> Result<Reply, Failure> {
        while self.tasks.try_join_next().is_some() {}
        if self.tasks.len() >= MAX_PROMPTS {
            return Err(Code::InvalidRequest.because(
                format!("{MAX_PROMPTS} prompts are under way"),
                "wait for one to end",
            ));
        }
        let editor = self.editor.clone();
        let halt = session.halt();
        self.tasks.spawn(async move {
            let ended = session.prompt(prompt, halt).await;
            let outcome = ended
                .map(|reason| json!({"stopReason": reason}))
                .map_err(failed);
            editor.send(response(&id, outcome)).await;
        });
        Ok(Reply::Later)
    }
}

fn capabilities() -> Value {
    json!({
        "protocolVersion": PROTOCOL_VERSION,
        "agentInfo": {"name": "colossus", "version": env!("CARGO_PKG_VERSION")},
        "authMethods": [],
        "agentCapabilities": {
            "loadSession": true,
            "promptCapabilities": {"image": true, "embeddedContext": true},
            "sessionCapabilities": {"list": {}, "close": {}},
        },
    })
}

fn parse<R: DeserializeOwned>(params: &Value) -> Result<R, Failure> {
    parse_request(params.clone()).map_err(|error| Code::InvalidParams.with(error))
}

/// The sidecar's code for a failure means "sign in" in this protocol.
fn failed(error: Error) -> Failure {
    Code::InternalError.with(error)
}
