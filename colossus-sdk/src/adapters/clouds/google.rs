//! Gets an access token from Google's application default credentials.

use std::path::PathBuf;
use std::time::SystemTime;

use colossus_core::contracts::{Error, ErrorKind, Result};
use colossus_core::gateway::Redactor;
use reqsign_core::{Context, ProvideCredential};
use reqsign_google::{
    AuthorizedUserCredentialProvider, Credential, FileCredentialProvider,
    ServiceAccountTokenCredentialProvider, VmMetadataCredentialProvider,
};
use serde::Deserialize;
use zeroize::Zeroizing;

use super::context::not_signed_in;

pub(super) const REMEDY: &str = "run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS to a service account's file";
const TOKEN_URI: &str = "https://oauth2.googleapis.com/token";

/// An access token, and the project that its use is charged to.
#[derive(Clone)]
pub(super) struct GoogleToken {
    pub secret: Zeroizing<String>,
    pub quota_project: Option<String>,
}

/// The fields of a credentials file that say how it is used, and its secrets.
#[derive(Default, Deserialize)]
struct CredentialsFile {
    #[serde(rename = "type")]
    kind: String,
    token_uri: Option<String>,
    quota_project_id: Option<String>,
    refresh_token: Option<String>,
    private_key: Option<String>,
}

/// Uses the credentials file if there is one, and else the metadata server. A file that does not
/// work is an error, so that no other identity takes its place.
pub(super) async fn find(
    context: &Context,
    redactor: &Redactor,
) -> Result<(GoogleToken, SystemTime)> {
    let mut file = CredentialsFile::default();
    let found = match file_path(context) {
        Some(path) => from_file(context, &path, &mut file).await,
        None if context
            .env_var("NO_GCE_CHECK")
            .is_some_and(|value| value.eq_ignore_ascii_case("true")) =>
        {
            Ok(None)
        }
        None => {
            VmMetadataCredentialProvider::new()
                .provide_credential(context)
                .await
        }
    };
    for secret in file.refresh_token.iter().chain(&file.private_key) {
        redactor.learn(secret);
    }
    let credential = found.map_err(|cause| not_signed_in("Google Cloud", cause, REMEDY))?;
    let Some(token) = credential.and_then(|credential| credential.token) else {
        return Err(
            Error::new(ErrorKind::Credential, "no Google credentials were found")
                .with_remedy(REMEDY),
        );
    };
    redactor.learn(&token.access_token);
    let expires_at = token
        .expires_at
        .map_or(SystemTime::UNIX_EPOCH, |time| time.as_system_time());
    let quota_project = context
        .env_var("GOOGLE_CLOUD_QUOTA_PROJECT")
        .or(file.quota_project_id);
    Ok((
        GoogleToken {
            secret: token.access_token.into(),
            quota_project,
        },
        expires_at,
    ))
}

/// Returns the file that the variable names, or else gcloud's if that exists.
fn file_path(context: &Context) -> Option<String> {
    let variable = |name| context.env_var(name).filter(|value| !value.is_empty());
    if let Some(path) = variable("GOOGLE_APPLICATION_CREDENTIALS") {
        return Some(path);
    }
    let folder = match (variable("CLOUDSDK_CONFIG"), variable("APPDATA")) {
        (Some(folder), _) => PathBuf::from(folder),
        (None, Some(windows_folder)) => PathBuf::from(windows_folder).join("gcloud"),
        (None, None) => context.home_dir()?.join(".config/gcloud"),
    };
    let path = folder.join("application_default_credentials.json");
    path.exists().then(|| path.display().to_string())
}

/// Reads the file at `path` into `file`, and exchanges what it holds for a token.
async fn from_file(
    context: &Context,
    path: &str,
    file: &mut CredentialsFile,
) -> reqsign_core::Result<Option<Credential>> {
    let json = Zeroizing::new(context.file_read(path).await?);
    let unreadable =
        |_| reqsign_core::Error::config_invalid(format!("{path} is no credentials file"));
    *file = serde_json::from_slice(&json).map_err(unreadable)?;
    let token_uri = file.token_uri.as_deref().unwrap_or(TOKEN_URI);
    match &*file.kind {
        "service_account" => {
            let provider = ServiceAccountTokenCredentialProvider::new(
                serde_json::from_slice(&json).map_err(unreadable)?,
            );
            provider
                .with_token_uri(token_uri)?
                .provide_credential(context)
                .await
        }
        "authorized_user" => {
            let provider = AuthorizedUserCredentialProvider::new(
                serde_json::from_slice(&json).map_err(unreadable)?,
            );
            provider
                .with_token_uri(token_uri)?
                .provide_credential(context)
                .await
        }
        // Workload identity federation, and impersonation.
        _ => {
            FileCredentialProvider::new(path)
                .provide_credential(context)
                .await
        }
    }
}
