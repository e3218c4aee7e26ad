//! Random bytes from the operating system.

use crate::contracts::{Error, ErrorKind, Result};

/// Returns bytes that are fit for salts and secrets. Fails if the system has none to give.
pub fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|cause| {
        Error::new(
            ErrorKind::Storage,
            format!("the system gave no random bytes: {cause}"),
        )
    })?;
    Ok(bytes)
}
