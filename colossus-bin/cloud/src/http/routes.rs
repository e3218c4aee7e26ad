//! The one way in which the API's routes are declared, guarded and described.
//!
//! Each request has one transaction. Its session, its rate and its role are checked before its
//! handler runs. Each change has an idempotency key, which commits with it.

use std::collections::HashMap;

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{FromRequestParts, Path, Query, Request, State};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, on};
use axum::{Json, Router};
use diesel::prelude::*;
use diesel_async::RunQueryDsl;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::OwnedSemaphorePermit;
use uuid::Uuid;

use super::openapi::Document;
use super::sessions::{Session, authorize};
use super::streams::{self, Stream};
use crate::db::Transaction;
use crate::db::records::User;
use crate::db::schema::idempotency_keys;
use crate::keys::sha256_hex;
use crate::problem::{Kind, Problem, Result};
use crate::replica::{Replica, Requester};
use crate::work::{self, Permission, Role};

pub const KEY_HEADER: &str = "Idempotency-Key";
const MAX_KEY_BYTES: usize = 256;
const MAX_BODY_BYTES: usize = 256 << 10;
const TURN_TIME: Duration = Duration::from_secs(10);
const BODY_TIME: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Routes {
    router: Router<Arc<Replica>>,
    document: Document,
}

#[derive(Clone)]
pub struct Route {
    pub method: Method,
    /// It follows `/api`, and can have `{project}` and `{id}`.
    pub path: &'static str,
    /// What it needs in the path's project. A route without one needs only a session.
    pub permission: Option<Permission>,
    pub summary: &'static str,
    pub status: StatusCode,
}

/// A request that may be made, with its transaction.
pub struct Call {
    pub replica: Arc<Replica>,
    pub db: Transaction,
    pub user: User,
    pub roles: Vec<Role>,
    /// Each is nil if the path has none.
    pub project: Uuid,
    pub id: Uuid,
    _turn: OwnedSemaphorePermit,
}

