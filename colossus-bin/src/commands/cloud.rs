//! `colossus cloud`: enrolls the workspace with a control plane, and runs its connector.

use std::io::{self, BufRead, IsTerminal, Read};
use std::time::Duration;

use colossus_sdk::cloud::{CloudRequest, CloudReview, CloudState, CloudStatus};
use colossus_sdk::{ApprovalMode, Error, ErrorKind, Result, Scope};

use super::common::follow::follow_work;
use super::worker::SCOPES;
use crate::args::{Global, one_of};
use crate::output::{Exit, Output, fields, or_blank};
use crate::terminal::{ask, can_ask, note};

/// How long the runs under way get, once the connector has stopped.
const GRACE: Duration = Duration::from_secs(10);
const MAX_INVITATION_BYTES: u64 = 4096;
const REVOKED: &str = "revoked; `colossus runs list --within` has any run that was left waiting";
const FORGOTTEN: &str =
    "forgotten here; the server still lists the agent, until it is revoked there";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run the connector; the first time, enroll with an invitation from stdin
    Connect(Enrolling),
    /// Describe the enrollment and the connector; exits 1 unless that is connected
    Status,
    /// Stop the connector, and cancel no run
    Disconnect {
        /// Also remove the enrollment from this machine, without telling the server
        #[arg(long)]
        forget: bool,
        /// Also have the server end the enrollment, and remove it
        #[arg(long)]
        revoke: bool,
    },
}

#[derive(clap::Args)]
pub struct Enrolling {
    /// The agent's name in the project; the default is the folder's
    #[arg(long)]
    name: Option<String>,
    /// Grant only this scope, and runs:read; may be repeated
    #[arg(long, value_parser = one_of::<Scope>(SCOPES))]
    scope: Vec<Scope>,
    /// Grant only this tool; may be repeated
    #[arg(long, value_name = "EXACT_TOOL_NAME")]
    tool: Vec<String>,
    /// Accept the server and the grant without being asked
    #[arg(long)]
    yes: bool,
}

pub async fn execute(command: Command, global: &Global, output: Output) -> Result<Exit> {
    let cloud = global.builder().read_only().await?.cloud();
    let (status, outcome) = match command {
        Command::Status => {
            let status = cloud.status().await?;
            let exit = output.show(&status, describe)?;
            return Ok(exit.or_failed_unless(status.state == CloudState::Connected));
        }
        Command::Disconnect { revoke: true, .. } => (cloud.revoke().await?, REVOKED),
        Command::Disconnect { forget: true, .. } => (cloud.forget().await?, FORGOTTEN),
        Command::Disconnect { .. } => (cloud.disconnect().await?, "disconnected"),
        Command::Connect(enrolling) => {
            let status = cloud.status().await?;
            drop(cloud);
            enroll_if_needed(&enrolling, &status, global).await?;
            (connect(global, output).await?, "disconnected")
        }
    };
    output.show(&status, |_| outcome.into())
}

async fn enroll_if_needed(
    enrolling: &Enrolling,
    status: &CloudStatus,
    global: &Global,
) -> Result<()> {
    if !matches!(status.state, CloudState::NotEnrolled | CloudState::Ended) {
        let changes_grant = !(enrolling.scope.is_empty() && enrolling.tool.is_empty());
        if changes_grant || enrolling.name.is_some() {
            let cause = "this workspace is enrolled already, and its name and grant are fixed";
            return Err(Error::new(ErrorKind::Conflict, cause)
                .with_remedy("run `colossus cloud disconnect --revoke`, and enroll again"));
        }
        let project = or_blank(status.project.as_ref());
        note(&format!(
            "enrolled in {project}, at {}",
            or_blank(status.server.as_ref())
        ));
        return Ok(());
    }
    if let Some(ending) = &status.problem {
        note(&format!("the earlier enrollment has ended: {ending}"));
    }

    let request = enrolling.request(read_invitation()?);
    let cloud = global.open_for_admin().await?.cloud();
    note(&describe_review(&cloud.review(request.clone()).await?));
    if !enrolling.yes {
        confirm()?;
    }
    let enrolled = cloud.enroll(request).await?;
    note(&format!(
        "enrolled in {}",
        or_blank(enrolled.project.as_ref())
    ));
    Ok(())
}

