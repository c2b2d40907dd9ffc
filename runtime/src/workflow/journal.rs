//! A workflow's journal: the settings, and opening it for a run.

use std::path::Path;
use std::sync::Arc;

use tokio::runtime::Handle;

use super::Workflow;
use super::journal_settings::JournalSettings;
use crate::graph::Plan;
use crate::host::local::{Launch, Remote};
use crate::model::name::Names;
use crate::model::problem::{Problem, ProblemKind};
use crate::model::text::{Name, suggest};
use crate::report::{Error, ErrorKind, Outlook};
use crate::store::journal::{
    self, Flags, Journal, JournalErrorKind, Opening, Repeat, Resume, Session, SessionStore,
};

impl Workflow {
    /// Records every run in this SQLite file, which is made if it is missing. A recorded run can
    /// be [resumed](Workflow::resume), and ops with `cache` reuse the results of earlier runs. It
    /// needs the feature `journal`, as do the methods for resuming.
    ///
    /// An output is stored if its type is `Serialize + DeserializeOwned`, unless the op says
    /// `store = false`. If the file cannot be used, the run's error downcasts to
    /// [`JournalError`](crate::journal::JournalError).
    ///
    /// ```
    /// use opweave::{FaultPlan, Origin, Workflow, op};
    ///
    /// #[op]
    /// async fn costly() -> u64 {
    ///     42
    /// }
    ///
    /// #[op(deps = [costly])]
    /// async fn publish(costly: u64) -> String {
    ///     costly.to_string()
    /// }
    ///
    /// # #[tokio::main] async fn main() -> Result<(), opweave::Error> {
    /// # let path = std::env::temp_dir().join(format!("opweave-doc-{}.db", std::process::id()));
    /// let workflow = Workflow::of::<publish>().journal(&path);
    /// let error = workflow.clone().faults(FaultPlan::new().fail("publish", 1)).run().await;
    /// let id = error.unwrap_err().report().unwrap().run_id().to_owned();
    ///
    /// let run = workflow.resume(id).run().await?;
    /// assert_eq!(run.report().node("costly").unwrap().origin(), Some(Origin::Reused));
    /// # std::fs::remove_file(path).unwrap();
    /// # Ok(()) }
    /// ```
    pub fn journal(self, path: impl AsRef<Path>) -> Workflow {
        self.with_journal(|journal| journal.path = Some(path.as_ref().to_owned()))
    }

    /// Goes on with the run of this id in the [journal](Workflow::journal), instead of starting a
    /// new one. A node or item is reused if the code that its op reaches, its `version`, params,
    /// inputs and `uses`, and the files that these name, are unchanged.
    pub fn resume(self, run_id: impl Into<String>) -> Workflow {
        self.with_journal(|journal| journal.resume = Some(Resume::Id(run_id.into())))
    }

    /// Like [`Workflow::resume`], for the latest run that has not succeeded and has this workflow's
    /// nodes, or failing that one of them. It is an error if there is none, if that run is running, or
    /// if a later run has succeeded in what it has left to do.
    pub fn resume_latest(self) -> Workflow {
        self.with_journal(|journal| journal.resume = Some(Resume::LatestUnfinished))
    }

    /// Resumes the latest run of this workflow if it is unfinished, and otherwise starts a new one. It is
    /// for a job that a timer starts. It is an error if that run is running.
    pub fn resume_or_start(self) -> Workflow {
        self.with_journal(|journal| journal.resume = Some(Resume::LatestOrNew))
    }

    /// Ignores the stored and cached results of these nodes. Their dependants run again only where the
    /// output has changed, and the old result stays until the new one is committed. With this,
    /// [`Workflow::resume_latest`] takes a finished run too.
    pub fn rerun(self, nodes: impl IntoIterator<Item: Into<String>>) -> Workflow {
        self.with_journal(|journal| journal.rerun.extend(nodes.into_iter().map(Into::into)))
    }

    /// Settles now which run a resume means, and gives its id and flags. It reads the journal, and fails
    /// if there is no such run. Any other trouble is left for the run to meet.
    pub(crate) fn choose_run(
        &mut self,
        names: &Names,
        program: Option<u64>,
    ) -> Result<Option<(String, Option<Flags>)>, Error> {
        use JournalErrorKind::{Missing, NothingToResume, UnknownRun};
        let Some(journal) = &mut self.journal else { return Ok(None) };
        let Some((which, path)) = journal.resume().zip(journal.path.as_ref()) else {
            return Ok(None);
        };
        let chosen = match Journal::choose(path, &which, names, program) {
            Ok(chosen) => chosen,
            Err(error)
                if which.needs_a_run()
                    && matches!(error.kind(), Missing | NothingToResume | UnknownRun) =>
            {
                return Err(Error::new(ErrorKind::Setup, error));
            }
            Err(_) => return Ok(None),
        };
        if !matches!(which, Resume::Id(_)) {
            Arc::make_mut(journal).resume =
                chosen.as_ref().map(|(id, _)| Resume::Chosen(id.clone()));
        }
        Ok(chosen)
    }

    /// For a run whose id is wanted before it has begun.
    pub(crate) fn with_chosen_run(&self, launch: &mut Launch) -> Option<Workflow> {
        let mut workflow = self.journal.as_ref()?.resume.as_ref().map(|_| self.clone())?;
        if let Ok(Some((id, _))) = workflow.choose_run(&launch.plan.graph.names, None) {
            launch.run_id = id;
        }
        Some(workflow)
    }

