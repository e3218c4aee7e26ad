pub mod agents;
pub mod approvals;
pub mod audit;
pub mod codex;
pub mod config;
pub mod context;
pub mod credentials;
pub mod decisions;
mod direct;
pub mod effects;
mod follow;
pub mod goals;
pub mod integrations;
pub mod mcp;
pub mod memories;
pub mod models;
pub mod plans;
pub mod plugins;
pub mod policy;
pub mod provider;
mod records;
pub mod research;
pub mod run;
pub mod runs;
pub mod sessions;
pub mod setup;
pub mod state;
pub mod tasks;
mod triggers;
pub mod worker;
pub mod workflow;

use colossus_sdk::{Report, Result};

use crate::args::{Command, Doctor, Global, Network, Process, Search, Tools};
use crate::output::{Exit, Output, brief, json, or_blank, table};

pub async fn dispatch(command: Command, global: &Global, output: Output) -> Result<Exit> {
    match command {
        Command::Tui(arguments) => crate::tui::execute(arguments, global).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut crate::help::command(), "colossus", &mut script);
            Ok(crate::output::print(&String::from_utf8_lossy(&script)).err().unwrap_or(Exit::Done))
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
        Command::Research(command) => research::execute(command, global, output).await,
        Command::Workflow(command) => workflow::execute(command, global, output).await,
        Command::Worker(arguments) => worker::execute(arguments, global, output).await,
        Command::Audit(command) => audit::execute(command, global, output).await,
        Command::Echo { message } => direct::echo(message, global, output).await,
        Command::Process(Process::Run { executable, arguments }) => {
            direct::process([executable].into_iter().chain(arguments), global, output).await
        }
        Command::Network(Network::Get { url }) => direct::get(url, global, output).await,
        Command::Sandbox(Doctor::Doctor) => report(&global.builder().in_memory().await?.check_sandbox().await?, output),
        Command::Tools(Tools::List) => {
            let mut tools = global.builder().effective().await?.tools;
            tools.retain(|tool| tool.visible);
            output.table(&tools, ["tool", "class", "decision", "description"], |tool| {
                [
                    tool.id.clone(),
                    tool.spec.class.to_string(),
                    tool.decision.to_string(),
                    brief(&tool.spec.description, 70),
                ]
            })
        }
        Command::Search(Search::Query { query, limit }) => direct::search(query, limit, global, output).await,
        Command::Mcp(command) => mcp::execute(command, global, output).await,
        Command::Plugins(command) => plugins::execute(command, global, output).await,
        Command::Integrations(command) => integrations::execute(command, global, output).await,
        Command::State(command) => state::execute(command, global, output).await,
        Command::Effects(command) => effects::execute(command, global, output).await,
        Command::Policy(command) => policy::execute(command, global, output).await,
        Command::Credentials(command) => credentials::execute(command, output).await,
    }
}

/// A report that says "not ready" is still a report, so this exits 0.
fn report(report: &Report, output: Output) -> Result<Exit> {
    output.show(report, |report| {
        let rows = report.checks.iter().map(|check| {
            let remedy = or_blank(check.remedy.as_ref().map(|remedy| format!("; {remedy}")));
            [check.name.clone(), if check.ok { "ok" } else { "failed" }.into(), format!("{}{remedy}", check.detail)]
        });
        let exchanges = report.checks.iter().filter_map(|check| check.provider_response.as_ref());
        let exchanges: String = exchanges.map(|exchange| json(serde_json::to_string_pretty(exchange)) + "\n").collect();
        table(["check", "state", "detail"], rows) + &exchanges + if report.ready { "ready" } else { "not ready" }
    })
}
