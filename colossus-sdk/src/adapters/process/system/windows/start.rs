//! Finds a command's program, and starts it.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io;
use std::os::windows::io::OwnedHandle;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use colossus_core::contracts::Result;
use colossus_core::domain::lock;
use tokio::runtime::Handle;

use super::confine::confine;
use super::tree::Tree;
use crate::adapters::process::bounds::Bounds;
use crate::adapters::process::job::{Job, cannot_start};
use crate::adapters::process::layout::{Layout, Plan};
use crate::adapters::process::supervise::Started;
use crate::adapters::process::system::command_line;
use crate::adapters::process::variables::{self, Surroundings, Variables};
use crate::config::Backend;
use crate::platform::{is_elsewhere, system_programs};
use crate::sys::windows::job::JobObject;
use crate::sys::windows::spawn::{Container, Launch};
use crate::sys::windows::token::{AppContainer, Token};

/// Every AppContainer may read Windows's own folders, and those of installed programs.
pub(in crate::adapters::process) const SYSTEM_FOLDERS: &[&str] = &[];

/// Only an administrator could let an AppContainer reach a proxy on loopback.
const NO_NETWORK: &str = "on Windows the sandbox gives commands no network, whatever is granted";

#[derive(Default)]
pub(in crate::adapters::process) struct System {
    /// One for each private home. The processes of a container can reach each other.
    containers: Mutex<HashMap<PathBuf, AppContainer>>,
}

impl System {
    pub fn start(
        &self,
        bounds: &Bounds,
        job: &Job,
        layout: Option<&Layout>,
        _: &Handle,
    ) -> Result<Started> {
        let Some(layout) = layout else {
            let variables = variables::of_job(bounds, job);
            let tree = Token::own().and_then(|token| start(job, &variables, &token, None));
            return Ok(Started::alone(tree.map_err(cannot_start)?));
        };

        let tree = self
            .start_confined(bounds, job, layout)
            .map_err(cannot_start)?;
        let has_destinations = !job.is_inspection() && !bounds.destinations.is_closed();
        Ok(Started {
            tree: Box::new(tree),
            finish: Box::new(move |output| {
                if has_destinations && output.exit_code != Some(0) {
                    output.notes.push(NO_NETWORK.into());
                }
            }),
        })
    }

    /// An AppContainer cannot open the host's named pipes.
    pub fn mask_sockets(&self, _: &mut Plan, _: Backend) {}

    pub fn remedy(&self) -> Option<String> {
        None
    }

    fn start_confined(&self, bounds: &Bounds, job: &Job, layout: &Layout) -> io::Result<Tree> {
        let sid = self.container_sid(&layout.scratch.home)?;
        let confinement = confine(layout)?;
        let mut variables = variables::of_job(bounds, job);
        let surroundings = Surroundings {
            home: &layout.scratch.home,
            temporary: &layout.scratch.temporary,
            proxy_port: None,
            pnpm_store: None,
        };
        surroundings.apply(&mut variables, bounds, job);
        let container = Container {
            sid: &sid,
            capabilities: &confinement.capabilities,
        };
        start(job, &variables, &confinement.token, Some(container))
    }

    fn container_sid(&self, home: &Path) -> io::Result<String> {
        let mut containers = lock(&self.containers);
        if !containers.contains_key(home) {
            let random = getrandom::u64().map_err(|cause| io::Error::other(cause.to_string()))?;
            containers.insert(
                home.into(),
                AppContainer::create(&format!("colossus.{random:016x}"))?,
            );
        }
        Ok(containers[home].sid.clone())
    }
}

fn start(
    job: &Job,
    variables: &Variables,
    token: &Token,
    container: Option<Container<'_>>,
) -> io::Result<Tree> {
    let (program, line) = program_and_line(job, variables)?;
    let (stdout_reader, stdout_writer) = io::pipe()?;
    let (stderr_reader, stderr_writer) = io::pipe()?;
    let streams = job.server().map(|server| &*server.streams);
    let stdin = job.open_stdin()?;
    let stdout: OwnedHandle = match streams {
        Some([_, stdout]) => stdout.try_clone()?.into(),
        None => stdout_writer.into(),
    };

    let job_object = JobObject::new()?;
    let launch = Launch {
        program: &program,
        command_line: line.as_ref(),
        folder: &job.cwd,
        variables,
        streams: [stdin.into(), stdout, stderr_writer.into()],
        job: &job_object,
        token,
        container,
    };
    let process = launch.start()?;
    Tree::new(job_object, process, stdout_reader, stderr_reader)
}

/// Looks a program up on the command's own `PATH`. Windows would look in the host's, and first in
/// the current folder.
fn program_and_line(job: &Job, variables: &Variables) -> io::Result<(PathBuf, String)> {
    let (name, arguments) = job.argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    // The search is the host's, which no sandbox keeps off the network.
    let own_path = job
        .env
        .iter()
        .filter(|(name, _)| name.eq_ignore_ascii_case("PATH"));
    let mut chosen = own_path
        .flat_map(|(_, path)| std::env::split_paths(path))
        .chain([name.into()]);
    if let Some(remote) = chosen.find(|path| is_elsewhere(path, &job.cwd)) {
        return Err(io::Error::other(format!(
            "{} is on another machine",
            remote.display()
        )));
    }
    let found = which::which_in(name, variables.get(OsStr::new("PATH")), &job.cwd);
    let program = found.map_err(|_| io::Error::other(format!("{name} is not on the PATH")))?;
    // This drops a last dot or space, which would hide the extension.
    let program = std::path::absolute(program)?;
    let text = program.to_string_lossy().into_owned();
    let extension = program.extension().unwrap_or_default();
    if extension.eq_ignore_ascii_case("cmd") || extension.eq_ignore_ascii_case("bat") {
        let line = command_line::for_batch_file(&text, arguments)?;
        return Ok((system_programs().join("cmd.exe"), line));
    }
    Ok((program, command_line::for_program(&text, arguments)))
}
