//! `Debug` for the types that hold closures or secrets, so that an app can derive it around them.

macro_rules! opaque {
    ($($name:ident $(<$($parameter:ident),+>)?),+) => {$(
        impl$(<$($parameter),+>)? std::fmt::Debug for $name$(<$($parameter),+>)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    )+};
}

use crate::testing::{MemoryStore, ScriptedModel};
#[cfg(feature = "worker")]
use crate::worker::Connect;
#[cfg(feature = "workflows")]
use crate::workflow::WorkflowSource;
use crate::{Cx, GoalBuilder, List, Model, Open, ResearchBuilder, RunBuilder, Tool, Underway, Watch};
#[cfg(feature = "keyring")]
use crate::{HostSecret, Vault, VaultRecord};

opaque!(Cx, GoalBuilder, List<T, Id>, Model, Open, ResearchBuilder, RunBuilder, Tool, Underway<T>, Watch);
opaque!(MemoryStore, ScriptedModel);
#[cfg(feature = "keyring")]
opaque!(HostSecret, Vault, VaultRecord);
#[cfg(feature = "worker")]
opaque!(Connect);
#[cfg(feature = "workflows")]
opaque!(WorkflowSource);