/// An `async fn(&mut Call, Input) -> Result<Output>`.
pub trait Handler<'a, Input, Output>:
    Fn(&'a mut Call, Input) -> Self::Future + Copy + Send + Sync + 'static
{
    type Future: Future<Output = Result<Output>> + Send + 'a;
}

impl<'a, F, Work, Input, Output> Handler<'a, Input, Output> for F
where
    F: Fn(&'a mut Call, Input) -> Work + Copy + Send + Sync + 'static,
    Work: Future<Output = Result<Output>> + Send + 'a,
{
    type Future = Work;
}

impl Call {
    /// Records a change that the user has made in the project.
    pub async fn record(&mut self, action: &str, target: Uuid, detail: &str) -> Result<()> {
        work::record(
            &mut self.db,
            self.project,
            &(&self.user).into(),
            action,
            target,
            detail,
        )
        .await
    }
}

impl Routes {
    /// Adds a route whose input is its query or, if it changes anything, its body.
    pub fn add<Input, Output>(
        &mut self,
        route: Route,
        handler: impl for<'a> Handler<'a, Input, Output>,
    ) where
        Input: DeserializeOwned + JsonSchema + Send + 'static,
        Output: Serialize + JsonSchema + 'static,
    {
        self.document.add::<Input, Output>(&route);
        self.mount(route, move |route, replica, request| async move {
            let (mut head, body) = request.into_parts();
            let session = Session::of(&replica, &head)?;
            if route.method.is_safe() {
                let mut call = admit(&route, replica, &session, &mut head).await?;
                let Query(input) = Query::try_from_uri(&head.uri).map_err(Problem::invalid)?;
                let reply = Json(handler(&mut call, input).await?).into_response();
                call.db.commit().await?;
                return Ok(reply);
            }

            // Before the transaction begins, so that a slow sender holds no connection.
            let body = read_body(body).await?;
            let mut call = admit(&route, replica, &session, &mut head).await?;
            let key = idempotency_key(&head)?;
            if let Some(reply) = claim_key(&mut call, key, request_hash(&head, &body)).await? {
                return Ok((route.status, Json(reply)).into_response());
            }
            let reply = serde_json::to_value(handler(&mut call, parse_body(&body)?).await?)?;
            diesel::update(idempotency_keys::table.find((call.user.id, call.project, key)))
                .set(idempotency_keys::reply.eq(&reply))
                .execute(&mut *call.db)
                .await?;
            call.db.commit().await?;
            Ok((route.status, Json(reply)).into_response())
        });
    }

    /// Adds a route of server-sent events. `find` fails for what is not there.
    pub fn add_stream<Work>(
        &mut self,
        route: Route,
        find: impl for<'a> Handler<'a, (), ()>,
        produce: fn(Stream) -> Work,
    ) where
        Work: Future<Output = Result<()>> + Send + 'static,
    {
        self.document.add_stream(&route);
        self.mount(route, move |route, replica, request| async move {
            let (mut head, _) = request.into_parts();
            let session = Session::of(&replica, &head)?;
            let mut call = admit(&route, replica, &session, &mut head).await?;
            find(&mut call, ()).await?;
            streams::open(&call, session, &head.headers, produce)
        });
    }

    fn mount<Work>(
        &mut self,
        route: Route,
        answer: impl Fn(Route, Arc<Replica>, Request) -> Work + Clone + Send + Sync + 'static,
    ) where
        Work: Future<Output = Result<Response>> + Send + 'static,
    {
        let path = format!("/api{}", route.path);
        let filter = MethodFilter::try_from(route.method.clone())
            .expect("the table has only common methods");
        let handler = move |State(replica), request| answer(route, replica, request);
        self.router = std::mem::take(&mut self.router).route(&path, on(filter, handler));
    }

    pub fn document(&self) -> Value {
        self.document.to_json()
    }

    pub(super) fn into_router(self) -> Router<Arc<Replica>> {
        self.router
    }
}

async fn admit(
    route: &Route,
    replica: Arc<Replica>,
    session: &Session,
    head: &mut Parts,
) -> Result<Call> {
    let turn = tokio::time::timeout(TURN_TIME, replica.request_turns.clone().acquire_owned()).await;
    let turn = turn
        .map_err(Problem::database)?
        .map_err(Problem::database)?;
    let mut db = replica.database.begin().await?;
    let user = session.user(&replica, &mut db).await?;
    replica.check_rate(Requester::User {
        id: user.id,
        is_read: head.method.is_safe(),
    })?;

    let ids = Path::<HashMap<String, Uuid>>::from_request_parts(head, &()).await;
    let Path(ids) = ids.map_err(|_| Problem::not_found("record"))?;
    let project = ids.get("project").copied().unwrap_or_default();
    let roles = match route.permission {
        Some(needed) => authorize(&mut db, &user, project, needed).await?,
        None => Vec::new(),
    };
    Ok(Call {
        _turn: turn,
        replica,
        db,
        user,
        roles,
        project,
        id: ids.get("id").copied().unwrap_or_default(),
    })
}

async fn read_body(body: Body) -> Result<Bytes> {
    let read = tokio::time::timeout(BODY_TIME, axum::body::to_bytes(body, MAX_BODY_BYTES)).await;
    let read = read.map_err(|_| Problem::invalid("the body came too slowly; send it again"))?;
    read.map_err(|_| Problem::new(Kind::TooLarge, "the body is over 256 KiB; send less"))
}

/// An empty body is an object with no fields.
fn parse_body<Input: DeserializeOwned>(body: &[u8]) -> Result<Input> {
    Ok(serde_json::from_slice(if body.is_empty() {
        b"{}"
    } else {
        body
    })?)
}

fn idempotency_key(head: &Parts) -> Result<&str> {
    let key = head
        .headers
        .get(KEY_HEADER)
        .and_then(|key| key.to_str().ok());
    key.filter(|key| (1..=MAX_KEY_BYTES).contains(&key.len()))
        .ok_or_else(|| {
            Problem::invalid(format!(
                "a change needs the header {KEY_HEADER}; send a new UUID in it"
            ))
        })
}

fn request_hash(head: &Parts, body: &[u8]) -> String {
    sha256_hex(
        [
            format!("{} {}\n", head.method, head.uri.path()).as_bytes(),
            body,
        ]
        .concat(),
    )
}

/// Takes a key, or returns the reply that it has had. A request with the same key waits for this one.
async fn claim_key(call: &mut Call, key: &str, request_hash: String) -> Result<Option<Value>> {
    let row = (
        idempotency_keys::user_id.eq(call.user.id),
        idempotency_keys::project_id.eq(call.project),
        idempotency_keys::key.eq(key),
        idempotency_keys::request_hash.eq(&request_hash),
    );
    let insert = diesel::insert_into(idempotency_keys::table)
        .values(row)
        .on_conflict_do_nothing();
    if insert.execute(&mut *call.db).await? == 1 {
        return Ok(None);
    }
    let (first_hash, reply): (String, Option<Value>) = idempotency_keys::table
        .find((call.user.id, call.project, key))
        .select((idempotency_keys::request_hash, idempotency_keys::reply))
        .first(&mut *call.db)
        .await?;
    if first_hash != request_hash {
        return Err(Problem::conflict(
            "that idempotency key was used for another request; send a new one",
        ));
    }
    Ok(Some(reply.unwrap_or_default()))
}
