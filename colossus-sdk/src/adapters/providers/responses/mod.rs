//! OpenAI's Responses API, used without state: the server keeps nothing, and gets its encrypted
//! reasoning back.

mod reply;
mod request;

pub(super) use reply::Responses;
