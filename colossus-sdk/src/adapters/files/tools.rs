//! The list of the file tools.

use std::sync::Arc;

use super::boundary::Boundary;
use super::{list, patch, read, replace, search, write};
use crate::adapters::Offer;
use crate::base::Group;

/// Makes every file tool, confined to `boundary`.
pub(crate) fn tools(boundary: &Arc<Boundary>) -> Vec<Offer> {
    let for_models = [
        read::tool,
        list::tool,
        search::tool,
        write::tool,
        replace::tool,
        patch::preview,
        patch::apply,
        patch::reverse,
    ];
    let mut offers: Vec<_> = for_models
        .iter()
        .map(|make_tool| Offer::in_group(Group::Files, make_tool(boundary.clone())))
        .collect();
    offers.push(Offer {
        group: None,
        ..Offer::in_group(Group::Files, read::whole_file_tool(boundary.clone()))
    });
    offers
}
