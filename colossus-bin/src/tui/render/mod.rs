//! Turns text, events and menus into styled rows. Nothing here touches the terminal.

pub mod cards;
pub mod highlight;
mod markdown;
pub mod menu;
mod reply;
pub mod status;
pub mod text;
pub mod transcript;
