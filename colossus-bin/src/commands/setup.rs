//! `provider setup`: from flags, and on a terminal from questions for what they leave open.

use colossus_sdk::{AccessProfile, Error, ErrorKind, ModelCard, Preset, ProviderKind, ProviderSetup, Result};

use crate::args::Global;
use crate::output::{Exit, Output};
use crate::terminal::{ask, can_ask, note};

const MAX_CHOICES: usize = 40;
const OTHER: &str = "other";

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
    #[arg(long, value_name = "PROFILE", value_parser = crate::args::one_of::<AccessProfile>(AccessProfile::NAMES))]
    access_profile: Option<AccessProfile>,
    /// Write .colossus/config.yaml in the workspace instead of the user's file
    #[arg(long, conflicts_with = "config")]
    local: bool,
}

#[derive(clap::Args, Default)]
pub struct Endpoint {
    /// One that `provider presets` lists
    #[arg(long, value_name = "ID")]
    preset: Option<String>,
    /// The address, with /v1
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// open_ai_compatible, open_ai_responses, open_ai_codex or anthropic_messages
    #[arg(long, value_parser = |name: &str| serde_json::from_value::<ProviderKind>(name.into()))]
    kind: Option<ProviderKind>,
    /// The name of the environment variable that holds the API key
    #[arg(long, value_name = "VARIABLE")]
    credential_env: Option<String>,
}

impl Endpoint {
    pub fn is_named(&self) -> bool {
        self.preset.is_some() || self.base_url.is_some()
    }

    pub fn into_setup(self, global: &Global) -> ProviderSetup {
        let mut setup = ProviderSetup::default();
        (setup.preset, setup.base_url, setup.kind) = (self.preset, self.base_url, self.kind);
        setup.credential_reference = self.credential_env.map(|name| format!("env:{name}"));
        setup.path.clone_from(&global.config);
        setup
    }
}

pub async fn execute(arguments: Arguments, global: &Global, output: Output) -> Result<Exit> {
    output.show(&set_up(arguments, global).await?, |written| format!("{written}\ntry: colossus run \"Hello\""))
}

/// For someone who opens the terminal interface with no configuration.
pub async fn first(global: &Global) -> Result<()> {
    note("There is no configuration yet, so first choose who provides the model.");
    loop {
        let arguments = Arguments { access_profile: Some(AccessProfile::Development), ..Arguments::default() };
        match set_up(arguments, global).await {
            Ok(written) => break note(&format!("{written}\nEdits and commands will need your approval.")),
            Err(error) if ask(&format!("error: {error}\nTry again? [y/N] ")).to_lowercase().starts_with('y') => {}
            Err(error) => return Err(Error::new(error.kind(), "no provider was set up")),
        }
    }
    Ok(())
}

#[derive(serde::Serialize)]
struct Written {
    path: String,
    profile: String,
    model: String,
}

impl std::fmt::Display for Written {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} is the primary model in {}", self.model, self.path)
    }
}

async fn set_up(arguments: Arguments, global: &Global) -> Result<Written> {
    let Arguments { mut endpoint, model, context_window, name, access_profile, local } = arguments;
    let is_guided = !endpoint.is_named();
    if is_guided {
        let ids: Vec<_> = Preset::all().iter().map(|preset| preset.id).chain(can_ask().then_some(OTHER)).collect();
        endpoint.preset = Some(choose("provider", &ids, "give --preset or --base-url")?).filter(|id| id != OTHER);
        if endpoint.preset.is_none() {
            endpoint.base_url = Some(ask("Its Chat Completions base URL, such as https://example.com/v1: "));
            endpoint.credential_env =
                Some(ask("The variable that holds its API key, if any: ")).filter(|name| !name.is_empty());
        }
    }
    let preset = Preset::all().iter().find(|preset| endpoint.preset.as_deref() == Some(preset.id));
    match preset.filter(|_| can_ask() && endpoint.base_url.is_none()).map(|preset| preset.base_url) {
        Some(None) => endpoint.base_url = Some(ask("Its base URL: ")),
        // A server of one's own is often on another port.
        Some(Some(usual)) if is_guided && usual.starts_with("http:") => {
            endpoint.base_url = Some(ask(&format!("Its base URL [{usual}]: "))).filter(|url| !url.is_empty())
        }
        _ => {}
    }
    let mut setup = endpoint.into_setup(global);
    (setup.name, setup.access_profile, setup.local) = (name, access_profile, local);
    setup.draft(&global.workspace)?;
    // The draft holds all of a repository's document, which must be trusted as for any other command.
    if local && global.workspace.join(".colossus/config.yaml").exists() {
        global.builder().effective().await?;
    }

    let cards = match discover(&setup, global).await {
        Err(error) if model.is_some() => {
            note(&format!("warning: the provider did not list its models: {error}"));
            Vec::new()
        }
        listed => listed?,
    };
    let ids: Vec<_> = cards.iter().map(|card| &*card.id).collect();
    let id = model.map_or_else(|| choose("model", &ids, "give --model"), Ok)?;
    let mut card = cards.iter().find(|card| card.id == id).cloned().unwrap_or_default();
    if card.id.is_empty() && !cards.is_empty() {
        note(&format!("warning: the provider does not list {id}"));
    }
    (card.id, card.context_window_tokens) = (id, context_window.or(card.context_window_tokens));
    let path = setup.write(&global.workspace, &card)?;
    if card.context_window_tokens.is_none() {
        let saved = global.builder().config_file(&path).in_memory().read_only().await?.providers().models();
        for model in saved.iter().filter(|model| model.id == setup.profile()) {
            note(&format!(
                "note: the model's window is not declared, so {} tokens are assumed; `provider setup --context-window` states it",
                model.context_window_tokens
            ));
        }
    }
    if !local && global.config.is_none() && global.workspace.join(".colossus/config.yaml").exists() {
        note("warning: this workspace has its own configuration, which is used here instead; --local changes that one");
    }
    Ok(Written { path: path.display().to_string(), profile: setup.profile().into(), model: card.id })
}

pub async fn discover(setup: &ProviderSetup, global: &Global) -> Result<Vec<ModelCard>> {
    let open = global.builder().config(setup.draft(&global.workspace)?);
    global.attended(open).await?.providers().discover(setup.profile()).await
}

/// Takes a number from the list, or any name.
fn choose(what: &str, choices: &[&str], remedy: &str) -> Result<String> {
    if let [only] = choices {
        return Ok((*only).into());
    }
    let shown = &choices[..choices.len().min(MAX_CHOICES)];
    let answer = can_ask().then(|| {
        let list: String = (1..).zip(shown).map(|(number, choice)| format!("{number:>3}  {choice}\n")).collect();
        let more = if shown.len() < choices.len() { "     and more, which `provider discover` lists\n" } else { "" };
        let mut answer = ask(&format!("{list}{more}Which {what}? "));
        while answer.parse().is_ok_and(|number: usize| !(1..=shown.len()).contains(&number)) {
            answer = ask(&format!("The list has no {answer}. Which {what}? "));
        }
        answer
    });
    let answer = answer.filter(|answer| !answer.is_empty()).ok_or_else(|| {
        let offer = if shown.is_empty() { String::new() } else { format!(", such as {}", shown.join(", ")) };
        Error::new(ErrorKind::InvalidInput, format!("no {what} was chosen")).with_remedy(format!("{remedy}{offer}"))
    })?;
    let numbered = answer.parse::<usize>().ok().and_then(|number| shown.get(number.checked_sub(1)?));
    Ok(numbered.map_or(answer, |choice| (*choice).into()))
}
