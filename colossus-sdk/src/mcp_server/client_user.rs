//! Puts approvals and questions to the person behind the MCP client.

use std::sync::{Arc, OnceLock};

use colossus_core::contracts::{Answer, Approval};
use rmcp::model::ServerRequest;
use rmcp::{Peer, RoleServer};
use serde_json::{Value, json};

/// The client's user, who can be asked once the client has connected.
#[derive(Clone, Default)]
pub(super) struct ClientUser(pub Arc<OnceLock<Peer<RoleServer>>>);

impl ClientUser {
    pub async fn approve(self, approval: Approval) -> Answer {
        let request = &approval.request;
        let name = request.tool.as_ref().unwrap_or(&request.action);
        let details = approval
            .preview
            .clone()
            .unwrap_or_else(|| format!("{:#}", request.arguments));
        let message = format!(
            "Allow {name}? {}\n{}",
            approval.reason,
            with_invisible_escaped(&details)
        );
        // An empty form would be accepted unseen by a client that fills forms in by itself.
        match self.elicit(message, "allow", "boolean").await {
            Some(Value::Bool(true)) => Answer::Approve,
            _ => Answer::Deny,
        }
    }

    pub async fn ask(self, question: String) -> Option<String> {
        self.elicit(question, "answer", "string")
            .await?
            .as_str()
            .map(Into::into)
    }

    /// Asks for a form of one field, and returns its value if the user gave one.
    async fn elicit(&self, message: String, field: &str, kind: &str) -> Option<Value> {
        let peer = self.0.get()?;
        peer.peer_info()?.capabilities.elicitation.as_ref()?;
        let schema =
            json!({"type": "object", "properties": {field: {"type": kind}}, "required": [field]});
        let parameters = json!({"message": message, "requestedSchema": schema});
        let request: ServerRequest =
            serde_json::from_value(json!({"method": "elicitation/create", "params": parameters}))
                .ok()?;
        let result = json!(peer.send_request(request).await.ok()?);
        (result["action"] == "accept").then(|| result["content"][field].clone())
    }
}

/// Spells out the characters that a client would hide, or that would reorder what it shows.
fn with_invisible_escaped(text: &str) -> String {
    let mut shown = String::new();
    for character in text.chars() {
        let escaped = character.escape_debug();
        if matches!(character, '\n' | '\t' | '"' | '\'' | '\\') {
            shown.push(character)
        } else {
            shown.extend(escaped)
        }
    }
    shown
}
