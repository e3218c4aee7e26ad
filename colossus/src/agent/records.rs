//! The one way to create, show, list, change and supersede a caller's records of work.

use super::activity::Activity;
use super::{Agent, Page, Runtime};
use crate::contracts::{
    Error, ErrorKind, Lasting, NoteStatus, Probe, Result, RunId, RunInfo, Scope, Work, WorkflowRunId, WorkflowRunInfo,
    WorkflowStatus, check_text,
};
use crate::journal::{Held, Kind, Rider, Roll, View};
use crate::ports::{FileHash, Order};

impl Agent {
    pub async fn get<T: Work>(&self, id: &T::Id) -> Result<T> {
        self.require(Scope::RunsRead)?;
        self.describe(id).await
    }

    /// All of the caller's, or those of one session or other record that is known to be the caller's.
    pub async fn all<T: Work>(&self, scope: Option<String>, page: Page) -> Result<Vec<T>> {
        self.require(Scope::RunsRead)?;
        self.probing(move |probe| {
            let roll = scope.as_deref().map_or(Roll::Of(probe.actor), Roll::Within);
            let found = probe.view.roll::<T>(roll, (None, page.before.as_deref()), Order::Descending, page.limit)?;
            found.into_iter().filter(|held| held.actor == probe.actor).map(|held| probe.look(held)).collect()
        })
        .await
    }

    pub async fn archive<T: Lasting>(&self, id: &T::Id) -> Result<T> {
        self.require(Scope::RunsExecute)?;
        self.change(id, |record: &mut T| retire(record, NoteStatus::Archived, None).map(|()| Some("archived"))).await
    }

    /// Returns the new record.
    pub async fn supersede<T: Lasting<Terms = ()>>(&self, id: &T::Id, text: &str) -> Result<T> {
        self.require(Scope::RunsExecute)?;
        let mut old = self.hold::<T>(id).await?;
        let mut new = Held::new(old.info.successor(check_text(T::KIND, text, T::MOST_KIB)?), (), &old.actor);
        retire(&mut old.info, NoteStatus::Superseded, Some(new.info.id()))?;
        self.commit(vec![self.runtime.revise(&mut new, "created")?, self.runtime.revise(&mut old, "superseded")?])
            .await?;
        Ok(new.info)
    }

    pub(crate) async fn describe<T: Work>(&self, id: &T::Id) -> Result<T> {
        let id = id.clone();
        self.probing(move |probe| probe.look(probe.view.held(probe.actor, &id)?)).await
    }

    pub(crate) async fn hold<T: Work>(&self, id: &T::Id) -> Result<Held<T>> {
        let id = id.clone();
        self.probing(move |probe| probe.view.held(probe.actor, &id)).await
    }

    pub(crate) async fn add<T: Work>(&self, info: T, terms: T::Terms) -> Result<T> {
        let mut held = Held::new(info, terms, self.caller.id());
        self.commit(vec![self.runtime.revise(&mut held, "created")?]).await.map(|()| held.info)
    }

    /// `edit` returns the verb of its change, if it makes one. It is run again if someone else changes the record first.
    pub(crate) async fn change<T: Work>(
        &self,
        id: &T::Id,
        edit: impl Fn(&mut T) -> Result<Option<&'static str>>,
    ) -> Result<T> {
        for attempts_left in (0..16).rev() {
            let mut held = self.hold::<T>(id).await?;
            let Some(verb) = edit(&mut held.info)? else { break };
            match self.commit(vec![self.runtime.revise(&mut held, verb)?]).await {
                Err(conflict) if conflict.kind() == ErrorKind::Conflict && attempts_left > 0 => {}
                outcome => return outcome.and(self.describe(id).await),
            }
        }
        self.describe(id).await
    }

    pub(crate) async fn commit(&self, riders: Vec<Rider>) -> Result<()> {
        match &self.call {
            Some(call) => call.commit(riders).await,
            None => {
                let cause = self.caller.remit.cause();
                self.runtime
                    .journal
                    .commit(riders.into_iter().map(|rider| rider.caused_by(cause.as_ref())).collect())
                    .await
            }
        }
    }

    /// Puts a parked workflow run back in the queue, with the commit that gives it what it waited for.
    pub(crate) async fn waking(&self, id: Option<WorkflowRunId>) -> Result<Vec<Rider>> {
        let Some(id) = id else { return Ok(Vec::new()) };
        let mut held = self.hold::<WorkflowRunInfo>(&id).await?;
        if !matches!(held.info.status, WorkflowStatus::Waiting | WorkflowStatus::OutcomeUnknown) {
            return Ok(Vec::new());
        }
        held.info.set_going(WorkflowStatus::Queued);
        Ok(vec![self.runtime.revise(&mut held, "queued")?.caused_by(held.terms.remit.cause().as_ref())])
    }

    /// A tool has been through the gateway, and needs no scope.
    pub fn require(&self, scope: Scope) -> Result<()> {
        if self.call.is_some() { Ok(()) } else { self.caller.require(scope) }
    }

    pub(crate) async fn probing<T: Send + 'static>(
        &self,
        read: impl FnOnce(Prober<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (activity, file_hash, actor) =
            (self.runtime.activity.clone(), self.runtime.file_hash, self.caller.id().to_owned());
        self.runtime
            .journal
            .read(move |view| read(Prober { view, activity: &activity, file_hash, actor: &actor }))
            .await
    }
}

impl Runtime {
    pub(crate) fn revise<T: Work>(&self, held: &mut Held<T>, verb: &str) -> Result<Rider> {
        self.journal.revise(held, verb, |value| {
            self.gateway.redactor.redact_json(value);
        })
    }
}

fn retire<T: Lasting>(record: &mut T, to: NoteStatus, by: Option<T::Id>) -> Result<()> {
    let (id, (standing, successor)) = (record.id(), record.standing());
    if *standing != NoteStatus::Active {
        let remedy = successor.as_ref().map_or("create a new one".into(), |next| format!("use its successor, {next}"));
        return Err(Error::new(ErrorKind::Conflict, format!("{} {id} is {standing}", T::KIND)).with_remedy(remedy));
    }
    (*standing, *successor) = (to, by);
    Ok(())
}

/// The journal at one instant, for one caller.
#[derive(Clone, Copy)]
pub(crate) struct Prober<'a> {
    pub view: &'a View<'a>,
    pub actor: &'a str,
    activity: &'a Activity,
    file_hash: FileHash,
}

impl<'a> Prober<'a> {
    pub fn of(&self, actor: &'a str) -> Self {
        Self { actor, ..*self }
    }

    pub fn look<T: Work>(&self, mut held: Held<T>) -> Result<T> {
        held.info.look(&held.terms, &self.of(&held.actor)).map(|()| held.info)
    }
}

impl Probe for Prober<'_> {
    fn run(&self, id: RunId) -> Result<Option<RunInfo>> {
        match self.view.find(Kind::Run, self.actor, &id.to_string()) {
            Err(absent) if absent.kind() == ErrorKind::NotFound => Ok(None),
            found => found
                .and_then(|(located, first)| {
                    super::queries::read_run(self.view, self.activity, self.file_hash, &located, first)
                })
                .map(Some),
        }
    }

    fn is_driven(&self, stream: &str) -> Result<bool> {
        self.activity.is_driven(self.view, stream)
    }
}
