//! Gets a run, new or parked, to the point where a task drives it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::activity::{Claim, busy};
use super::children::Post;
use super::driver::Driver;
use super::output::{self, Output};
use super::recovery::interrupted;
use super::session::{Session, session_stream};
use super::{Agent, Halt, PRIMARY_ROLE, Steering, TypeCheck, parked};
use crate::contracts::{
    Attachment, Budget, CAUSE_KEY, Error, ErrorKind, Event, Instructions, PlanId, Remit, Result, RunEvent, RunId,
    RunInfo, RunStart, Scope, SessionId,
};
use crate::domain::head_within;
use crate::gateway::{Frame, Ledger, Watcher, spans};
use crate::journal::{Kind, Located, Position, Record, Rider, StreamWriter, View, WORKFLOW_KEY};
use crate::ports::Route;

const MAX_PROMPT_BYTES: usize = 8 << 20;
const TITLE_CHARS: usize = 80;
const MAX_ATTACHMENTS: usize = 16;
/// As they are sent, so images as base64.
const MAX_ATTACHED_BYTES: usize = 20 << 20;

#[derive(Default)]
pub struct NewRun {
    pub prompt: String,
    pub attachments: Vec<Attachment>,
    /// `None` starts a new session.
    pub session: Option<SessionId>,
    pub role: Option<String>,
    pub instructions: Instructions,
    /// Instead of the workspace's.
    pub budget: Option<Budget>,
    /// The JSON Schema of the answer.
    pub output: Option<(String, TypeCheck)>,
    pub remit: Remit,
    /// Its id, and that of its new session, where they were recorded beforehand.
    pub ids: Option<(RunId, SessionId)>,
    /// Changes to records that are committed with the run's start, or else keep it from starting.
    pub with: Option<Riders>,
}

type Riders = Box<dyn FnOnce(RunId, SessionId) -> Result<Vec<Rider>> + Send + Sync>;

impl NewRun {
    /// Has the run only read, and leave its answer as a draft.
    pub fn plan(&mut self) {
        self.remit.plan = Some(PlanId::generate());
    }
}

/// A run that holds its session and is being driven.
pub struct Started {
    pub id: RunId,
    pub session: SessionId,
    pub halt: Halt,
    pub steering: Steering,
    pub task: JoinHandle<RunInfo>,
}

pub fn check_prompt(prompt: &str) -> Result<()> {
    if prompt.trim().is_empty() {
        Err(refuse("the prompt is blank", "say what the agent should do"))
    } else if prompt.len() > MAX_PROMPT_BYTES {
        Err(refuse("the prompt is over the limit of 8 MiB", "put the text in a file that the agent can read"))
    } else {
        Ok(())
    }
}

pub(crate) fn title_of(prompt: &str) -> String {
    head_within(prompt.trim().lines().next().unwrap_or_default(), TITLE_CHARS, |_| 1).into()
}

fn check_attachments(attachments: &[Attachment], route: &Route) -> Result<()> {
    if attachments.len() > MAX_ATTACHMENTS
        || attachments.iter().map(|each| each.data().len()).sum::<usize>() > MAX_ATTACHED_BYTES
    {
        Err(refuse("the attachments are over the limit of 16, or of 20 MiB as sent", "attach fewer"))
    } else if !route.takes_images && attachments.iter().any(Attachment::is_image) {
        Err(refuse(
            &format!("the model {} takes no images", route.model),
            "use another role, or correct its capabilities",
        ))
    } else {
        Ok(())
    }
}

fn refuse(cause: &str, remedy: &str) -> Error {
    Error::new(ErrorKind::InvalidInput, cause).with_remedy(remedy)
}

impl Agent {
    pub async fn start(&self, mut new: NewRun, watcher: Option<Watcher>) -> Result<Started> {
        let (driver, ids, opening, claim) = self.within(std::mem::take(&mut new.remit)).prepare(new, watcher).await?;
        spawn(driver, ids, opening, claim).await
    }

