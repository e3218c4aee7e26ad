//! `Debug` for the types that hold closures or secrets, so that an app can derive it around them.

use crate::adapters::MemoryStore;
#[cfg(feature = "keyring")]
use crate::adapters::vault::{HostSecret, Vault, VaultRecord};
use crate::api::goals::GoalBuilder;
use crate::api::list::List;
use crate::api::open::Open;
use crate::api::research::ResearchBuilder;
use crate::api::run::RunBuilder;
use crate::api::take_up::TakeUp;
use crate::api::terms::Resume;
use crate::api::underway::Underway;
use crate::api::watch::Watch;
use crate::base::{Cx, Hook, Tool};
use crate::compose::Model;
use crate::testing::ScriptedModel;
#[cfg(feature = "worker")]
use crate::worker::Connect;
#[cfg(feature = "workflows")]
use crate::workflow::WorkflowSource;

/// Implements `Debug` by printing only the name of each type.
macro_rules! opaque {
    ($($name:ident $(<$($parameter:ident),+>)?),+) => {$(
        impl$(<$($parameter),+>)? std::fmt::Debug for $name$(<$($parameter),+>)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    )+};
}

opaque!(Cx, GoalBuilder, Hook, List<T, Id>, MemoryStore, Model, Open, ResearchBuilder);
opaque!(
    Resume,
    RunBuilder,
    ScriptedModel,
    TakeUp,
    Tool,
    Underway<T>,
    Watch
);
#[cfg(feature = "keyring")]
opaque!(HostSecret, Vault, VaultRecord);
#[cfg(feature = "worker")]
opaque!(Connect);
#[cfg(feature = "workflows")]
opaque!(WorkflowSource);