impl Enrolling {
    fn request(&self, invitation: String) -> CloudRequest {
        let mut request = CloudRequest::new(invitation);
        if let Some(name) = &self.name {
            request = request.name(name);
        }
        if !self.scope.is_empty() {
            request = request.scopes(self.scope.clone());
        }
        if !self.tool.is_empty() {
            request = request.tools(&self.tool);
        }
        request
    }
}

/// Runs the connector in the workspace's worker, or here if there is none. If that worker goes, the
/// connector goes on in the next one, or here.
async fn connect(global: &Global, output: Output) -> Result<CloudStatus> {
    loop {
        let colossus = global.open_for_run(ApprovalMode::Ask).await?;
        match follow_work(|| colossus.cloud().connect(), false, output).await {
            Err(error) if colossus.is_connected() && is_loss_of_worker(&error) => {
                note("the worker has stopped; connecting again");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            outcome => {
                colossus.drain(GRACE).await;
                return outcome;
            }
        }
    }
}

fn is_loss_of_worker(error: &Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::Unreachable | ErrorKind::OutcomeUnknown | ErrorKind::Interrupted
    )
}

/// Asks for the invitation without showing it, or reads the first line of stdin that has text.
fn read_invitation() -> Result<String> {
    let line = if io::stdin().is_terminal() {
        rpassword::prompt_password("Paste the invitation: ")
    } else {
        let mut lines = io::stdin().lock().take(MAX_INVITATION_BYTES).lines();
        let first = lines.find(|line| !line.as_ref().is_ok_and(|line| line.trim().is_empty()));
        first.unwrap_or_else(|| Ok(String::new()))
    };
    line.map_err(|cause| {
        Error::new(ErrorKind::InvalidInput, "cannot read the invitation")
            .with_source(cause)
            .with_remedy("give it as UTF-8 text")
    })
}

fn confirm() -> Result<()> {
    if !can_ask() {
        let cause = "there is no terminal at which to confirm the server and the grant";
        return Err(Error::new(ErrorKind::InvalidInput, cause).with_remedy("pass --yes"));
    }
    match &*ask("Enroll? [y/N] ").to_lowercase() {
        "y" | "yes" => Ok(()),
        _ => Err(Error::new(ErrorKind::Cancelled, "nothing was enrolled")),
    }
}

fn describe_review(review: &CloudReview) -> String {
    let grant = fields([
        ("server", review.server.clone()),
        ("agent", review.name.clone()),
        ("scopes", listed(&review.grant.scopes)),
        ("tools", listed(&review.grant.tools)),
    ]);
    format!("{grant}\n{}", review.consequences.join("\n"))
}

fn describe(status: &CloudStatus) -> String {
    let state = match status.state {
        CloudState::NotEnrolled => return "not enrolled".into(),
        CloudState::Ended => "ended",
        CloudState::Connecting => "connecting",
        CloudState::Connected => "connected",
        _ => "disconnected",
    };
    let grant = status.grant.as_ref();
    fields([
        ("state", state.into()),
        ("problem", or_blank(status.problem.as_ref())),
        ("server", or_blank(status.server.as_ref())),
        ("project", or_blank(status.project.as_ref())),
        ("agent", or_blank(status.name.as_ref())),
        (
            "scopes",
            grant.map(|grant| listed(&grant.scopes)).unwrap_or_default(),
        ),
        (
            "tools",
            grant.map(|grant| listed(&grant.tools)).unwrap_or_default(),
        ),
        ("expires", or_blank(status.expires_at.as_ref())),
    ])
}

fn listed(items: &[impl ToString]) -> String {
    let names: Vec<_> = items.iter().map(ToString::to_string).collect();
    names.join(", ")
}
