//! Gets a new run to the point where a task drives it.

use std::sync::Arc;

use tracing::Instrument;

use super::background::{open_work, recalled_memories};
use super::branch::can_branch;
use super::driver::{AnswerTerms, Driver};
use super::output::{Output, TypeCheck};
use super::request::{NewRun, PRIMARY_ROLE, check_attachments};
use super::runner::Runner;
use super::started::Started;
use super::streams::{OpenStream, RunContext, session_is_parked};
use crate::agent::leases::Claim;
use crate::agent::state::{
    ANSWER_TOOL, Session, check_prompt, interrupted, invalid_input, session_stream, title_of,
};
use crate::contracts::{
    Attachment, Budget, Error, ErrorKind, Event, Fork, HookPoint, Instructions, Result, RunEvent,
    RunId, RunStart, Scope, SessionId, ToolChoice, provider_name,
};
use crate::contracts::{RunInfo, RunStatus};
use crate::gateway::{Call, notify};
use crate::gateway::{EffectContext, Redactor, Watcher, spans};
use crate::ports::Route;

/// A run that has claimed its session, and has stored nothing yet.
pub(super) struct PreparedRun {
    pub id: RunId,
    pub session: SessionId,
    pub driver: Driver,
    pub claim: Claim,
}

/// The session that a new run is in.
#[derive(Clone, Copy)]
enum Opening {
    New,
    /// A new one that begins with another's history.
    Fork(Fork),
    Existing,
}

/// What a new run is told, with its secrets redacted.
struct Input {
    prompt: String,
    instructions: Instructions,
    attachments: Vec<Attachment>,
}

impl Input {
    /// Has the hooks check the prompt and each attached text.
    async fn guarded(mut self, context: &Arc<EffectContext>) -> Result<Self> {
        let check = |text: String| context.run_text_hooks(HookPoint::BeforePrompt, text);
        self.prompt = check(self.prompt).await?;
        check_prompt(&self.prompt)?;
        for attachment in &mut self.attachments {
            if let Some(text) = attachment.text() {
                *attachment = attachment.with_text(check(text.into()).await?);
            }
        }
        Ok(self)
    }

    /// Returns the events that tell it to the model, with `background` just before the prompt.
    fn into_events(self, session: &Session, background: Vec<Event>) -> Vec<Event> {
        let mut events = Vec::new();
        if self.instructions != session.progress.instructions {
            events.push(Event::Instructions(self.instructions));
        }
        events.extend(background);
        events.push(Event::Prompt {
            text: self.prompt,
            attachments: self.attachments,
        });
        events
    }
}

impl Runner {
    /// Starts a run, and returns once its first events are durable.
    pub async fn start(&self, mut new: NewRun, watcher: Option<Watcher>) -> Result<Started> {
        let origin = std::mem::take(&mut new.origin);
        let runner = self.for_new_run(origin, std::mem::take(&mut new.terms))?;
        let prepared = runner.prepare(new, watcher).await?;
        prepared.spawn(Vec::new()).await
    }

