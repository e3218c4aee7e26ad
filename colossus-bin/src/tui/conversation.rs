//! The state of a conversation, and how it follows runs and goals through the SDK.

use std::collections::HashSet;

use colossus_sdk::worker::WorkerStatus;
use colossus_sdk::{
    ApprovalMode, Attachment, Colossus, Error, ErrorKind, GoalId, GoalInfo, GoalStatus, Open,
    Result, Run, RunBuilder, RunEvent, RunId, RunInfo, SessionId, Trust, Verdict,
};
use ratatui::style::Stylize;
use ratatui::text::Span;
use tokio::sync::mpsc;

use super::messages::{Request, Update, ViewHandle};
use super::render::status::Status;
use crate::args::Global;

/// The half of the interface that calls the SDK. It tells the view all that happens.
pub struct Conversation<'a> {
    pub global: &'a Global,
    pub view: ViewHandle,
    /// The handle for runs, which is connected to the workspace's worker if that is up.
    pub runner: Colossus,
    /// The handle for all else, which opens the state as the other commands do.
    pub local: Colossus,
    /// The current session, or `None` if the next prompt starts one.
    pub session: Option<SessionId>,
    /// The model role or profile that runs use.
    pub role: String,
    pub status: Status,
    /// The files that go with the next prompt.
    pub attachments: Vec<Attachment>,
    /// The runs that `/undo` has been through.
    pub undone: HashSet<RunId>,
    pub requests: mpsc::UnboundedReceiver<Request>,
}

impl<'a> Conversation<'a> {
    pub async fn open(
        global: &'a Global,
        view: ViewHandle,
        requests: mpsc::UnboundedReceiver<Request>,
    ) -> Result<Self> {
        let runner = builder(global, &view).prefer_worker().await?;
        let local = if runner.is_connected() {
            builder(global, &view).await?
        } else {
            runner.clone()
        };
        Ok(Self {
            global,
            view,
            runner,
            local,
            session: None,
            role: "primary".into(),
            status: Status::default(),
            attachments: Vec::new(),
            undone: HashSet::new(),
            requests,
        })
    }

    /// Brings the status line up to date.
    pub async fn refresh_status(&mut self) -> Result<()> {
        let worker = self.check_worker().await?;

        let providers = self.local.providers();
        let routes = providers.routes();
        let route = routes.iter().find(|route| route.id == self.role);
        let models = providers.models();
        let model = route.and_then(|route| models.iter().find(|model| model.id == route.profile));
        self.status.model = route.map_or(&self.role, |route| &route.model).clone();
        self.status.budget_tokens = model.map(|model| model.input_budget_tokens);

        let effective = self.local.effective();
        let mut approval_mode = effective.approval_mode;
        self.status.sandbox = effective.sandbox_backend;
        self.status.is_connected = worker.is_some();
        if let Some(worker) = worker {
            approval_mode = worker.approval_mode;
            self.status.sandbox = worker.sandbox_backend;
        }
        let mut verdicts = effective.actions.values();
        let needs_approvals = verdicts.any(|verdict| *verdict == Verdict::RequireApproval);
        self.status.approval_mode = needs_approvals.then_some(approval_mode);

        self.view.send(Update::Status(self.status.clone()));
        Ok(())
    }

    /// Returns the status of the worker, if any. If it has gone, runs move to this process.
    async fn check_worker(&mut self) -> Result<Option<WorkerStatus>> {
        let error = match self.runner.worker().status().await {
            Ok(status) => return Ok(status),
            Err(error) => error,
        };
        if !matches!(
            error.kind(),
            ErrorKind::Unreachable | ErrorKind::Authentication
        ) {
            return Err(error);
        }
        self.view
            .notify("The worker has gone, so runs now execute here.".yellow());
        // Nobody can be asked about a changed document while the screen is ours.
        self.local = builder(self.global, &self.view)
            .on_repository_config(|_| Trust::Refuse)
            .await?;
        self.runner = self.local.clone();
        Ok(None)
    }

    /// Starts a run with the chosen model and the waiting attachments, and follows it to its end.
    pub async fn start_run(&mut self, run: RunBuilder) -> Result<RunInfo> {
        let mut run = run.role(&self.role);
        for attachment in &self.attachments {
            run = run.attach(attachment.clone());
        }
        let run = run.start().await?;
        self.attachments.clear();
        self.follow_run(run).await
    }

