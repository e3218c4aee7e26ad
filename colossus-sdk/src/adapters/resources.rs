//! Makes the built-in tools, and what they share.

use std::sync::Arc;

use colossus_core::contracts::Result;

use super::{Boundary, Connector, Offer, Place};
use crate::base::Group;

/// How tools reach files, programs and the network.
#[derive(Clone)]
pub(crate) struct ToolResources {
    #[cfg_attr(not(feature = "files"), expect(dead_code))]
    pub boundary: Arc<Boundary>,
    #[cfg(any(feature = "mcp", feature = "network"))]
    pub(super) destinations: Arc<super::destinations::Destinations>,
    #[cfg(feature = "shell")]
    pub runner: Arc<super::process::Runner>,
}

impl ToolResources {
    pub fn new(
        place: &Place<'_>,
        #[cfg(feature = "shell")] shared: super::process::SharedFiles,
    ) -> Result<Self> {
        let boundary = Arc::new(Boundary::new(place)?);
        #[cfg(any(feature = "shell", feature = "network"))]
        let destinations = Arc::new(super::destinations::Destinations::new(place.sandbox));
        Ok(Self {
            #[cfg(feature = "shell")]
            runner: Arc::new(super::process::Runner::new(
                place,
                boundary.clone(),
                destinations.clone(),
                Arc::new(shared),
            )),
            #[cfg(any(feature = "mcp", feature = "network"))]
            destinations,
            boundary,
        })
    }

    /// Returns the resources of another place, which share the network and the limit on commands.
    #[cfg(feature = "files")]
    pub(super) fn for_place(&self, place: &Place<'_>) -> Result<Self> {
        let mut resources = self.clone();
        resources.boundary = Arc::new(Boundary::new(place)?);
        #[cfg(feature = "shell")]
        {
            resources.runner = Arc::new(self.runner.for_place(place, resources.boundary.clone()));
        }
        Ok(resources)
    }

    /// Makes the tools that work on files or run commands.
    #[cfg(feature = "files")]
    pub(super) fn file_and_command_tools(&self) -> Vec<Offer> {
        let offers = super::files::tools(&self.boundary).into_iter();
        #[cfg(feature = "shell")]
        let offers = offers.chain(super::process::tools(&self.runner));
        offers.collect()
    }
}

/// Every built-in tool of this build that needs no configuration of its own.
///
/// Those that work on files or run commands are passed through `place_tool`.
#[allow(unused, reason = "what is used depends on the features")]
pub(crate) fn built_in_tools(
    place: &Place<'_>,
    resources: &ToolResources,
    connector: &Connector,
    place_tool: impl Fn(Offer) -> Offer,
) -> Vec<Offer> {
    let mut offers = vec![Offer::in_group(Group::Basic, super::echo::tool())];
    #[cfg(feature = "files")]
    offers.extend(
        resources
            .file_and_command_tools()
            .into_iter()
            .map(place_tool),
    );
    #[cfg(feature = "network")]
    offers.extend(super::network::tools(
        place,
        connector,
        resources.destinations.clone(),
    ));
    offers
}
