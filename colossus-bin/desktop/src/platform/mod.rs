//! All that differs between the systems. Each system's file has the same items, and `unix`
//! documents them.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;
#[cfg(feature = "window")]
pub mod window;

pub use system::{
    SHARES_DEFAULT_HOME, count_names, create_private_folder, default_home, is_link, login_shell,
    open_unshared, use_console,
};

/// Where the process reads and prints. Windows starts a program that has a window with no console.
pub enum Console {
    /// That of the terminal which started it, if there is one.
    Parent,
    /// A new one, since a shell does not wait for such a program and would take what is typed.
    Own,
    /// One without a window. Sidecars inherit it, and would otherwise each open a visible one.
    Hidden,
}