    /// Checks a new run, claims its session and records its opening events, which its first
    /// commit stores.
    pub(super) async fn prepare(
        &self,
        mut new: NewRun,
        watcher: Option<Watcher>,
    ) -> Result<PreparedRun> {
        self.caller().require(Scope::RunsExecute)?;
        let replaced = self.take_replaced_turn(&mut new).await?;
        check_prompt(&new.prompt)?;
        self.check_rules()?;
        let role = new.role.unwrap_or_else(|| PRIMARY_ROLE.into());
        let route = self.route(&role)?;
        check_attachments(&new.attachments, &route)?;
        let (output_schema, type_check) = new.output.unzip();
        let start = self.run_start(role.clone(), &route, new.budget, output_schema);
        let terms = self.answer_terms(&start, &route, type_check)?;
        check_tool_choice(&start)?;

        let place = match (&replaced, new.session) {
            (Some(replaced), _) => Opening::Fork(replaced.fork),
            (None, Some(_)) => Opening::Existing,
            (None, None) => Opening::New,
        };
        let (id, session_id) = new.ids.unwrap_or_else(|| {
            let existing = new.session.filter(|_| replaced.is_none());
            (
                RunId::generate(),
                existing.unwrap_or_else(SessionId::generate),
            )
        });
        let (stream, session) = self.claim_session(session_id, place, id).await?;

        let mut input = self
            .redacted_input(new.prompt, new.instructions, new.attachments)
            .await;
        // This comes only now, when the redactor knows the current secrets.
        if let Some(context) = &start.origin.terms.context {
            self.runtime.gateway.check_context(context)?;
        }
        if self.has_prompt_hooks() {
            let guarding =
                self.perform_directly(async move |context| input.guarded(&context).await);
            input = Box::pin(guarding).await?;
        }
        let mut opening = Vec::new();
        let mut background = Vec::new();
        if let Opening::Existing = place {
            opening.extend(session.progress.unstarted());
            opening.extend(self.branch_reports(&stream.ledger).await?);
            background.extend(open_work(&self.records, session_id, &session, &route).await?);
        } else {
            opening.push(Event::SessionCreated {
                title: Some(title_of(&input.prompt)),
                fork: replaced.as_ref().map(|replaced| replaced.fork),
                made_for: start.origin.session_owner(),
            });
        }
        if let Some(recall) = self.recall() {
            let searching =
                recall.recall(&self.records, session_id, &input.prompt, watcher.as_ref());
            let redactor = &self.runtime.gateway.redactor;
            background.extend(recalled_memories(
                searching.await,
                &session,
                &route,
                redactor,
            ));
        }
        background.extend(start.origin.mode_note());
        opening.push(Event::RunStarted(Box::new(start)));
        opening.extend(input.into_events(&session, background));

        let (claim, context) = self.run_context(stream, id, session_id, watcher);
        if let Some(record_changes) = new.record_changes {
            let changes = record_changes(id, session_id)?;
            context.effects.stream.add_changes(changes);
        }
        if let Some(replaced) = replaced {
            let label = self
                .records
                .new_label(session_id, replaced.title, replaced.metadata)?;
            context.effects.stream.add_changes(vec![label]);
        }
        let mut driver = self.driver(context, route, session, terms, &claim);
        for event in opening {
            driver.record(event);
        }
        self.screen_first_call(&driver, &role).await?;
        Ok(PreparedRun {
            id,
            session: session_id,
            driver,
            claim,
        })
    }

    /// Tells the hooks that a run has ended, unless it is only parked. They have a stream of their
    /// own, since the run's is closed and its effects may have been cancelled.
    async fn announce_end(&self, run: &RunInfo, watcher: Option<&Watcher>) {
        let point = HookPoint::AfterRun;
        let has_hooks = self
            .runtime
            .gateway
            .text_hooks(point, &self.terms, self.caller())
            .next()
            .is_some();
        if !has_hooks || run.status == RunStatus::Waiting {
            return;
        }
        let text = serde_json::json!(run).to_string();
        let hooks_watcher = watcher.cloned();
        let announcing = self.perform_directly(async move |context| {
            Call::new(&context, None)
                .announce(point, &text, hooks_watcher.as_ref())
                .await;
            Ok(())
        });
        if let Err(error) = Box::pin(announcing).await {
            notify(
                watcher,
                format!("The hooks after the run did not run: {error}"),
            );
        }
    }

    fn has_prompt_hooks(&self) -> bool {
        let gateway = &self.runtime.gateway;
        let mut hooks = gateway.text_hooks(HookPoint::BeforePrompt, &self.terms, self.caller());
        hooks.next().is_some()
    }

    /// Returns what the hooks before a prompt leave of a text.
    pub(crate) async fn guarded_prompt(&self, text: String) -> Result<String> {
        if !self.has_prompt_hooks() {
            return Ok(text);
        }
        self.perform_directly(async move |context| {
            context.run_text_hooks(HookPoint::BeforePrompt, text).await
        })
        .await
    }

