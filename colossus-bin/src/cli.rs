//! The whole command line, and the way from each command to the code that carries it out.

use clap::{CommandFactory, Parser, Subcommand};
use colossus_sdk::Result;

use crate::args::Global;
use crate::commands::direct::{self, Network, Process, Search};
use crate::commands::{
    agents, api, approvals, audit, cloud, codex, config, context, credentials, decisions, effects,
    goals, installation, integrations, knowledge, mcp, memories, models, plans, plugins, policy,
    provider, research, run, runs, sandbox, sessions, skills, state, tasks, tools, worker,
    workflow,
};
use crate::output::{Exit, Output, print_result};
use crate::{help, tui};

/// Runs an agent that acts only under explicit authority, and keeps evidence of all that it does.
#[derive(Parser)]
#[command(name = "colossus", version)]
pub struct Cli {
    #[command(flatten)]
    pub global: Global,
    #[command(subcommand)]
    pub command: Option<Command>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Talk with the agent, in this terminal
    Tui(tui::Arguments),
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
    /// Keep documents for the agent to search
    #[command(subcommand)]
    Knowledge(knowledge::Command),
    /// Research a question, with checked citations
    #[command(subcommand)]
    Research(research::Command),
    /// Register, run and trigger durable workflows
    #[command(subcommand)]
    Workflow(workflow::Command),
    /// Do queued work, and serve `run` and enrolled applications, until stopped
    Worker(worker::Arguments),
    /// Let a team start, follow and approve runs here from a browser
    #[command(subcommand)]
    Cloud(cloud::Command),
    /// Serve an editor, such as Zed or a JetBrains IDE, by the Agent Client Protocol
    Acp,
    /// Describe and call operations by name, for other programs
    #[command(subcommand)]
    Api(api::Command),
    /// Inspect tools
    #[command(subcommand)]
    Tools(tools::Command),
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
    /// Install, enable and publish plugins
    #[command(subcommand)]
    Plugins(plugins::Command),
    /// List skills and commands, and trust a project's
    #[command(subcommand)]
    Skills(skills::Command),
    /// Turn an OpenAPI document into tools
    #[command(subcommand)]
    Integrations(integrations::Command),
    /// Inspect the sandbox
    #[command(subcommand)]
    Sandbox(sandbox::Command),
    /// Check and export the evidence
    #[command(subcommand)]
    Audit(audit::Command),
    /// Inspect, back up, shrink and mend the stored state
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
    /// Replace this program with a newer signed release
    Update(installation::Update),
    /// Remove this program, and keep the home
    Uninstall,
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
}

/// Returns the one definition that parsing, help, completions and `docs/reference.md` come from.
pub fn definition() -> clap::Command {
    help::add_examples(Cli::command())
}

/// Carries out a command, and returns the code to exit with.
pub async fn dispatch(command: Option<Command>, global: &Global, output: Output) -> Result<Exit> {
    let Some(command) = command else {
        return tui::execute(tui::Arguments::default(), global).await;
    };
    match command {
        Command::Tui(arguments) => tui::execute(arguments, global).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut definition(), "colossus", &mut script);
            Ok(print_result(&String::from_utf8_lossy(&script)))
        }
        Command::Run(arguments) => run::execute(arguments, global, output).await,
        Command::Config(command) => config::execute(command, global, output).await,
        Command::Provider(command) => provider::execute(command, global, output).await,
        Command::Models(command) => models::execute(command, global, output).await,
        Command::Codex(command) => codex::execute(command, output),
        Command::Context(command) => context::execute(command, global, output).await,
        Command::Sessions(command) => sessions::execute(command, global, output).await,
        Command::Runs(command) => runs::execute(command, global, output).await,
        Command::Approvals(command) => approvals::execute(command, global, output).await,
        Command::Agents(command) => agents::execute(command, global, output).await,
        Command::Plans(command) => plans::execute(command, global, output).await,
        Command::Goals(command) => goals::execute(command, global, output).await,
        Command::Tasks(command) => tasks::execute(command, global, output).await,
        Command::Decisions(command) => decisions::execute(command, global, output).await,
        Command::Memories(command) => memories::execute(command, global, output).await,
        Command::Knowledge(command) => knowledge::execute(command, global, output).await,
        Command::Research(command) => research::execute(command, global, output).await,
        Command::Workflow(command) => workflow::execute(command, global, output).await,
        Command::Cloud(command) => cloud::execute(command, global, output).await,
        Command::Acp => api::serve_acp(global).await,
        Command::Api(command) => api::execute(command, global).await,
        Command::Worker(arguments) => worker::execute(arguments, global, output).await,
        Command::Audit(command) => audit::execute(command, global, output).await,
        Command::Echo { message } => direct::echo(message, global, output).await,
        Command::Process(command) => direct::process(command, global, output).await,
        Command::Network(command) => direct::network(command, global, output).await,
        Command::Sandbox(command) => sandbox::execute(command, global, output).await,
        Command::Tools(command) => tools::execute(command, global, output).await,
        Command::Search(command) => direct::search(command, global, output).await,
        Command::Mcp(command) => mcp::execute(command, global, output).await,
        Command::Skills(command) => skills::execute(command, global, output).await,
        Command::Plugins(command) => plugins::execute(command, global, output).await,
        Command::Integrations(command) => integrations::execute(command, global, output).await,
        Command::State(command) => state::execute(command, global, output).await,
        Command::Effects(command) => effects::execute(command, global, output).await,
        Command::Policy(command) => policy::execute(command, global, output).await,
        Command::Credentials(command) => credentials::execute(command, output).await,
        Command::Update(arguments) => installation::update(arguments, output).await,
        Command::Uninstall => installation::uninstall(output),
    }
}
