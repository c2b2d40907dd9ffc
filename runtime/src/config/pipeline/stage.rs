//! One entry of a file's `pipeline` list.

use std::time::Duration;

use super::reader::{At, Reader, lacks};
use super::wiring::Wire;
use crate::encoding::tree::{Entry, Tree, from_tree};
use crate::model::policy::{Policy, Tolerance};
use crate::model::text::nearest;
use crate::model::topology::EdgeKind;
use crate::op::Options;

const KEYS: [&str; 19] = [
    "name",
    "op",
    "deps",
    "inputs",
    "params",
    "when",
    "unless",
    "retries",
    "min_backoff",
    "max_backoff",
    "jitter",
    "timeout",
    "pool",
    "concurrency",
    "max_failed_items",
    "always",
    "cache",
    "version",
    "store",
];

/// A stage as written. A key without a value counts as left out.
pub(crate) struct Stage {
    /// Empty if it has none, which has been reported.
    pub(crate) name: At<String>,
    pub(super) op: Option<At<String>>,
    /// `None` leaves the deps as declared.
    pub(crate) deps: Option<At<Vec<At<String>>>>,
    /// Parameters, and the stages that they read.
    pub(crate) inputs: Vec<(At<String>, At<String>)>,
    pub(crate) guards: Vec<(EdgeKind, At<String>)>,
    pub(super) params: Option<Tree>,
    /// The run-time options, by key.
    pub(crate) options: Vec<(&'static str, At<Setting>)>,
    /// Its wiring could not be read in full, so what follows from that is not worth reporting.
    pub(super) is_damaged: bool,
    /// How each parameter found its stage. Filled in when the graph is built.
    pub(crate) wires: Vec<Wire>,
}

/// A run-time option of `#[op]`, with its value.
pub(crate) enum Setting {
    Retries(u32),
    MinBackoff(Duration),
    MaxBackoff(Duration),
    Jitter(f64),
    Timeout(Option<Duration>),
    Pools(Vec<String>),
    Concurrency(usize),
    MaxFailedItems(Tolerance),
    Always(bool),
    Cache(bool),
    Version(String),
    Store(bool),
}

impl Stage {
    pub(super) fn read(tree: &Tree, reader: &mut Reader) -> Option<Stage> {
        if reader.has_given_up() {
            return None;
        }
        let Some(entries) = tree.entries() else {
            let (found, name) = (tree.describe(), tree.text().filter(|text| !text.is_empty()));
            let name = name.filter(|name| name.len() < 60).unwrap_or("my_op");
            let message = format_args!("expected a stage like `- name: {name}`, found {found}");
            reader.problem(tree.place(), message);
            return None;
        };
        if lacks(entries, "name") {
            reader.problem(tree.place(), "this stage has no `name`; give it the name of an op");
        }
        let name = entries.iter().find(|entry| entry.name() == "name");
        let name = name.and_then(|entry| reader.name(entry));
        let mut stage = Stage {
            name: name.unwrap_or(At { value: String::new(), place: tree.place().clone() }),
            op: None,
            deps: None,
            inputs: Vec::new(),
            guards: Vec::new(),
            params: None,
            options: Vec::new(),
            is_damaged: false,
            wires: Vec::new(),
        };
        for entry in entries {
            if reader.has_given_up() {
                return None;
            }
            let problems_before = reader.problems.len();
            stage.read_entry(entry, reader);
            let may_be_wiring =
                ["op", "deps", "inputs"].iter().any(|key| !lacks(std::slice::from_ref(entry), key));
            stage.is_damaged |= reader.problems.len() > problems_before && may_be_wiring;
        }
        Some(stage)
    }

