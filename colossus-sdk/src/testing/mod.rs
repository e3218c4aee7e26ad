//! For an app's own tests: a scripted model, a store in memory, and the suite that every store must pass.

mod conformance;
mod model;

pub use conformance::check_store;
pub use model::{ScriptedModel, SeenRequest};

pub use crate::adapters::MemoryStore;

/// The PostgreSQL store by itself, without TLS and with a lease of two seconds, for [`check_store`]. It blocks.
#[cfg(feature = "postgres")]
#[doc(hidden)]
pub fn postgres_store(url: &str, schema: &str) -> crate::Result<std::sync::Arc<dyn crate::ports::Store>> {
    use crate::adapters::{Connector, Credentials, postgres};
    use crate::config::{PostgresSettings, PostgresTls, PostgresTlsKind};
    let settings = PostgresSettings {
        schema: schema.into(),
        tls: PostgresTls { kind: PostgresTlsKind::Disabled },
        lease_ms: 2000,
        ..Default::default()
    };
    let credentials = Credentials::new(Default::default(), &crate::home::Home::locate(None), Default::default());
    postgres::open(&settings, Some(url), &Connector::new(credentials, None), false)
}
