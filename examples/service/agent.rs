//! The agent: its instructions, its tools, its guard and the billing agent that it hands off to.

use colossus_sdk::{
    ActionClass, ApprovalMode, Caller, Colossus, Cx, Hook, HookDecision, NamedAgent, Open, Tool,
    ToolError,
};
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::bank::{Bank, Refund};
use crate::shops::Order;

pub const LIST: &str = "orders.list";
/// The shop's staff approve this.
pub const REFUND: &str = "orders.refund";
/// The customer approves this.
pub const REDIRECT: &str = "orders.redirect";
pub const SEARCH: &str = "knowledge.search";

pub const BILLING_INSTRUCTIONS: &str = "You work in billing. Refund at most an order's price.";

/// The context of each run. The model cannot change it, and it is still there after a restart.
#[derive(Serialize, Deserialize)]
pub struct Account {
    pub customer: String,
    pub currency: String,
}

#[derive(Deserialize, JsonSchema)]
struct Nothing {}

#[derive(Deserialize, JsonSchema)]
struct Redirect {
    /// The order's number.
    order: u32,
    /// Where to deliver it.
    address: String,
}

/// Prepares the workspace, but for its model and its state.
pub fn open(bank: Bank) -> Result<Open, regex::Error> {
    let list = Tool::read(LIST, "List the customer's orders", list_orders);
    let change = ActionClass::Mutation;
    let redirect = Tool::new(change, REDIRECT, "Change an order's address", redirect);
    let pay = async move |refund, cx| pay_refund(&bank, refund, cx).await;
    let refund = Tool::new(change, REFUND, "Pay a customer back", pay);

    let billing = NamedAgent::new("Handles refunds")
        .instructions(BILLING_INSTRUCTIONS)
        .tools([LIST, REFUND, REDIRECT, SEARCH]);
    let open = Colossus::open_workspace(".", Caller::app("com.example.support"))
        .instructions("You help a shop's customers. Be brief. Hand refunds off to billing.")
        .tool(list)
        .tool(redirect)
        .tool(refund)
        .knowledge_tools()
        .handoff("billing", billing)
        .hook(mask_card_numbers()?)
        // A run that needs an approval waits in the journal, through any number of restarts.
        .approval_mode(ApprovalMode::Defer);
    Ok(open)
}

/// Makes a guard that masks card numbers before a prompt is stored or sent to a model.
fn mask_card_numbers() -> Result<Hook, regex::Error> {
    let card_number = Regex::new("[0-9](?:[ -]?[0-9]){12,}")?;
    let mask = async move |prompt: String, _| {
        let masked = card_number.replace_all(&prompt, "[card number]");
        Ok(HookDecision::Rewrite(masked.into_owned()))
    };
    Ok(Hook::before_prompt("mask_card_numbers", mask))
}

async fn list_orders(_: Nothing, cx: Cx) -> Result<Vec<&'static Order>, ToolError> {
    let account: Account = cx.context()?;
    Ok(Order::all_of(&account.customer).collect())
}

async fn redirect(redirect: Redirect, cx: Cx) -> Result<String, ToolError> {
    let order = own_order(&cx.context()?, redirect.order)?;
    // A real service would tell its carrier here.
    Ok(format!("sent the {} to {}", order.item, redirect.address))
}

async fn pay_refund(bank: &Bank, refund: Refund, cx: Cx) -> Result<String, ToolError> {
    let account: Account = cx.context()?;
    let order = own_order(&account, refund.order)?;
    let payments = bank.payments()?;
    let earlier = payments.iter().filter(|paid| paid.order == order.number);
    let left = order
        .price
        .saturating_sub(earlier.map(|paid| paid.amount).sum());
    if refund.amount > left {
        return Err(format!("only {left} {} is left to refund", account.currency).into());
    }
    bank.pay(&refund).await?;
    let Refund { amount, .. } = refund;
    Ok(format!(
        "refunded {amount} {} for the {}",
        account.currency, order.item
    ))
}

/// Finds one of the customer's orders. The model can ask for any number, so this is the check.
fn own_order(account: &Account, number: u32) -> Result<&'static Order, ToolError> {
    let found = Order::all_of(&account.customer).find(|order| order.number == number);
    Ok(found.ok_or("the customer has no such order")?)
}
