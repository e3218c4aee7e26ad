use std::io::Read;
use std::time::Duration;

use colossus_sdk::workflow::{
    Missed, Schedule, Subscription, TriggerId, TriggerInfo, Webhook, WebhookFormat, WorkflowRunInfo,
};
use colossus_sdk::{ApprovalMode, Colossus, Error, ErrorKind, Result, Timestamp};
use serde::Serialize;
use serde_json::Value;

use super::follow::underway;
use super::records::Shown;
use super::workflow::{any_json, exit, go_on, runs};
use crate::args::{Global, Page, one_of};
use crate::output::{Exit, Output, or_blank};
use crate::terminal::note;

#[derive(clap::Subcommand)]
pub enum ScheduleCommand {
    /// Start a workflow at an interval, or by cron
    Create {
        #[command(flatten)]
        target: Target,
        /// From 60 seconds to 31 days, such as 90s, 15m, 12h or 7d
        #[arg(long, value_name = "INTERVAL", value_parser = interval, required_unless_present = "cron", conflicts_with_all = ["cron", "time_zone"])]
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
    Common(Common),
    /// Start the runs that are due
    Tick(Queued),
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
        #[arg(long, default_value = "standard", value_parser = one_of::<WebhookFormat>(WebhookFormat::NAMES))]
        format: WebhookFormat,
        /// How far a delivery's signed time may be from now
        #[arg(long, value_name = "INTERVAL", value_parser = interval, default_value = "5m")]
        replay_window: Duration,
    },
    #[command(flatten)]
    Common(Common),
    /// Take one delivery, whose body is stdin
    Ingest {
        id: TriggerId,
        /// One of its headers, as "NAME: VALUE"; may be repeated
        #[arg(short = 'H', long, value_parser = header)]
        header: Vec<(String, String)>,
        #[command(flatten)]
        queued: Queued,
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
    Common(Common),
    /// Start the runs for new events
    Tick(Queued),
}

#[derive(clap::Subcommand)]
pub enum Common {
    /// List them, newest first
    List(Page<TriggerId>),
    /// Show one
    Show { id: TriggerId },
    /// Have one fire again, from now on
    Enable { id: TriggerId },
    /// Keep one from firing
    Disable { id: TriggerId },
}

#[derive(clap::Args)]
pub struct Target {
    name: String,
    version: String,
    /// Each run's inputs, which may hold ${{ event.FIELD }}
    #[arg(long, value_name = "JSON", value_parser = any_json)]
    inputs: Option<Value>,
}

#[derive(clap::Args)]
pub struct Queued {
    /// Only record the runs, for `workflow drain` or a worker
    #[arg(long)]
    queued: bool,
}

/// The verbs that all kinds share. The SDK's trait for them is not public, so this cannot be a generic function.
macro_rules! common {
    ($command:expr, $global:expr, $kind:ident, $output:expr) => {{
        let all = $global.open(matches!($command, Common::List(_) | Common::Show { .. })).await?.workflows().$kind();
        match $command {
            Common::List(page) => $output.records(&page.of(all.list()).await?),
            Common::Show { id } => $output.record(&all.get(id).await?),
            Common::Enable { id } => $output.record(&all.enable(id).await?),
            Common::Disable { id } => $output.record(&all.disable(id).await?),
        }
    }};
}

pub async fn schedule(command: ScheduleCommand, global: &Global, output: Output) -> Result<Exit> {
    match command {
        ScheduleCommand::Create {
            target: Target { name, version, inputs },
            every,
            cron,
            time_zone,
            starts_at,
            missed,
        } => {
            let rule = every.map_or_else(
                || Schedule::cron(&cron.unwrap_or_default(), time_zone.as_deref().unwrap_or("UTC")),
                Schedule::every,
            );
            let rule = starts_at.into_iter().fold(rule.missed(missed), Schedule::starting_at);
            output.record(&global.builder().await?.workflows().schedules().create(&name, &version, rule, inputs).await?)
        }
        ScheduleCommand::Common(command) => common!(command, global, schedules, output),
        ScheduleCommand::Tick(queued) => {
            let colossus = global.act(ApprovalMode::Defer).await?;
            take_up(&colossus, colossus.workflows().schedules().tick().await?, queued, output).await
        }
    }
}

pub async fn subscription(command: SubscriptionCommand, global: &Global, output: Output) -> Result<Exit> {
    match command {
        SubscriptionCommand::Create { target: Target { name, version, inputs }, event } => output.record(
            &global
                .builder()
                .await?
                .workflows()
                .subscriptions()
                .create(&name, &version, Subscription::to(event), inputs)
                .await?,
        ),
        SubscriptionCommand::Common(command) => common!(command, global, subscriptions, output),
        SubscriptionCommand::Tick(queued) => {
            let colossus = global.act(ApprovalMode::Defer).await?;
            take_up(&colossus, colossus.workflows().subscriptions().tick().await?, queued, output).await
        }
    }
}

pub async fn webhook(command: WebhookCommand, global: &Global, output: Output) -> Result<Exit> {
    match command {
        WebhookCommand::Create { target: Target { name, version, inputs }, secret, format, replay_window } => {
            let rule = Webhook::new(format, secret).replay_window(replay_window);
            output.record(&global.builder().await?.workflows().webhooks().create(&name, &version, rule, inputs).await?)
        }
        WebhookCommand::Common(command) => common!(command, global, webhooks, output),
        WebhookCommand::Ingest { id, header, queued } => {
            // More than the SDK takes, so that it is the one to refuse.
            let (mut body, mut input) = (Vec::new(), std::io::stdin().take(2 << 20));
            input
                .read_to_end(&mut body)
                .map_err(|cause| Error::new(ErrorKind::InvalidInput, "cannot read the body").with_source(cause))?;
            let colossus = global.act(ApprovalMode::Defer).await?;
            go_on(&colossus, colossus.workflows().webhooks().ingest(id, &header, &body).await?, queued.queued, output)
                .await
        }
        WebhookCommand::Serve { port } => {
            let workflows = global.act(ApprovalMode::Defer).await?.workflows();
            let taken = |cause| {
                Error::new(ErrorKind::Config, format!("cannot listen on port {port}"))
                    .with_source(cause)
                    .with_remedy("choose another with --port")
            };
            let listener = std::net::TcpListener::bind(("127.0.0.1", port)).map_err(taken)?;
            let (url, _serving) =
                (format!("http://{}", listener.local_addr().map_err(taken)?), workflows.webhooks().serve(listener));
            let drive = || {
                note(&format!("taking deliveries at {url}/ID"));
                workflows.drive()
            };
            underway(drive, false, output).await?;
            output.show(&serde_json::json!({"url": url, "stopped": true}), |_| String::new())
        }
    }
}

/// Drives the runs that a tick has queued, and any that an earlier one left. Shows only the former.
async fn take_up(
    colossus: &Colossus,
    mut fired: Vec<WorkflowRunInfo>,
    Queued { queued }: Queued,
    output: Output,
) -> Result<Exit> {
    if !queued {
        underway(|| colossus.workflows().drain(), false, output).await?;
        for run in &mut fired {
            *run = colossus.workflows().runs().get(run.id).await?;
        }
    }
    Ok(super::audit::drain_after(colossus, runs(&fired, output)?.or_worst(fired.iter().map(exit))).await)
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let unit = [("", 1), ("s", 1), ("m", 60), ("h", 3600), ("d", 86_400)].into_iter().find(|(name, _)| *name == unit);
    let seconds = digits.parse::<u64>().ok().zip(unit).map(|(count, (_, unit))| count.saturating_mul(unit));
    seconds.map(Duration::from_secs).ok_or("write a whole number, and then s, m, h or d")
}

fn header(text: &str) -> Result<(String, String), &'static str> {
    text.split_once(':').map(|(name, value)| (name.into(), value.into())).ok_or("write NAME: VALUE")
}

