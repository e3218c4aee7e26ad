//! The HTTP clients that a workspace's providers share, so that they share connections too.

use std::collections::HashMap;

use colossus_core::contracts::Result;
use reqwest::{Client, Proxy};
use tokio::sync::Mutex;
use url::Url;

use super::tls::{Tls, no_client};
use crate::config::is_loopback;

/// One client for each way of reaching a server, built at its first use.
#[derive(Default)]
pub(crate) struct ClientPool(Mutex<HashMap<Route, Client>>);

#[derive(PartialEq, Eq, Hash)]
enum Route {
    LoopbackHttp,
    LoopbackHttps,
    /// Directly, or through the proxy that the environment names.
    Remote,
    Proxy(Url),
}

impl ClientPool {
    /// Returns the client for `url`. `proxy` overrides any proxy that the environment names.
    pub async fn for_url(&self, tls: &Tls, url: &Url, proxy: Option<&Url>) -> Result<Client> {
        let route = match proxy {
            Some(proxy) => Route::Proxy(proxy.clone()),
            None if !is_loopback(url) => Route::Remote,
            None if url.scheme() == "https" => Route::LoopbackHttps,
            None => Route::LoopbackHttp,
        };
        let mut clients = self.0.lock().await;
        if let Some(client) = clients.get(&route) {
            return Ok(client.clone());
        }

        let needs_roots = route != Route::LoopbackHttp;
        let builder = tls.client(needs_roots).await?.no_gzip();
        let builder = match &route {
            Route::LoopbackHttp | Route::LoopbackHttps => builder.no_proxy(),
            Route::Remote => builder,
            Route::Proxy(proxy) => builder.proxy(Proxy::all(proxy.clone()).map_err(no_client)?),
        };
        let client = builder.build().map_err(no_client)?;
        clients.insert(route, client.clone());
        Ok(client)
    }
}
