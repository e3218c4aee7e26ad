//! The limits under which a document is read.

/// How large a document may become, once its aliases are expanded.
#[derive(Clone, Copy)]
pub(crate) enum Size {
    /// A person wrote it.
    Small,
    /// A program wrote it, as a large API's description is.
    #[cfg(feature = "integrations")]
    Large,
}