    /// Does all but record the run's opening events.
    pub(super) async fn prepare(
        &self,
        new: NewRun,
        watcher: Option<Watcher>,
    ) -> Result<(Driver, (RunId, SessionId), Vec<Event>, Claim)> {
        self.caller.require(Scope::RunsExecute)?;
        check_prompt(&new.prompt)?;
        let role = new.role.unwrap_or_else(|| PRIMARY_ROLE.into());
        let route = self.route(&role)?;
        check_attachments(&new.attachments, &route)?;
        let (output_schema, check) = new.output.unzip();
        let start = self.run_start(role, &route, new.budget, output_schema);
        let terms = self.terms(&start, &route, check)?;

        let (id, session_id) =
            new.ids.unwrap_or_else(|| (RunId::generate(), new.session.unwrap_or_else(SessionId::generate)));
        let (claim, position, ledger, session) = match new.session {
            Some(existing) => self.take_session(existing, Some(id), None).await?,
            None => {
                let stream = session_stream(session_id);
                let claim = self.runtime.activity.claim(&stream, Some(id), &self.caller.remit).await?;
                (claim, Position::new_stream(stream), Ledger::default(), Session::default())
            }
        };
        if session.progress.parked {
            return Err(parked(session_id));
        }

        let redact = |text| self.runtime.gateway.redactor.redact_owned(text);
        let (text, instructions) =
            (redact(new.prompt), Instructions { text: redact(new.instructions.text), ..new.instructions });
        let mut opening = Vec::new();
        if new.session.is_none() {
            opening.push(Event::SessionCreated {
                title: Some(title_of(&text)),
                fork: None,
                made_for: start.remit.session_owner(),
            });
        }
        opening.extend(session.progress.unstarted());
        opening.push(Event::RunStarted(Box::new(start)));
        if instructions != session.progress.instructions {
            opening.push(Event::Instructions(instructions));
        }
        if new.session.is_some() {
            opening.extend(self.runtime.background(session_id, &session, &route).await?);
        }
        opening.extend(self.recalled(session_id, &session, &text, &route, watcher.as_ref()).await);
        opening.push(Event::Prompt {
            text,
            attachments: new.attachments.into_iter().map(|each| each.rewritten(redact)).collect(),
        });

        let since = position.version + 1;
        let frame = self.frame((Some(id), Some(session_id)), position, since, ledger, &claim, watcher);
        frame.stream.carry(new.with.map(|riders| riders(id, session_id)).transpose()?.unwrap_or_default());
        Ok((self.driver(frame, route, session, terms, &claim), (id, session_id), opening, claim))
    }

    /// Continues a session's latest run: one that is parked and has its answers, or one that ended without an answer.
    pub async fn resume(&self, id: RunId, watcher: Option<Watcher>) -> Result<Started> {
        self.resume_if(id, false, watcher).await
    }

    /// With `only_queued`, it is a `Conflict` if another process has taken the run up meanwhile.
    pub(super) async fn resume_if(&self, id: RunId, only_queued: bool, watcher: Option<Watcher>) -> Result<Started> {
        self.caller.require(Scope::RunsExecute)?;
        let (session, since, start) = self.start_of(id).await?;
        let agent = start.grant.as_ref().map_or_else(|| self.clone(), |grant| self.acting_for(grant));
        agent.within(start.remit).relaunch(id, (session, since), only_queued, watcher).await
    }

