//! `colossus models`: the configured models, and the roles that use them.

use colossus_sdk::Result;

use super::common::report::show_report;
use crate::args::{DoctorOptions, Global};
use crate::output::{Exit, Output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the configured models
    Profiles,
    /// List the model of each role
    Routes,
    /// Ask each model for a word, which may cost a little
    Doctor(DoctorOptions),
}

pub async fn execute(command: Command, global: &Global, output: Output) -> Result<Exit> {
    match command {
        Command::Profiles => {
            let models = global.open_settings().await?.providers().models();
            let headings = ["profile", "provider", "model", "window", "output"];
            output.table(&models, headings, |model| {
                [
                    model.id.clone(),
                    model.provider_profile.clone(),
                    model.model.clone(),
                    model.context_window_tokens.to_string(),
                    model.max_output_tokens.to_string(),
                ]
            })
        }
        Command::Routes => {
            let routes = global.open_settings().await?.providers().routes();
            let headings = ["role", "profile", "model", "fallbacks"];
            output.table(&routes, headings, |route| {
                [
                    route.id.clone(),
                    route.profile.clone(),
                    route.model.clone(),
                    route.fallbacks.join(", "),
                ]
            })
        }
        Command::Doctor(options) => {
            let colossus = global.open_with_approver(global.builder()).await?;
            let providers = options.apply(colossus.providers());
            let report = providers.check_model(options.profile.as_deref()).await?;
            show_report(&report, output)
        }
    }
}
