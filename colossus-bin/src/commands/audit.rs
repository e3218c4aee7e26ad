use std::fs::File;
use std::io::{self, BufReader, IsTerminal, Read};
use std::path::PathBuf;

use colossus_sdk::{AnchorState, AnchorStatus, Audit, Colossus, ErrorKind, ExportStatus, Result, Verification};

use crate::args::Global;
use crate::output::{ErrorJson, Exit, Output, fields, json, or_blank, print};
use crate::terminal::note;

/// How many records an export holds in memory.
const PAGE: usize = 1000;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check every record and the chain that links them; exits 1 if any is bad
    Verify,
    /// Show records, without their payloads
    Show {
        /// The first sequence
        #[arg(long, default_value_t = 1)]
        from: u64,
        /// The most records
        #[arg(long, default_value_t = 100)]
        limit: usize,
    },
    /// Write records as JSON, one on each line, for anyone to check
    Export {
        /// The first sequence
        #[arg(long, default_value_t = 1)]
        from: u64,
        /// The most records [default: all]
        #[arg(long)]
        limit: Option<usize>,
    },
    /// Check an export with the public key alone; exits 1 if it is bad
    Check {
        /// Its files, in order
        #[arg(required = true)]
        files: Vec<PathBuf>,
        /// The signer's, in hex; repeat it for retired keys
        #[arg(long, required = true, value_name = "KEY", value_parser = |text: &str| <[u8; 32] as hex::FromHex>::from_hex(text))]
        public_key: Vec<[u8; 32]>,
    },
    /// Compare the journal with its anchor, and show the public key; exits 1 if they disagree
    AnchorStatus,
    /// Accept a journal that disagrees with its anchor, such as a restored backup
    AnchorAccept,
    /// Show how far the exporter has got
    ExporterStatus,
    /// Deliver the records that the exporter has not yet had
    ExporterDrain,
}

pub async fn execute(command: Command, global: &Global, output: Output) -> Result<Exit> {
    match command {
        Command::Verify => match global.builder().read_only().await {
            Err(error) if error.kind() == ErrorKind::Damaged => {
                let found = serde_json::json!({"ok": false, "event_count": 0, "head_hash": null, "first_bad_sequence": 1, "fault": error.message(), "error": ErrorJson::from(&error)});
                output.show(&found, |_| error.to_string()).map(|_| Exit::Failed)
            }
            opened => verdict(&verify(opened?.audit()).await?, output),
        },
        Command::Check { files, public_key } => verdict(
            &colossus_sdk::check_export(BufReader::new(Joined { files: files.into_iter(), open: None }), &public_key)?,
            output,
        ),
        Command::AnchorStatus => anchor(&global.builder().read_only().await?.audit().anchor_status().await?, output),
        Command::AnchorAccept => anchor(&global.builder().await?.audit().accept_anchor().await?, output),
        Command::ExporterStatus => output.show(&global.inspect().await?.audit().exporter_status().await?, exported),
        Command::ExporterDrain => output.show(&global.builder().await?.audit().drain().await?, exported),
        Command::Show { from, limit } => {
            let audit = global.inspect().await?.audit();
            output.table(&audit.records(from, limit).await?, ["seq", "time", "event", "action", "actor"], |record| {
                let action = or_blank(record.context.get("action"));
                [
                    record.sequence.to_string(),
                    record.timestamp.to_string(),
                    record.event_type.clone(),
                    action,
                    record.actor.clone(),
                ]
            })
        }
        Command::Export { mut from, limit } => {
            let (audit, mut left) = (global.inspect().await?.audit(), limit.unwrap_or(usize::MAX));
            while let page @ [.., last] = &audit.records(from, left.min(PAGE)).await?[..] {
                if let Err(exit) =
                    print(&page.iter().map(|record| json(serde_json::to_string(record)) + "\n").collect::<String>())
                {
                    return Ok(exit);
                }
                (from, left) = (last.sequence + 1, left - page.len());
            }
            Ok(Exit::Done)
        }
    }
}

/// Draws a bar at a terminal.
async fn verify(audit: Audit) -> Result<Verification> {
    const WIDTH: usize = 40;
    if !io::stderr().is_terminal() {
        return audit.verify().await;
    }
    let mut shown = None;
    let draw = move |done: u64, total: u64| {
        let percent = (done * 100 / total.max(1)).min(100) as usize;
        if shown.replace(percent) != Some(percent) {
            eprint!("\r[{:WIDTH$}] {percent:3}%", "#".repeat(percent * WIDTH / 100));
        }
    };
    let found = audit.verify_with(draw).await;
    eprint!("\r{:1$}\r", "", WIDTH + 7);
    found
}

pub fn verdict(found: &Verification, output: Output) -> Result<Exit> {
    let shown = output.show(found, |found| match found.first_bad_sequence {
        None => format!("ok: {} records, head {}", found.event_count, found.head_hash),
        Some(bad) => format!("damaged from record {bad}: {}", or_blank(found.fault.as_ref())),
    });
    if found.ok { shown } else { Ok(Exit::Failed) }
}

fn anchor(found: &AnchorStatus, output: Output) -> Result<Exit> {
    let shown = output.show(found, |found| {
        fields([
            ("status", found.status.to_string()),
            ("place", or_blank(found.place.as_ref())),
            ("anchored", or_blank(found.sequence)),
            ("records", found.event_count.to_string()),
            ("public key", or_blank(found.public_key.as_ref())),
        ])
    });
    if matches!(found.status, AnchorState::Ok | AnchorState::Disabled) { shown } else { Ok(Exit::Failed) }
}

fn exported(status: &ExportStatus) -> String {
    match &status.destination {
        Some(destination) => {
            format!("{} records exported to {destination}, {} pending", status.exported, status.pending)
        }
        None => "audit.exporter is disabled".into(),
    }
}

/// Exports what a run added. A failure loses nothing, so it only warns.
pub async fn drain_after<T>(colossus: &Colossus, outcome: T) -> T {
    if !colossus.is_connected()
        && let Err(error) = colossus.audit().drain().await
    {
        note(&format!("warning: {error}"));
    }
    outcome
}

/// Reads files one after another, with one open at a time.
struct Joined {
    files: std::vec::IntoIter<PathBuf>,
    open: Option<File>,
}

impl Read for Joined {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if let Some(read @ 1..) = self.open.as_mut().map(|file| file.read(buffer)).transpose()? {
                return Ok(read);
            }
            let Some(path) = self.files.next() else { return Ok(0) };
            self.open =
                Some(File::open(&path).map_err(|cause| io::Error::other(format!("{}: {cause}", path.display())))?);
        }
    }
}
