//! The two ways to show the page, each with its own dialogs.

mod browser;
#[cfg(feature = "window")]
mod previews;
#[cfg(feature = "window")]
mod second_start;
mod terminal;
#[cfg(feature = "window")]
mod window;

pub use browser::serve_browser;
pub use terminal::printable;
#[cfg(feature = "window")]
pub use window::show_window;

#[cfg(not(feature = "window"))]
pub fn show_window(_: Option<std::path::PathBuf>) -> crate::problem::Result<()> {
    let remedy = "pass --web, or build it with `--features window`";
    Err(crate::problem::Problem::invalid(
        "this build has no window",
        remedy,
    ))
}
