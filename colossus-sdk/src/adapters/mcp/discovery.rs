//! Asks a server for its tools and its other lists, page by page and within bounds.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;

use colossus_core::contracts::{Result, sha256_hex};

use serde_json::{Value, json};

use super::connection::Connection;
use super::listing::{Listing, McpTools, RawListing};
use super::server::Server;
use crate::base::blocking;

const MAX_PAGES: usize = 200;
const MAX_ENTRIES: usize = 2000;
const MAX_BYTES: usize = 4 << 20;

/// Whether a listing that the server gave earlier will do.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Freshness {
    /// It will, unless the server has said since that its tools changed.
    Cached,
    Fresh,
}

impl Server {
    /// Asks the server for the tools that its `allowedTools` admits.
    pub async fn tools(&self) -> Result<McpTools> {
        let (_, listing) = self.listing(Freshness::Fresh).await?;
        Ok(listing.listed.clone())
    }

    /// Returns the server's connection, and the tools that it offers over that connection.
    pub(super) async fn listing(
        &self,
        freshness: Freshness,
    ) -> Result<(Arc<Connection>, Arc<Listing>)> {
        let connection = self.connection().await?;
        let mut cached = connection.listing.lock().await;
        if connection.take_list_change() || freshness == Freshness::Fresh {
            *cached = None;
        }
        let listing = match cached.clone() {
            Some(listing) => listing,
            None => {
                let name = self.name.clone();
                let is_allowed =
                    |tool: &Value| tool["name"].as_str().is_none_or(|name| self.allows(name));
                // A server that has only resources or prompts refuses to list tools.
                let has_only_others = !connection.offers("tools")
                    && (connection.offers("resources") || connection.offers("prompts"));
                let raw = if has_only_others {
                    RawListing::default()
                } else {
                    self.fetch_all(&connection, "tools/list", "tools", is_allowed)
                        .await?
                };
                let mut listing = blocking(move || Ok(Listing::new(name, raw))).await?;
                listing.listed.instructions = connection.instructions();
                listing.listed.has_resources = connection.offers("resources");
                cached.insert(Arc::new(listing)).clone()
            }
        };
        drop(cached);
        Ok((connection, listing))
    }
}

impl Server {
    /// Reads every page of a list, whose entries are in `field`, and keeps those that `is_allowed`. Once
    /// there are some, a failure only cuts the list short.
    pub(super) async fn fetch_all(
        &self,
        connection: &Connection,
        method: &str,
        field: &str,
        is_allowed: impl Fn(&Value) -> bool,
    ) -> Result<RawListing> {
        let began = Instant::now();
        let mut entries = Vec::new();
        let mut bytes = 0;
        let mut seen_cursors = HashSet::new();
        let mut parameters = json!({});

        let cut_because = 'pages: loop {
            let time_left = self.timeout().saturating_sub(began.elapsed());
            let mut page = match connection.read(method, parameters, time_left, None).await {
                Ok(page) => page,
                Err(error) if !entries.is_empty() => break Some(error.message().to_owned()),
                Err(error) => return Err(error),
            };
            let listed = page
                .get_mut(field)
                .and_then(Value::as_array_mut)
                .map(std::mem::take);
            for entry in listed.into_iter().flatten().filter(&is_allowed) {
                bytes += entry.to_string().len();
                if bytes > MAX_BYTES || entries.len() == MAX_ENTRIES {
                    break 'pages Some(format!(
                        "it is over the limit of {MAX_ENTRIES} {field} or 4 MiB"
                    ));
                }
                entries.push(entry);
            }
            let Some(next) = page["nextCursor"].as_str().filter(|next| !next.is_empty()) else {
                break None;
            };
            if seen_cursors.len() == MAX_PAGES || !seen_cursors.insert(sha256_hex(next)) {
                break Some("it does not end".into());
            }
            parameters = json!({"cursor": next});
        };
        Ok(RawListing {
            entries,
            cut_because,
        })
    }
}
