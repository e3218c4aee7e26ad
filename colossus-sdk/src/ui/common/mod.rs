//! What the protocols share: a page's input, a run as a page shows it, and the stream of frames.

pub(super) mod connection;
pub(super) mod error;
pub(super) mod frames;
pub(super) mod history;
pub(super) mod input;
pub(super) mod position;
#[cfg_attr(
    not(all(feature = "ag-ui", feature = "ai-sdk")),
    allow(dead_code, reason = "each protocol reads only a part of some updates")
)]
pub(super) mod reply;
