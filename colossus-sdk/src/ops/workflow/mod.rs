//! Operations on workflows, their runs and their triggers.

pub(crate) mod definitions;
pub(crate) mod engine;
pub(crate) mod replies;
pub(crate) mod runs;
pub(crate) mod triggers;
pub(crate) mod webhooks;
