//! What all of a workspace's connections share.

use std::path::PathBuf;
use std::sync::Arc;

use zeroize::Zeroizing;

#[cfg(feature = "__providers")]
use super::client_pool;
use super::credentials::Credentials;
#[cfg(feature = "__tls")]
use super::tls;

/// A workspace's credentials, trusted authorities and HTTP clients.
#[derive(Clone)]
pub(crate) struct Connector {
    pub credentials: Arc<Credentials>,
    /// The file of the authorities that are trusted beside the system's.
    #[cfg_attr(
        not(feature = "shell"),
        expect(dead_code, reason = "only commands need the file")
    )]
    pub ca_bundle: Option<PathBuf>,
    #[cfg(feature = "__tls")]
    pub(super) tls: Arc<tls::Tls>,
    #[cfg(feature = "__providers")]
    pub(super) clients: Arc<client_pool::ClientPool>,
    #[cfg(feature = "__clouds")]
    pub(super) clouds: Arc<super::clouds::CloudSignIns>,
}

impl Connector {
    pub fn new(credentials: Credentials, ca_bundle: Option<PathBuf>) -> Self {
        #[cfg(feature = "__tls")]
        let tls = Arc::new(tls::Tls::new(ca_bundle.clone()));
        Self {
            #[cfg(feature = "__clouds")]
            clouds: Arc::new(super::clouds::CloudSignIns::new(
                tls.clone(),
                credentials.redactor.clone(),
            )),
            credentials: Arc::new(credentials),
            ca_bundle,
            #[cfg(feature = "__tls")]
            tls,
            #[cfg(feature = "__providers")]
            clients: Arc::default(),
        }
    }

    /// Returns a connector that also knows `host:ID`, and shares all else.
    pub fn with_credential(&self, id: &str, value: Zeroizing<String>) -> Self {
        let mut connector = self.clone();
        connector.credentials = Arc::new(self.credentials.with(id, value));
        connector
    }
}
