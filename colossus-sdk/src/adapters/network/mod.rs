//! The tools `network.http` and `web.fetch`, and the HTTP requests behind them.

mod exchange;
mod message;
mod page;
mod response;
mod tools;

#[cfg(feature = "integrations")]
pub(crate) use exchange::Network;
pub use message::{HttpRequest, HttpResponse};
pub(crate) use tools::tools;
