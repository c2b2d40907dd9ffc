//! [`Profiler`]: starting and stopping recordings, from code or by message.

use std::collections::BTreeSet;
use std::fmt::{self, Debug};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use tracing::{info, warn};

use super::event_log::EventLog;
use super::folder::{self, Folder, MAX_TEXT_BYTES};
use super::recording::{Outputs, Recording};
use super::socket::Access;
use super::trace::TraceFile;
use super::watcher::Feed;
use super::whole_file::WholeFile;
use super::{ControlHandler, Listener, ProfilerError, ProfilerStart, ProfilerStop};
use crate::model::sync::lock;
use crate::model::text::Printable;
use crate::observe::{Observer, RunInfo, Watcher};

/// Records the runs of the workflows that it is given to, while it is told to.
///
/// ```no_run
/// use opweave::Workflow;
/// use opweave::profiler::{Profiler, ProfilerStart, ProfilerStop};
///
/// # async fn serve() -> Result<(), Box<dyn std::error::Error>> {
/// let profiler = Profiler::new("ingest", "profiles");
/// let _listener = profiler.listen("tcp://127.0.0.1:7001")?; // others may start and stop it too
/// profiler.start(&ProfilerStart::new("first-night"))?;
/// Workflow::all().profiler(&profiler).run().await?;
/// profiler.stop(&ProfilerStop::any())?;
/// # Ok(()) }
/// ```
///
/// Clones are the same profiler. Dropping the last of them, which workflows and listeners also
/// hold, finishes the recording. Starting and stopping block while files are opened and closed.
#[derive(Clone)]
pub struct Profiler(Arc<Inner>);

struct Inner {
    stage: String,
    folder: Folder,
    feed: Arc<Feed>,
    recording: Mutex<Option<Recording>>,
}

impl Profiler {
    /// An idle profiler for the process called `stage`. Whatever a [`ProfilerStart`] says, its files
    /// go below `profile_dir`, which is made when it is first needed.
    pub fn new(stage: impl Into<String>, profile_dir: impl AsRef<Path>) -> Profiler {
        let (stage, folder) = (stage.into(), Folder::new(profile_dir.as_ref()));
        Profiler(Arc::new(Inner {
            stage,
            folder,
            feed: Arc::default(),
            recording: Mutex::default(),
        }))
    }

    /// Starts a recording, as that message from a client does. It takes in attempts that are
    /// running already. A recording under another id is finished first; one under this id goes on.
    ///
    /// # Errors
    ///
    /// If a file cannot be made, or the id, template or `event_dir` is longer than 1,024 bytes.
    pub fn start(&self, start: &ProfilerStart) -> Result<(), ProfilerError> {
        let texts = [
            ("run_id", &*start.run_id),
            ("trace_path_template", &start.trace_path_template),
            ("event_dir", start.event_dir.as_deref().unwrap_or_default()),
        ];
        if let Some((key, _)) = texts.into_iter().find(|(_, text)| text.len() > MAX_TEXT_BYTES) {
            return Err(ProfilerError::TooLong { key });
        }
        self.record(&start.run_id, || {
            let events = start.event_dir.as_ref().map(|dir| self.event_log(dir, &start.run_id));
            let nodes = start.config.iter().flat_map(|config| config.ops.iter().flatten());
            Ok(Outputs {
                events: events.transpose()?,
                trace: start.enable_trace.then(|| self.trace(start)).transpose()?,
                nodes: nodes.cloned().collect(),
                ..self.no_outputs(&start.run_id)
            })
        })
    }

    /// Starts a recording of just a trace, at exactly `path`, which is also its id. The file is
    /// compressed if its name ends in `.gz`, and appears, whole, once the recording has been stopped.
    ///
    /// # Errors
    ///
    /// If the file cannot be made.
    pub fn trace_to(&self, path: impl AsRef<Path>) -> Result<(), ProfilerError> {
        let (path, id) = (path.as_ref(), path.as_ref().to_string_lossy());
        self.record(&id, || {
            let gzip = path.extension().is_some_and(|extension| extension == "gz");
            let file =
                WholeFile::create(path).and_then(|file| TraceFile::new(file, gzip, &self.0.stage));
            Ok(Outputs { trace: Some(at(path.to_owned(), file)?), ..self.no_outputs(&id) })
        })
    }

