//! The control messages. Their bytes are those of sglang-omni, so its Python client works too.

use serde::{Deserialize, Serialize};

/// What a stage's profiler can be told.
#[crate::messages]
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Control {
    /// Starts a recording. One under another id is finished first; one under this id goes on.
    #[non_exhaustive]
    ProfilerStart {
        /// Names the recording.
        run_id: String,
        /// Where the trace goes, below the stage's profile folder. `{run_id}` and `{stage}` are
        /// filled in, and `_pid<pid>_rank0.trace.json.gz` is added.
        #[message(nil = "")]
        trace_path_template: String,
        /// The folder of the event log, below the stage's profile folder. With none, no log.
        event_dir: Option<String>,
        /// Whether to write the Chrome trace.
        #[message(default = true, nil = false, rename = "enable_torch")]
        enable_trace: bool,
        /// What to record.
        #[message(omit_none)]
        config: Option<ProfilerConfig>,
    },
    /// Finishes a recording.
    #[non_exhaustive]
    ProfilerStop {
        /// The recording to finish. With none, whichever is running.
        run_id: Option<String>,
    },
}

/// What a recording holds.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ProfilerConfig {
    /// Only the nodes with these ids. None, or an empty list, means all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ops: Option<Vec<String>>,
}

impl ProfilerStart {
    pub(crate) const DEFAULT_TEMPLATE: &str = "{run_id}/{stage}";

    /// A trace of all nodes, under the template `{run_id}/{stage}`, and no event log.
    pub fn new(run_id: impl Into<String>) -> Self {
        Self {
            run_id: run_id.into(),
            trace_path_template: Self::DEFAULT_TEMPLATE.to_owned(),
            event_dir: None,
            enable_trace: true,
            config: None,
        }
    }

    /// Sets where the trace goes.
    #[must_use]
    pub fn trace_path_template(self, template: impl Into<String>) -> Self {
        Self { trace_path_template: template.into(), ..self }
    }

    /// Turns on the event log, in this folder.
    #[must_use]
    pub fn event_dir(self, folder: impl Into<String>) -> Self {
        Self { event_dir: Some(folder.into()), ..self }
    }

    /// Turns the trace on or off.
    #[must_use]
    pub fn enable_trace(self, enable_trace: bool) -> Self {
        Self { enable_trace, ..self }
    }

    /// Records only the nodes with these ids.
    #[must_use]
    pub fn ops(self, nodes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let ops = Some(nodes.into_iter().map(Into::into).collect());
        Self { config: Some(ProfilerConfig { ops }), ..self }
    }
}

impl ProfilerStop {
    /// Stops the recording with this id, and no other.
    pub fn new(run_id: impl Into<String>) -> Self {
        Self { run_id: Some(run_id.into()) }
    }

    /// Stops whichever recording is running.
    pub fn any() -> Self {
        Self { run_id: None }
    }
}
