//! A model that goes by keywords, so that the service runs with no API key.

use std::time::Duration;

use colossus_sdk::testing::{ScriptedModel, ScriptedReply, SeenRequest};
use colossus_sdk::{Message, Model, ToolResult, ToolStatus};
use serde_json::{Value, json};

use crate::agent::{BILLING_INSTRUCTIONS, LIST, REDIRECT, REFUND, SEARCH};

const HANDOFF: &str = "agent.handoff";
const TIME_PER_WORD: Duration = Duration::from_millis(70);
const HELP: &str = "I am a scripted model. Try \"Where are my orders?\", \"Can I return something?\", \
    \"Refund order 1001\" or \"Send order 1002 to 1 Main Street\".";

pub fn model() -> Model {
    let answer = async |request| Ok(reply_to(&request).delay(TIME_PER_WORD));
    ScriptedModel::new().answer(answer).into()
}

/// What has happened since the customer last spoke.
#[derive(Default)]
struct Exchange<'a> {
    prompt: &'a str,
    results: Vec<&'a ToolResult>,
    /// What the model has said of an answer that was cut off.
    said: String,
}

enum Step {
    Say(String),
    Call(&'static str, Value),
}

fn reply_to(request: &SeenRequest) -> ScriptedReply {
    let mut exchange = Exchange::default();
    for message in &request.messages {
        match message {
            Message::User {
                content,
                from_runtime: false,
                ..
            } => {
                exchange = Exchange::default();
                exchange.prompt = content;
            }
            Message::Assistant { content, .. } => exchange.said += content,
            Message::Tool(result) => exchange.results.push(result),
            _ => {}
        }
    }
    let is_billing = request.instructions.contains(BILLING_INSTRUCTIONS);
    match exchange.next_step(is_billing) {
        Step::Call(tool, arguments) => ScriptedReply::new().call(tool, arguments),
        Step::Say(text) => {
            ScriptedReply::new().say(text.strip_prefix(&exchange.said).unwrap_or(&text))
        }
    }
}

impl Exchange<'_> {
    fn next_step(&self, is_billing: bool) -> Step {
        let words = self.prompt.to_lowercase();
        let mut numbers = words.split(|letter: char| !letter.is_ascii_digit());
        let order = numbers.find_map(|number| number.parse::<u32>().ok());
        let address = self.prompt.split_once(" to ").map(|(_, address)| address);
        let outcome = match (order, address) {
            (Some(order), _) if words.contains("refund") => self.refund(order, is_billing),
            (Some(order), Some(address)) => self
                .call(REDIRECT, json!({"order": order, "address": address}))
                .map(|done| format!("I have {done}.")),
            _ if words.contains("return") => self.search(),
            _ if words.contains("order") => self.list(),
            _ => Ok(HELP.into()),
        };
        outcome.map_or_else(|step| step, Step::Say)
    }

    /// Returns a tool's output. Without one, the error is the step to take instead.
    fn call(&self, tool: &'static str, arguments: Value) -> Result<&str, Step> {
        match self.results.iter().find(|result| result.name == tool) {
            None => Err(Step::Call(tool, arguments)),
            Some(result) if result.status == ToolStatus::Completed => Ok(&result.content),
            Some(_) => Err(Step::Say("I am sorry, that has not been done.".into())),
        }
    }

    fn rows(&self, tool: &'static str, arguments: Value) -> Result<Vec<Value>, Step> {
        Ok(serde_json::from_str(self.call(tool, arguments)?).unwrap_or_default())
    }

    fn refund(&self, number: u32, is_billing: bool) -> Result<String, Step> {
        if !is_billing {
            self.call(HANDOFF, json!({"agent": "billing"}))?;
        }
        let orders = self.rows(LIST, json!({}))?;
        let Some(order) = orders.iter().find(|order| order["number"] == number) else {
            return Ok(format!("You have no order {number}."));
        };
        let done = self.call(REFUND, json!({"order": number, "amount": order["price"]}))?;
        Ok(format!("I have {done}."))
    }

    fn search(&self) -> Result<String, Step> {
        let passages = self.rows(SEARCH, json!({"query": self.prompt}))?;
        let best = passages.first().and_then(|best| best["text"].as_str());
        Ok(match best {
            Some(text) => format!("Our help page says: {text}"),
            None => "Our help pages say nothing of that.".into(),
        })
    }

    fn list(&self) -> Result<String, Step> {
        let describe = |order: &Value| {
            let item = order["item"].as_str().unwrap_or_default();
            format!("Order {} is a {item}, and is on its way.", order["number"])
        };
        let orders = self.rows(LIST, json!({}))?;
        Ok(Vec::from_iter(orders.iter().map(describe)).join(" "))
    }
}
