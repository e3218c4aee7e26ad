//! A workspace's sign-ins to the clouds, which all its providers and its exporter share.

use std::sync::Arc;

use colossus_core::contracts::Result;
use colossus_core::gateway::Redactor;
use reqwest::Request;

use super::context::context;
use crate::adapters::renewed::Renewed;
use crate::adapters::tls::{Tls, secret_header};
use crate::base::Cloud;

/// What a request is for. A cloud scopes its signatures or its tokens by that.
#[derive(Clone, Copy)]
pub(crate) enum Service {
    Models,
    /// Models that are reached by Anthropic's API.
    Claude,
    Storage,
}

/// The latest credential of each cloud. Nothing is looked for until a request needs it.
pub(crate) struct CloudSignIns {
    tls: Arc<Tls>,
    redactor: Arc<Redactor>,
    #[cfg(feature = "aws")]
    aws: Renewed<reqsign_aws_v4::Credential>,
    #[cfg(feature = "google")]
    google: Renewed<super::google::GoogleToken>,
    /// One for each [`Service`].
    #[cfg(feature = "azure")]
    entra: [Renewed<zeroize::Zeroizing<String>>; 3],
}

impl CloudSignIns {
    pub fn new(tls: Arc<Tls>, redactor: Arc<Redactor>) -> Self {
        Self {
            tls,
            redactor,
            #[cfg(feature = "aws")]
            aws: Renewed::default(),
            #[cfg(feature = "google")]
            google: Renewed::default(),
            #[cfg(feature = "azure")]
            entra: Default::default(),
        }
    }

    /// Adds a token or a signature to a request that is otherwise complete. `region` counts if the
    /// host's name has none.
    #[cfg_attr(
        not(feature = "aws"),
        allow(unused_variables, reason = "only AWS has signatures")
    )]
    pub async fn authorize(
        &self,
        cloud: Cloud,
        service: Service,
        region: Option<&str>,
        request: &mut Request,
    ) -> Result<()> {
        let context = context(&self.tls);
        match cloud {
            #[cfg(feature = "aws")]
            Cloud::Aws => {
                let host = request.url().host_str().unwrap_or_default();
                let service = match service {
                    Service::Storage => "s3",
                    _ if host.starts_with("bedrock-mantle.") => "bedrock-mantle",
                    _ => "bedrock",
                };
                let api_key = context
                    .env_var("AWS_BEARER_TOKEN_BEDROCK")
                    .filter(|key| !key.is_empty());
                if let Some(key) = api_key
                    && service != "s3"
                {
                    self.redactor.learn(key.trim());
                    return add_bearer(request, key.trim());
                }
                let region = crate::config::aws_region(region, host)?;
                let credential = self
                    .aws
                    .get(super::aws::find(&context, &self.redactor))
                    .await?;
                super::aws::sign(&context, &credential, service, &region, request).await
            }
            #[cfg(feature = "google")]
            Cloud::Google => {
                let token = self
                    .google
                    .get(super::google::find(&context, &self.redactor))
                    .await?;
                if let Some(project) = &token.quota_project {
                    request
                        .headers_mut()
                        .insert("x-goog-user-project", secret_header(project)?);
                }
                add_bearer(request, &token.secret)
            }
            #[cfg(feature = "azure")]
            Cloud::Azure => {
                let resource = match service {
                    Service::Models => "https://cognitiveservices.azure.com",
                    Service::Claude => "https://ai.azure.com",
                    Service::Storage => "https://storage.azure.com",
                };
                let finding = super::entra::find(&context, resource, &self.redactor);
                add_bearer(request, &self.entra[service as usize].get(finding).await?)
            }
            #[allow(unreachable_patterns, reason = "a build may have every cloud")]
            other => other.check_is_built(),
        }
    }

    /// Drops a credential that a server has refused. Returns how a person signs in again.
    #[cfg_attr(
        not(feature = "azure"),
        allow(unused_variables, reason = "only Entra has several")
    )]
    pub async fn forget(&self, cloud: Cloud, service: Service) -> &'static str {
        match cloud {
            #[cfg(feature = "aws")]
            Cloud::Aws => {
                self.aws.forget().await;
                super::aws::REMEDY
            }
            #[cfg(feature = "google")]
            Cloud::Google => {
                self.google.forget().await;
                super::google::REMEDY
            }
            #[cfg(feature = "azure")]
            Cloud::Azure => {
                self.entra[service as usize].forget().await;
                super::entra::REMEDY
            }
            #[allow(unreachable_patterns, reason = "a build may have every cloud")]
            _ => "sign in again",
        }
    }
}

fn add_bearer(request: &mut Request, token: &str) -> Result<()> {
    let value = secret_header(&zeroize::Zeroizing::new(format!("Bearer {token}")))?;
    request.headers_mut().insert("authorization", value);
    Ok(())
}
