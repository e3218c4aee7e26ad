//! Carries out one turn after another through the SDK, and reports to the desk.

use std::collections::HashSet;

use colossus_sdk::{
    ApprovalMode, Attachment, Colossus, Error, ErrorKind, GoalId, GoalStatus, Open, Result, Run, RunBuilder, RunEvent,
    RunId, RunInfo, SessionId, Trust, Verdict,
};
use ratatui::style::Stylize;
use tokio::sync::mpsc;

use super::composer::MAX_HISTORY;
use super::desk::{Desk, Update};
use super::slash::Turn;
use super::status::Standing;
use crate::args::Global;

pub enum Order {
    Turn(Turn),
    /// The view keeps the message until a run says that it has taken it.
    Steer(String),
    Cancel,
}

pub struct Conversation<'a> {
    pub global: &'a Global,
    pub desk: Desk,
    /// Runs go here: to the workspace's worker if that is up.
    pub runner: Colossus,
    /// All else goes here, as it does for the other commands.
    pub local: Colossus,
    pub session: Option<SessionId>,
    pub role: String,
    pub standing: Standing,
    pub attachments: Vec<Attachment>,
    /// The runs that `/undo` has been through.
    pub undone: HashSet<RunId>,
    pub orders: mpsc::UnboundedReceiver<Order>,
}

impl<'a> Conversation<'a> {
    pub async fn open(global: &'a Global, desk: Desk, orders: mpsc::UnboundedReceiver<Order>) -> Result<Self> {
        let runner = builder(global, &desk).prefer_worker().await?;
        let local = if runner.is_connected() { builder(global, &desk).await? } else { runner.clone() };
        Ok(Self {
            global,
            desk,
            runner,
            local,
            session: None,
            role: "primary".into(),
            standing: Standing::default(),
            attachments: Vec::new(),
            undone: HashSet::new(),
            orders,
        })
    }

    /// Ends when there will be no more orders, with the session that it was in.
    pub async fn serve(mut self, session: Option<SessionId>) -> Option<SessionId> {
        let started = self.start(session).await;
        self.report(started).await;
        while let Some(order) = self.orders.recv().await {
            if let Order::Turn(turn) = order {
                // The worker may have gone meanwhile.
                let outcome = match self.take_stock().await {
                    Ok(()) => self.take(&turn).await,
                    failure => failure,
                };
                self.report(outcome).await;
            }
        }
        if let Err(error) = self.local.audit().drain().await {
            self.desk.tell(format!("The evidence was not exported: {error}").yellow());
        }
        self.local.shutdown().await;
        self.session
    }

    async fn start(&mut self, session: Option<SessionId>) -> Result<()> {
        self.desk.send(Update::History(self.local.runs().prompts(MAX_HISTORY).await?));
        match session {
            Some(session) => self.enter(session).await,
            None => Ok(()),
        }
    }

    async fn report(&mut self, outcome: Result<()>) {
        if let Err(error) = &outcome {
            self.desk.tell(match error.kind() {
                ErrorKind::Cancelled => "Cancelled.".dim(),
                ErrorKind::Waiting => format!("{}. /retry asks for it.", error.message()).yellow(),
                _ if error.is_retryable() && error.run_id().is_some() => {
                    format!("{}. /retry tries again.", error.message()).red()
                }
                _ => error.to_string().red(),
            });
        }
        if let Err(error) = self.take_stock().await {
            self.desk.tell(error.to_string().red());
        }
        self.desk.send(Update::Done { went_well: outcome.is_ok() });
    }

    /// Brings the status line up to date.
    pub async fn take_stock(&mut self) -> Result<()> {
        let worker = match self.runner.worker().status().await {
            Err(error) if matches!(error.kind(), ErrorKind::Unreachable | ErrorKind::Authentication) => {
                self.desk.tell("The worker has gone, so runs now execute here.".yellow());
                // Nobody can be asked about a changed document while the screen is ours.
                self.local = builder(self.global, &self.desk).on_repository_config(|_| Trust::Refuse).await?;
                self.runner = self.local.clone();
                None
            }
            status => status?,
        };
        let (effective, providers) = (self.local.effective(), self.local.providers());
        let route = providers.routes().into_iter().find(|route| route.id == self.role);
        let profile =
            providers.models().into_iter().find(|model| route.as_ref().is_some_and(|to| to.profile == model.id));
        let asks = effective.actions.values().any(|verdict| *verdict == Verdict::RequireApproval);
        let mode = worker.as_ref().map_or(effective.approval_mode, |worker| worker.approval_mode);
        self.standing = Standing {
            model: route.map_or(self.role.clone(), |route| route.model),
            budget_tokens: profile.map(|model| model.input_budget_tokens),
            approval_mode: asks.then_some(mode),
            is_connected: worker.is_some(),
            sandbox: worker.map_or(effective.sandbox_backend.into(), |worker| worker.sandbox_backend),
            ..self.standing.clone()
        };
        self.desk.send(Update::Standing(self.standing.clone()));
        Ok(())
    }

