//! Adds a provider's credentials to its requests.

use colossus_core::contracts::{Error, Result};
use reqwest::Request;
use reqwest::header::{AUTHORIZATION, HeaderName};
use zeroize::Zeroizing;

use crate::adapters::Connector;
#[cfg(feature = "__clouds")]
use crate::adapters::clouds::Service;
use crate::adapters::tls::secret_header;
use crate::base::{Cloud, invalid};
use crate::config::quirks::Quirks;
use crate::config::{ProviderKind, ProviderProfile};

/// A provider's credentials, which are resolved anew for each request.
pub(super) struct Authorizer {
    connector: Connector,
    /// The headers that hold a credential, each with the reference to that.
    headers: Vec<(HeaderName, String)>,
    #[cfg(feature = "__clouds")]
    cloud: Option<CloudAccess>,
}

#[cfg(feature = "__clouds")]
struct CloudAccess {
    cloud: Cloud,
    service: Service,
    region: Option<String>,
}

impl Authorizer {
    /// Fails if a header of the profile has a name that cannot be sent.
    pub fn new(profile: &ProviderProfile, connector: &Connector) -> Result<Self> {
        let reference = profile.credential_reference.as_ref();
        let cloud = reference.and_then(|reference| Cloud::of(reference));
        // ChatGPT's endpoint takes the Codex CLI's sign-in instead of a key.
        let key =
            reference.filter(|_| cloud.is_none() && profile.kind != ProviderKind::OpenAiCodex);
        let key_header = Quirks::of(profile, "")
            .key_header
            .unwrap_or("authorization");
        let others = profile
            .credential_headers
            .iter()
            .map(|(name, reference)| (name.as_str(), reference));

        let mut headers = Vec::new();
        for (name, reference) in key
            .map(|reference| (key_header, reference))
            .into_iter()
            .chain(others)
        {
            let name = HeaderName::try_from(name).map_err(|_| {
                invalid(format!("{name:?} is not a header's name"))
                    .with_remedy("correct credentialHeaders")
            })?;
            headers.push((name, reference.clone()));
        }
        Ok(Self {
            connector: connector.clone(),
            headers,
            #[cfg(feature = "__clouds")]
            cloud: cloud.map(|cloud| CloudAccess {
                cloud,
                service: if profile.kind == ProviderKind::AnthropicMessages {
                    Service::Claude
                } else {
                    Service::Models
                },
                region: profile.region.clone(),
            }),
        })
    }

    /// Fails if a credential is known to be missing.
    pub fn check(&self) -> Result<()> {
        let mut references = self.headers.iter().map(|(_, reference)| reference);
        references.try_for_each(|reference| self.connector.credentials.check(reference))
    }

    /// Adds the credentials to a request that is otherwise complete.
    pub async fn authorize(&self, request: &mut Request) -> Result<()> {
        for (name, reference) in &self.headers {
            let credential = self.connector.credentials.resolve(reference).await?;
            let scheme = if name == AUTHORIZATION { "Bearer " } else { "" };
            let value = Zeroizing::new(format!("{scheme}{}", *credential));
            request.headers_mut().insert(name, secret_header(&value)?);
        }
        #[cfg(feature = "__clouds")]
        if let Some(CloudAccess {
            cloud,
            service,
            region,
        }) = &self.cloud
        {
            self.connector
                .clouds
                .authorize(*cloud, *service, region.as_deref(), request)
                .await?;
        }
        Ok(())
    }

    /// Drops the tokens that a server has refused, and gives the `refusal` the remedy for a sign-in.
    /// Returns whether another request would have new ones.
    #[cfg_attr(
        not(feature = "__clouds"),
        expect(unused_variables, reason = "a key has its remedy")
    )]
    pub async fn forget_tokens(&self, refusal: &mut Error) -> bool {
        #[cfg(feature = "__clouds")]
        if let Some(CloudAccess { cloud, service, .. }) = &self.cloud {
            let sign_in = self.connector.clouds.forget(*cloud, *service).await;
            let remedy = if refusal.message().to_lowercase().contains("expired") {
                format!("to sign in again, {sign_in}")
            } else {
                format!(
                    "check the region, and that this identity may use the model; to sign in again, {sign_in}"
                )
            };
            *refusal = refusal.clone().with_remedy(remedy);
            return true;
        }
        let mut has_forgotten = false;
        for (_, reference) in &self.headers {
            has_forgotten |= self.connector.credentials.forget(reference).await;
        }
        has_forgotten
    }
}