    /// Shows a run to its end, and lets the person steer or cancel it. Fails unless it completes.
    pub async fn follow_run(&mut self, mut run: Run) -> Result<RunInfo> {
        self.session = Some(run.session_id());
        let earlier_cost = self.status.cost_usd;
        let mut is_cancelled = false;
        let ended = loop {
            tokio::select! {
                biased;
                request = self.requests.recv(), if !is_cancelled => match request {
                    Some(Request::Steer(text)) => drop(run.steer(text)),
                    _ => {
                        run.cancel();
                        is_cancelled = true;
                    }
                },
                event = run.next() => match event {
                    Some(RunEvent::Finished(ended)) => {
                        self.show_event(RunEvent::Finished(ended.clone()));
                        break ended;
                    }
                    Some(event) => self.show_event(event),
                    None => return run.await,
                },
            }
        };

        // The run's total has what no turn reports, such as summaries and reviews.
        let total_cost = add_costs(earlier_cost, ended.usage.cost_usd);
        if total_cost > self.status.cost_usd {
            self.status.cost_usd = total_cost;
        }
        if !ended.unknown_effects.is_empty() {
            let warning = "Some effects may or may not have happened; see `colossus effects list`.";
            self.view.notify(warning.yellow());
        }
        match &ended.error {
            Some(error) => Err(error.clone()),
            None => Ok(*ended),
        }
    }

    /// Works toward a goal, and shows its runs, until it ends or the person stops it.
    pub async fn pursue_goal(&mut self, id: GoalId) -> Result<()> {
        let mut work = self.local.goals().pursue(id);
        let mut is_stopped = false;
        loop {
            tokio::select! {
                biased;
                () = wait_for_cancel(&mut self.requests), if !is_stopped => {
                    work.stop();
                    is_stopped = true;
                }
                event = work.next() => match event {
                    Some(event) => self.show_event(event),
                    None => break,
                },
            }
        }

        match work.await {
            Ok(goal) => {
                self.view.notify(describe_goal(&goal));
                Ok(())
            }
            Err(error) if error.kind() == ErrorKind::Interrupted && is_stopped => {
                self.view
                    .notify("The goal is still active: /goal goes on with it.".dim());
                Err(cancelled())
            }
            Err(error) => Err(error),
        }
    }

    fn show_event(&mut self, event: RunEvent) {
        if let RunEvent::Usage(usage) = &event {
            self.status.context_tokens = usage.input_tokens.saturating_add(usage.output_tokens);
            self.status.cost_usd = add_costs(self.status.cost_usd, usage.cost_usd);
            self.view.send(Update::Status(self.status.clone()));
        }
        self.view.send(Update::Event(event));
    }
}

/// Waits until the person cancels or leaves, during work that cannot be steered.
pub async fn wait_for_cancel(requests: &mut mpsc::UnboundedReceiver<Request>) {
    while let Some(Request::Steer(_)) = requests.recv().await {}
}

/// Returns the error of a turn that the person has cancelled.
pub fn cancelled() -> Error {
    Error::new(ErrorKind::Cancelled, "cancelled")
}

fn describe_goal(goal: &GoalInfo) -> Span<'static> {
    let mut text = format!(
        "The goal is {} after {} of {} turns",
        goal.status.as_str().replace('_', " "),
        goal.iterations,
        goal.max_iterations
    );
    if let Some(summary) = &goal.summary {
        text += &format!(": {summary}");
    }
    if goal.status == GoalStatus::Complete {
        text.green()
    } else {
        text.yellow()
    }
}

/// Adds two costs. The sum is unknown only if both are.
fn add_costs(first: Option<f64>, second: Option<f64>) -> Option<f64> {
    match (first, second) {
        (Some(first), Some(second)) => Some(first + second),
        _ => first.or(second),
    }
}

/// Prepares to open the workspace so that approvals and the model's questions go to the view.
fn builder(global: &Global, view: &ViewHandle) -> Open {
    let approver = view.clone();
    let answerer = view.clone();
    global
        .builder_with_mode(ApprovalMode::Ask)
        .on_approval(move |approval| approver.ask_approval(approval))
        .on_question(move |question| answerer.ask_for_model(question))
}
