//! Stands in for the parser in a build without the feature `yaml`.

use colossus_core::contracts::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::size::Size;
use crate::base::invalid;

const REMEDY: &str = "enable the feature yaml of colossus-sdk";

pub(crate) fn read<T: DeserializeOwned>(_text: &str, name: &str, _size: Size) -> Result<T> {
    Err(invalid(format!("this build cannot read {name}")).with_remedy(REMEDY))
}

pub(crate) fn write(_value: &impl Serialize) -> Result<String> {
    Err(invalid("this build cannot write a configuration").with_remedy(REMEDY))
}
