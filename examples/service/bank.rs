//! Stands in for a payment provider. It is slow, and pays whatever it is asked to, also twice.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How long the bank takes to confirm a payment that it has made.
const CONFIRMATION_TIME: Duration = Duration::from_secs(2);

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Refund {
    /// The order's number.
    pub order: u32,
    /// How much to pay back, in whole units of the shop's currency.
    #[schemars(range(min = 1))]
    pub amount: u32,
}

/// Keeps its payments in a file, one on each line.
#[derive(Clone)]
pub struct Bank(PathBuf);

impl Bank {
    pub fn new(folder: &Path) -> Self {
        Self(folder.join("payments.jsonl"))
    }

    pub async fn pay(&self, refund: &Refund) -> io::Result<()> {
        let line = serde_json::to_string(refund)? + "\n";
        let mut file = File::options().create(true).append(true).open(&self.0)?;
        file.write_all(line.as_bytes())?;
        tokio::time::sleep(CONFIRMATION_TIME).await;
        Ok(())
    }

    pub fn payments(&self) -> io::Result<Vec<Refund>> {
        if !self.0.try_exists()? {
            return Ok(Vec::new());
        }
        let text = std::fs::read_to_string(&self.0)?;
        let read = |line| Ok(serde_json::from_str(line)?);
        text.lines().map(read).collect()
    }
}
