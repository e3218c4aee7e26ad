//! What several commands share.

pub mod evidence;
pub mod follow;
pub mod input;
pub mod records;
pub mod report;
pub mod session;
pub mod tool_call;
