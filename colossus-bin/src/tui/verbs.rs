//! What each slash command does.

use colossus_sdk::{
    Error, ErrorKind, GoalStatus, Message, PlanInfo, PlanStatus, Result, RunBuilder, RunEvent, RunStatus, SessionId,
    Usage,
};
use ratatui::style::Stylize;

use super::cards::Card;
use super::conversation::{Conversation, cancellation, cancelled};
use super::desk::Update;
use super::menu::{Choice, Menu};
use super::slash::{Turn, Verb};
use super::text::counted;
use crate::output::brief;

/// Of a session that is taken up again.
const RECALLED_MESSAGES: usize = 200;
/// How many sessions, or tool calls, are offered.
const RECENT: usize = 200;

impl Conversation<'_> {
    pub async fn take(&mut self, turn: &Turn) -> Result<()> {
        match (turn.verb, turn.argument()) {
            (Verb::Prompt, _) => self.start_run(self.run(&turn.text)).await.map(drop),
            (Verb::New, _) => {
                (self.session, self.standing) = Default::default();
                self.note("The next prompt starts a new session.".into())
            }
            (Verb::Sessions, _) => self.choose_session().await,
            (Verb::Resume, "") => self.enter(crate::commands::sessions::latest(&self.local).await?).await,
            (Verb::Resume, id) => self.enter(id.parse()?).await,
            (Verb::Fork, _) => {
                let (from, fork) = (self.current()?, self.local.sessions().fork(self.current()?).await?.id);
                self.session = Some(fork);
                self.note(format!("Now in session {fork}, a fork of {from}."))
            }
            (Verb::Undo, _) => self.undo().await,
            (Verb::Retry, _) => self.retry().await,
            (Verb::Output, _) => self.show_output().await,
            (Verb::Model, name) => self.choose_model(name).await,
            (Verb::Plan, task) => self.plan(task).await,
            (Verb::Goal, objective) => self.goal(objective).await,
            (Verb::Compact, _) => self.compact().await,
            (Verb::Attach, path) => {
                let path = path.trim_start_matches('@').trim_matches('"');
                let in_home = path.strip_prefix("~/").zip(std::env::home_dir()).map(|(path, home)| home.join(path));
                let path = in_home.unwrap_or_else(|| self.global.workspace.join(path));
                self.attachments.push(crate::commands::run::attachment(&path)?);
                self.note(format!("The next prompt has {}.", counted(self.attachments.len(), "attachment")))
            }
            (Verb::Help | Verb::Quit, _) => Ok(()),
        }
    }

    pub async fn enter(&mut self, id: SessionId) -> Result<()> {
        let sessions = self.local.sessions();
        let (session, mut messages) = (sessions.get(id).await?, sessions.messages(id).await?);
        (self.session, self.standing.cost_usd) = (Some(id), None);
        self.standing.context_tokens = sessions.context(id).await?.estimated_tokens;
        let mut usage = Usage::default();
        for run in sessions.run_ids(id).await? {
            usage += self.local.runs().get(run).await?.usage;
        }
        self.standing.cost_usd = usage.cost_usd;
        let earlier = messages.drain(..messages.len().saturating_sub(RECALLED_MESSAGES)).count();
        let skipped =
            if earlier > 0 { format!(", after {}", counted(earlier, "earlier message")) } else { String::new() };
        self.note(format!("Session {id}{skipped}"))?;
        self.desk.send(Update::Recalled(messages));
        if let Some(run) = session.last_run_id
            && let Some(error) = self.local.runs().get(run).await?.error
            && error.kind() != ErrorKind::Cancelled
        {
            self.desk.tell(format!("Its last turn did not finish: {}. /retry continues it.", error.message()).yellow());
        }
        Ok(())
    }

    async fn choose_session(&mut self) -> Result<()> {
        let mut sessions = self.local.sessions().list().limit(RECENT).await?;
        sessions.retain(|session| session.made_for.is_none());
        sessions.sort_by_key(|session| std::cmp::Reverse(session.updated_at));
        if sessions.is_empty() {
            return self.note("This workspace has no session yet.".into());
        }
        let choices = sessions.iter().map(|session| {
            let fork = if session.forked_from.is_some() { ", a fork" } else { "" };
            let title = brief(session.title.as_deref().unwrap_or("untitled"), 48);
            Choice::new(title, format!("{}{fork}", crate::output::age(session.updated_at)))
        });
        let at =
            self.desk.choose("Continue which session?", Menu::new(choices.collect())).await.ok_or_else(cancelled)?;
        self.enter(sessions[at].id).await
    }

    pub async fn choose_model(&mut self, name: &str) -> Result<()> {
        let (routes, models) = (self.local.providers().routes(), self.local.providers().models());
        self.role = if name.is_empty() && !models.is_empty() {
            let profile = routes.iter().find(|route| route.id == self.role).map(|route| &route.profile);
            let mut menu = Menu::new(models.iter().map(|model| Choice::new(&model.id, &model.model)).collect());
            menu.at = models.iter().position(|model| Some(&model.id) == profile).unwrap_or(0);
            let at = self
                .desk
                .choose("Which model? `colossus provider setup` adds one.", menu)
                .await
                .ok_or_else(cancelled)?;
            // The role has the fallbacks, which the bare profile lacks.
            let primary = routes.iter().find(|route| route.id == "primary" && route.profile == models[at].id);
            primary.map_or(&models[at].id, |route| &route.id).clone()
        } else if routes.iter().any(|route| route.id == name) {
            name.into()
        } else {
            let names: Vec<_> = models.iter().map(|model| &*model.id).collect();
            return Err(Error::new(ErrorKind::InvalidInput, format!("no model profile or role is named {name:?}"))
                .with_remedy(format!(
                    "the profiles are [{}], and `colossus provider setup` adds one",
                    names.join(", ")
                )));
        };
        Ok(())
    }

    async fn show_output(&mut self) -> Result<()> {
        let (mut calls, mut ended) = (Vec::new(), Vec::new());
        for message in self.local.sessions().messages(self.current()?).await? {
            match message {
                Message::Assistant { tool_calls, .. } => calls = tool_calls,
                Message::Tool(result) => {
                    let call = calls.iter().position(|call| call.id == result.call_id).map(|at| calls.remove(at));
                    ended.extend(call.map(|call| (call, result)));
                }
                _ => {}
            }
        }
        let latest: Vec<_> =
            ended.into_iter().rev().take(RECENT).map(|(call, result)| (Card::new(call), result)).collect();
        if latest.is_empty() {
            return self.note("This session has called no tool.".into());
        }
        let menu = Menu::new(latest.iter().map(|(card, _)| card.choice()).collect());
        let (card, result) = &latest[self.desk.choose("Show which call?", menu).await.ok_or_else(cancelled)?];
        self.desk.send(Update::Lines(card.whole(result)));
        Ok(())
    }

    /// Each time, it goes back one more turn that did anything.
    async fn undo(&mut self) -> Result<()> {
        for run in self.local.sessions().run_ids(self.current()?).await? {
            if self.undone.contains(&run) {
                continue;
            }
            let undone = match self.local.runs().undo(run).await {
                Err(error) if error.kind() == ErrorKind::Conflict => {
                    self.undone.insert(run);
                    return Err(error.with_remedy("/undo again goes on to the turn before"));
                }
                undone => undone?,
            };
            self.undone.insert(run);
            if !undone.restored.is_empty() || !undone.not_undone.is_empty() {
                return self.note(crate::commands::runs::describe_undone(&undone).trim_end().into());
            }
        }
        self.note("There is nothing to undo.".into())
    }

    async fn retry(&mut self) -> Result<()> {
        let id = self.local.sessions().get(self.current()?).await?.last_run_id.ok_or_else(too_early)?;
        let mut waiting = self.local.approvals().list().await?;
        waiting.retain(|approval| approval.request.run_id == Some(id));
        for approval in waiting {
            let (id, approvals) = (approval.id, self.local.approvals());
            tokio::select! {
                biased;
                () = cancellation(&mut self.orders) => return Err(cancelled()),
                answer = self.desk.clone().approve(approval) => approvals.answer(id, answer).await?,
            };
        }
        match self.runner.runs().resume(id).await {
            Ok(run) => self.follow(run).await.map(drop),
            // An answer puts a worker's run back in its queue, from which it may be taken first.
            Err(_) if self.local.runs().get(id).await?.status == RunStatus::Running => {
                self.note("Another process has taken the turn up. /resume shows what it has done.".into())
            }
            Err(error) => Err(error),
        }
    }

    async fn plan(&mut self, task: &str) -> Result<()> {
        let plans = self.local.plans();
        let plan = if task.is_empty() {
            let is_open = |plan: &PlanInfo| matches!(plan.status, PlanStatus::Draft | PlanStatus::Approved);
            let plan = plans.in_session(self.current()?).await?.into_iter().find(is_open);
            let plan = plan.ok_or_else(|| nothing("open plan", "/plan TASK drafts one"))?;
            self.desk.send(Update::Markdown(plan.text.clone()));
            plan
        } else {
            let drafted = self.start_run(self.run(task).plan()).await?.plan_id;
            plans.get(drafted.ok_or_else(|| nothing("draft", "ask again"))?).await?
        };
        let choices = [('y', "Yes"), ('g', "Yes, as a goal of several turns"), ('n', "Not now; /plan shows it again")];
        let menu = Menu::new(choices.map(|(key, label)| Choice::keyed(key, label)).into());
        let Some(choice @ (0 | 1)) = self.desk.choose("Carry out this plan?", menu).await else { return Ok(()) };
        if plan.status == PlanStatus::Draft {
            plans.approve(plan.id, plan.revision).await?;
        }
        if choice == 0 {
            return self.start_run(self.runner.plans().execute(plan.id)).await.map(drop);
        }
        self.pursue(self.local.goals().create_from(plan.id).role(&self.role).await?.id).await
    }

    async fn goal(&mut self, objective: &str) -> Result<()> {
        let goals = self.local.goals();
        let goal = if objective.is_empty() {
            let mut all = goals.in_session(self.current()?).await?.into_iter();
            let open = all.find(|goal| matches!(goal.status, GoalStatus::Active | GoalStatus::Blocked));
            open.ok_or_else(|| nothing("open goal", "/goal OBJECTIVE sets one"))?
        } else {
            self.session.into_iter().fold(goals.create(objective), |goal, id| goal.session(id)).role(&self.role).await?
        };
        self.session = Some(goal.session_id);
        self.pursue(goal.id).await
    }

    async fn compact(&mut self) -> Result<()> {
        let (id, sessions) = (self.current()?, self.runner.sessions());
        let snapshot = tokio::select! {
            snapshot = sessions.compact(id) => snapshot?,
            () = cancellation(&mut self.orders) => return Err(cancelled()),
        };
        self.desk.send(Update::Event(RunEvent::Compacted(snapshot)));
        self.standing.context_tokens = self.local.sessions().context(id).await?.estimated_tokens;
        Ok(())
    }

    fn run(&self, prompt: &str) -> RunBuilder {
        self.session.into_iter().fold(self.runner.run(prompt), RunBuilder::session)
    }

    fn current(&self) -> Result<SessionId> {
        self.session.ok_or_else(too_early)
    }

    fn note(&self, text: String) -> Result<()> {
        self.desk.tell(text.dim());
        Ok(())
    }
}

fn too_early() -> Error {
    nothing("turn yet", "send a prompt, or /resume an earlier session")
}

fn nothing(what: &str, remedy: &str) -> Error {
    Error::new(ErrorKind::NotFound, format!("this session has no {what}")).with_remedy(remedy)
}
