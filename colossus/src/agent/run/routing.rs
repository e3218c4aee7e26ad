//! Says which model and which tools a caller gets.

use crate::contracts::{Caller, Error, ErrorKind, Result};
use crate::gateway::{Gateway, LocalTerms, Toolset};
use crate::ports::Route;

/// Returns the run's own route, or else that of a model role. Fails if the caller may not use the
/// role, or it has no model.
pub(super) fn route(
    gateway: &Gateway,
    terms: &LocalTerms,
    caller: &Caller,
    role: &str,
) -> Result<Route> {
    let route = match &terms.route {
        Some(own) => own,
        None => {
            caller.require_role(role)?;
            let route = gateway.routes.get(role);
            route.ok_or_else(|| unknown_role(gateway, role))?
        }
    };
    route.provider.check()?;
    Ok(route.clone())
}

/// Returns the names of the tools that the caller's runs are offered on a route.
pub(super) fn offered_tools(tools: Toolset<'_>, caller: &Caller, route: &Route) -> Vec<String> {
    if !route.takes_tools {
        return Vec::new();
    }
    tools
        .offered(caller)
        .map(|spec| spec.name.clone())
        .collect()
}

fn unknown_role(gateway: &Gateway, role: &str) -> Error {
    let known: Vec<_> = gateway.routes.keys().map(String::as_str).collect();
    let remedy = if known.is_empty() {
        "give the workspace a model when opening it, or a configuration that names one".into()
    } else {
        format!("use one of {}, or add it to models.roles", known.join(", "))
    };
    Error::new(ErrorKind::Config, format!("no model has the role {role:?}")).with_remedy(remedy)
}
