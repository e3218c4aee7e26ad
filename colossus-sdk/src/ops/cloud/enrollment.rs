//! An invitation, the grant that the owner adds to it, and the enrollment that they lead to.

use std::time::{Duration, SystemTime};

use colossus_core::contracts::{Caller, DELEGATE_TOOL, Error, ErrorKind, Result, Scope, Timestamp};
use colossus_core::domain::Verdict;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::nearest;
use crate::call::Local;
use crate::config::Backend;

const SCHEME: &str = "colossus-cloud://";
const MODEL_ROLE: &str = "primary";
const SCOPES: [Scope; 5] = [
    Scope::RunsRead,
    Scope::RunsExecute,
    Scope::RunsControl,
    Scope::PromptsRespond,
    Scope::ApprovalsRespond,
];
/// These tools reach what is the owner's beyond the workspace, also what is added later. So they
/// are granted only by name.
const PRIVATE_TOOL_PREFIXES: [&str; 3] = ["mcp.", "mcp_", "knowledge."];
/// How long before its end a certificate is renewed.
const RENEWAL_MARGIN: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// An invitation, with what the workspace's owner grants its sender.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CloudRequest {
    /// The text that a project's administrator has made.
    invitation: String,
    /// The agent's name in the project. The default is the name of the workspace's folder.
    name: Option<String>,
    /// The default is all but `audit:read`. The connector always has `runs:read`.
    scopes: Option<Vec<Scope>>,
    /// The default is all that the workspace offers now, except those of MCP servers and of knowledge.
    tools: Option<Vec<String>>,
}

/// The most that a control plane can do in a workspace. The workspace's own rules hold too.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct CloudGrant {
    /// The parts of the API that it can use.
    pub scopes: Vec<Scope>,
    /// The tools that its runs can call.
    pub tools: Vec<String>,
    /// Whether it may work here without a sandbox. That is so only if there was none at enrollment.
    pub is_unconfined: bool,
}

/// What the owner should confirm before an enrollment.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct CloudReview {
    /// The host and the port that the connector would dial.
    pub server: String,
    /// The agent's name in the project.
    pub name: String,
    /// What that server could do.
    pub grant: CloudGrant,
    /// What that means in this workspace, in a sentence each.
    pub consequences: Vec<String>,
}

/// Where a control plane is, and how it is recognized.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct ServerPin {
    pub address: String,
    pub certificate_sha256: String,
}

pub(super) struct Invitation {
    pub server: ServerPin,
    pub secret: String,
}

/// What a connector keeps on disk.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Enrollment {
    pub server: ServerPin,
    pub agent_id: String,
    /// It is made here, so that no server can choose to be the caller of an earlier enrollment.
    pub caller_id: String,
    pub project: String,
    pub name: String,
    pub grant: CloudGrant,
    /// Both are PEM.
    pub key: String,
    pub certificate: String,
    pub expires_at: Timestamp,
    /// Why it no longer works.
    pub ending: Option<String>,
}

impl CloudRequest {
    /// Starts a request with the default name and grant.
    pub fn new(invitation: impl Into<String>) -> Self {
        Self {
            invitation: invitation.into(),
            name: None,
            scopes: None,
            tools: None,
        }
    }

    /// Sets the agent's name in the project.
    #[must_use]
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Grants only these scopes, and `RunsRead`.
    #[must_use]
    pub fn scopes(mut self, scopes: impl IntoIterator<Item = Scope>) -> Self {
        self.scopes = Some(scopes.into_iter().collect());
        self
    }

    /// Grants only these tools, by their exact names.
    #[must_use]
    pub fn tools(mut self, tools: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.tools = Some(tools.into_iter().map(Into::into).collect());
        self
    }

    pub(super) fn invitation(&self) -> Result<Invitation> {
        Invitation::parse(&self.invitation).ok_or_else(|| {
            Error::new(ErrorKind::InvalidInput, "that is no invitation")
                .with_remedy(format!("paste the whole line, which starts with {SCHEME}"))
        })
    }

    /// Checks the request against a workspace, and fills in its defaults.
    pub(super) fn review(&self, local: &Local) -> Result<CloudReview> {
        let server = self.invitation()?.server.address;
        let mut offered = local.effective().tools;
        offered.retain(|tool| tool.visible && tool.spec.name != DELEGATE_TOOL);
        let names: Vec<_> = offered.iter().map(|tool| &*tool.spec.name).collect();
        let grant = CloudGrant {
            scopes: self.granted_scopes()?,
            tools: self.granted_tools(&names)?,
            is_unconfined: is_unconfined(local),
        };

        offered.retain(|tool| {
            let acts = !tool.spec.class.is_repeatable();
            acts && tool.decision == Verdict::Allow && grant.tools.contains(&tool.spec.name)
        });
        let unasked: Vec<_> = offered.iter().map(|tool| &*tool.spec.name).collect();
        let folder = local.setup.workspace.file_name().unwrap_or_default();
        Ok(CloudReview {
            server,
            name: self
                .name
                .clone()
                .unwrap_or_else(|| folder.to_string_lossy().into()),
            consequences: grant.consequences(local, &unasked),
            grant,
        })
    }

    fn granted_scopes(&self) -> Result<Vec<Scope>> {
        let asked = self.scopes.as_deref().unwrap_or(&SCOPES);
        if asked.iter().any(|scope| !SCOPES.contains(scope)) {
            return Err(
                Error::new(ErrorKind::InvalidInput, "the cloud cannot read the audit")
                    .with_remedy("leave that scope out"),
            );
        }
        let is_granted = |scope: &Scope| *scope == Scope::RunsRead || asked.contains(scope);
        Ok(SCOPES.into_iter().filter(is_granted).collect())
    }

