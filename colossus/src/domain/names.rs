//! The methods that enums with one stable name for each variant have in common.

/// Gives an enum `NAMES`, `as_str` and `FromStr`, so that its users need not import strum's traits.
///
/// The enum must derive `Deserialize`, `strum::IntoStaticStr` and `strum::VariantNames`, with the
/// same names for serde and strum.
macro_rules! name_methods {
    ($type:ty) => {
        impl $type {
            /// The name of every variant.
            pub const NAMES: &'static [&'static str] = <Self as strum::VariantNames>::VARIANTS;

            /// The name used in configuration and JSON.
            pub fn as_str(self) -> &'static str {
                self.into()
            }
        }

        impl std::str::FromStr for $type {
            type Err = String;

            fn from_str(name: &str) -> std::result::Result<Self, String> {
                use serde::de::value::{Error, StrDeserializer};
                serde::Deserialize::deserialize(StrDeserializer::<Error>::new(name))
                    .map_err(|_| format!("{name:?} is not one of {}", Self::NAMES.join(", ")))
            }
        }
    };
}

pub(crate) use name_methods;
