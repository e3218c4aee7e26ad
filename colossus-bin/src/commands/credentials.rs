//! `colossus credentials`: the secrets in the vault.

use std::io::{self, IsTerminal, Read};

use colossus_sdk::{Error, ErrorKind, HostSecret, Result, Vault};
use serde::Serialize;

use crate::output::{Exit, Output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Store a secret, which is asked for at a terminal or read from stdin
    Set {
        id: String,
        /// Taken only to be refused, because the parser would print it.
        #[arg(hide = true, allow_hyphen_values = true)]
        stray: Vec<String>,
    },
    /// List the ids, never the secrets
    List,
    /// Remove a secret
    Remove { id: String },
}

/// What is shown of a secret: its id, and how a configuration refers to it.
#[derive(Serialize)]
struct Credential {
    reference: String,
    id: String,
}

impl From<String> for Credential {
    fn from(id: String) -> Self {
        Self {
            reference: format!("vault:{id}"),
            id,
        }
    }
}

pub async fn execute(command: Command, output: Output) -> Result<Exit> {
    let vault = Vault::new(None);
    match command {
        Command::Set { id, stray } => {
            if !stray.is_empty() {
                return Err(
                    Error::new(ErrorKind::InvalidInput, "a secret is never an argument")
                        .with_remedy(
                            "give only the id, and type the secret when asked or pipe it in",
                        ),
                );
            }
            vault.set(&id, read_secret()?).await?;
            output.show(&Credential::from(id), |stored| {
                format!("stored; refer to it as {}", stored.reference)
            })
        }
        Command::List => {
            let ids = vault.ids().await?;
            let credentials: Vec<_> = ids.into_iter().map(Credential::from).collect();
            output.table(&credentials, ["id", "reference"], |credential| {
                [credential.id.clone(), credential.reference.clone()]
            })
        }
        Command::Remove { id } => {
            vault.remove(&id).await?;
            output.show(&Credential::from(id), |removed| {
                format!("removed {}", removed.id)
            })
        }
    }
}

/// Asks for the secret without showing it, or reads it from stdin if that is no terminal.
fn read_secret() -> Result<HostSecret> {
    let text = if io::stdin().is_terminal() {
        rpassword::prompt_password("Secret: ")
    } else {
        io::read_to_string(io::stdin().take(2 * HostSecret::MAX_BYTES as u64))
    };
    let unreadable = |cause| {
        Error::new(ErrorKind::InvalidInput, "cannot read the secret")
            .with_source(cause)
            .with_remedy("give it as UTF-8 text")
    };
    HostSecret::new(text.map_err(unreadable)?)
}