    /// Finishes the recording that `stop` means, and gives its files: the trace, then the event
    /// log. If that recording is not running, nothing changes and there are none.
    ///
    /// # Errors
    ///
    /// If a file could not be written. That was logged when it happened, and failed no run.
    pub fn stop(&self, stop: &ProfilerStop) -> Result<Vec<PathBuf>, ProfilerError> {
        let mut slot = lock(&self.0.recording);
        let meant = slot.take_if(|running| stop.run_id.as_ref().is_none_or(|id| *id == running.id));
        meant.map_or(Ok(Vec::new()), |mut recording| recording.finish())
    }

    /// The id of the recording that is running.
    pub fn recording(&self) -> Option<String> {
        lock(&self.0.recording).as_ref().map(|recording| recording.id.clone())
    }

    /// MessageHandlers the control messages that come to `endpoint`: `tcp://` on loopback, or `ipc://` with a
    /// socket file that only its owner can use. It needs no runtime. Bad messages are logged.
    ///
    /// # Errors
    ///
    /// If the endpoint is malformed, in use, or could be reached from other machines.
    pub fn listen(&self, endpoint: &str) -> Result<Listener, ProfilerError> {
        Listener::bind(endpoint, Access::Private, MessageHandler(self.clone()))
    }

    /// Like [`listen`](Self::listen), on any address, and leaving a socket file's mode to the
    /// umask. Whoever can connect can fill the profile folder: there is no authentication.
    ///
    /// # Errors
    ///
    /// If the endpoint is malformed or in use.
    pub fn listen_publicly(&self, endpoint: &str) -> Result<Listener, ProfilerError> {
        Listener::bind(endpoint, Access::Public, MessageHandler(self.clone()))
    }

    fn record(
        &self,
        id: &str,
        open: impl FnOnce() -> Result<Outputs, ProfilerError>,
    ) -> Result<(), ProfilerError> {
        let mut slot = lock(&self.0.recording);
        if slot.as_ref().is_none_or(|running| running.id != id) {
            *slot = None;
            let begun = Recording::begin(&self.0.feed, open()?);
            *slot = Some(at(self.0.folder.path().to_owned(), begun)?.1);
        }
        Ok(())
    }

    fn no_outputs(&self, id: &str) -> Outputs {
        Outputs {
            id: id.to_owned(),
            stage: self.0.stage.clone(),
            trace: None,
            events: None,
            nodes: BTreeSet::new(),
        }
    }

    /// It gets its name only when it is whole, so whoever waits for it can read it at once.
    fn trace(&self, start: &ProfilerStart) -> Result<(PathBuf, TraceFile), ProfilerError> {
        let Inner { stage, folder, .. } = &*self.0;
        let stem = folder::expand(&start.trace_path_template, &start.run_id, stage);
        let path = folder
            .confine(format!("{stem}_pid{}_rank0.trace.json.gz", std::process::id()).as_ref());
        let file = folder.create(&path).and_then(|file| TraceFile::new(file, true, stage));
        at(path, file)
    }

    fn event_log(&self, dir: &str, id: &str) -> Result<(PathBuf, EventLog), ProfilerError> {
        let Inner { stage, folder, .. } = &*self.0;
        let path = folder
            .confine(&Path::new(dir).join(format!("events_{stage}_{}.jsonl", std::process::id())));
        let log = folder.append(&path).map(|file| EventLog::new(file, stage, id));
        at(path, log)
    }
}

/// Puts the path with a result, whichever it is.
fn at<T>(path: PathBuf, result: io::Result<T>) -> Result<(PathBuf, T), ProfilerError> {
    match result {
        Ok(value) => Ok((path, value)),
        Err(cause) => Err(ProfilerError::Write { path, cause }),
    }
}

impl Observer for Profiler {
    fn watch(&self, run: &RunInfo<'_>) -> Box<dyn Watcher> {
        self.0.feed.watch(run)
    }

    fn is_listening(&self) -> bool {
        self.0.feed.queue.is_open()
    }
}

impl Debug for Profiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Profiler")
            .field("stage", &self.0.stage)
            .field("profile_dir", &self.0.folder.path())
            .finish_non_exhaustive()
    }
}

/// Carries out messages. They have no reply, so what came of them goes to the log.
#[derive(Clone)]
struct MessageHandler(Profiler);

impl ControlHandler for MessageHandler {
    fn profiler_start(&mut self, start: ProfilerStart) {
        match self.0.start(&start) {
            Ok(()) => info!("profiler: recording `{}`", Printable(start.run_id)),
            Err(error) => warn!("profiler: cannot start: {error}"),
        }
    }

    fn profiler_stop(&mut self, stop: ProfilerStop) {
        // A write error was logged when it happened.
        for path in self.0.stop(&stop).unwrap_or_default() {
            info!("profiler: wrote {}", Printable(path.display()));
        }
    }
}
