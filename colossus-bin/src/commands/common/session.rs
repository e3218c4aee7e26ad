//! The options that choose a session.

use colossus_sdk::{Colossus, Error, ErrorKind, Result, SessionId};

/// The options by which a prompt continues a session instead of starting one.
#[derive(clap::Args, Default)]
pub struct SessionToContinue {
    /// Continue this session
    #[arg(long, value_name = "ID")]
    session: Option<SessionId>,
    /// Continue the latest session
    #[arg(long, conflicts_with = "session")]
    resume: bool,
}

impl SessionToContinue {
    /// Returns the chosen session, or `None` if a new one is to start.
    pub async fn resolve(&self, colossus: &Colossus) -> Result<Option<SessionId>> {
        if self.resume {
            return Ok(Some(latest_session(colossus).await?));
        }
        Ok(self.session)
    }
}

/// The option that names the session of a new record.
#[derive(clap::Args)]
pub struct InSession {
    /// [default: the latest session]
    #[arg(long, value_name = "ID")]
    session: Option<SessionId>,
}

impl InSession {
    pub async fn resolve(self, colossus: &Colossus) -> Result<SessionId> {
        given_or_latest(self.session, colossus).await
    }
}

/// Returns the session that was named or, if none was, the latest.
pub async fn given_or_latest(given: Option<SessionId>, colossus: &Colossus) -> Result<SessionId> {
    match given {
        Some(id) => Ok(id),
        None => latest_session(colossus).await,
    }
}

/// Returns the session that was created or prompted last. Fails if there is none.
pub async fn latest_session(colossus: &Colossus) -> Result<SessionId> {
    match colossus.sessions().latest().await? {
        Some(session) => Ok(session.id),
        None => Err(
            Error::new(ErrorKind::NotFound, "this workspace has no session yet")
                .with_remedy("start one with a prompt"),
        ),
    }
}
