//! The commands for what starts workflows by itself: schedules, webhooks and subscriptions.

use std::io::Read;
use std::net::TcpListener;
use std::time::Duration;

use colossus_sdk::workflow::{
    Missed, Schedule, Subscription, TriggerId, TriggerInfo, Webhook, WebhookFormat,
    WorkflowRunInfo, parse_json,
};
use colossus_sdk::{ApprovalMode, Colossus, Error, ErrorKind, Result, Timestamp};
use serde::Serialize;
use serde_json::Value;

use super::runs::{drive_run, finish_driven_runs};
use crate::args::{Global, Page, one_of};
use crate::commands::common::follow::follow_work;
use crate::commands::common::records::{Field, Record};
use crate::output::{Exit, Output, or_blank};
use crate::terminal::note;

/// This is more than the SDK takes, so that the SDK is the one to refuse a longer delivery.
const MAX_BODY_BYTES: u64 = 26 << 20;

#[derive(clap::Subcommand)]
pub enum ScheduleCommand {
    /// Start a workflow at an interval, or by cron
    Create {
        #[command(flatten)]
        target: Target,
        /// From 60 seconds to 31 days, such as 90s, 15m, 12h or 7d
        #[arg(long, value_name = "INTERVAL", value_parser = parse_interval)]
        #[arg(required_unless_present = "cron", conflicts_with_all = ["cron", "time_zone"])]
        every: Option<Duration>,
        /// Five fields, such as "30 9 * * MON-FRI"
        #[arg(long, value_name = "EXPRESSION")]
        cron: Option<String>,
        /// The time zone of --cron [default: UTC]
        #[arg(long, value_name = "ZONE")]
        time_zone: Option<String>,
        /// The first time, such as 2027-01-31T09:00:00Z
        #[arg(long, value_name = "TIME")]
        starts_at: Option<Timestamp>,
        /// After missed times: fire once for the latest, or skip them
        #[arg(long, default_value = "once", value_parser = one_of::<Missed>(Missed::NAMES))]
        missed: Missed,
    },
    #[command(flatten)]
    Shared(SharedCommand),
    /// Start the runs that are due
    Tick(QueueOption),
}

#[derive(clap::Subcommand)]
pub enum WebhookCommand {
    /// Start a workflow on each signed delivery
    Create {
        #[command(flatten)]
        target: Target,
        /// Where the signing secret is: env:VARIABLE or vault:ID
        #[arg(long, value_name = "REFERENCE")]
        secret: String,
        #[arg(long, default_value = "standard")]
        #[arg(value_parser = one_of::<WebhookFormat>(WebhookFormat::NAMES))]
        format: WebhookFormat,
        /// How far a delivery's signed time may be from now
        #[arg(long, value_name = "INTERVAL", value_parser = parse_interval, default_value = "5m")]
        replay_window: Duration,
    },
    #[command(flatten)]
    Shared(SharedCommand),
    /// Take one delivery, whose body is stdin
    Ingest {
        id: TriggerId,
        /// One of its headers, as "NAME: VALUE"; may be repeated
        #[arg(short = 'H', long, value_parser = parse_header)]
        header: Vec<(String, String)>,
        #[command(flatten)]
        options: QueueOption,
    },
    /// Take deliveries at http://127.0.0.1:PORT/ID, and drive runs and triggers, until interrupted
    Serve {
        /// 0 takes any that is free
        #[arg(long, default_value_t = 8787)]
        port: u16,
    },
}

#[derive(clap::Subcommand)]
pub enum SubscriptionCommand {
    /// Start a workflow on each event of a type, from now on
    Create {
        #[command(flatten)]
        target: Target,
        /// Such as run.failed or memory.*
        #[arg(long, value_name = "TYPE")]
        event: String,
    },
    #[command(flatten)]
    Shared(SharedCommand),
    /// Start the runs for new events
    Tick(QueueOption),
}

/// The commands that every kind of trigger has.
#[derive(clap::Subcommand)]
pub enum SharedCommand {
    /// List them, newest first
    List(Page<TriggerId>),
    /// Show one
    Show { id: TriggerId },
    /// Have one fire again, from now on
    Enable { id: TriggerId },
    /// Keep one from firing
    Disable { id: TriggerId },
}

