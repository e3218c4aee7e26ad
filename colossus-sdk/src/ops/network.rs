//! The operation that fetches a URL.

use colossus_core::contracts::Result;

use super::tools::call_for_json;
use crate::adapters::network::{HttpRequest, HttpResponse};
use crate::call::{Local, operations};

operations!(
    /// Fetches a URL of a granted destination, as the action `network.http`.
    #[operation("network.get", Owner, Act)]
    async fn get(local: &Local, url: String) -> Result<HttpResponse> {
        call_for_json(local, "network.http", HttpRequest::new("GET", url)).await
    }
);
