//! Operations on a workspace's enrollment with the cloud control plane.

use colossus_core::contracts::{Error, ErrorKind, Result};
use colossus_core::domain::ActionClass;

use super::enrollment::{CloudRequest, CloudReview, Enrollment};
use super::folder::{CloudFolder, CloudStatus, ENROLLMENT};
use super::{connector, server};
use crate::call::{Local, operations};

operations!(
    /// Says which server an invitation leads to, and what it would be granted. It contacts nobody.
    #[operation("cloud.review", Owner, Read)]
    #[serde(transparent)]
    async fn review(local: &Local, request: CloudRequest) -> Result<CloudReview> {
        local.require_owner()?;
        request.review(local)
    }

    /// Spends an invitation, and grants its server what the request names.
    #[operation("cloud.enroll", Owner, Administer)]
    #[serde(transparent)]
    async fn enroll(local: &Local, request: CloudRequest) -> Result<CloudStatus> {
        let folder = CloudFolder::of(local)?;
        let review = request.review(local)?;
        let lock = folder.lock().await?;
        let earlier = folder.read::<Enrollment>(ENROLLMENT).await?;
        if earlier.is_some_and(|earlier| earlier.ending().is_none()) {
            return Err(
                Error::new(ErrorKind::Conflict, "this workspace is enrolled already")
                    .with_remedy("end that with `colossus cloud disconnect --revoke`"),
            );
        }

        let resource = format!("cloud:{}", review.server);
        let workspace = local.setup.workspace.clone();
        let enrolling = server::enroll(folder.clone(), request.invitation()?, review, workspace);
        local
            .perform(
                "cloud.enroll",
                ActionClass::Administration,
                resource,
                enrolling,
            )
            .await?;
        drop(lock);
        folder.status().await
    }

    /// Runs the connector until it is cancelled or disconnected. Its events are notices of the link.
    #[operation("cloud.connect", Owner, Act, Stream)]
    async fn connect(local: &Local) -> Result<CloudStatus> {
        let folder = CloudFolder::of(local)?;
        connector::run(local, &folder).await?;
        folder.status().await
    }

    /// Describes the enrollment, and the connector in whichever process it runs.
    #[operation("cloud.status", Owner, Read)]
    async fn status(local: &Local) -> Result<CloudStatus> {
        CloudFolder::of(local)?.status().await
    }

    /// Stops the connector, in whichever process it runs. It cancels no run.
    #[operation("cloud.disconnect", Owner, Write)]
    async fn disconnect(
        local: &Local,
        /// Also removes the enrollment from this machine, without telling the server.
        #[serde(default)]
        forget: bool,
        /// Has the server end the enrollment, and then forgets it.
        #[serde(default)]
        revoke: bool,
    ) -> Result<CloudStatus> {
        let folder = CloudFolder::of(local)?;
        let lock = folder.stop_connector().await?;
        if revoke {
            server::revoke(&folder.enrollment().await?).await?;
        }
        if forget || revoke {
            folder.forget()?;
        }
        drop(lock);
        folder.status().await
    }
);
