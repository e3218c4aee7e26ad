//! Takes one turn after another, and carries out each prompt and slash command.

use colossus_sdk::{
    Error, ErrorKind, GoalStatus, Message, PlanInfo, PlanStatus, Result, RunBuilder, RunEvent,
    RunStatus, SessionId, SessionInfo, ToolCall, ToolResult, Usage,
};
use ratatui::style::Stylize;
use ratatui::text::Span;

use super::conversation::{Conversation, cancelled, wait_for_cancel};
use super::input::composer::MAX_HISTORY;
use super::input::slash::{Turn, TurnKind};
use super::messages::{Request, Update};
use super::render::cards::ToolCard;
use super::render::menu::{Choice, Menu};
use super::render::status::Status;
use super::render::text::count_of;
use crate::commands::common::input::read_attachment;
use crate::commands::common::session::latest_session;
use crate::commands::runs::describe_undone;
use crate::output::{age, shorten};

/// The most messages that are shown of a session that is continued.
const MAX_SHOWN_MESSAGES: usize = 200;
/// The most sessions or tool calls that a menu offers.
const MAX_CHOICES: usize = 200;

impl Conversation<'_> {
    /// Takes turns until the view has no more to send, and returns the session that it ended in.
    pub async fn serve(mut self, session: Option<SessionId>) -> Option<SessionId> {
        let started = self.start(session).await;
        self.end_turn(started).await;
        while let Some(request) = self.requests.recv().await {
            if let Request::Turn(turn) = request {
                let outcome = self.take_turn(&turn).await;
                self.end_turn(outcome).await;
            }
        }

        if let Err(error) = self.local.audit().drain().await {
            self.view
                .notify(format!("The evidence was not exported: {error}").yellow());
        }
        self.local.shutdown().await;
        self.session
    }

    async fn start(&mut self, session: Option<SessionId>) -> Result<()> {
        let prompts = self.local.runs().prompts(MAX_HISTORY).await?;
        self.view.send(Update::History(prompts));
        if let Some(session) = session {
            self.enter_session(session).await?;
        }
        Ok(())
    }

    async fn take_turn(&mut self, turn: &Turn) -> Result<()> {
        // The worker may have gone since the last turn.
        self.refresh_status().await?;
        let argument = turn.argument();
        match turn.kind {
            TurnKind::Prompt => {
                self.start_run(self.new_run(&turn.text)).await?;
            }
            TurnKind::Skill => {
                let skills = self.runner.skills();
                let prompt = tokio::select! {
                    prompt = skills.prompt(turn.name(), argument) => prompt?,
                    () = wait_for_cancel(&mut self.requests) => return Err(cancelled()),
                };
                self.start_run(self.new_run(&prompt)).await?;
            }
            TurnKind::Shell => self.run_line(&turn.text[1..]).await?,
            TurnKind::Diff => self.show_diff().await?,
            TurnKind::Status => self.show_status().await?,
            TurnKind::Rules => self.review_rules().await?,
            TurnKind::Stop => self.stop_command().await?,
            TurnKind::New => self.leave_session(),
            TurnKind::Sessions => self.choose_session().await?,
            TurnKind::Resume => self.resume_session(argument).await?,
            TurnKind::Fork => self.fork_session().await?,
            TurnKind::Undo => self.undo().await?,
            TurnKind::Retry => self.retry().await?,
            TurnKind::Output => self.show_output().await?,
            TurnKind::Model => self.choose_model(argument).await?,
            TurnKind::Plan => self.plan(argument).await?,
            TurnKind::Goal => self.goal(argument).await?,
            TurnKind::Compact => self.compact().await?,
            TurnKind::Attach => self.attach(argument)?,
            // The view handles these itself.
            TurnKind::Help | TurnKind::Quit => {}
        }
        Ok(())
    }

    async fn end_turn(&mut self, outcome: Result<()>) {
        if let Err(error) = &outcome {
            self.view.notify(describe_failure(error));
        }
        if let Err(error) = self.refresh_status().await {
            self.view.notify(error.to_string().red());
        }
        self.view.send(Update::TurnEnded {
            has_succeeded: outcome.is_ok(),
        });
    }

    fn leave_session(&mut self) {
        self.session = None;
        self.status = Status::default();
        self.inform("The next prompt starts a new session.");
    }

    /// Continues the session with this id or, if it is empty, the latest.
    async fn resume_session(&mut self, id: &str) -> Result<()> {
        let id = if id.is_empty() {
            latest_session(&self.local).await?
        } else {
            id.parse()?
        };
        self.enter_session(id).await
    }

    async fn fork_session(&mut self) -> Result<()> {
        let original = self.current_session()?;
        let fork = self.local.sessions().fork(original).await?.id;
        self.session = Some(fork);
        self.inform(&format!("Now in session {fork}, a fork of {original}."));
        Ok(())
    }

    async fn choose_session(&mut self) -> Result<()> {
        let mut sessions = self.local.sessions().list().limit(MAX_CHOICES).await?;
        sessions.retain(|session| session.made_for.is_none());
        sessions.sort_by_key(|session| std::cmp::Reverse(session.updated_at));
        if sessions.is_empty() {
            self.inform("This workspace has no session yet.");
            return Ok(());
        }
        let menu = Menu::new(sessions.iter().map(session_choice));
        let chosen = self.choose("Continue which session?", menu).await?;
        self.enter_session(sessions[chosen].id).await
    }

    /// Makes a stored session the current one, and shows its latest messages.
    async fn enter_session(&mut self, id: SessionId) -> Result<()> {
        let sessions = self.local.sessions();
        let session = sessions.get(id).await?;
        let mut messages = sessions.messages(id).await?;
        self.session = Some(id);

        self.status.cost_usd = None;
        self.status.context_tokens = sessions.context(id).await?.estimated_tokens;
        let mut usage = Usage::default();
        for run in sessions.run_ids(id).await? {
            usage += self.local.runs().get(run).await?.usage;
        }
        self.status.cost_usd = usage.cost_usd;

        let skipped = messages.len().saturating_sub(MAX_SHOWN_MESSAGES);
        let mut heading = format!("Session {id}");
        if skipped > 0 {
            heading += &format!(", after {}", count_of(skipped, "earlier message"));
        }
        self.inform(&heading);
        self.view
            .send(Update::StoredMessages(messages.split_off(skipped)));

        if let Some(run) = session.last_run_id
            && let Some(error) = self.local.runs().get(run).await?.error
            && error.kind() != ErrorKind::Cancelled
        {
            let cause = error.message();
            let warning = format!("Its last turn did not finish: {cause}. /retry continues it.");
            self.view.notify(warning.yellow());
        }
        Ok(())
    }

    /// Has later runs use the role or profile with this name or, if it is empty, offers a menu.
    pub async fn choose_model(&mut self, name: &str) -> Result<()> {
        let routes = self.local.providers().routes();
        let models = self.local.providers().models();
        if name.is_empty() && !models.is_empty() {
            self.role = self.choose_model_from_menu().await?;
            return Ok(());
        }
        if !routes.iter().any(|route| route.id == name) {
            let profiles: Vec<_> = models.iter().map(|model| &*model.id).collect();
            let cause = format!("no model profile or role is named {name:?}");
            return Err(
                Error::new(ErrorKind::InvalidInput, cause).with_remedy(format!(
                    "the profiles are [{}], and `colossus provider setup` adds one",
                    profiles.join(", ")
                )),
            );
        }
        self.role = name.into();
        Ok(())
    }

    async fn choose_model_from_menu(&self) -> Result<String> {
        let routes = self.local.providers().routes();
        let models = self.local.providers().models();
        let profile_of = |role: &str| {
            let route = routes.iter().find(|route| route.id == role)?;
            Some(&route.profile)
        };

        let mut menu = Menu::new(
            models
                .iter()
                .map(|model| Choice::new(&model.id, &model.model)),
        );
        let current = profile_of(&self.role);
        let position = models.iter().position(|model| Some(&model.id) == current);
        menu.cursor = position.unwrap_or(0);
        let title = "Which model? `colossus provider setup` adds one.";
        let chosen = &models[self.choose(title, menu).await?].id;

        // The role has the fallbacks, which the bare profile lacks.
        if profile_of("primary") == Some(chosen) {
            return Ok("primary".into());
        }
        Ok(chosen.clone())
    }

    /// Adds a file to the next prompt. A relative path starts at the workspace.
    fn attach(&mut self, typed_path: &str) -> Result<()> {
        let path = typed_path.trim_start_matches('@').trim_matches('"');
        let path = match (path.strip_prefix("~/"), std::env::home_dir()) {
            (Some(in_home), Some(home)) => home.join(in_home),
            _ => self.global.workspace.join(path),
        };
        self.attachments.push(read_attachment(&path)?);
        let attached = count_of(self.attachments.len(), "attachment");
        self.inform(&format!("The next prompt has {attached}."));
        Ok(())
    }

    /// Offers the session's latest tool calls, and shows all of the chosen one's result.
    async fn show_output(&mut self) -> Result<()> {
        let messages = self
            .local
            .sessions()
            .messages(self.current_session()?)
            .await?;
        let newest_first = calls_with_results(messages).into_iter().rev();
        let calls: Vec<_> = newest_first
            .take(MAX_CHOICES)
            .map(|(call, result)| (ToolCard::new(call), result))
            .collect();
        if calls.is_empty() {
            self.inform("This session has called no tool.");
            return Ok(());
        }
        let menu = Menu::new(calls.iter().map(|(card, _)| card.choice()));
        let (card, result) = &calls[self.choose("Show which call?", menu).await?];
        self.view.send(Update::Lines(card.in_full(result)));
        Ok(())
    }

    /// Undoes the latest turn that changed anything and has not been undone here yet.
    async fn undo(&mut self) -> Result<()> {
        for run in self
            .local
            .sessions()
            .run_ids(self.current_session()?)
            .await?
        {
            if self.undone.contains(&run) {
                continue;
            }

            let undone = match self.local.runs().undo(run).await {
                Err(error) if error.kind() == ErrorKind::Conflict => {
                    self.undone.insert(run);
                    return Err(error.with_remedy("/undo again goes on to the turn before"));
                }
                outcome => outcome?,
            };
            self.undone.insert(run);
            // The worker has the run's background commands, if it took the run.
            if self.runner.is_connected() {
                self.stop_commands_of(run).await?;
            }
            if !(undone.restored.is_empty()
                && undone.not_undone.is_empty()
                && undone.stopped_commands.is_empty())
            {
                self.inform(&describe_undone(&undone));
                return Ok(());
            }
        }
        self.inform("There is nothing to undo.");
        Ok(())
    }

    /// Asks for the approvals that the session's last run waits for, and then resumes it.
    async fn retry(&mut self) -> Result<()> {
        let session = self.local.sessions().get(self.current_session()?).await?;
        let run_id = session.last_run_id.ok_or_else(no_turn_yet)?;

        let approvals = self.local.approvals();
        let mut waiting = approvals.list().await?;
        waiting.retain(|approval| approval.request.run_id == Some(run_id));
        for approval in waiting {
            let approval_id = approval.id;
            let answer = tokio::select! {
                biased;
                () = wait_for_cancel(&mut self.requests) => return Err(cancelled()),
                answer = self.view.clone().ask_approval(approval) => answer,
            };
            approvals.answer(approval_id, answer).await?;
        }

        match self.runner.runs().resume(run_id).await {
            Ok(run) => {
                self.follow_run(run).await?;
            }
            // An answer puts a worker's run back in its queue, from which it may be taken first.
            Err(_) if self.local.runs().get(run_id).await?.status == RunStatus::Running => {
                self.inform(
                    "Another process has taken the turn up. /resume shows what it has done.",
                );
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Drafts a plan for the task, or with none shows the open plan, and offers to carry it out.
    async fn plan(&mut self, task: &str) -> Result<()> {
        let plan = if task.is_empty() {
            self.show_open_plan().await?
        } else {
            self.draft_plan(task).await?
        };
        let menu = Menu::new([
            Choice::with_key('y', "Yes"),
            Choice::with_key('g', "Yes, as a goal of several turns"),
            Choice::with_key('n', "Not now; /plan shows it again"),
        ]);
        let is_goal = match self.view.choose("Carry out this plan?", menu).await {
            Some(0) => false,
            Some(1) => true,
            _ => return Ok(()),
        };

        if plan.status == PlanStatus::Draft {
            self.local.plans().approve(plan.id, plan.revision).await?;
        }
        if is_goal {
            let goal = self
                .local
                .goals()
                .create_from(plan.id)
                .role(&self.role)
                .await?;
            return self.pursue_goal(goal.id).await;
        }
        self.start_run(self.runner.plans().execute(plan.id)).await?;
        Ok(())
    }

    async fn show_open_plan(&self) -> Result<PlanInfo> {
        let plans = self
            .local
            .plans()
            .in_session(self.current_session()?)
            .await?;
        let plan = plans
            .into_iter()
            .find(|plan| matches!(plan.status, PlanStatus::Draft | PlanStatus::Approved))
            .ok_or_else(|| session_lacks("open plan", "/plan TASK drafts one"))?;
        self.view.send(Update::Markdown(plan.text.clone()));
        Ok(plan)
    }

    async fn draft_plan(&mut self, task: &str) -> Result<PlanInfo> {
        let run = self.start_run(self.new_run(task).plan()).await?;
        let id = run
            .plan_id
            .ok_or_else(|| session_lacks("draft", "ask again"))?;
        self.local.plans().get(id).await
    }

    /// Works toward a new objective or, with none, goes on with the session's open goal.
    async fn goal(&mut self, objective: &str) -> Result<()> {
        let goals = self.local.goals();
        let goal = if objective.is_empty() {
            let in_session = goals.in_session(self.current_session()?).await?;
            in_session
                .into_iter()
                .find(|goal| matches!(goal.status, GoalStatus::Active | GoalStatus::Blocked))
                .ok_or_else(|| session_lacks("open goal", "/goal OBJECTIVE sets one"))?
        } else {
            let mut new_goal = goals.create(objective).role(&self.role);
            if let Some(session) = self.session {
                new_goal = new_goal.session(session);
            }
            new_goal.await?
        };
        self.session = Some(goal.session_id);
        self.pursue_goal(goal.id).await
    }

    async fn compact(&mut self) -> Result<()> {
        let id = self.current_session()?;
        let sessions = self.runner.sessions();
        let snapshot = tokio::select! {
            snapshot = sessions.compact(id) => snapshot?,
            () = wait_for_cancel(&mut self.requests) => return Err(cancelled()),
        };
        self.view.send(Update::Event(RunEvent::Compacted(snapshot)));
        self.status.context_tokens = self.local.sessions().context(id).await?.estimated_tokens;
        Ok(())
    }

    /// Prepares a run in the current session, if there is one.
    fn new_run(&self, prompt: &str) -> RunBuilder {
        let run = self.runner.run(prompt);
        match self.session {
            Some(session) => run.session(session),
            None => run,
        }
    }

    fn current_session(&self) -> Result<SessionId> {
        self.session.ok_or_else(no_turn_yet)
    }

    /// Shows a menu, and returns the index of the choice. Making none cancels the turn.
    pub(super) async fn choose(&self, title: &str, menu: Menu) -> Result<usize> {
        self.view.choose(title, menu).await.ok_or_else(cancelled)
    }

    pub(super) fn inform(&self, text: &str) {
        self.view.notify(text.to_owned().dim());
    }
}

fn describe_failure(error: &Error) -> Span<'static> {
    match error.kind() {
        ErrorKind::Cancelled => "Cancelled.".dim(),
        ErrorKind::Waiting => format!("{}. /retry asks for it.", error.message()).yellow(),
        _ if error.is_retryable() && error.run_id().is_some() => {
            format!("{}. /retry tries again.", error.message()).red()
        }
        _ => error.to_string().red(),
    }
}

fn session_choice(session: &SessionInfo) -> Choice {
    let title = shorten(session.title.as_deref().unwrap_or("untitled"), 48);
    let mut detail = age(session.updated_at);
    if session.forked_from.is_some() {
        detail += ", a fork";
    }
    Choice::new(title, detail)
}

/// Pairs each tool call that has ended with its result, oldest first.
fn calls_with_results(messages: Vec<Message>) -> Vec<(ToolCall, ToolResult)> {
    let mut unanswered = Vec::new();
    let mut pairs = Vec::new();
    for message in messages {
        match message {
            Message::Assistant { tool_calls, .. } => unanswered = tool_calls,
            Message::Tool(result) => {
                if let Some(index) = unanswered.iter().position(|call| call.id == result.call_id) {
                    pairs.push((unanswered.remove(index), result));
                }
            }
            _ => {}
        }
    }
    pairs
}

fn no_turn_yet() -> Error {
    session_lacks("turn yet", "send a prompt, or /resume an earlier session")
}

fn session_lacks(what: &str, remedy: &str) -> Error {
    Error::new(ErrorKind::NotFound, format!("this session has no {what}")).with_remedy(remedy)
}
