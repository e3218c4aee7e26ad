//! The staff's routes: the refunds that wait, the month's usage, and erasing a customer.

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{delete, get, post};
use axum::{Json, Router};
use colossus_sdk::{Answer, Approval, ApprovalId, Caller, ErrorKind, Timestamp};
use serde::{Deserialize, Serialize};

use crate::agent::{Account, REFUND};
use crate::bank::Refund;
use crate::refusal::Refusal;
use crate::shops::Order;
use crate::sign_in::{Service, Staff};

pub fn routes() -> Router<Service> {
    Router::new()
        .route("/", get(show))
        .route("/refunds/{id}", post(decide))
        .route("/customers/{name}", delete(erase))
}

#[derive(Serialize)]
struct Desk {
    requests: Vec<RefundRequest>,
    payments: Vec<Refund>,
    customers: Vec<CustomerUsage>,
    /// The tokens that the shop has used this month, and those that it may use.
    used: u64,
    budget: u64,
}

#[derive(Serialize)]
struct RefundRequest {
    id: ApprovalId,
    customer: String,
    #[serde(flatten)]
    refund: Refund,
}

#[derive(Serialize)]
struct CustomerUsage {
    name: &'static str,
    tokens: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Decision {
    Approve { amount: u32 },
    Deny { reason: String },
}

impl RefundRequest {
    /// Reads an approval, if it is that of a refund.
    fn of(approval: &Approval) -> Option<Self> {
        let request = &approval.request;
        if request.action != REFUND {
            return None;
        }
        Some(Self {
            id: approval.id,
            customer: request.context::<Account>().ok()?.customer,
            refund: Refund::deserialize(&request.arguments).ok()?,
        })
    }
}

async fn show(staff: Staff, State(service): State<Service>) -> Result<Json<Desk>, Refusal> {
    let Staff { person, shop } = staff;
    let approvals = shop.approvals().list().within().await?;
    let month = Timestamp::now().start_of_month();
    let usage = shop.usage().since(month).by_caller().await?;

    let mut customers = Vec::new();
    let mut orders = Vec::new();
    for customer in person.shop.customers() {
        let handle = shop.for_caller(Caller::user(customer.name));
        let id = Some(handle.caller().id());
        let row = usage.iter().find(|row| row.caller.as_deref() == id);
        customers.push(CustomerUsage {
            name: customer.name,
            tokens: row.map_or(0, |row| row.tokens),
        });
        orders.extend(Order::all_of(customer.name).map(|order| order.number));
    }
    let mut payments = service.bank.payments()?;
    payments.retain(|payment| orders.contains(&payment.order));

    Ok(Json(Desk {
        requests: approvals.iter().filter_map(RefundRequest::of).collect(),
        payments,
        customers,
        used: usage.iter().map(|row| row.tokens).sum(),
        budget: service.monthly_tokens,
    }))
}

/// Answers a refund's approval. The journal records who did.
async fn decide(
    Staff { person, shop }: Staff,
    Path(id): Path<ApprovalId>,
    Json(decision): Json<Decision>,
) -> Result<StatusCode, Refusal> {
    let approvals = shop.approvals();
    let asked = RefundRequest::of(&approvals.get(id).await?).ok_or(ErrorKind::NotFound)?;
    let answer = match decision {
        Decision::Approve { amount } if amount == asked.refund.amount => {
            approvals.answer(id, Answer::Approve)
        }
        Decision::Approve { amount } => {
            let order = asked.refund.order;
            let changed = Refund { order, amount };
            approvals.answer(id, Answer::Approve).arguments(changed)
        }
        Decision::Deny { reason } => approvals.answer(id, Answer::Deny).reason(reason),
    };
    // The run is queued with the answer, so this process or the next one goes on with it.
    answer.by(Caller::user(person.name)).queue().await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Removes all that a customer has said. The bank keeps its own records.
async fn erase(staff: Staff, Path(name): Path<String>) -> Result<StatusCode, Refusal> {
    let mut customers = staff.person.shop.customers();
    if !customers.any(|customer| customer.name == name) {
        return Err(ErrorKind::NotFound.into());
    }
    staff.shop.for_caller(Caller::user(&name)).erase().await?;
    Ok(StatusCode::NO_CONTENT)
}