    fn read_entry(&mut self, entry: &Entry, reader: &mut Reader) {
        let place = entry.key.place();
        let Some(&key) = KEYS.iter().find(|&&key| key == entry.name()) else {
            match entry.name() {
                key @ ("each" | "retry_if") => reader.problem(
                    place,
                    format_args!("`{key}` is part of an op's code; set it in `#[op(..)]`"),
                ),
                key @ ("after" | "depends_on" | "dependencies" | "needs") => {
                    reader
                        .problem(place, format_args!("unknown key `{key}`; did you mean `deps`?"));
                }
                key if nearest(key, KEYS).is_none() => reader.problem(
                    place,
                    format_args!(
                        "unknown key `{}`; a param of the op goes under `params:`, and a stage's own \
                         keys are `{}`",
                        key.escape_debug(),
                        KEYS.join("`, `"),
                    ),
                ),
                _ => reader.unknown_key(entry, &KEYS),
            }
            return;
        };
        match key {
            _ if entry.value.is_null() => {}
            "name" => {}
            "op" => self.op = reader.name(entry),
            "deps" => {
                self.deps = reader.names(entry).map(|value| At { value, place: place.clone() });
            }
            "params" => self.params = Some(entry.value.clone()),
            "when" => self.guards.extend(reader.name(entry).map(|name| (EdgeKind::When, name))),
            "unless" => self.guards.extend(reader.name(entry).map(|name| (EdgeKind::Unless, name))),
            "inputs" => {
                for input in reader.map(entry, "{parameter: stage}") {
                    self.inputs.extend(reader.key(input).zip(reader.name(input)));
                }
            }
            _ => self.options.extend(
                Setting::read(entry, reader).map(|value| (key, At { value, place: place.clone() })),
            ),
        }
    }

    /// The name of its op, as written.
    pub(super) fn op_name(&self) -> &At<String> {
        self.op.as_ref().unwrap_or(&self.name)
    }

    /// The op's options with this stage's on top.
    pub(super) fn options_over(&self, declared: &Options) -> Options {
        let mut options = declared.clone();
        options.place = Some(self.name.place.to_string());
        options.params = self.params.clone();
        let policy = &mut options.policy;
        for (_, setting) in &self.options {
            match setting.value {
                Setting::Retries(retries) => policy.retries = retries,
                Setting::MinBackoff(wait) => policy.min_backoff = wait,
                Setting::MaxBackoff(wait) => policy.max_backoff = Some(wait),
                Setting::Jitter(share) => policy.jitter = share,
                Setting::Timeout(limit) => policy.timeout = limit,
                Setting::Pools(ref pools) => policy.pools.clone_from(pools),
                Setting::Concurrency(items) => policy.concurrency = Some(items),
                Setting::MaxFailedItems(items) => policy.max_failed_items = Some(items),
                Setting::Always(always) => policy.always = always,
                Setting::Cache(cache) => options.cache = cache,
                Setting::Version(ref version) => options.version = Some(version.clone()),
                Setting::Store(store) => options.store = store.into(),
            }
        }
        options
    }
}

impl Setting {
    /// Only the form is checked here. Whether a value can work is the validator's call.
    fn read(entry: &Entry, reader: &mut Reader) -> Option<Setting> {
        Some(match entry.name() {
            "retries" => Setting::Retries(reader.value(entry)?.value),
            "min_backoff" => Setting::MinBackoff(reader.value(entry)?.value),
            "max_backoff" => Setting::MaxBackoff(reader.value(entry)?.value),
            "jitter" => Setting::Jitter(match from_tree::<bool>(&entry.value) {
                Ok(true) => Policy::JITTER,
                Ok(false) => 0.0,
                Err(_) => reader.value(entry)?.value,
            }),
            "timeout" if entry.value.text() == Some("none") => Setting::Timeout(None),
            "timeout" => Setting::Timeout(Some(reader.value(entry)?.value)),
            "pool" => Setting::Pools(reader.names(entry)?.into_iter().map(|at| at.value).collect()),
            "concurrency" => Setting::Concurrency(reader.value(entry)?.value),
            "max_failed_items" => {
                Setting::MaxFailedItems(tolerance(&entry.value).or_else(|| {
                    reader.mismatch(entry, "a number of items like `3`, or a share like `5%`");
                    None
                })?)
            }
            "always" => Setting::Always(reader.value(entry)?.value),
            "cache" => Setting::Cache(reader.value(entry)?.value),
            "version" => Setting::Version(reader.value(entry)?.value),
            "store" => Setting::Store(reader.value(entry)?.value),
            _ => {
                reader.unknown_key(entry, &KEYS);
                return None;
            }
        })
    }
}

fn tolerance(tree: &Tree) -> Option<Tolerance> {
    match tree.text()?.strip_suffix('%') {
        Some(percent) => percent.trim().parse().ok().map(Tolerance::Percent),
        None => from_tree(tree).ok().map(Tolerance::Count),
    }
}