/// The workflow that a trigger starts.
#[derive(clap::Args)]
pub struct Target {
    name: String,
    version: String,
    /// Each run's inputs, which may hold ${{ event.FIELD }}
    #[arg(long, value_name = "JSON", value_parser = parse_json)]
    inputs: Option<Value>,
}

#[derive(clap::Args)]
pub struct QueueOption {
    /// Only record the runs, for `workflow drain` or a worker
    #[arg(long)]
    queued: bool,
}

/// Carries out a [`SharedCommand`] on the handle that the method `$kind` returns. The SDK's trait
/// for the kinds of trigger is not public, so this cannot be a generic function.
macro_rules! execute_shared {
    ($command:expr, $global:expr, $kind:ident, $output:expr) => {{
        let is_read_only = matches!(
            $command,
            SharedCommand::List(_) | SharedCommand::Show { .. }
        );
        let triggers = $global.open(is_read_only).await?.workflows().$kind();
        match $command {
            SharedCommand::List(page) => $output.records(&page.apply(triggers.list()).await?),
            SharedCommand::Show { id } => $output.record(&triggers.get(id).await?),
            SharedCommand::Enable { id } => $output.record(&triggers.enable(id).await?),
            SharedCommand::Disable { id } => $output.record(&triggers.disable(id).await?),
        }
    }};
}

pub async fn schedule(command: ScheduleCommand, global: &Global, output: Output) -> Result<Exit> {
    match command {
        ScheduleCommand::Create {
            target,
            every,
            cron,
            time_zone,
            starts_at,
            missed,
        } => {
            let time_zone = time_zone.as_deref().unwrap_or("UTC");
            let mut rule = match every {
                Some(interval) => Schedule::every(interval),
                None => Schedule::cron(&cron.unwrap_or_default(), time_zone),
            };
            rule = rule.missed(missed);
            if let Some(time) = starts_at {
                rule = rule.starting_at(time);
            }
            let schedules = global.builder().await?.workflows().schedules();
            let created = schedules.create(&target.name, &target.version, rule, target.inputs);
            output.record(&created.await?)
        }
        ScheduleCommand::Shared(command) => execute_shared!(command, global, schedules, output),
        ScheduleCommand::Tick(options) => {
            let colossus = global.open_for_tools(ApprovalMode::Defer).await?;
            let fired = colossus.workflows().schedules().tick().await?;
            drive_fired_runs(&colossus, fired, options.queued, output).await
        }
    }
}

pub async fn subscription(
    command: SubscriptionCommand,
    global: &Global,
    output: Output,
) -> Result<Exit> {
    match command {
        SubscriptionCommand::Create { target, event } => {
            let rule = Subscription::to(event);
            let subscriptions = global.builder().await?.workflows().subscriptions();
            let created = subscriptions.create(&target.name, &target.version, rule, target.inputs);
            output.record(&created.await?)
        }
        SubscriptionCommand::Shared(command) => {
            execute_shared!(command, global, subscriptions, output)
        }
        SubscriptionCommand::Tick(options) => {
            let colossus = global.open_for_tools(ApprovalMode::Defer).await?;
            let fired = colossus.workflows().subscriptions().tick().await?;
            drive_fired_runs(&colossus, fired, options.queued, output).await
        }
    }
}

pub async fn webhook(command: WebhookCommand, global: &Global, output: Output) -> Result<Exit> {
    match command {
        WebhookCommand::Create {
            target,
            secret,
            format,
            replay_window,
        } => {
            let rule = Webhook::new(format, secret).replay_window(replay_window);
            let webhooks = global.builder().await?.workflows().webhooks();
            let created = webhooks.create(&target.name, &target.version, rule, target.inputs);
            output.record(&created.await?)
        }
        WebhookCommand::Shared(command) => execute_shared!(command, global, webhooks, output),
        WebhookCommand::Ingest {
            id,
            header,
            options,
        } => {
            let body = read_body()?;
            let colossus = global.open_for_tools(ApprovalMode::Defer).await?;
            let webhooks = colossus.workflows().webhooks();
            let run = webhooks.ingest(id, &header, &body).await?;
            drive_run(&colossus, run, options.queued, output).await
        }
        WebhookCommand::Serve { port } => serve_webhooks(port, global, output).await,
    }
}

