//! The values that steps compute with: their limits, their gaps, their origins and how they are
//! stored.

mod checks;
mod data;
mod integers;
mod stored;
mod traced;

pub use data::parse_json;

pub(super) use checks::{check_against, check_value, invalid};
pub(super) use data::{Data, push_name};
pub(super) use integers::{ROUNDED, is_rounded};
pub(super) use stored::{NOT_STORED, Stored, count_markers, redacted};
pub(super) use traced::{Piece, Traced, UNTRACEABLE, as_text, join_pieces, mark_strings};
