//! Fills in the region and the project of a cloud's address.

use colossus_core::contracts::Result;

use super::providers::ProviderProfile;
use crate::base::invalid;

const AWS_REGION_VARIABLES: [&str; 2] = ["AWS_REGION", "AWS_DEFAULT_REGION"];
const VERTEX_REGION_VARIABLES: [&str; 2] = ["GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION"];
const PROJECT_VARIABLES: [&str; 2] = ["GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID"];

impl ProviderProfile {
    /// Returns the base URL with its places filled in. It fails if a value for one is missing.
    pub(super) fn address(&self) -> Result<String> {
        let mut address = self.base_url.clone().unwrap_or_default();
        if address.contains("{project}") {
            let project = setting(
                "project",
                self.project.as_deref(),
                PROJECT_VARIABLES,
                || None,
            )?;
            let region = setting(
                "region",
                self.region.as_deref(),
                VERTEX_REGION_VARIABLES,
                || Some("global".into()),
            )?;
            address = address
                .replace("{project}", &project)
                .replace("{vertex_host}", &vertex_host(&region))
                .replace("{region}", &region);
        } else if address.contains("{region}") {
            address = address.replace("{region}", &aws_region(self.region.as_deref(), "")?);
        }
        Ok(address)
    }
}

/// Returns the AWS region: the one in the name of an AWS `host`, the stated one, the environment's,
/// or that of the user's AWS profile.
pub(crate) fn aws_region(stated: Option<&str>, host: &str) -> Result<String> {
    let service_and_region = [".amazonaws.com", ".amazonaws.com.cn", ".api.aws"]
        .iter()
        .find_map(|domain| host.strip_suffix(domain));
    let is_region =
        |label: &&str| label.contains('-') && label.ends_with(|last: char| last.is_ascii_digit());
    let in_host = service_and_region.and_then(|name| name.rsplit('.').find(is_region));
    setting(
        "region",
        in_host.or(stated),
        AWS_REGION_VARIABLES,
        region_of_aws_profile,
    )
}

/// Reads the region that `aws configure` has stored.
#[cfg(feature = "aws")]
fn region_of_aws_profile() -> Option<String> {
    let usual_path = || Some(std::env::home_dir()?.join(".aws/config"));
    let path = std::env::var_os("AWS_CONFIG_FILE")
        .map(Into::into)
        .or_else(usual_path)?;
    let profile = std::env::var("AWS_PROFILE").unwrap_or("default".into());
    let file = ini::Ini::load_from_file_noescape(path).ok()?;
    let section = file
        .section(Some(format!("profile {profile}")))
        .or(file.section(Some(profile)))?;
    section.get("region").map(Into::into)
}

#[cfg(not(feature = "aws"))]
fn region_of_aws_profile() -> Option<String> {
    None
}

fn vertex_host(region: &str) -> String {
    match region {
        "global" => "aiplatform.googleapis.com".into(),
        "us" | "eu" => format!("aiplatform.{region}.rep.googleapis.com"),
        _ => format!("{region}-aiplatform.googleapis.com"),
    }
}

/// Returns a field's value, or else a variable's, or else the default. It goes into a host's name,
/// so it must be a plain one.
fn setting(
    field: &str,
    stated: Option<&str>,
    variables: [&str; 2],
    default: impl FnOnce() -> Option<String>,
) -> Result<String> {
    let from_environment = || {
        variables
            .iter()
            .filter_map(|name| std::env::var(name).ok())
            .find(|value| !value.is_empty())
    };
    let remedy = format!(
        "set `{field}` in the profile, or the variable {}",
        variables[0]
    );
    let Some(value) = stated
        .map(Into::into)
        .or_else(from_environment)
        .or_else(default)
    else {
        return Err(invalid(format!("the cloud's {field} is not known")).with_remedy(remedy));
    };
    let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    if value.is_empty() || !value.bytes().all(is_plain) {
        let cause =
            format!("the {field} {value:?} is not made of lower-case letters, digits and `-`");
        return Err(invalid(cause).with_remedy(remedy));
    }
    Ok(value)
}

#[test]
fn each_kind_of_region_has_its_host() {
    let address = |preset, region: &str| {
        let mut profile = super::Preset::named(preset).unwrap().profile();
        profile.project = Some("p-1".into());
        profile.region = Some(region.into());
        profile.address()
    };
    for (region, host) in [
        ("global", "aiplatform"),
        ("eu", "aiplatform.eu.rep"),
        ("us-east5", "us-east5-aiplatform"),
    ] {
        let path = format!("v1/projects/p-1/locations/{region}/publishers/anthropic");
        assert_eq!(
            address("vertex-claude", region).unwrap(),
            format!("https://{host}.googleapis.com/{path}")
        );
    }
    assert_eq!(
        address("bedrock", "eu-west-3").unwrap(),
        "https://bedrock-runtime.eu-west-3.amazonaws.com"
    );
    assert!(address("bedrock", "example.com/").is_err());
    for host in [
        "bedrock-mantle.eu-west-3.api.aws",
        "logs-1.s3.eu-west-3.amazonaws.com",
        "vpce-1.bedrock-runtime.eu-west-3.vpce.amazonaws.com",
    ] {
        assert_eq!(aws_region(Some("us-east-1"), host).unwrap(), "eu-west-3");
    }
}
