//! The one reader and writer of YAML, for configuration, workflows, OpenAPI documents and skills.

#[cfg(not(feature = "yaml"))]
mod no_parser;
#[cfg(feature = "yaml")]
mod parser;
mod size;

#[cfg(not(feature = "yaml"))]
pub(crate) use no_parser::{read, write};
#[cfg(feature = "yaml")]
pub(crate) use parser::{read, write};
pub(crate) use size::Size;
