//! Reads and changes a caller's records. Nothing here drives a stream.

mod applications;
mod cursor;
mod effects;
mod event_feed;
mod import;
mod labels;
mod lookup;
mod reader;
mod run_info;
mod runs;
mod sessions;
mod signals;
mod store;
mod timeline;
mod usage;
mod watch;

pub use applications::{Credential, CredentialState};
pub use labels::NewSession;
pub(crate) use labels::SessionLabel;
pub(crate) use reader::Reader;
pub(crate) use run_info::run_info;
pub use runs::OpenRuns;
pub use sessions::searchable_session;
pub(crate) use sessions::snapshot_in;
pub use store::{Page, RecordStore};
pub use watch::Watch;