    fn granted_tools(&self, offered: &[&str]) -> Result<Vec<String>> {
        let Some(asked) = &self.tools else {
            let is_private = |name: &str| {
                PRIVATE_TOOL_PREFIXES
                    .iter()
                    .any(|prefix| name.starts_with(prefix))
            };
            let usual = offered.iter().filter(|name| !is_private(name));
            return Ok(usual.map(ToString::to_string).collect());
        };
        if let Some(unknown) = asked.iter().find(|name| !offered.contains(&name.as_str())) {
            let cause = format!("{unknown:?} is no tool that the cloud can be granted here");
            let best = nearest(unknown, offered).unwrap_or_default();
            return Err(Error::new(ErrorKind::InvalidInput, cause)
                .with_remedy(format!("did you mean `{best}`?")));
        }
        Ok(asked.clone())
    }
}

impl CloudGrant {
    /// `unasked` are its tools that act, and that the workspace's rules allow with no approval.
    fn consequences(&self, local: &Local, unasked: &[&str]) -> Vec<String> {
        let mut sentences = vec![
            "The server gets all that its own runs read and say. Your model's bill pays for them."
                .to_owned(),
        ];
        if self.scopes.contains(&Scope::ApprovalsRespond) {
            sentences.push("It can approve its own runs' edits and commands, without you.".into());
        }
        if !unasked.is_empty() {
            sentences.push(format!(
                "Your rules need no approval for {}.",
                unasked.join(", ")
            ));
        }
        if !local.agent.runtime.gateway.command_rules.list().is_empty() {
            sentences.push("Your standing rules allow their commands for it too.".into());
        }
        if self.is_unconfined {
            sentences.push("There is no sandbox, so its tools can reach all that you can.".into());
        }
        sentences
    }

    /// Fails if the workspace has lost the sandbox that it had when this was granted.
    pub(super) fn check_sandbox(&self, local: &Local) -> Result<()> {
        if self.is_unconfined || !is_unconfined(local) {
            return Ok(());
        }
        let cause = "the cloud was granted this workspace with a sandbox, and it has none now";
        Err(Error::new(ErrorKind::Denied, cause)
            .with_remedy("turn the sandbox on, or enroll again"))
    }
}

fn is_unconfined(local: &Local) -> bool {
    matches!(
        local.setup.config.0.sandbox.backend(),
        Backend::DangerFullAccess | Backend::External
    )
}

impl std::fmt::Debug for CloudRequest {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("CloudRequest")
            .field("scopes", &self.scopes)
            .field("tools", &self.tools)
            .finish_non_exhaustive()
    }
}

impl Invitation {
    /// Reads `colossus-cloud://HOST:PORT/CERTIFICATE_SHA256/SECRET`.
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim_start_matches('\u{feff}').trim();
        let parts: Vec<_> = text.strip_prefix(SCHEME)?.split('/').collect();
        let [address, certificate_sha256, secret] = parts[..] else {
            return None;
        };
        let is_hex = |part: &str| part.len() == 64 && hex::decode(part).is_ok();
        let (host, port) = address.rsplit_once(':')?;
        let is_address = url::Host::parse(host).is_ok() && host.is_ascii();
        if !(is_address
            && port.parse::<u16>().is_ok()
            && is_hex(certificate_sha256)
            && is_hex(secret))
        {
            return None;
        }
        Some(Self {
            server: ServerPin {
                address: address.into(),
                certificate_sha256: certificate_sha256.to_lowercase(),
            },
            secret: secret.into(),
        })
    }
}

impl Enrollment {
    /// The caller that has all of the cloud's sessions, and no others.
    pub fn caller(&self) -> Caller {
        Caller::app(&format!("cloud.{}", self.caller_id))
            .scopes(self.grant.scopes.clone())
            .roles([MODEL_ROLE])
            .tools(self.grant.tools.clone())
    }

    /// How long its certificate still works.
    pub fn time_left(&self) -> Duration {
        let end = SystemTime::from(self.expires_at);
        end.duration_since(SystemTime::now()).unwrap_or_default()
    }

    pub fn is_due_for_renewal(&self) -> bool {
        self.time_left() <= RENEWAL_MARGIN
    }

    /// Why it no longer works, if it does not.
    pub fn ending(&self) -> Option<String> {
        let expiry = || "the agent's certificate has expired".into();
        self.ending
            .clone()
            .or_else(|| self.time_left().is_zero().then(expiry))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_invitation_is_read_as_it_is_pasted_and_only_whole() {
        let hex = "ab".repeat(32);
        let whole = format!("{SCHEME}[::1]:8443/{hex}/{hex}");
        for pasted in [whole.clone(), format!("\u{feff} {whole}\r\n\r\n")] {
            assert_eq!(
                Invitation::parse(&pasted).unwrap().server.address,
                "[::1]:8443"
            );
        }
        let cut = (0..whole.len()).map(|length| whole[..length].to_owned());
        let misleading = ["a.example@b.example:1", "a\u{1b}[2K:1", "b.example"];
        let misleading = misleading.map(|address| format!("{SCHEME}{address}/{hex}/{hex}"));
        for text in cut.chain(misleading) {
            assert!(Invitation::parse(&text).is_none(), "{text}");
        }
    }
}