    /// A run's session, the version at which it began there, and how.
    pub(super) async fn start_of(&self, id: RunId) -> Result<(SessionId, u64, RunStart)> {
        let start = |_: &View<'_>, located: Located, first: Record| match (first.id(Kind::Session), first.event) {
            (Some(session), Event::RunStarted(start)) => Ok((session, located.first, *start)),
            _ => Err(crate::journal::misplaced()),
        };
        self.find(Kind::Run, id, start).await
    }

    async fn relaunch(
        &self,
        id: RunId,
        (session_id, since): (SessionId, u64),
        only_queued: bool,
        watcher: Option<Watcher>,
    ) -> Result<Started> {
        let (claim, position, ledger, session) = self.take_session(session_id, Some(id), Some(since)).await?;
        if only_queued && !session.progress.queued {
            return Err(Error::new(ErrorKind::Conflict, format!("run {id} has left the queue")));
        }
        let Some(run) = session.progress.run.as_ref().filter(|run| run.id == id) else {
            let cause =
                format!("run {id} cannot be resumed: it completed, was cancelled, or is not its session's latest");
            return Err(refuse(&cause, &format!("continue its session, {session_id}, with a new prompt")));
        };
        if let Some(approval) = ledger.deferred().first() {
            return Err(approval.waiting().in_run(id, session_id));
        }

        let lacks = |what: String| {
            Error::new(ErrorKind::Config, format!("run {id} needs {what}, which this process does not have"))
                .with_remedy(format!("resume it from the program that started it, or continue its session, {session_id}, with a new prompt"))
        };
        // A run may have failed because its profile named the wrong model.
        let serves = |route: &Route| {
            route.model == run.start.model || (session.progress.ended && route.profile == run.start.profile)
        };
        if !self.runtime.gateway.routes.get(&run.start.role).is_some_and(serves) {
            return Err(lacks(format!("the model {} for the role {}", run.start.model, run.start.role)));
        }
        let route = self.route(&run.start.role)?;
        let offered = self.offered_tools(&route);
        let missing: Vec<_> =
            run.start.tools.iter().filter(|tool| !offered.contains(tool)).map(String::as_str).collect();
        if !missing.is_empty() {
            return Err(lacks(format!("the tools {}", missing.join(", "))));
        }

        let terms = self.terms(&run.start, &route, None)?;
        let back = (run.rerouted.is_some() || route.model != run.start.model)
            .then(|| Event::Rerouted { profile: route.profile.clone(), model: route.model.clone() });
        let frame = self.frame((Some(id), Some(session_id)), position, since, ledger, &claim, watcher);
        let opening = [Event::RunResumed].into_iter().chain(back).collect();
        let driver = Driver { lacks_background: true, ..self.driver(frame, route, session, terms, &claim) };
        spawn(driver, (id, session_id), opening, claim).await
    }

    pub(super) fn run_start(
        &self,
        role: String,
        route: &Route,
        budget: Option<Budget>,
        output_schema: Option<String>,
    ) -> RunStart {
        let (profile, model, tools) = (route.profile.clone(), route.model.clone(), self.offered_tools(route));
        let tool_digests = tools.iter().map(|tool| self.runtime.gateway.catalog.digest(tool)).collect();
        RunStart {
            role,
            profile,
            model,
            tools,
            tool_digests,
            input_budget: route.input_budget,
            budget,
            output_schema,
            remit: (*self.caller.remit).clone(),
            grant: self.caller.remit.is_served.then(|| self.caller.grant()),
        }
    }

    /// The run's budget and the type of its answer, if this runtime can hold it to them.
    pub(super) fn terms(
        &self,
        start: &RunStart,
        route: &Route,
        check: Option<TypeCheck>,
    ) -> Result<(Budget, Option<Output>)> {
        let budget = start.budget.unwrap_or(self.runtime.limits.budget);
        let limits_cost = budget.limits_cost() || self.caller.budgets.iter().any(|(_, budget)| budget.limits_cost());
        if let Some(unpriced) = route.chain().find(|route| limits_cost && route.prices.is_none()) {
            return Err(Error::new(
                ErrorKind::Config,
                format!("a cost budget is set, and the model {} has no prices", unpriced.model),
            )
            .with_remedy("give the model its prices, or limit tokens instead"));
        }
        if start.output_schema.is_some()
            && start.tools.iter().any(|tool| crate::contracts::provider_name(tool) == output::TOOL)
        {
            return Err(refuse(
                &format!("typed output needs the tool name {}", output::TOOL),
                "rename the host's tool",
            ));
        }
        Ok((budget, start.output_schema.as_deref().map(|schema| Output::new(schema, check)).transpose()?))
    }

    pub(super) fn driver(
        &self,
        frame: Arc<Frame>,
        route: Route,
        session: Session,
        (budget, output): (Budget, Option<Output>),
        claim: &Claim,
    ) -> Driver {
        let (runtime, steering) = (self.runtime.clone(), claim.steering.clone());
        Driver {
            runtime,
            frame,
            route,
            session,
            budget,
            output,
            steering,
            fixed_weight: None,
            found: Arc::default(),
            started: None,
            halt: claim.halt.clone(),
            lacks_background: false,
        }
    }

    pub(crate) fn route(&self, role: &str) -> Result<Route> {
        self.caller.require_role(role)?;
        let routes = &self.runtime.gateway.routes;
        let route = routes.get(role).ok_or_else(|| {
            let known: Vec<_> = routes.keys().map(String::as_str).collect();
            Error::new(ErrorKind::Config, format!("no model has the role {role:?}")).with_remedy(match known[..] {
                [] => "give the workspace a model when opening it, or a configuration that names one".into(),
                _ => format!("use one of {}, or add it to models.roles", known.join(", ")),
            })
        })?;
        route.provider.check()?;
        Ok(route.clone())
    }

    pub(super) fn offered_tools(&self, route: &Route) -> Vec<String> {
        let gateway = &self.runtime.gateway;
        let tools = gateway.catalog.usable(&gateway.access, &self.caller, false);
        tools.filter(|_| route.takes_tools).map(|spec| spec.name.clone()).collect()
    }

    /// Claims one of the caller's sessions, closes what a dead driver left in it, and folds it.
    pub(super) async fn take_session(
        &self,
        id: SessionId,
        run: Option<RunId>,
        since: Option<u64>,
    ) -> Result<(Claim, Position, Ledger, Session)> {
        let stream = self.find(Kind::Session, id, |_, located, _| Ok(located.stream)).await?;
        let (claim, position) = self.take_stream(&stream, run).await?;
        let load = self
            .runtime
            .journal
            .read(move |view| Ok((Session::load(view, &stream, position.version, since)?, position)));
        let ((session, ledger), position) = load.await?;
        // A lease is not covered by the chain, and without this one the effect would look as if it had not started.
        if !ledger.abandon_effects().is_empty() {
            return Err(crate::journal::damaged(format!(
                "an effect of session {id} has neither an ending nor a lease"
            ))
            .with_remedy("rebuild the indexes"));
        }
        Ok((claim, position, ledger, session))
    }

    /// Returns the stream at a position where nobody holds its lease.
    pub(crate) async fn take_stream(&self, stream: &str, run: Option<RunId>) -> Result<(Claim, Position)> {
        self.runtime.journal.damage().map_or(Ok(()), Err)?;
        let claim = self.runtime.activity.claim(stream, run, &self.caller.remit).await?;
        loop {
            let name = stream.to_owned();
            let position = self.runtime.journal.read(move |view| {
                let position = view.position(&name)?;
                match position.lease {
                    Some(lease) if !view.is_ours(lease) && view.is_live(lease)? => Err(busy(&name)),
                    _ => Ok(position),
                }
            });
            match position.await? {
                free @ Position { lease: None, .. } => return Ok((claim, free)),
                abandoned => self.runtime.close_abandoned(abandoned).await?,
            }
        }
    }

    /// What the evidence says of every event of such a stream.
    pub(super) fn context(&self, run: Option<RunId>, session: Option<SessionId>) -> BTreeMap<String, String> {
        let ids = [
            (Kind::Run.id_key(), run.map(|id| id.to_string())),
            (Kind::Session.id_key(), session.map(|id| id.to_string())),
            (WORKFLOW_KEY, self.caller.remit.workflow.map(|id| id.to_string())),
            (CAUSE_KEY, self.caller.remit.cause()),
        ];
        ids.into_iter().filter_map(|(key, id)| Some((key.into(), id?))).collect()
    }

    pub(crate) fn frame(
        &self,
        (run, session): (Option<RunId>, Option<SessionId>),
        position: Position,
        since: u64,
        ledger: Ledger,
        claim: &Claim,
        watcher: Option<Watcher>,
    ) -> Arc<Frame> {
        let context = self.context(run, session);
        Arc::new(Frame {
            gateway: self.runtime.gateway.clone(),
            caller: self.caller.clone(),
            run,
            session,
            stream: StreamWriter::new(self.runtime.journal.clone(), position, self.caller.id(), context, since),
            ledger: Mutex::new(ledger),
            cancel: claim.halt.token.clone(),
            watcher,
            asking: self.asking.clone().unwrap_or_default(),
            attendant: self.attendant.clone(),
            post: Arc::new(Post::new(self.runtime.clone())),
            unsettled: Mutex::default(),
        })
    }
}

/// Returns once the run's first barrier has won it the session.
async fn spawn(
    mut driver: Driver,
    (id, session): (RunId, SessionId),
    opening: Vec<Event>,
    claim: Claim,
) -> Result<Started> {
    let (started, first_barrier) = oneshot::channel();
    driver.started = Some(started);
    let (halt, watcher) = (claim.halt.clone(), driver.frame.watcher.clone());
    let (abandoned, steering) = (halt.token.clone().drop_guard(), claim.steering.clone());
    let span = spans::run(&driver.frame, &driver.route);
    let task = tokio::spawn(async move {
        let info = tracing::Instrument::instrument(driver.drive(opening), span.clone()).await;
        spans::end(&span, Some(info.usage), info.error.as_ref());
        drop(span);
        // Whoever hears of the end may use the session at once.
        drop(claim);
        if let Some(watcher) = watcher {
            let _ = watcher.send(RunEvent::Finished(Box::new(info.clone())));
        }
        info
    });
    first_barrier.await.unwrap_or_else(|_| Err(interrupted()))?;
    abandoned.disarm();
    Ok(Started { id, session, halt, steering, task })
}
