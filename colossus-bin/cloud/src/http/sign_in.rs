//! The routes by which a browser gets and ends its session.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::{ConnectInfo, Path, Query, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use diesel::dsl::now;
use diesel::prelude::*;
use diesel_async::RunQueryDsl;
use serde::Deserialize;

use super::oidc::{Identity, Pending, Provider};
use super::sessions::{Purpose, Session};
use crate::db::schema::{sign_ins, users};
use crate::db::storable;
use crate::keys::{random_token, sha256_hex};
use crate::problem::{Kind, Problem, Result};
use crate::replica::{Replica, Requester, lock};
use crate::settings::Team;
use crate::work::members::find_or_add_user;

/// How people prove who they are.
pub enum SignIn {
    Oidc(Box<Provider>),
    /// The hash of the secret in the administrator's address, until that has been opened.
    Local(Mutex<Option<String>>),
}

/// What the provider sends the browser back with.
#[derive(Deserialize)]
struct Callback {
    state: Option<String>,
    code: Option<String>,
}

impl SignIn {
    /// Also returns the address that a person opens first.
    pub fn new(
        team: Option<&Team>,
        origin: &str,
        tls: rustls::ClientConfig,
    ) -> Result<(Self, String)> {
        if let Some(team) = team {
            return Ok((
                Self::Oidc(Box::new(Provider::new(team, origin, tls)?)),
                origin.into(),
            ));
        }
        let ticket = random_token()?;
        let address = format!("{origin}/sign-in/once/{ticket}");
        Ok((Self::Local(Mutex::new(Some(sha256_hex(ticket)))), address))
    }

    fn provider(&self) -> Result<&Provider> {
        match self {
            Self::Oidc(provider) => Ok(provider),
            Self::Local(_) => Err(no_ticket()),
        }
    }
}

pub fn router() -> Router<Arc<Replica>> {
    Router::new()
        .route("/sign-in", get(begin))
        .route("/sign-in/callback", get(finish))
        .route("/sign-in/once/{ticket}", get(open_once))
        .route("/sign-out", post(sign_out))
}

/// A refusal for a person who has followed a link.
struct Shown(Problem);

impl<E: Into<Problem>> From<E> for Shown {
    fn from(cause: E) -> Self {
        Self(cause.into())
    }
}

impl IntoResponse for Shown {
    fn into_response(self) -> Response {
        self.0.log();
        (
            self.0.status(),
            format!("You are not signed in: {}.\n", self.0.message),
        )
            .into_response()
    }
}

fn no_ticket() -> Problem {
    let message =
        "the address that the server printed works once; start the server again for a new one";
    Problem::new(Kind::Unauthenticated, message)
}

async fn begin(
    State(replica): State<Arc<Replica>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
) -> Result<Response, Shown> {
    replica.check_rate(Requester::Unknown(peer.ip()))?;
    let state = random_token()?;
    let (url, pending) = replica.sign_in.provider()?.begin(state.clone()).await?;
    let sealed = replica.keys.seal(&state, serde_json::to_vec(&pending)?)?;
    diesel::insert_into(sign_ins::table)
        .values((
            sign_ins::state_hash.eq(sha256_hex(&state)),
            sign_ins::sealed.eq(sealed),
        ))
        .execute(&mut *replica.database.connection().await?)
        .await?;
    Ok((
        Purpose::SignIn.write(&replica, Some(&state)),
        Redirect::to(url.as_str()),
    )
        .into_response())
}

async fn finish(
    State(replica): State<Arc<Replica>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    Query(callback): Query<Callback>,
    headers: HeaderMap,
) -> Result<Response, Shown> {
    replica.check_rate(Requester::Unknown(peer.ip()))?;
    let provider = replica.sign_in.provider()?;
    let own_state = Purpose::SignIn.read(&replica, &headers);
    let state = callback
        .state
        .filter(|state| Some(state) == own_state.as_ref());
    let pending = take_pending(&replica, &state.unwrap_or_default()).await?;
    let declined = || {
        Problem::new(
            Kind::Unauthenticated,
            "the provider has declined; open /sign-in to try again",
        )
    };
    let identity = provider
        .finish(callback.code.ok_or_else(declined)?, pending)
        .await?;
    Ok(admit(&replica, identity).await?)
}

/// Returns a pending sign-in, once.
async fn take_pending(replica: &Replica, state: &str) -> Result<Pending> {
    let row = sign_ins::table
        .find(sha256_hex(state))
        .filter(sign_ins::expires_at.gt(now));
    let taken = diesel::delete(row).returning(sign_ins::sealed);
    let sealed = taken
        .get_result(&mut *replica.database.connection().await?)
        .await
        .optional()?;
    let message = "this sign-in is over, or began in another browser; open /sign-in to try again";
    let opened = sealed.and_then(|sealed| replica.keys.open(state, sealed));
    Ok(serde_json::from_slice(&opened.ok_or_else(|| {
        Problem::new(Kind::Unauthenticated, message)
    })?)?)
}

async fn open_once(
    State(replica): State<Arc<Replica>>,
    Path(given): Path<String>,
) -> Result<Response, Shown> {
    let SignIn::Local(ticket) = &replica.sign_in else {
        return Ok(Redirect::to("/sign-in").into_response());
    };
    lock(ticket)
        .take_if(|hash| *hash == sha256_hex(given))
        .ok_or_else(no_ticket)?;
    let identity = Identity {
        subject: replica.founder.subject.clone(),
        name: None,
    };
    Ok(admit(&replica, identity).await?)
}

async fn admit(replica: &Replica, identity: Identity) -> Result<Response> {
    let mut db = replica.database.begin().await?;
    let user = find_or_add_user(&mut db, &replica.founder.issuer, &identity.subject).await?;
    if let Some(name) = identity.name {
        diesel::update(users::table.find(user.id))
            .set(users::name.eq(storable(&name, 128)))
            .execute(&mut *db)
            .await?;
    }
    let token = Session::begin(replica, &mut db, user.id).await?;
    db.commit().await?;
    Ok((
        Purpose::Session.write(replica, Some(&token)),
        Redirect::to("/"),
    )
        .into_response())
}

async fn sign_out(State(replica): State<Arc<Replica>>, head: Parts) -> Result<Response> {
    Session::of(&replica, &head)?
        .end(&mut *replica.database.connection().await?)
        .await?;
    Ok((
        StatusCode::NO_CONTENT,
        Purpose::Session.write(&replica, None),
    )
        .into_response())
}
