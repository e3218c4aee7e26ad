//! A command that is spoken to over its stdin and stdout.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use colossus_core::gateway::Redactor;
#[cfg(target_os = "linux")]
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use tokio::io::{AsyncRead, AsyncWrite};

use super::{CommandOutput, Runner};
use crate::{Error, ErrorKind, Result};

const SHOWN_STDERR_BYTES: usize = 2000;

pub(crate) struct Program {
    pub argv: Vec<String>,
    pub cwd: Option<PathBuf>,
    pub env: BTreeMap<String, String>,
    /// Beyond what any command sees, each with whether it may be written.
    pub paths: Vec<(PathBuf, bool)>,
}

/// Dropping it ends the whole tree.
pub(crate) struct Process {
    stop: Arc<AtomicBool>,
    outcome: Shared<BoxFuture<'static, Result<CommandOutput>>>,
}

impl Runner {
    #[cfg(unix)]
    pub fn serve(
        self: &Arc<Self>,
        Program { argv, cwd, env, paths }: Program,
        redactor: Arc<Redactor>,
    ) -> Result<(Process, impl AsyncRead + AsyncWrite + use<>)> {
        use super::{Job, Observer, Serving, cannot_start};
        if self.settings.backend() == crate::config::Backend::Oci {
            return Err(Error::new(ErrorKind::Config, "the oci back end cannot run a stdio server")
                .with_remedy("use the native back end, or reach the server over HTTP"));
        }
        let (ours, theirs) = std::os::unix::net::UnixStream::pair().map_err(cannot_start)?;
        let ours =
            ours.set_nonblocking(true).and_then(|()| tokio::net::UnixStream::from_std(ours)).map_err(cannot_start)?;
        let stop = Arc::new(AtomicBool::new(false));
        let serves = Some(Serving { socket: Arc::new(theirs.into()), stop: stop.clone(), paths });
        let job = Job {
            argv,
            cwd: cwd.unwrap_or_else(|| self.boundary.workspace.clone()),
            env,
            timeout: Duration::MAX,
            inspects: false,
            serves,
        };
        let outcome = self.ready(job, Observer { redactor, call: None }).boxed().shared();
        // The first poll lets it start.
        outcome.clone().now_or_never().transpose()?;
        Ok((Process { stop, outcome }, ours))
    }

    #[cfg(not(unix))]
    pub fn serve(
        self: &Arc<Self>,
        _: Program,
        _: Arc<Redactor>,
    ) -> Result<(Process, impl AsyncRead + AsyncWrite + use<>)> {
        Err::<(_, tokio::io::Empty), _>(Error::new(ErrorKind::Config, "a stdio server can be run only on Linux"))
    }
}

impl Process {
    /// Ends it, unless it is ending by itself, and says what it left for a person to go by.
    pub async fn last_words(&self) -> String {
        if tokio::time::timeout(Duration::from_millis(200), self.outcome.clone()).await.is_err() {
            self.stop.store(true, Ordering::Relaxed);
        }
        let CommandOutput { exit_code, stopped, notes, stderr, .. } = match self.outcome.clone().await {
            Ok(output) => output,
            Err(error) => return format!("; {error}"),
        };
        let tail = stderr[stderr.ceil_char_boundary(stderr.len().saturating_sub(SHOWN_STDERR_BYTES))..].trim();
        let said = [
            exit_code.map(|code| format!("it exited with {code}")),
            (!tail.is_empty()).then(|| format!("its stderr ends: {tail}")),
        ];
        let notes = notes.into_iter().filter(|_| stopped != Some(super::StopReason::Cancelled));
        said.into_iter().flatten().chain(notes).map(|part| format!("; {part}")).collect()
    }
}