fn read_body() -> Result<Vec<u8>> {
    let mut body = Vec::new();
    let mut input = std::io::stdin().take(MAX_BODY_BYTES);
    input.read_to_end(&mut body).map_err(|cause| {
        Error::new(ErrorKind::InvalidInput, "cannot read the body").with_source(cause)
    })?;
    Ok(body)
}

/// Takes deliveries on loopback, and drives runs and triggers, until it is interrupted.
async fn serve_webhooks(port: u16, global: &Global, output: Output) -> Result<Exit> {
    let workflows = global
        .open_for_tools(ApprovalMode::Defer)
        .await?
        .workflows();
    let cannot_listen = |cause| {
        Error::new(ErrorKind::Config, format!("cannot listen on port {port}"))
            .with_source(cause)
            .with_remedy("choose another with --port")
    };
    let listener = TcpListener::bind(("127.0.0.1", port)).map_err(cannot_listen)?;
    let url = format!("http://{}", listener.local_addr().map_err(cannot_listen)?);

    // The server stops when this is dropped.
    let _server = workflows.webhooks().serve(listener);
    let start = || {
        note(&format!("taking deliveries at {url}/ID"));
        workflows.drive()
    };
    follow_work(start, false, output).await?;
    let reply = serde_json::json!({"url": url, "stopped": true});
    output.show(&reply, |_| String::new())
}

/// Drives the runs that a tick has queued, and any that an earlier one left, unless they are to
/// stay queued. Prints only the runs of this tick.
async fn drive_fired_runs(
    colossus: &Colossus,
    mut fired: Vec<WorkflowRunInfo>,
    stay_queued: bool,
    output: Output,
) -> Result<Exit> {
    if !stay_queued {
        follow_work(|| colossus.workflows().drain(), false, output).await?;
        for run in &mut fired {
            *run = colossus.workflows().runs().get(run.id).await?;
        }
    }
    finish_driven_runs(colossus, &fired, output).await
}

/// Parses an interval such as `90s` or `7d`. A bare number counts seconds.
fn parse_interval(text: &str) -> Result<Duration, &'static str> {
    const EXPECTED: &str = "write a whole number, and then s, m, h or d";
    let unit = text.trim_start_matches(|character: char| character.is_ascii_digit());
    let digits = &text[..text.len() - unit.len()];
    let count: u64 = digits.parse().map_err(|_| EXPECTED)?;
    let unit_seconds = match unit {
        "" | "s" => 1,
        "m" => 60,
        "h" => 3600,
        "d" => 86_400,
        _ => return Err(EXPECTED),
    };
    Ok(Duration::from_secs(count.saturating_mul(unit_seconds)))
}

/// Splits an HTTP header into its name and its value.
fn parse_header(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once(':').ok_or("write NAME: VALUE")?;
    Ok((name.into(), value.into()))
}

/// The part of a trigger that says when it fires.
trait Rule: Serialize {
    fn describe(&self) -> String;
}

impl Rule for Schedule {
    fn describe(&self) -> String {
        let next = or_blank(self.next_at);
        if let Some(seconds) = self.every_seconds {
            return format!("every {seconds} s, next at {next}");
        }
        let cron = or_blank(self.cron.as_ref());
        let time_zone = or_blank(self.time_zone.as_ref());
        format!("{cron} in {time_zone}, next at {next}")
    }
}

impl Rule for Webhook {
    fn describe(&self) -> String {
        format!(
            "{} deliveries, signed with {}",
            self.format, self.secret_reference
        )
    }
}

impl Rule for Subscription {
    fn describe(&self) -> String {
        format!("on {}", self.event_type)
    }
}

impl<R: Rule> Record for TriggerInfo<R> {
    const HEADINGS: &[&str] = &["id", "state", "workflow", "fires"];

    fn cells(&self) -> Vec<String> {
        let state = if self.enabled { "enabled" } else { "disabled" };
        vec![
            self.id.to_string(),
            state.into(),
            format!("{} {}", self.name, self.version),
            self.rule.describe(),
        ]
    }

    fn details(&self) -> Vec<Field> {
        vec![
            ("fires", self.rule.describe()),
            ("inputs", or_blank(self.inputs.as_ref())),
            ("last error", or_blank(self.last_error.as_ref())),
        ]
    }

    fn body(&self) -> &str {
        ""
    }
}
