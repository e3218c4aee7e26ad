//! For an app's own tests: a scripted model, sets of cases that are scored, a store in memory, and
//! the suite that every store must pass.

mod case;
mod comparison;
mod conformance;
mod evaluation;
mod model;
mod reply;
mod results;

pub use case::{Case, CaseRun};
pub use comparison::Comparison;
pub use conformance::check_store;
pub use evaluation::Evaluation;
pub use model::{ScriptedModel, SeenRequest};
pub use reply::ScriptedReply;
pub use results::{CaseResult, CheckResult, Results};

pub use crate::adapters::MemoryStore;

/// Opens the PostgreSQL store by itself, for [`check_store`]. It has no TLS and a lease of two
/// seconds. This blocks the thread.
#[cfg(feature = "postgres")]
#[doc(hidden)]
pub fn postgres_store(
    url: &str,
    schema: &str,
) -> colossus_core::contracts::Result<std::sync::Arc<dyn colossus_core::ports::Store>> {
    use crate::adapters::{Connector, Credentials, postgres};
    use crate::config::{PostgresSettings, PostgresTls, PostgresTlsKind};
    let settings = PostgresSettings {
        schema: schema.into(),
        tls: PostgresTls {
            kind: PostgresTlsKind::Disabled,
        },
        lease_ms: 2000,
        ..Default::default()
    };
    let credentials = Credentials::new(
        Default::default(),
        &crate::home::Home::locate(None),
        Default::default(),
    );
    postgres::open(
        &settings,
        Some(url),
        &Connector::new(credentials, None),
        false,
    )
}
