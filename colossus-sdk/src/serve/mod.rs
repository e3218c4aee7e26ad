//! Runs an operation for a client that speaks JSON. The sidecar and the worker share all of this.

mod backlog;
mod client;
mod running;
mod served;

pub(crate) use client::{ClientLink, NoAnswer, PendingAnswers};
pub(crate) use running::{Progress, RunningCall};
#[cfg(feature = "worker")]
pub(crate) use served::CallControl;
pub(crate) use served::{ClientOffer, ServedCall};
