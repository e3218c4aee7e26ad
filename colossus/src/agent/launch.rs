//! Gets a run, new or parked, to the point where a task drives it.

use std::sync::Arc;

use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::activity::Claim;
use super::driver::Driver;
use super::output::{self, Output};
use super::recovery::interrupted;
use super::request::{NewRun, check_attachments, check_prompt, refuse, title_of};
use super::session::{Session, session_stream};
use super::{Agent, Halt, PRIMARY_ROLE, Steering, TypeCheck, parked};
use crate::contracts::{
    Budget, Error, ErrorKind, Event, Instructions, Result, RunEvent, RunId, RunInfo, RunStart, Scope, SessionId,
};
use crate::gateway::{Frame, Ledger, Watcher, spans};
use crate::journal::{Kind, Located, Position, Record, View};
use crate::ports::Route;

/// A run that holds its session and is being driven.
pub struct Started {
    pub id: RunId,
    pub session: SessionId,
    pub halt: Halt,
    pub steering: Steering,
    pub task: JoinHandle<RunInfo>,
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