    /// Claims the session of a new run. A run that waits there for an approval is moved to a
    /// branch. Fails if another run is driven or queued in it.
    async fn claim_session(
        &self,
        id: SessionId,
        opening: Opening,
        run: RunId,
    ) -> Result<(OpenStream, Session)> {
        let (stream, session) = match opening {
            Opening::New => {
                let stream = self.open_new_stream(session_stream(id), Some(run)).await?;
                (stream, Session::default())
            }
            Opening::Fork(fork) => self.open_new_fork(id, fork, run).await?,
            Opening::Existing => self.take_session(id, Some(run), None).await?,
        };
        self.runtime.leases.check_takes_work(self.caller())?;
        if !session.progress.parked {
            return Ok((stream, session));
        }

        // The fold may have begun within the parked run, at a snapshot.
        let parked = self.records.describe_session(id).await?.last_run_id;
        let parked = parked.ok_or_else(|| session_is_parked(id))?;
        let since = self.records.start_of(parked).await?.version;
        let (stream, session) = self.fold_again(stream, Some(since)).await?;
        if !can_branch(&session, &stream.ledger) {
            return Err(session_is_parked(id));
        }
        self.move_to_branch(id, &stream, &session).await?;
        self.fold_again(stream, None).await
    }

    /// Has the redactor learn the current secrets and those of any attached `.env` file, and then
    /// redacts what the run is told.
    async fn redacted_input(
        &self,
        prompt: String,
        instructions: Instructions,
        attachments: Vec<Attachment>,
    ) -> Input {
        let gateway = &self.runtime.gateway;
        gateway.refresh_secrets().await;
        // A narrower caller must not choose what is struck from the texts of all.
        let for_this_input = Redactor::default();
        let learner = if self.caller().is_outermost() {
            &gateway.redactor
        } else {
            &for_this_input
        };
        learner.learn_attached(&attachments);
        let redact = |text| for_this_input.redact_owned(gateway.redactor.redact_owned(text));
        Input {
            prompt: redact(prompt),
            instructions: Instructions {
                text: redact(instructions.text),
                ..instructions
            },
            attachments: attachments
                .into_iter()
                .map(|attachment| attachment.rewritten(redact))
                .collect(),
        }
    }

    /// Fails if the policy denies the run's first model call. Then only the denial is stored: the
    /// prompt would be a part of every later request, and have those denied too.
    async fn screen_first_call(&self, driver: &Driver, role: &str) -> Result<()> {
        let messages = &driver.session.window.messages;
        let screened = driver
            .context
            .screen_first_call(role, &driver.route, messages)
            .await;
        let Some((request, denial)) = screened else {
            return Ok(());
        };
        self.perform_directly(async move |context| Err(context.deny(&request, denial, None)))
            .await
    }

    /// Returns what is stored of a run of this caller when it starts.
    pub(crate) fn run_start(
        &self,
        role: String,
        route: &Route,
        budget: Option<Budget>,
        output_schema: Option<String>,
    ) -> RunStart {
        let caller = self.caller();

        let tools = self.offered_tools(route);
        let tool_digests = tools.iter().map(|tool| self.tools().digest(tool)).collect();
        let needs_grant = caller.origin.is_served || caller.is_limited() || !caller.is_outermost();
        let mut origin = (*caller.origin).clone();
        origin.outlives_process = self.runtime.leases.takes_up_runs() && !origin.is_part_of_work();
        RunStart {
            role,
            profile: route.profile.clone(),
            model: route.model.clone(),
            tools,
            tool_digests,
            input_budget: route.input_budget(),
            budget,
            output_schema,
            origin,
            grant: needs_grant.then(|| caller.grant()),
        }
    }

