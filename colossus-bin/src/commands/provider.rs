//! `colossus provider`: sets up and inspects the services that serve models.

use colossus_sdk::{Error, ErrorKind, ModelCard, Preset, Result};

use super::common::report::show_report;
use super::setup::{self, Endpoint};
use crate::args::{DoctorOptions, Global};
use crate::output::{Exit, Output, or_blank};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the providers that Colossus knows
    Presets,
    /// Add a provider and a model to the configuration, and make that model the primary one
    Setup(setup::Arguments),
    /// Ask a provider for its models
    Discover {
        /// A configured provider [default: the only one]
        #[arg(conflicts_with = "Endpoint")]
        profile: Option<String>,
        #[command(flatten)]
        endpoint: Endpoint,
    },
    /// List the configured providers
    Profiles,
    /// Ask each provider for its models, and one of its models for a word
    Doctor(DoctorOptions),
}

pub async fn execute(command: Command, global: &Global, output: Output) -> Result<Exit> {
    match command {
        Command::Presets => {
            let headings = ["preset", "name", "base url", "credential"];
            output.table(Preset::all(), headings, |preset| {
                [
                    preset.id.into(),
                    preset.name.into(),
                    or_blank(preset.base_url),
                    or_blank(preset.credential_reference),
                ]
            })
        }
        Command::Setup(arguments) => setup::execute(arguments, global, output).await,
        Command::Discover { profile, endpoint } => {
            let cards = if endpoint.is_given() {
                setup::discover(&endpoint.into_setup(global), global).await?
            } else {
                discover_configured(profile, global).await?
            };
            let headings = ["model", "window", "output", "tools", "images"];
            output.table(&cards, headings, model_row)
        }
        Command::Profiles => {
            let profiles = global.open_settings().await?.providers().profiles();
            let headings = ["profile", "kind", "base url", "credential"];
            output.table(&profiles, headings, |profile| {
                [
                    profile.id.clone(),
                    profile.kind.to_string(),
                    or_blank(profile.base_url.as_ref()),
                    or_blank(profile.credential_reference.as_ref()),
                ]
            })
        }
        Command::Doctor(options) => {
            let colossus = global.open_with_approver(global.builder()).await?;
            let providers = options.apply(colossus.providers());
            let report = providers.check_provider(options.profile.as_deref()).await?;
            show_report(&report, output)
        }
    }
}

/// Asks a configured provider for its models. Fails if none is named and there is not exactly one.
async fn discover_configured(profile: Option<String>, global: &Global) -> Result<Vec<ModelCard>> {
    let providers = global
        .open_with_approver(global.builder())
        .await?
        .providers();
    let configured = providers.profiles();
    let profile = match (&profile, &configured[..]) {
        (Some(named), _) => named,
        (None, [only]) => &only.id,
        (None, _) => {
            let message = format!("{} providers are configured", configured.len());
            return Err(Error::new(ErrorKind::InvalidInput, message).with_remedy(
                "name one that `colossus provider profiles` lists, or use --preset or --base-url",
            ));
        }
    };
    providers.discover(profile).await
}

fn model_row(card: &ModelCard) -> [String; 5] {
    let yes_or_no = |is_supported: bool| if is_supported { "yes" } else { "no" };
    [
        card.id.clone(),
        or_undeclared(card.context_window_tokens),
        or_undeclared(card.max_output_tokens),
        or_undeclared(card.tool_calls.map(yes_or_no)),
        or_undeclared(card.images.map(yes_or_no)),
    ]
}

fn or_undeclared(value: Option<impl ToString>) -> String {
    value.map_or("not declared".into(), |value| value.to_string())
}
