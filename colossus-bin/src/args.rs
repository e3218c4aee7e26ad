//! The options that several commands share.

use std::path::PathBuf;
use std::str::FromStr;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use colossus_sdk::{ApprovalMode, Error, List, Providers};

use crate::output::Format;

#[derive(Args, Clone)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The folder to work in
    #[arg(short, long, global = true, default_value = ".", value_name = "PATH")]
    pub workspace: PathBuf,
    /// Use this configuration file; a relative path starts at the workspace
    #[arg(long, global = true, value_name = "PATH")]
    pub config: Option<PathBuf>,
    /// How required approvals are obtained [default: ask for tui, acp and worker, else deny]
    #[arg(long, global = true, value_name = "MODE")]
    #[arg(value_parser = one_of::<ApprovalMode>(ApprovalMode::NAMES))]
    pub approval_mode: Option<ApprovalMode>,
    /// With auto, JSON when stdout is not a terminal
    #[arg(
        long,
        global = true,
        value_enum,
        default_value_t,
        value_name = "FORMAT"
    )]
    pub output: Format,
    /// Use the state of the embedding app with this id
    #[arg(long, global = true, value_name = "ID")]
    pub app: Option<String>,
}

/// The options of the doctors that ask a provider.
#[derive(Args)]
pub struct DoctorOptions {
    /// Only this profile
    pub profile: Option<String>,
    /// With each failure, show what was sent and answered, without credentials
    #[arg(long)]
    include_provider_response: bool,
}

impl DoctorOptions {
    /// Sets up the handle as these options ask.
    pub fn apply(&self, providers: Providers) -> Providers {
        if self.include_provider_response {
            providers.include_responses()
        } else {
            providers
        }
    }
}

/// The id of a record, as an argument.
pub trait RecordId: Clone + Send + Sync + FromStr<Err = Error> + 'static {}

impl<T: Clone + Send + Sync + FromStr<Err = Error> + 'static> RecordId for T {}

/// The options of every listing.
#[derive(Args)]
pub struct Page<Id: RecordId> {
    /// The most items to show
    #[arg(long, default_value_t = 100)]
    pub limit: usize,
    /// Only items older than this one
    #[arg(long, value_name = "ID")]
    pub before: Option<Id>,
}

impl<Id: RecordId> Page<Id> {
    /// Narrows a listing to this page.
    pub fn apply<T>(self, list: List<T, Id>) -> List<T, Id> {
        let list = list.limit(self.limit);
        match self.before {
            Some(id) => list.before(id),
            None => list,
        }
    }
}

/// The options of a listing that can include narrower callers.
#[derive(Args)]
pub struct WithinPage<Id: RecordId> {
    #[command(flatten)]
    pub page: Page<Id>,
    /// Add those of the callers within this one, such as an app's users
    #[arg(long)]
    pub within: bool,
}

/// Makes a parser that takes one of these names, and that help and completions can list.
pub fn one_of<T>(names: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: FromStr<Err = String> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names).try_map(|name| name.parse::<T>())
}

/// Parses an argument that must be a JSON object.
pub fn json_object(text: &str) -> Result<serde_json::Value, serde_json::Error> {
    serde_json::from_str(text).map(serde_json::Value::Object)
}

/// Finds `--output` in a command line that does not parse, so that its error has the right format.
pub fn format_in_raw_arguments() -> Format {
    let words: Vec<_> = std::env::args_os().collect();
    let asks_for = |format: &str| {
        let in_one_word = words.contains(&format!("--output={format}").into());
        in_one_word || words.windows(2).any(|pair| pair == ["--output", format])
    };
    if asks_for("json") {
        Format::Json
    } else if asks_for("human") {
        Format::Human
    } else {
        Format::Auto
    }
}
