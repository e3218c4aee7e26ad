use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum};
use colossus_sdk::ApprovalMode;

use crate::commands::{
    agents, approvals, audit, codex, config, context, credentials, decisions, effects, goals, integrations, mcp,
    memories, models, plans, plugins, policy, provider, research, run, runs, sessions, state, tasks, worker, workflow,
};

/// Runs an agent that acts only under explicit authority, and keeps evidence of all that it does.
#[derive(Parser)]
#[command(name = "colossus", version)]
pub struct Cli {
    #[command(flatten)]
    pub global: Global,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The folder to work in
    #[arg(short, long, global = true, default_value = ".", value_name = "PATH")]
    pub workspace: PathBuf,
    /// Use this configuration file; a relative path starts at the workspace
    #[arg(long, global = true, value_name = "PATH")]
    pub config: Option<PathBuf>,
    /// How required approvals are obtained [default: ask for tui and worker, else deny]
    #[arg(long, global = true, value_name = "MODE", value_parser = one_of::<ApprovalMode>(ApprovalMode::NAMES))]
    pub approval_mode: Option<ApprovalMode>,
    /// With auto, JSON when stdout is not a terminal
    #[arg(long, global = true, value_enum, default_value_t, value_name = "FORMAT")]
    pub output: Format,
    /// Use the state of the embedding app with this id
    #[arg(long, global = true, value_name = "ID")]
    pub app: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum Format {
    #[default]
    Auto,
    Human,
    Json,
}

#[derive(Subcommand)]
pub enum Command {
    /// Talk with the agent, in this terminal
    Tui(crate::tui::Arguments),
    /// Give the agent a prompt
    Run(run::Arguments),
    /// Send a message through the gateway and the journal, with no model
    Echo { message: String },
    /// Create and inspect the configuration
    #[command(subcommand)]
    Config(config::Command),
    /// Set up and inspect providers
    #[command(subcommand)]
    Provider(provider::Command),
    /// Inspect models
    #[command(subcommand)]
    Models(models::Command),
    /// Sign in with ChatGPT, through the Codex CLI
    #[command(subcommand)]
    Codex(codex::Command),
    /// Inspect and compact what a model is sent of a session
    #[command(subcommand)]
    Context(context::Command),
    /// Inspect, branch and erase conversations
    #[command(subcommand)]
    Sessions(sessions::Command),
    /// Inspect, resume, cancel, undo and replay runs
    #[command(subcommand)]
    Runs(runs::Command),
    /// Answer the approvals that runs are parked for
    #[command(subcommand)]
    Approvals(approvals::Command),
    /// Queue, inspect and run the jobs of child agents
    #[command(subcommand)]
    Agents(agents::Command),
    /// Review and approve plans
    #[command(subcommand)]
    Plans(plans::Command),
    /// Work toward an objective over several runs
    #[command(subcommand)]
    Goals(goals::Command),
    /// Keep a session's to-do list
    #[command(subcommand)]
    Tasks(tasks::Command),
    /// Keep what was settled in a session
    #[command(subcommand)]
    Decisions(decisions::Command),
    /// Keep facts for later prompts
    #[command(subcommand)]
    Memories(memories::Command),
    /// Research a question, with checked citations
    #[command(subcommand)]
    Research(research::Command),
    /// Register, run and trigger durable workflows
    #[command(subcommand)]
    Workflow(workflow::Command),
    /// Do queued work, and serve `run` and enrolled applications, until stopped
    Worker(worker::Arguments),
    /// Inspect tools
    #[command(subcommand)]
    Tools(Tools),
    /// Run a command as the agent would
    #[command(subcommand)]
    Process(Process),
    /// Make a request as the agent would
    #[command(subcommand)]
    Network(Network),
    /// Search the web as the agent would
    #[command(subcommand)]
    Search(Search),
    /// Inspect, call and sign in to MCP servers
    #[command(subcommand)]
    Mcp(mcp::Command),
    /// Install, enable and publish Agent Plugins
    #[command(subcommand)]
    Plugins(plugins::Command),
    /// Turn an OpenAPI document into tools
    #[command(subcommand)]
    Integrations(integrations::Command),
    /// Inspect the sandbox
    #[command(subcommand)]
    Sandbox(Doctor),
    /// Check and export the evidence
    #[command(subcommand)]
    Audit(audit::Command),
    /// Inspect, back up and mend the stored state
    #[command(subcommand)]
    State(state::Command),
    /// List and settle effects whose outcome is unknown
    #[command(subcommand)]
    Effects(effects::Command),
    /// Check the access rules, and try others against the past
    #[command(subcommand)]
    Policy(policy::Command),
    /// Keep secrets in the vault, for `vault:ID` references
    #[command(subcommand)]
    Credentials(credentials::Command),
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Subcommand)]
pub enum Tools {
    /// List the tools that a model is offered, and whether it may use each
    List,
}

#[derive(Subcommand)]
pub enum Process {
    /// Run a program in the sandbox; exits 1 unless it succeeds
    Run {
        executable: String,
        #[arg(last = true, value_name = "ARGS")]
        arguments: Vec<String>,
    },
}

#[derive(Subcommand)]
pub enum Network {
    /// Fetch a URL; exits 1 for a status of 400 or more
    Get { url: String },
}

#[derive(Subcommand)]
pub enum Search {
    /// Ask the configured search engine
    Query {
        query: String,
        /// The most results
        #[arg(long, default_value_t = 10)]
        limit: usize,
    },
}

#[derive(Subcommand)]
pub enum Doctor {
    /// Try each part, and report what works
    Doctor,
}

/// The options of the doctors that ask a provider.
#[derive(Args)]
pub struct Examination {
    /// Only this profile
    pub profile: Option<String>,
    /// With each failure, show what was sent and answered, without credentials
    #[arg(long)]
    include_provider_response: bool,
}

impl Examination {
    pub fn of(&self, providers: colossus_sdk::Providers) -> colossus_sdk::Providers {
        if self.include_provider_response { providers.include_responses() } else { providers }
    }
}

/// The options of every listing.
#[derive(Args)]
pub struct Page<Id: Clone + Send + Sync + std::str::FromStr<Err = colossus_sdk::Error> + 'static> {
    /// The most items to show
    #[arg(long, default_value_t = 100)]
    limit: usize,
    /// Only items older than this one
    #[arg(long, value_name = "ID")]
    before: Option<Id>,
}

impl<Id: Clone + Send + Sync + std::str::FromStr<Err = colossus_sdk::Error> + 'static> Page<Id> {
    pub fn is_first(&self) -> bool {
        self.before.is_none()
    }

    pub fn of<T>(self, list: colossus_sdk::List<T, Id>) -> colossus_sdk::List<T, Id> {
        self.before.into_iter().fold(list.limit(self.limit), colossus_sdk::List::before)
    }
}

pub fn one_of<T>(names: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: std::str::FromStr<Err = String> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names).try_map(|name| name.parse::<T>())
}

/// For a command line that does not parse.
pub fn format_in_raw_arguments() -> Format {
    let arguments: Vec<_> = std::env::args_os().collect();
    let asks = |name: &str| {
        arguments.iter().any(|word| *word == *format!("--output={name}"))
            || arguments.windows(2).any(|pair| pair == ["--output", name])
    };
    [("json", Format::Json), ("human", Format::Human)]
        .into_iter()
        .find(|(name, _)| asks(name))
        .map_or(Format::Auto, |(_, format)| format)
}

pub fn json_object(text: &str) -> Result<serde_json::Value, serde_json::Error> {
    serde_json::from_str(text).map(serde_json::Value::Object)
}
