//! Says who sent a request, and gives them a handle that reaches only what is theirs.
//!
//! This is a stand-in: it believes the header `x-person`. A real service takes the person from its
//! own authentication, such as a session cookie.

use axum::Json;
use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use colossus_sdk::{Budget, Caller, Colossus};
use serde::Serialize;

use crate::bank::Bank;
use crate::shops::{PEOPLE, Person, Shop};

/// What all requests share.
#[derive(Clone)]
pub struct Service {
    pub colossus: Colossus,
    pub bank: Bank,
    pub monthly_tokens: u64,
}

impl Service {
    /// Returns a shop's handle. Its customers are callers within it, and share its budget.
    pub fn shop(&self, shop: &Shop) -> Colossus {
        let budget = Budget::new().tokens(self.monthly_tokens);
        let caller = Caller::user(shop.name).budget(budget.monthly());
        self.colossus.for_caller(caller)
    }
}

/// A customer, with a handle that sees only their own chats.
pub struct Customer {
    pub person: &'static Person,
    pub colossus: Colossus,
}

/// One of a shop's staff, with the shop's handle.
pub struct Staff {
    pub person: &'static Person,
    pub shop: Colossus,
}

impl FromRequestParts<Service> for Customer {
    type Rejection = StatusCode;

    async fn from_request_parts(
        request: &mut Parts,
        service: &Service,
    ) -> Result<Self, StatusCode> {
        let person = sender(request)?;
        if person.is_staff {
            return Err(StatusCode::FORBIDDEN);
        }
        let shop = service.shop(person.shop);
        let colossus = shop.for_caller(Caller::user(person.name));
        Ok(Self { person, colossus })
    }
}

impl FromRequestParts<Service> for Staff {
    type Rejection = StatusCode;

    async fn from_request_parts(
        request: &mut Parts,
        service: &Service,
    ) -> Result<Self, StatusCode> {
        let person = sender(request)?;
        if !person.is_staff {
            return Err(StatusCode::FORBIDDEN);
        }
        let shop = service.shop(person.shop);
        Ok(Self { person, shop })
    }
}

fn sender(request: &Parts) -> Result<&'static Person, StatusCode> {
    let claimed = request.headers.get("x-person");
    let is_sender = |person: &&Person| claimed.is_some_and(|name| name == person.name);
    PEOPLE
        .iter()
        .find(is_sender)
        .ok_or(StatusCode::UNAUTHORIZED)
}

#[derive(Serialize)]
pub struct Choice {
    name: &'static str,
    shop: &'static str,
    currency: &'static str,
    is_staff: bool,
}

/// Lists those whom the page can sign in as.
pub async fn people() -> Json<Vec<Choice>> {
    let choice = |person: &Person| Choice {
        name: person.name,
        shop: person.shop.name,
        currency: person.shop.currency,
        is_staff: person.is_staff,
    };
    Json(PEOPLE.iter().map(choice).collect())
}
