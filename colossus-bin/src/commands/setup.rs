//! `colossus provider setup`: adds a provider and a model to the configuration. At a terminal, it
//! asks for what the options leave open.

use std::fmt;
use std::path::Path;

use colossus_sdk::{
    AccessProfile, Error, ErrorKind, ModelCard, Preset, ProviderKind, ProviderSetup, Result,
};

use crate::args::{Global, one_of};
use crate::output::{Exit, Output};
use crate::terminal::{ask, can_ask, note};

/// The most choices that a question lists.
const MAX_CHOICES: usize = 40;
/// The choice for a provider that has no preset.
const OTHER_PROVIDER: &str = "other";

#[derive(clap::Args, Default)]
pub struct Arguments {
    #[command(flatten)]
    endpoint: Endpoint,
    /// The provider's name for the model [default: its only one]
    #[arg(long, value_name = "ID")]
    model: Option<String>,
    /// The model's window [default: what the provider declares]
    #[arg(long, value_name = "TOKENS")]
    context_window: Option<u32>,
    /// The name of the new profiles [default: the preset's]
    #[arg(long)]
    name: Option<String>,
    /// What is allowed without asking, if the configuration is new [default: allow_all]
    #[arg(long, value_name = "PROFILE")]
    #[arg(value_parser = one_of::<AccessProfile>(AccessProfile::NAMES))]
    access_profile: Option<AccessProfile>,
    /// Write .colossus/config.yaml in the workspace instead of the user's file
    #[arg(long, conflicts_with = "config")]
    local: bool,
}

/// The options that say where a provider is, and how to speak to it.
#[derive(clap::Args, Default)]
pub struct Endpoint {
    /// One that `provider presets` lists
    #[arg(long, value_name = "ID")]
    preset: Option<String>,
    /// The address, with /v1
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// open_ai_compatible, open_ai_responses, open_ai_codex, anthropic_messages or bedrock_converse
    #[arg(long, value_parser = parse_provider_kind)]
    kind: Option<ProviderKind>,
    /// The name of the environment variable that holds the API key
    #[arg(long, value_name = "VARIABLE")]
    credential_env: Option<String>,
    /// Where the credential is instead, such as vault:ID or azure:default
    #[arg(long, value_name = "REFERENCE", conflicts_with = "credential_env")]
    credential: Option<String>,
    /// A cloud's region [default: the one in its usual variable]
    #[arg(long)]
    region: Option<String>,
    /// The Google Cloud project [default: GOOGLE_CLOUD_PROJECT]
    #[arg(long, value_name = "ID")]
    project: Option<String>,
}

impl Endpoint {
    /// Returns true if the options say which provider is meant.
    pub fn is_given(&self) -> bool {
        self.preset.is_some() || self.base_url.is_some()
    }

    pub fn into_setup(self, global: &Global) -> ProviderSetup {
        let mut setup = ProviderSetup::default();
        setup.preset = self.preset;
        setup.base_url = self.base_url;
        setup.kind = self.kind;
        setup.credential_reference = self
            .credential_env
            .map(|name| format!("env:{name}"))
            .or(self.credential);
        setup.region = self.region;
        setup.project = self.project;
        setup.path = global.config.clone();
        setup
    }

    /// Asks for what the options leave open. Fails if no provider is chosen.
    fn complete(&mut self) -> Result<()> {
        let is_guided = !self.is_given();
        if is_guided {
            self.ask_provider()?;
        }
        if !can_ask() || self.base_url.is_some() {
            return Ok(());
        }

        let chosen = self.preset.as_deref();
        let Some(preset) = Preset::all()
            .iter()
            .find(|preset| chosen == Some(preset.id))
        else {
            return Ok(());
        };
        match preset.base_url {
            None => self.base_url = Some(ask("Its base URL: ")),
            // A server of one's own is often on another port.
            Some(usual) if is_guided && usual.starts_with("http:") => {
                self.base_url = ask_optional(&format!("Its base URL [{usual}]: "));
            }
            Some(usual) if is_guided && usual.contains("{region}") => {
                if usual.contains("{project}") {
                    self.project = ask_optional("Its project [from the environment]: ");
                }
                self.region = ask_optional("Its region [from the environment]: ");
            }
            Some(_) => {}
        }
        Ok(())
    }

    fn ask_provider(&mut self) -> Result<()> {
        let mut choices: Vec<_> = Preset::all().iter().map(|preset| preset.id).collect();
        if can_ask() {
            choices.push(OTHER_PROVIDER);
        }
        let chosen = choose("provider", &choices, "give --preset or --base-url")?;
        if chosen == OTHER_PROVIDER {
            let url = ask("Its Chat Completions base URL, such as https://example.com/v1: ");
            self.base_url = Some(url);
            self.credential_env = ask_optional("The variable that holds its API key, if any: ");
        } else {
            self.preset = Some(chosen);
        }
        Ok(())
    }
}

fn parse_provider_kind(name: &str) -> serde_json::Result<ProviderKind> {
    serde_json::from_value(name.into())
}

/// What a setup has written, and where.
#[derive(serde::Serialize)]
struct Written {
    path: String,
    profile: String,
    model: String,
}

impl fmt::Display for Written {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} is the primary model in {}", self.model, self.path)
    }
}

pub async fn execute(arguments: Arguments, global: &Global, output: Output) -> Result<Exit> {
    let written = set_up(arguments, global).await?;
    output.show(&written, |written| {
        format!("{written}\ntry: colossus run \"Hello\"")
    })
}

