//! The groups in which built-in tools are offered.

/// Built-in tools that are offered together.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Group {
    Basic,
    /// Those that are there only because someone configured them.
    Configured,
    Children,
    Work,
    #[cfg(feature = "files")]
    Files,
    #[cfg(feature = "shell")]
    Shell,
    #[cfg(feature = "network")]
    Network,
}

#[cfg(feature = "files")]
impl Group {
    /// Whether its tools can read files of the workspace.
    pub fn reaches_files(self) -> bool {
        match self {
            Self::Files => true,
            #[cfg(feature = "shell")]
            Self::Shell => true,
            _ => false,
        }
    }
}
