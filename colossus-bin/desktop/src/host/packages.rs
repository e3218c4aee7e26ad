//! Opens and keeps setup packages. Nothing in one takes effect until the person chooses it.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{Host, lock};
use crate::home::{create_private_folder, read_up_to, replace_file};
use crate::import::{MAX_PACKED_BYTES, OfferedModel, Package};
use crate::problem::{Problem, Result};
use crate::settings::{Choices, SavedPackage};

const MAX_PACKAGES: usize = 4;
const PACKAGE_EXTENSION: &str = "colossus-setup";
const AUTHORITIES_EXTENSION: &str = "pem";

/// A package that the person is reviewing.
pub struct OpenPackage {
    packed: Vec<u8>,
    saved_as: SavedPackage,
}

/// A saved package, as the page lists it.
#[derive(Serialize)]
pub struct Listed {
    #[serde(flatten)]
    saved: SavedPackage,
    /// Its content, or why that cannot be read.
    content: Result<Package>,
    is_trusted: bool,
}

impl Host {
    /// Has the person pick a package, checks it, and returns it for review.
    pub(super) async fn open_package(&self) -> Result<Package> {
        let path = self.show(self.dialogs.pick_package()).await?;
        let packed = read_packed(&path)?;
        let package = Package::read(&packed, &self.presets().await?)?;
        let models = package.models.iter().map(OfferedModel::to_model);
        let models = models.collect::<Result<Vec<_>>>()?;
        self.check_models(&Choices::default(), &models).await?;

        let saved_as = SavedPackage {
            name: package.name.clone(),
            hash: package.hash.clone(),
        };
        *lock(&self.open_package) = Some(OpenPackage { packed, saved_as });
        Ok(package)
    }

    /// Keeps the open package, in place of any with its name.
    pub(super) fn save_package(&self, hash: &str) -> Result<()> {
        let mut open = lock(&self.open_package);
        let reviewed = open.as_ref().filter(|open| open.saved_as.hash == hash);
        let not_open = || Problem::new("changed", "that package is not open", "open it again");
        let OpenPackage { packed, saved_as } = reviewed.ok_or_else(not_open)?;

        let saved = self.settings().packages;
        let earlier = saved.iter().find(|saved| saved.name == saved_as.name);
        if earlier.is_none() && saved.len() >= MAX_PACKAGES {
            let cause = "four packages are saved already";
            return Err(Problem::invalid(cause, "remove one"));
        }
        create_private_folder(&self.packages_folder())?;
        replace_file(&self.package_file(hash, PACKAGE_EXTENSION), packed)?;
        match earlier {
            Some(earlier) if earlier.hash == hash => {}
            Some(earlier) => self.replace_package(&earlier.hash, Some(saved_as.clone()))?,
            None => self.change_settings(|settings| settings.packages.push(saved_as.clone()))?,
        }
        *open = None;
        Ok(())
    }

    pub(super) async fn packages(&self) -> Vec<Listed> {
        let settings = self.settings();
        let mut listed = Vec::new();
        for saved in settings.packages {
            let authorities = self.package_file(&saved.hash, AUTHORITIES_EXTENSION);
            listed.push(Listed {
                content: self.saved_package(&saved.hash).await,
                is_trusted: settings.ca_bundle == Some(authorities),
                saved,
            });
        }
        listed
    }

    /// Removes a package, and the trust in its authorities. The models that came from it stay.
    pub(super) fn remove_package(&self, hash: &str) -> Result<()> {
        self.check_saved(hash)?;
        self.replace_package(hash, None)
    }

    /// Adds one of a package's models to the person's.
    pub(super) async fn add_package_model(&self, hash: &str, index: usize) -> Result<()> {
        let package = self.saved_package(hash).await?;
        let unknown = || Problem::invalid("there is no such model", "choose one from the list");
        let model = package.models.get(index).ok_or_else(unknown)?.to_model()?;
        self.confirm_address(&model.endpoint.base_url).await?;
        self.change_settings(|settings| settings.models.push(model))
    }

    /// Trusts the authorities of this package in place of any other's, or those of none.
    pub(super) async fn trust_authorities(&self, hash: Option<&str>) -> Result<()> {
        let Some(hash) = hash else {
            return self.change_settings(|settings| settings.ca_bundle = None);
        };
        let package = self.saved_package(hash).await?;
        let none = || Problem::invalid("that package has no CA bundle", "choose another");
        let authorities = package.authorities.ok_or_else(none)?;
        let question = format!("Trust the certificate authorities of {:?}?", package.name);
        let mut details = vec![
            "Their owner can then pose as any server to the agent, and read your keys.".into(),
        ];
        let fingerprints = authorities.fingerprints.iter();
        details.extend(fingerprints.map(|fingerprint| format!("SHA-256 {fingerprint}")));
        self.confirm(&question, &details).await?;

        self.check_saved(hash)?;
        let path = self.package_file(hash, AUTHORITIES_EXTENSION);
        replace_file(&path, authorities.pem.as_bytes())?;
        self.change_settings(|settings| settings.ca_bundle = Some(path))
    }

    fn replace_package(&self, hash: &str, successor: Option<SavedPackage>) -> Result<()> {
        let authorities = self.package_file(hash, AUTHORITIES_EXTENSION);
        self.change_settings(|settings| {
            settings.packages.retain(|saved| saved.hash != hash);
            settings.packages.extend(successor);
            settings.ca_bundle.take_if(|path| *path == authorities);
        })?;
        // Nothing refers to a file that stays behind.
        let _ = std::fs::remove_file(self.package_file(hash, PACKAGE_EXTENSION));
        let _ = std::fs::remove_file(authorities);
        Ok(())
    }

    async fn saved_package(&self, hash: &str) -> Result<Package> {
        self.check_saved(hash)?;
        let packed = read_packed(&self.package_file(hash, PACKAGE_EXTENSION))?;
        Package::read(&packed, &self.presets().await?)
    }

    /// A hash from the page becomes part of a path only after this check.
    fn check_saved(&self, hash: &str) -> Result<()> {
        let saved = self.settings().packages;
        if saved.iter().any(|saved| saved.hash == hash) {
            return Ok(());
        }
        Err(Problem::new(
            "not_found",
            "there is no such package",
            "open it again",
        ))
    }

    fn packages_folder(&self) -> PathBuf {
        self.home.own.join("packages")
    }

    fn package_file(&self, hash: &str, extension: &str) -> PathBuf {
        self.packages_folder().join(format!("{hash}.{extension}"))
    }
}

fn read_packed(path: &Path) -> Result<Vec<u8>> {
    read_up_to(path, MAX_PACKED_BYTES).map_err(|cause| {
        let cause = format!("{} cannot be read: {cause}", path.display());
        Problem::invalid(cause, "open a .colossus-setup file")
    })
}