/// Guides someone who opens the terminal interface with no configuration. Fails if they give up.
pub async fn guide_first_setup(global: &Global) -> Result<()> {
    note("There is no configuration yet, so first choose who provides the model.");
    loop {
        let arguments = Arguments {
            access_profile: Some(AccessProfile::Development),
            ..Arguments::default()
        };
        let error = match set_up(arguments, global).await {
            Ok(written) => {
                note(&format!(
                    "{written}\nEdits and commands will need your approval."
                ));
                return Ok(());
            }
            Err(error) => error,
        };
        let answer = ask(&format!("error: {error}\nTry again? [y/N] "));
        if !answer.to_lowercase().starts_with('y') {
            return Err(Error::new(error.kind(), "no provider was set up"));
        }
    }
}

async fn set_up(mut arguments: Arguments, global: &Global) -> Result<Written> {
    arguments.endpoint.complete()?;
    let mut setup = arguments.endpoint.into_setup(global);
    setup.name = arguments.name;
    setup.access_profile = arguments.access_profile;
    setup.local = arguments.local;

    // The draft holds all of a repository's document, which must be trusted as for any command.
    let has_own_config = global.workspace.join(".colossus/config.yaml").exists();
    if arguments.local && has_own_config {
        global.builder().effective().await?;
    }
    // A mistake in the options fails here, so that it cannot pass for the provider's failure.
    setup.draft(&global.workspace)?;

    let mut card = choose_model(&setup, arguments.model, global).await?;
    card.context_window_tokens = arguments.context_window.or(card.context_window_tokens);
    let path = setup.write(&global.workspace, &card)?;

    if card.context_window_tokens.is_none() {
        note_assumed_window(&path, setup.profile(), global).await?;
    }
    if has_own_config && !arguments.local && global.config.is_none() {
        note(
            "warning: this workspace has its own configuration, which is used here instead; \
             --local changes that one",
        );
    }
    Ok(Written {
        path: path.display().to_string(),
        profile: setup.profile().into(),
        model: card.id,
    })
}

/// Returns what the provider declares about the named model, or about the one that is chosen from
/// its list. A named model need not be listed.
async fn choose_model(
    setup: &ProviderSetup,
    named: Option<String>,
    global: &Global,
) -> Result<ModelCard> {
    let cards = match discover(setup, global).await {
        Ok(cards) => cards,
        Err(error) if named.is_some() && error.kind() != ErrorKind::NotFound => {
            note(&format!(
                "warning: the provider did not list its models: {error}"
            ));
            Vec::new()
        }
        // A cloud has no list, so the model must be named.
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        Err(error) => return Err(error),
    };
    let ids: Vec<_> = cards.iter().map(|card| &*card.id).collect();
    let id = match named {
        Some(id) => id,
        None => choose("model", &ids, "give --model")?,
    };

    if let Some(card) = cards.iter().find(|card| card.id == id) {
        return Ok(card.clone());
    }
    if !cards.is_empty() {
        note(&format!("warning: the provider does not list {id}"));
    }
    let mut card = ModelCard::default();
    card.id = id;
    Ok(card)
}

/// Asks the provider of a setup that has not been written yet for its models.
pub async fn discover(setup: &ProviderSetup, global: &Global) -> Result<Vec<ModelCard>> {
    let draft = setup.draft(&global.workspace)?;
    let colossus = global
        .open_with_approver(global.builder().config(draft))
        .await?;
    colossus.providers().discover(setup.profile()).await
}

/// Says which window the configuration at `path` assumes for a model that declares none.
async fn note_assumed_window(path: &Path, profile: &str, global: &Global) -> Result<()> {
    let open = global.builder().config_file(path);
    let models = open.in_memory().read_only().await?.providers().models();
    if let Some(model) = models.iter().find(|model| model.id == profile) {
        note(&format!(
            "note: the provider does not declare the model's window, so {} tokens are assumed; \
             `provider setup --context-window` states it",
            model.context_window_tokens
        ));
    }
    Ok(())
}

/// Returns the only choice, or asks for one. Fails with `remedy` if nobody gives an answer.
fn choose(what: &str, choices: &[&str], remedy: &str) -> Result<String> {
    if let [only] = choices {
        return Ok((*only).into());
    }
    let listed = &choices[..choices.len().min(MAX_CHOICES)];
    if can_ask()
        && let Some(answer) = ask_from_list(what, listed, listed.len() < choices.len())
    {
        return Ok(answer);
    }

    let mut remedy = remedy.to_owned();
    if !listed.is_empty() {
        remedy += &format!(", such as {}", listed.join(", "));
    }
    let message = format!("no {what} was chosen");
    Err(Error::new(ErrorKind::InvalidInput, message).with_remedy(remedy))
}

/// Shows a numbered list, and takes one of its numbers or any name.
fn ask_from_list(what: &str, listed: &[&str], has_more: bool) -> Option<String> {
    let mut list = String::new();
    for (number, choice) in (1..).zip(listed) {
        list += &format!("{number:>3}  {choice}\n");
    }
    if has_more {
        list += "     and more, which `provider discover` lists\n";
    }

    let mut answer = ask_optional(&format!("{list}Which {what}? "))?;
    while let Ok(number) = answer.parse::<usize>() {
        if (1..=listed.len()).contains(&number) {
            return Some(listed[number - 1].into());
        }
        answer = ask_optional(&format!("The list has no {answer}. Which {what}? "))?;
    }
    Some(answer)
}

/// Asks a question to which an empty line is no answer.
fn ask_optional(question: &str) -> Option<String> {
    let answer = ask(question);
    if answer.is_empty() {
        None
    } else {
        Some(answer)
    }
}
