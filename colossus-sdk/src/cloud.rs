//! Connects a workspace to the cloud control plane, so that a team can start, follow and approve
//! its runs from a browser. [`Cloud`] is the handle.
//!
//! The connector dials out. It acts as a narrower caller of its own, with the grant that the owner
//! gave it at enrollment, and takes only a closed set of operations.

use colossus_core::contracts::Result;

use crate::api::colossus::Colossus;
use crate::api::underway::Underway;
use crate::call::Target;
use crate::ops;
pub use crate::ops::cloud::{CloudGrant, CloudRequest, CloudReview, CloudState, CloudStatus};

/// Enrolls a workspace with a control plane, and runs its connector.
///
/// ```
/// use colossus_sdk::cloud::CloudRequest;
///
/// # async fn example(colossus: colossus_sdk::Colossus, invitation: &str) -> colossus_sdk::Result<()> {
/// let request = CloudRequest::new(invitation).tools(["filesystem.read"]);
/// colossus.cloud().enroll(request).await?;
/// colossus.cloud().connect().await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Cloud(Target);

impl Colossus {
    /// Returns the handle for the cloud control plane.
    pub fn cloud(&self) -> Cloud {
        Cloud(self.target.clone())
    }
}

impl Cloud {
    /// Says which server a request would trust, and what it would grant. It contacts nobody.
    pub async fn review(&self, request: CloudRequest) -> Result<CloudReview> {
        ops::cloud::review(&self.0, request).await
    }

    /// Spends an invitation, as the action `cloud.enroll`. It fails with `Conflict` if the workspace
    /// has an enrollment that has not ended.
    pub async fn enroll(&self, request: CloudRequest) -> Result<CloudStatus> {
        ops::cloud::enroll(&self.0, request).await
    }

    /// Runs the connector until it is stopped or disconnected. Its events are notices of the link.
    ///
    /// It connects again by itself. It fails with `Authentication` once the enrollment has been
    /// revoked or has expired.
    pub fn connect(&self) -> Underway<CloudStatus> {
        Underway::call(&self.0, async |target| ops::cloud::connect(&target).await)
    }

    /// Describes the enrollment, and the connector in whichever process it runs.
    pub async fn status(&self) -> Result<CloudStatus> {
        ops::cloud::status(&self.0).await
    }

    /// Stops the connector, in whichever process it runs. The enrollment stays, and no run is
    /// cancelled.
    pub async fn disconnect(&self) -> Result<CloudStatus> {
        ops::cloud::disconnect(&self.0, false, false).await
    }

    /// Disconnects, and removes the enrollment from this machine without telling the server.
    pub async fn forget(&self) -> Result<CloudStatus> {
        ops::cloud::disconnect(&self.0, true, false).await
    }

    /// Disconnects, has the server end the enrollment, and then forgets it.
    pub async fn revoke(&self) -> Result<CloudStatus> {
        ops::cloud::disconnect(&self.0, false, true).await
    }
}