    /// Returns a run's budget and the type of its answer. Fails if this runtime cannot hold the
    /// run to them.
    pub(crate) fn answer_terms(
        &self,
        start: &RunStart,
        route: &Route,
        type_check: Option<TypeCheck>,
    ) -> Result<AnswerTerms> {
        let budget = start.budget.unwrap_or(self.runtime.limits.budget);
        let caller_budgets = self.caller().budgets.iter().map(|(_, budget)| budget);
        let limits_cost = caller_budgets
            .chain([&budget])
            .any(|budget| budget.limits_cost());
        if limits_cost && let Some(unpriced) = route.chain().find(|route| route.prices.is_none()) {
            let model = &unpriced.model;
            let cause = format!("a cost budget is set, and the model {model} has no prices");
            return Err(Error::new(ErrorKind::Config, cause)
                .with_remedy("give the model its prices, or limit tokens instead"));
        }

        let Some(schema) = &start.output_schema else {
            return Ok(AnswerTerms {
                budget,
                output: None,
            });
        };
        let takes_the_name = |tool: &String| provider_name(tool) == ANSWER_TOOL;
        if start.tools.iter().any(takes_the_name) {
            let cause = format!("typed output needs the tool name {ANSWER_TOOL}");
            return Err(invalid_input(&cause, "rename the host's tool"));
        }
        Ok(AnswerTerms {
            budget,
            output: Some(Output::new(schema, type_check)?),
        })
    }

    /// Makes the driver of a run whose session has been claimed and folded.
    pub(crate) fn driver(
        &self,
        context: RunContext,
        route: Route,
        mut session: Session,
        terms: AnswerTerms,
        claim: &Claim,
    ) -> Driver {
        session.window.redact(&self.runtime.gateway.redactor);
        Driver {
            runner: self.clone(),
            context: context.effects,
            children: context.children,
            route,
            session,
            budget: terms.budget,
            output: terms.output,
            steering: claim.steering.clone(),
            live: claim.live.clone(),
            halt: claim.halt.clone(),
            lacks_background: false,
            fixed_weight: None,
            agent: None,
            found_tools: Default::default(),
        }
    }
}

impl PreparedRun {
    /// Has a task record `opening` and drive the run. Returns once the run's first commit has won
    /// it the session's lease. Dropping the future before that cancels the run.
    pub async fn spawn(self, opening: Vec<Event>) -> Result<Started> {
        let Self {
            id,
            session,
            mut driver,
            claim,
        } = self;
        let first_commit = driver.context.first_commit();
        let halt = claim.halt.clone();
        let steering = claim.steering.clone();
        let cancel_on_drop = halt.token.clone().drop_guard();

        let branch_of = driver.context.caller.origin.branch_of;
        let span = spans::run(&driver.context, &driver.route);
        let task = tokio::spawn(async move {
            let mut info = driver.drive(opening).instrument(span.clone()).await;
            driver.context.clean_up().instrument(span.clone()).await;
            driver
                .runner
                .announce_end(&info, driver.context.watcher.as_ref())
                .await;
            spans::end(&span, Some(info.usage), info.error.as_ref());
            drop(span);
            // Whoever hears of the end may use the session at once.
            drop(claim);
            if let Some((first_id, session)) = branch_of {
                driver.runner.report_branches(session).await;
                info = driver
                    .runner
                    .records
                    .describe_run(first_id)
                    .await
                    .unwrap_or(info);
            } else if !driver.context.ledger().branches.is_empty() {
                driver.runner.report_branches(session).await;
            }
            driver
                .context
                .emit(|| RunEvent::Finished(Box::new(info.clone())));
            info
        });

        first_commit.await.unwrap_or_else(|_| Err(interrupted()))?;
        cancel_on_drop.disarm();
        let (id, session) = branch_of.unwrap_or((id, session));
        Ok(Started {
            id,
            session,
            halt,
            steering,
            task,
        })
    }
}

/// Fails if a run must begin with a tool that it is not offered.
fn check_tool_choice(start: &RunStart) -> Result<()> {
    let cause = match &start.origin.terms.model_settings.tool_choice {
        Some(ToolChoice::First(tool)) if !start.tools.contains(tool) => {
            format!("the run must begin with the tool {tool}, which it is not offered")
        }
        Some(ToolChoice::Any) if start.tools.is_empty() => {
            "the run must begin with a tool, and is offered none".into()
        }
        _ => return Ok(()),
    };
    Err(invalid_input(&cause, "choose one of the tools on offer"))
}