    pub async fn start_run(&mut self, run: RunBuilder) -> Result<RunInfo> {
        let run = self.attachments.iter().cloned().fold(run.role(&self.role), RunBuilder::attach).start().await?;
        self.attachments.clear();
        self.follow(run).await
    }

    pub async fn follow(&mut self, mut run: Run) -> Result<RunInfo> {
        self.session = Some(run.session_id());
        let (earlier_cost, mut is_cancelled) = (self.standing.cost_usd, false);
        let ended = loop {
            tokio::select! {
                biased;
                order = self.orders.recv(), if !is_cancelled => match order {
                    Some(Order::Steer(text)) => drop(run.steer(text)),
                    _ => {
                        run.cancel();
                        is_cancelled = true;
                    }
                },
                event = run.next() => match event {
                    Some(RunEvent::Finished(ended)) => {
                        self.show(RunEvent::Finished(ended.clone()));
                        break ended;
                    }
                    Some(event) => self.show(event),
                    None => return run.await,
                },
            }
        };
        // Its total has what no turn reports, such as summaries and reviews.
        self.standing.cost_usd =
            sum(earlier_cost, ended.usage.cost_usd).into_iter().chain(self.standing.cost_usd).reduce(f64::max);
        if !ended.unknown_effects.is_empty() {
            self.desk.tell("Some effects may or may not have happened; see `colossus effects list`.".yellow());
        }
        ended.error.clone().map_or(Ok(*ended), Err)
    }

    pub async fn pursue(&mut self, id: GoalId) -> Result<()> {
        let (mut work, mut is_stopped) = (self.local.goals().pursue(id), false);
        loop {
            tokio::select! {
                biased;
                () = cancellation(&mut self.orders), if !is_stopped => {
                    work.stop();
                    is_stopped = true;
                }
                event = work.next() => match event {
                    Some(event) => self.show(event),
                    None => break,
                },
            }
        }
        let goal = match work.await {
            Err(error) if error.kind() == ErrorKind::Interrupted && is_stopped => {
                self.desk.tell("The goal is still active: /goal goes on with it.".dim());
                return Err(cancelled());
            }
            goal => goal?,
        };
        let summary = goal.summary.map(|summary| format!(": {summary}")).unwrap_or_default();
        let text = format!(
            "The goal is {} after {} of {} turns{summary}",
            goal.status.as_str().replace('_', " "),
            goal.iterations,
            goal.max_iterations
        );
        self.desk.tell(if goal.status == GoalStatus::Complete { text.green() } else { text.yellow() });
        Ok(())
    }

    fn show(&mut self, event: RunEvent) {
        if let RunEvent::Usage(usage) = &event {
            self.standing.context_tokens = usage.input_tokens.saturating_add(usage.output_tokens);
            self.standing.cost_usd = sum(self.standing.cost_usd, usage.cost_usd);
            self.desk.send(Update::Standing(self.standing.clone()));
        }
        self.desk.send(Update::Event(event));
    }
}

/// Completes when the person cancels or leaves, during work that cannot be steered.
pub async fn cancellation(orders: &mut mpsc::UnboundedReceiver<Order>) {
    while let Some(Order::Steer(_)) = orders.recv().await {}
}

pub fn cancelled() -> Error {
    Error::new(ErrorKind::Cancelled, "cancelled")
}

fn sum(one: Option<f64>, other: Option<f64>) -> Option<f64> {
    one.into_iter().chain(other).reduce(|one, other| one + other)
}

fn builder(global: &Global, desk: &Desk) -> Open {
    let (approver, answerer) = (desk.clone(), desk.clone());
    global
        .builder_in(ApprovalMode::Ask)
        .on_approval(move |approval| approver.approve(approval))
        .on_question(move |question| answerer.ask(question))
}
