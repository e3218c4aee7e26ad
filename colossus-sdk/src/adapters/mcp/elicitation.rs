//! Puts a server's request for input to the user, as plain questions.

use colossus_core::domain::clip;
use colossus_core::gateway::{Call, compile, faults};
use serde_json::{Map, Value, json};

use crate::adapters::ask::Answerer;

const MAX_FIELDS: usize = 32;
/// How often a question is put before its wrong answers cancel the request.
const MAX_TRIES: usize = 3;

/// Whom a server's questions go to: the run's client if it has one, or else the host's callback.
pub(super) struct User<'a> {
    pub server: &'a str,
    pub call: &'a Call,
    pub answerer: Option<&'a Answerer>,
}

impl User<'_> {
    /// Returns the result of `elicitation/create`. Nothing is accepted unless a person says so.
    pub async fn elicit(&self, request: &Value) -> Value {
        let reason = format!("the server {} has a question", self.server);
        let Ok(_turn) = self.call.wait_to_ask(&reason).await else {
            return json!({"action": "cancel"});
        };
        self.converse(request)
            .await
            .unwrap_or_else(|| json!({"action": "cancel"}))
    }

    async fn converse(&self, request: &Value) -> Option<Value> {
        let message = clip(request["message"].as_str()?, 2000);
        let lead = format!("The MCP server {} asks: {message}", self.server);
        let declined = json!({"action": "decline"});
        if let Some(url) = request["url"].as_str() {
            let question = format!(
                "{lead}\nIt wants you to open {}\nAnswer yes once you have, or no.",
                clip(url, 2000)
            );
            return Some(if self.agrees(question).await? {
                json!({"action": "accept"})
            } else {
                declined
            });
        }

        let schema = &request["requestedSchema"];
        let fields = schema["properties"]
            .as_object()
            .cloned()
            .unwrap_or_default();
        if fields.len() > MAX_FIELDS {
            return None;
        }
        if !self
            .agrees(format!("{lead}\nDo you want to go on? Answer yes or no."))
            .await?
        {
            return Some(declined);
        }
        let required = schema["required"].as_array().cloned().unwrap_or_default();
        let mut content = Map::new();
        for (name, field) in &fields {
            match self
                .ask_field(name, field)
                .await?
                .or_else(|| field.get("default").cloned())
            {
                Some(value) => {
                    content.insert(name.clone(), value);
                }
                None if required.iter().any(|listed| listed == name) => return None,
                None => {}
            }
        }
        Some(json!({"action": "accept", "content": content}))
    }

    async fn agrees(&self, question: String) -> Option<bool> {
        Some(parse_boolean(&self.ask(question).await?) == Some(true))
    }

    /// Asks for one field until the answer fits it. The inner `None` is a field that was left empty.
    async fn ask_field(&self, name: &str, field: &Value) -> Option<Option<Value>> {
        let validator = compile(field).ok()?;
        let question = format!(
            "For the MCP server {}: {}",
            self.server,
            describe(name, field)
        );
        let mut correction = String::new();
        for _ in 0..MAX_TRIES {
            let answer = self
                .ask(format!("{correction}{question}"))
                .await
                .unwrap_or_default();
            if answer.trim().is_empty() {
                return Some(None);
            }
            let value = parse(answer.trim(), field);
            match faults(&validator, &value) {
                Some(fault) => correction = format!("That does not fit: {fault}\n"),
                None => return Some(Some(value)),
            }
        }
        None
    }

    async fn ask(&self, question: String) -> Option<String> {
        let question = self.call.redactor().redact_owned(question);
        match self.call.client() {
            Some(client) => client.ask(question).await,
            None => self.answerer?(question).await,
        }
    }
}

/// Describes a field with its choices and its default.
fn describe(name: &str, field: &Value) -> String {
    let mut text = field["title"].as_str().unwrap_or(name).to_owned();
    if let Some(description) = field["description"].as_str() {
        text += &format!(". {description}");
    }
    let choices = choices(field.get("items").unwrap_or(field)).join(", ");
    match field["type"].as_str() {
        Some("boolean") => text += " (yes or no)",
        Some("array") => text += &format!(" (any of these, with commas between: {choices})"),
        _ if !choices.is_empty() => text += &format!(" (one of: {choices})"),
        _ => {}
    }
    if let Some(default) = field.get("default") {
        text += &format!(" [default: {default}]");
    }
    clip(&text, 2000).into_owned()
}

fn choices(schema: &Value) -> Vec<&str> {
    let lists = ["enum", "oneOf", "anyOf"]
        .iter()
        .filter_map(|keyword| schema[keyword].as_array());
    lists
        .flatten()
        .filter_map(|choice| choice.get("const").unwrap_or(choice).as_str())
        .collect()
}

/// Reads an answer as the field's type. What is not of that type stays text, and so will not fit.
fn parse(answer: &str, field: &Value) -> Value {
    let typed = match field["type"].as_str() {
        Some("boolean") => parse_boolean(answer).map(Value::from),
        Some("number" | "integer") => answer.parse().ok().map(Value::Number),
        Some("array") => Some(answer.split(',').map(str::trim).collect()),
        _ => None,
    };
    typed.unwrap_or_else(|| answer.into())
}

fn parse_boolean(answer: &str) -> Option<bool> {
    match &*answer.trim().to_lowercase() {
        "y" | "yes" | "true" => Some(true),
        "n" | "no" | "false" => Some(false),
        _ => None,
    }
}
