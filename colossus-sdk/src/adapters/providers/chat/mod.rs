//! The Chat Completions API, as OpenAI and the servers that imitate it speak it.

mod markup;
mod reply;
mod request;

pub(super) use reply::Chat;