    #[cfg(feature = "cli")]
    pub(crate) fn recording(self, flags: Flags) -> Workflow {
        self.with_journal(|journal| journal.flags = Some(flags))
    }

    /// Accepts the stored results of these nodes although their code or their files have changed,
    /// and records them as current. It is for an edit that is known to change no result.
    pub fn reuse(self, nodes: impl IntoIterator<Item: Into<String>>) -> Workflow {
        self.with_journal(|journal| journal.reuse.extend(nodes.into_iter().map(Into::into)))
    }

    /// The nodes that a resume may repeat although they succeeded and nothing changed.
    /// Besides these, it repeats a node that wrote to the context's map
    /// or read what an op wrote there, and a `cache` op that read from it at all.
    ///
    /// # Errors
    ///
    /// As for [`Workflow::check`].
    pub fn repeated_on_resume(&self) -> Result<Vec<Repeat>, Error> {
        let plan = self.plan()?;
        let repeats = journal::repeats(plan, self.settings()).into_iter();
        Ok(repeats.map(|(node, when)| Repeat { node: plan.graph.public_id(node), when }).collect())
    }

    #[cfg(feature = "cli")]
    pub(crate) fn journal_path(&self) -> Option<&Path> {
        self.journal.as_ref()?.path.as_deref()
    }

    #[cfg(feature = "cli")]
    pub(crate) fn is_resuming(&self) -> bool {
        self.journal.as_ref().is_some_and(|journal| journal.resume.is_some())
    }

    /// Tells its journal, if it has one, that the ops run on other machines.
    #[cfg(feature = "temporal")]
    pub(crate) fn on_other_machines(mut self) -> Workflow {
        self.journal.iter_mut().for_each(|journal| Arc::make_mut(journal).is_remote = true);
        self
    }

    fn with_journal(mut self, change: impl FnOnce(&mut JournalSettings)) -> Workflow {
        change(Arc::make_mut(self.journal.get_or_insert_default()));
        self.plan.take();
        self
    }

    pub(super) fn journal_problems(&self, plan: Option<&Plan>) -> Vec<Problem> {
        let mut problems =
            plan.map_or_else(Vec::new, |plan| journal::cache_problems(plan, self.settings()));
        if self.journal.as_ref().is_some_and(|journal| journal.path.is_none()) {
            let message = "there is no journal to resume from; name it with `.journal(path)` or `--journal FILE`";
            problems.push(Problem::new(ProblemKind::Setting, message));
        }
        let named = self
            .journal
            .iter()
            .flat_map(|journal| [("reuse", &journal.reuse), ("rerun", &journal.rerun)]);
        for (verb, name) in
            named.flat_map(|(verb, names)| names.iter().map(move |name| (verb, name)))
        {
            if let Some(names) =
                plan.map(|plan| &plan.whole.names).filter(|names| names.find(name).is_none())
            {
                let message = format!(
                    "there is no node `{}` to {verb}{}",
                    Name(name),
                    suggest(name, names.iter())
                );
                problems.push(Problem::new(ProblemKind::UnknownName, message));
            }
        }
        problems
    }

    /// Opens the journal, if there is one, and makes it the store of `launch`.
    pub(crate) async fn open_journal(
        &self,
        launch: &mut Launch,
        remote: Option<&Remote>,
    ) -> Result<OpenJournal, Error> {
        let Some(JournalSettings { path: Some(path), reuse, rerun, flags, is_remote, .. }) =
            self.journal.as_deref().cloned()
        else {
            return Ok(OpenJournal(None));
        };
        let Launch { run_id, plan, map, limits, .. } = launch.clone();
        Handle::try_current().map_err(|_| Error::no_runtime())?;
        let settings = Arc::clone(self.settings());
        let wants_ranks = limits.ranks.is_some();
        let (resume, is_dry_run) =
            (self.journal.as_ref().and_then(|journal| journal.resume()), limits.is_dry_run);
        let opening = Opening {
            path,
            resume,
            reuse,
            rerun,
            flags,
            is_dry_run,
            is_remote,
            parent: None,
            run_id,
            plan,
            settings,
            map,
            wants_ranks,
        };
        let session = launch
            .prepare(remote, "its journal was being opened", Session::open(opening))
            .await?
            .map_err(|error| Error::new(ErrorKind::Setup, error))?;
        launch.run_id = session.run_id().to_owned();
        launch.limits.ranks = session.ranks().or(launch.limits.ranks.take());
        launch.store = Some(Arc::new(SessionStore::new(Arc::clone(&session))));
        if !is_dry_run {
            launch.recall_spending().await.map_err(|error| Error::new(ErrorKind::Setup, error))?;
        }
        Ok(OpenJournal(Some(session)))
    }
}

/// The journal of a run under way, if it has one.
#[derive(Default)]
pub(crate) struct OpenJournal(Option<Arc<Session>>);

impl OpenJournal {
    pub(crate) fn note_restart(&self) {
        if let Some(session) = &self.0 {
            session.note_restart();
        }
    }

    pub(super) async fn outlooks(&self) -> Result<Vec<Outlook>, Error> {
        let Some(session) = &self.0 else { return Ok(Vec::new()) };
        session.outlooks().await.map_err(|error| Error::new(ErrorKind::Setup, error))
    }

    /// When this is done, the run can be resumed.
    pub(crate) async fn close(self) {
        if let Some(session) = self.0 {
            session.close().await;
        }
    }
}
