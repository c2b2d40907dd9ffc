//! The top level of a pipeline file, and how its settings yield to those from code.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::time::Duration;

use super::cleanups;
use super::pools;
use super::reader::{At, Reader, is_free, lacks};
use super::stage::Stage;
use crate::encoding::tree::{Pair, Tree};
use crate::graph::{Settings, Target};
use crate::model::pool::PoolLimits;
use crate::op::Link;

const KEYS: [&str; 8] =
    ["pipeline", cleanups::KEY, "max_workers", "pools", "deadline", "grace", "fail_fast", "client"];
const EXAMPLE: &str = "pipeline: [{name: my_op}]";

/// What a pipeline file says. A workflow keeps it, to tell where each of its settings came from.
#[derive(Default)]
pub(crate) struct PipelineFile {
    pub(crate) max_workers: Option<At<usize>>,
    pub(crate) deadline: Option<At<Duration>>,
    pub(crate) grace: Option<At<Duration>>,
    pub(crate) fail_fast: Option<At<bool>>,
    pub(crate) pools: BTreeMap<String, At<PoolLimits>>,
    /// The settings of the Temporal client, which reads them itself.
    pub(crate) client: Option<Tree>,
    /// In a valid file, one per node of the graph and in the same order, so with its cleanups.
    pub(crate) stages: Vec<Stage>,
    pub(crate) skipped_cleanups: Vec<&'static Link>,
    /// The stages that end the file's list of work. A cleanup that it does not list must not cost
    /// the caller their outputs.
    pub(super) results: Vec<String>,
}

impl PipelineFile {
    pub(super) fn read(root: &Tree, reader: &mut Reader) -> PipelineFile {
        let mut file = PipelineFile::default();
        let Some(pairs) = root.entries() else {
            let cause = match root.items() {
                _ if root.is_null() => "the file is empty".to_owned(),
                Some(_) => "the list has no `pipeline:` line above it".to_owned(),
                None => format!("expected a map, found {}", root.describe()),
            };
            reader.problem(root.place(), format_args!("{cause}; write stages like `{EXAMPLE}`"));
            return file;
        };
        for pair in pairs.iter().filter(|pair| !is_free(pair)) {
            match pair.name() {
                "pipeline" => file.stages = read_stages(pair, reader),
                key if KEYS.contains(&key) && pair.value.is_null() => {}
                cleanups::KEY => {
                    let names = reader.names(pair).unwrap_or_default();
                    file.skipped_cleanups = cleanups::skipped(&names, reader);
                }
                "max_workers" => file.max_workers = count(pair, reader),
                "deadline" => file.deadline = reader.value(pair),
                "grace" => file.grace = reader.value(pair),
                "fail_fast" => file.fail_fast = reader.value(pair),
                "client" => file.client = Some(pair.value.clone()),
                "pools" => file.pools = pools::read(pair, reader),
                _ => reader.unknown_key(pair, &KEYS),
            }
        }
        if lacks(pairs, "pipeline") {
            let message = format_args!("there is no `pipeline`; write stages like `{EXAMPLE}`");
            reader.problem(root.place(), message);
        }
        file
    }

    /// The settings from code, with this file's where they leave something open.
    pub(crate) fn under(&self, code: &Settings) -> Settings {
        let mut settings = code.clone();
        settings.max_workers = code.max_workers.or(value(&self.max_workers));
        settings.deadline = code.deadline.or(value(&self.deadline));
        settings.grace = code.grace.or(value(&self.grace));
        settings.fail_fast |= value(&self.fail_fast) == Some(true);
        for (name, limits) in &self.pools {
            settings.pools.entry(name.clone()).or_default().fill_from(&limits.value);
            if limits.value.units().next().is_some() {
                settings.units_given_at.insert(name.clone(), limits.place.to_string());
            }
        }
        if settings.targets.is_empty() {
            settings.kept.extend(self.results.iter().cloned().map(Target::Name));
        }
        settings
    }
}

fn value<T: Copy>(setting: &Option<At<T>>) -> Option<T> {
    setting.as_ref().map(|setting| setting.value)
}

fn count(pair: &Pair, reader: &mut Reader) -> Option<At<usize>> {
    let At { value, place, unexpanded } = reader.value::<NonZeroUsize>(pair)?;
    Some(At { value: value.get(), place, unexpanded })
}

fn read_stages(pair: &Pair, reader: &mut Reader) -> Vec<Stage> {
    let stages = pair.value.items();
    if pair.value.is_null() || stages.is_some_and(<[Tree]>::is_empty) {
        let message = format_args!("the pipeline is empty; write stages like `{EXAMPLE}`");
        reader.problem(pair.key.place(), message);
    } else if stages.is_none() {
        reader.mismatch(pair, "a list of stages, each starting with `- name:`");
    }
    stages.unwrap_or_default().iter().filter_map(|stage| Stage::read(stage, reader)).collect()
}
