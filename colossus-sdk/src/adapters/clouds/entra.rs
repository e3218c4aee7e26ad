//! Gets an access token from Microsoft Entra.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use colossus_core::contracts::Result;
use colossus_core::gateway::Redactor;
use reqsign_core::{Context, Error};
use serde::Deserialize;
use serde_json::Value;
use zeroize::Zeroizing;

use super::context::not_signed_in;
use crate::config::is_safe_endpoint;
use crate::platform::SCRIPT_ENDING;

pub(super) const REMEDY: &str =
    "run `az login`, or set AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET";
const AUTHORITY: &str = "https://login.microsoftonline.com";
const INSTANCE_METADATA: &str = "http://169.254.169.254";

/// A token as Entra, a managed identity or the Azure CLI gives it. Times may be strings.
#[derive(Deserialize)]
struct Issued {
    #[serde(alias = "accessToken")]
    access_token: String,
    expires_in: Option<Value>,
    expires_on: Option<Value>,
    refresh_in: Option<Value>,
}

/// Gets a token for a resource such as `https://ai.azure.com`.
pub(super) async fn find(
    context: &Context,
    resource: &str,
    redactor: &Redactor,
) -> Result<(Zeroizing<String>, SystemTime)> {
    let issued = Sources {
        context,
        resource,
        redactor,
    }
    .ask_first()
    .await;
    let issued = issued.map_err(|cause| not_signed_in("Microsoft Entra", cause, REMEDY))?;
    redactor.learn(&issued.access_token);
    let expires_at = issued.usable_until().unwrap_or(SystemTime::UNIX_EPOCH);
    Ok((issued.access_token.into(), expires_at))
}

impl Issued {
    fn usable_until(&self) -> Option<SystemTime> {
        let seconds = |value: &Option<Value>| {
            let number = value.as_ref()?.to_string().trim_matches('"').parse();
            number.ok().map(Duration::from_secs)
        };
        match seconds(&self.refresh_in).or(seconds(&self.expires_in)) {
            Some(lifetime) => SystemTime::now().checked_add(lifetime),
            None => SystemTime::UNIX_EPOCH.checked_add(seconds(&self.expires_on)?),
        }
    }
}

/// The places where a token for one resource can come from.
struct Sources<'a> {
    context: &'a Context,
    resource: &'a str,
    redactor: &'a Redactor,
}

impl Sources<'_> {
    /// Asks the first source that is set up. Its failure is final, so that no other identity takes
    /// its place.
    async fn ask_first(&self) -> reqsign_core::Result<Issued> {
        if let Some(secret) = self.secret("AZURE_CLIENT_SECRET") {
            return self.ask_entra(&[("client_secret", &secret)]).await;
        }
        if let Some(path) = self.variable("AZURE_FEDERATED_TOKEN_FILE") {
            let assertion = self.context.file_read_as_string(&path).await?;
            self.redactor.learn(assertion.trim());
            let kind = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
            return self
                .ask_entra(&[
                    ("client_assertion_type", kind),
                    ("client_assertion", assertion.trim()),
                ])
                .await;
        }
        if let (Some(url), Some(secret)) = (
            self.variable("IDENTITY_ENDPOINT"),
            self.secret("IDENTITY_HEADER"),
        ) {
            return self
                .ask_managed_identity(&url, "2019-08-01", ("x-identity-header", &secret))
                .await;
        }

        let uses_only_tools = self
            .variable("AZURE_TOKEN_CREDENTIALS")
            .is_some_and(|chosen| chosen == "dev");
        match self.ask_cli().await {
            Err(missing) if missing.is_command_unavailable() && !uses_only_tools => {
                let host = self.variable("AZURE_POD_IDENTITY_AUTHORITY_HOST");
                let host = host
                    .as_deref()
                    .unwrap_or(INSTANCE_METADATA)
                    .trim_end_matches('/');
                let url = format!("{host}/metadata/identity/oauth2/token");
                self.ask_managed_identity(&url, "2018-02-01", ("metadata", "true"))
                    .await
            }
            answer => answer,
        }
    }

    /// Posts the `client_credentials` grant, with the fields that prove the client.
    async fn ask_entra(&self, proof: &[(&str, &str)]) -> reqsign_core::Result<Issued> {
        let required = |name| {
            self.variable(name)
                .ok_or_else(|| Error::config_invalid(format!("{name} is not set")))
        };
        let authority = match self.variable("AZURE_AUTHORITY_HOST") {
            Some(host) if !host.contains("://") => format!("https://{host}"),
            url => url.unwrap_or(AUTHORITY.into()),
        };
        let url = format!(
            "{}/{}/oauth2/v2.0/token",
            authority.trim_end_matches('/'),
            required("AZURE_TENANT_ID")?
        );
        if !is_safe_endpoint(&url, &[]) {
            return Err(Error::config_invalid(
                "AZURE_AUTHORITY_HOST is not an HTTPS address",
            ));
        }
        let form = url::form_urlencoded::Serializer::new(String::new())
            .append_pair("grant_type", "client_credentials")
            .append_pair("client_id", &required("AZURE_CLIENT_ID")?)
            .append_pair("scope", &format!("{}/.default", self.resource))
            .extend_pairs(proof)
            .finish();
        let request =
            http::Request::post(url).header("content-type", "application/x-www-form-urlencoded");
        self.exchange(request.body(form.into())?).await
    }

    async fn ask_managed_identity(
        &self,
        url: &str,
        version: &str,
        (header, value): (&str, &str),
    ) -> reqsign_core::Result<Issued> {
        let query = url::form_urlencoded::Serializer::new(String::new())
            .append_pair("api-version", version)
            .append_pair("resource", self.resource)
            .extend_pairs(self.variable("AZURE_CLIENT_ID").map(|id| ("client_id", id)))
            .finish();
        let request = http::Request::get(format!("{url}?{query}")).header(header, value);
        self.exchange(request.body(Bytes::new())?).await
    }

    async fn ask_cli(&self) -> reqsign_core::Result<Issued> {
        let arguments = [
            "account",
            "get-access-token",
            "--output",
            "json",
            "--resource",
            self.resource,
        ];
        let program = format!("az{SCRIPT_ENDING}");
        let output = self.context.command_execute(&program, &arguments).await?;
        serde_json::from_slice(&output.stdout).map_err(|_| {
            let said = String::from_utf8_lossy(&output.stderr);
            Error::credential_invalid(format!(
                "az says: {}",
                said.lines().next().unwrap_or_default()
            ))
        })
    }

    async fn exchange(&self, request: http::Request<Bytes>) -> reqsign_core::Result<Issued> {
        let response = self.context.http_send(request).await?;
        serde_json::from_slice(response.body()).map_err(|_| {
            let status = response.status();
            let refusal: Value = serde_json::from_slice(response.body()).unwrap_or_default();
            let description = refusal["error_description"]
                .as_str()
                .and_then(|text| text.lines().next());
            Error::credential_invalid(format!(
                "HTTP {status}: {}",
                description.unwrap_or("no token")
            ))
            .set_retryable(status.is_server_error() || status == 429)
        })
    }

    fn variable(&self, name: &str) -> Option<String> {
        self.context.env_var(name).filter(|value| !value.is_empty())
    }

    fn secret(&self, name: &str) -> Option<String> {
        self.variable(name)
            .inspect(|secret| self.redactor.learn(secret))
    }
}