trait Described: Serialize {
    fn describe(&self) -> String;
}

impl Described for Schedule {
    fn describe(&self) -> String {
        let rule = self.every_seconds.map_or_else(
            || format!("{} in {}", or_blank(self.cron.as_ref()), or_blank(self.time_zone.as_ref())),
            |seconds| format!("every {seconds} s"),
        );
        format!("{rule}, next at {}", or_blank(self.next_at))
    }
}

impl Described for Webhook {
    fn describe(&self) -> String {
        format!("{} deliveries, signed with {}", self.format, self.secret_reference)
    }
}

impl Described for Subscription {
    fn describe(&self) -> String {
        format!("on {}", self.event_type)
    }
}

impl<R: Described> Shown for TriggerInfo<R> {
    const HEADS: &[&str] = &["state", "workflow", "fires"];

    fn cells(&self) -> Vec<String> {
        vec![
            self.id.to_string(),
            if self.enabled { "enabled" } else { "disabled" }.into(),
            format!("{} {}", self.name, self.version),
            self.rule.describe(),
        ]
    }

    fn details(&self) -> (Vec<(&'static str, String)>, &str) {
        (
            vec![
                ("fires", self.rule.describe()),
                ("inputs", or_blank(self.inputs.as_ref())),
                ("last error", or_blank(self.last_error.as_ref())),
            ],
            "",
        )
    }
}
