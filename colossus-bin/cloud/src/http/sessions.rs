//! Browser sessions. Only their hashes are stored, in the database, so any replica serves any request.

use axum::http::request::Parts;
use axum::http::{HeaderMap, header};
use cookie::time::Duration;
use cookie::{Cookie, SameSite};
use diesel::dsl::now;
use diesel::prelude::*;
use diesel_async::RunQueryDsl;
use uuid::Uuid;

use super::SignIn;
use crate::db::Connection;
use crate::db::records::User;
use crate::db::schema::{browser_sessions, users};
use crate::keys::{random_token, sha256_hex};
use crate::problem::{Kind, Problem, Result};
use crate::replica::{Replica, Requester};
use crate::work::members::roles_of;
use crate::work::{Permission, Role};

/// One of the server's two cookies.
#[derive(Clone, Copy)]
pub enum Purpose {
    Session,
    /// It ties a pending sign-in to the browser that began it.
    SignIn,
}

/// The hash of a session's token.
pub struct Session(String);

impl Purpose {
    /// The prefix keeps another host of the same site from setting it.
    fn name(self, replica: &Replica) -> String {
        let prefix = if is_secure(replica) { "__Host-" } else { "" };
        match self {
            Self::Session => format!("{prefix}colossus-session"),
            Self::SignIn => format!("{prefix}colossus-sign-in"),
        }
    }

    pub fn read(self, replica: &Replica, headers: &HeaderMap) -> Option<String> {
        let name = self.name(replica);
        let lines = headers.get_all(header::COOKIE).into_iter();
        let mut cookies =
            lines.flat_map(|line| Cookie::split_parse(String::from_utf8_lossy(line.as_bytes())));
        cookies
            .find_map(|cookie| cookie.ok().filter(|cookie| cookie.name() == name))
            .map(|cookie| cookie.value().into())
    }

    /// Returns the header that sets it or, with `None`, removes it.
    pub fn write(
        self,
        replica: &Replica,
        value: Option<&str>,
    ) -> [(header::HeaderName, String); 1] {
        let life = match (value, self) {
            (None, _) => Duration::ZERO,
            (_, Self::Session) => Duration::hours(8),
            (_, Self::SignIn) => Duration::minutes(10),
        };
        let cookie = Cookie::build((self.name(replica), value.unwrap_or_default()))
            .path("/")
            .http_only(true)
            .secure(is_secure(replica))
            .same_site(SameSite::Lax)
            .max_age(life);
        [(header::SET_COOKIE, cookie.to_string())]
    }
}

/// Safari keeps no secure cookie for plain HTTP, even on loopback.
fn is_secure(replica: &Replica) -> bool {
    matches!(replica.sign_in, SignIn::Oidc(_))
}

fn signed_out() -> Problem {
    Problem::new(
        Kind::Unauthenticated,
        "you are not signed in; open /sign-in",
    )
}

impl Session {
    /// Returns the token of a new session.
    pub async fn begin(replica: &Replica, db: &mut Connection, user: Uuid) -> Result<String> {
        let token = replica.keys.sign("session", &random_token()?);
        let row = (
            browser_sessions::token_hash.eq(sha256_hex(&token)),
            browser_sessions::user_id.eq(user),
        );
        diesel::insert_into(browser_sessions::table)
            .values(row)
            .execute(db)
            .await?;
        Ok(token)
    }

    /// Reads a request's session, and counts the request. Neither asks the database.
    pub fn of(replica: &Replica, head: &Parts) -> Result<Self> {
        let token = Purpose::Session.read(replica, &head.headers);
        let own = token.filter(|token| replica.keys.signed_text("session", token).is_some());
        let hash = sha256_hex(own.ok_or_else(signed_out)?);
        replica.check_rate(Requester::Session {
            hash: hash.clone(),
            is_read: head.method.is_safe(),
        })?;
        Ok(Self(hash))
    }

    pub async fn end(&self, db: &mut Connection) -> Result<()> {
        diesel::delete(browser_sessions::table.find(&self.0))
            .execute(db)
            .await?;
        Ok(())
    }

    pub async fn user(&self, replica: &Replica, db: &mut Connection) -> Result<User> {
        let session = browser_sessions::table
            .find(&self.0)
            .filter(browser_sessions::expires_at.gt(now))
            .inner_join(users::table)
            .filter(users::issuer.eq(&replica.founder.issuer));
        session
            .select(User::as_select())
            .first(db)
            .await
            .optional()?
            .ok_or_else(signed_out)
    }
}

/// Returns a member's roles. A project of which the user is no member is not found.
pub async fn authorize(
    db: &mut Connection,
    user: &User,
    project: Uuid,
    needed: Permission,
) -> Result<Vec<Role>> {
    let roles = roles_of(db, project, user.id).await?;
    if roles.is_empty() {
        return Err(Problem::not_found("project"));
    }
    needed.check(&roles)?;
    Ok(roles)
}
