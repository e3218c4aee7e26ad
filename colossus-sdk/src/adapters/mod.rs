//! The outside world, behind the core's ports.

pub(crate) mod ask;

mod credentials;
#[cfg(any(feature = "shell", feature = "network"))]
mod destinations;
mod echo;
pub(crate) mod export;
#[cfg(feature = "files")]
mod files;
#[cfg_attr(not(feature = "mcp"), allow(dead_code))]
pub(crate) mod finder;
#[cfg(feature = "__providers")]
mod http;
#[cfg(feature = "integrations")]
pub(crate) mod integrations;
#[cfg(feature = "keys")]
pub(crate) mod keys;
#[cfg(feature = "mcp")]
pub(crate) mod mcp;
mod memory;
#[cfg(feature = "network")]
pub(crate) mod network;
#[cfg(feature = "opa")]
pub(crate) mod opa;
#[allow(dead_code, reason = "who waits depends on the features")]
pub(crate) mod patience;
#[cfg(feature = "plugins")]
pub(crate) mod plugins;
#[cfg(feature = "postgres")]
pub(crate) mod postgres;
#[cfg(feature = "shell")]
pub(crate) mod process;
#[cfg(feature = "__providers")]
pub(crate) mod providers;
#[cfg(feature = "memory")]
pub(crate) mod recall;
#[cfg(feature = "redb")]
mod redb;
#[cfg(any(feature = "mcp", feature = "integrations"))]
mod schema;
#[cfg(feature = "search")]
pub(crate) mod search;
pub(crate) mod sources;
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
mod sys;
#[cfg(feature = "__tls")]
mod tls;
#[cfg(feature = "keyring")]
pub(crate) mod vault;
pub(crate) mod work;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use credentials::{Credentials, Reference};
pub(crate) use echo::Echo;
#[cfg(feature = "files")]
pub(crate) use files::{Boundary, READ_WHOLE, file_hash, reverse};

pub use memory::MemoryStore;
#[cfg(feature = "redb")]
pub(crate) use redb::file_store;
#[cfg(target_os = "linux")]
pub(crate) use sys::file_handle;

use crate::compose::Group;
use crate::config::Sandbox;
use crate::{Error, ErrorKind, Result, Tool};

/// What all of a workspace's connections share.
#[derive(Clone)]
pub(crate) struct Connector {
    pub credentials: Arc<Credentials>,
    #[cfg(feature = "__tls")]
    tls: Arc<tls::Tls>,
    #[cfg(feature = "__providers")]
    clients: Arc<http::Clients>,
}

impl Connector {
    #[allow(unused_variables, reason = "only some features connect")]
    pub fn new(credentials: Credentials, ca_bundle: Option<PathBuf>) -> Self {
        Self {
            credentials: Arc::new(credentials),
            #[cfg(feature = "__tls")]
            tls: Arc::new(tls::Tls::new(ca_bundle)),
            #[cfg(feature = "__providers")]
            clients: Arc::default(),
        }
    }
}

/// Where built-in tools work, and within which bounds.
#[allow(dead_code, reason = "which fields are read depends on the features")]
pub(crate) struct Place<'a> {
    pub workspace: &'a Path,
    pub sandbox: &'a Sandbox,

    /// `access.paths.deny`.
    pub deny: &'a [String],
    /// The home and the state, which no tool may touch.
    pub private: &'a [PathBuf],
    /// Where isolated commands keep their own home.
    pub scratch: Option<PathBuf>,
}

pub(crate) struct Offer {
    /// A tool without a group is only for host tools to use.
    pub group: Option<Group>,
    pub tool: Tool,
    /// The prerequisite for want of which it is hidden.
    pub lacks: Option<&'static str>,
    /// It stays out of the prompt until a model finds it.
    pub deferred: bool,
}

impl Offer {
    pub fn in_group(group: Group, tool: Tool) -> Self {
        Self { group: Some(group), tool, lacks: None, deferred: false }
    }

    #[allow(dead_code, reason = "a build may have no extension")]
    pub fn extension(tool: Tool, lacks: Option<&'static str>) -> Self {
        Self { lacks, ..Self::in_group(Group::Configured, tool) }
    }
}

/// Without file tools, no file can be reached.
#[cfg(not(feature = "files"))]
pub(crate) struct Boundary;

#[cfg(not(feature = "files"))]
impl Boundary {
    pub fn new(_: &Place<'_>) -> Result<Self> {
        Ok(Self)
    }
}

#[cfg(not(feature = "files"))]
pub(crate) fn file_hash(_: &str) -> Option<Option<String>> {
    None
}

/// How tools reach files, programs and the network.
pub(crate) struct Means {
    #[cfg_attr(not(feature = "files"), expect(dead_code))]
    pub boundary: Arc<Boundary>,
    #[cfg(any(feature = "mcp", feature = "network"))]
    destinations: Arc<destinations::Destinations>,
    #[cfg(feature = "shell")]
    runner: Arc<process::Runner>,
}

impl Means {
    pub fn new(place: &Place<'_>) -> Result<Self> {
        let boundary = Arc::new(Boundary::new(place)?);
        #[cfg(any(feature = "shell", feature = "network"))]
        let destinations = Arc::new(destinations::Destinations::new(place.sandbox));
        Ok(Self {
            #[cfg(feature = "shell")]
            runner: Arc::new(process::Runner::new(place, boundary.clone(), destinations.clone())),
            #[cfg(any(feature = "mcp", feature = "network"))]
            destinations,
            boundary,
        })
    }
}

#[allow(unused, reason = "what is used depends on the features")]
pub(crate) fn built_in_tools(place: &Place<'_>, means: &Means, connector: &Connector) -> Vec<Offer> {
    let mut offers = vec![Offer::in_group(Group::Basic, echo::tool())];
    #[cfg(feature = "files")]
    offers.extend(files::tools(&means.boundary));
    #[cfg(feature = "shell")]
    offers.extend(process::tools(&means.runner));
    #[cfg(feature = "network")]
    offers.extend(network::tools(place, connector, means.destinations.clone()));
    offers
}

#[allow(dead_code, reason = "only some features use it")]
pub(crate) fn to_json(value: &impl serde::Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(|cause| Error::new(ErrorKind::Tool, "a value is not JSON").with_source(cause))
}

/// Where a state file's worker keeps its sockets and its key.
pub(crate) fn worker_folder(state: &Path) -> PathBuf {
    state.with_added_extension("worker")
}

/// Where the index of a state file's memories is kept.
pub(crate) fn index_folder(state: &Path) -> PathBuf {
    state.with_added_extension("memory-index")
}

/// A state file, and the file beside it whose locks say which of its users are alive.
pub(crate) fn state_files(path: &Path) -> [PathBuf; 2] {
    [path.into(), path.with_added_extension("owners")]
}

#[cfg(not(feature = "redb"))]
pub(crate) fn file_store(_: &Path, _: crate::config::Sharing, _: bool) -> Result<Arc<dyn crate::ports::Store>> {
    Err(crate::config::invalid("this build has no durable store")
        .with_remedy("enable the `redb` feature, or keep state in memory"))
}

/// Keeps work that may block off the executor.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let stopped = |cause| Err(Error::new(ErrorKind::Interrupted, "a background task stopped").with_source(cause));
    tokio::task::spawn_blocking(work).await.unwrap_or_else(stopped)
}
