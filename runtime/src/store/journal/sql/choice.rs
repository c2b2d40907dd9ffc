//! Which run a resume means, and the flags that it repeats.

use std::collections::BTreeSet;
use std::ffi::OsString;

use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};

use super::row::{all, first, record};
use crate::model::name::Names;
use crate::store::journal::error::{Cause, Result};

/// Which run to go on with.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Resume {
    Id(String),
    LatestUnfinished,
    /// Finished or not, since a node is to run again.
    Latest,
    /// The latest if it is unfinished, else none.
    LatestOrNew,
    /// What one of those three has come to. Unlike a run that the user named, it may not be overtaken.
    Chosen(String),
}

/// What a run was given on the command line. It is stored.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Flags {
    /// Stands for the program's workflow before any flag.
    pub(crate) program: u64,
    pub(crate) targets: Vec<String>,
    pub(crate) pipeline: Option<OsString>,
    pub(crate) set: Vec<String>,
    pub(crate) inputs: Vec<String>,
}

impl Resume {
    pub(crate) fn needs_a_run(&self) -> bool {
        *self != Resume::LatestOrNew
    }

    /// The id of the run. Without one it is the latest that began with just these nodes or last had them, or
    /// that `program` has made other nodes of with its flags; else the latest that has one of them.
    pub(crate) fn choose(
        &self,
        sql: &Connection,
        names: &Names,
        program: Option<u64>,
    ) -> Result<Option<String>> {
        if let Resume::Id(id) | Resume::Chosen(id) = self {
            return Ok(Some(id.clone()));
        }
        let text = "SELECT id, name, outcome IS 'succeeded', flags FROM runs
            WHERE root IS NULL AND (? OR outcome IS NOT 'succeeded') ORDER BY id DESC";
        let runs = all::<(i64, String, bool, Option<Flags>)>(
            sql,
            text,
            [*self != Resume::LatestUnfinished],
            |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?, record(row, 3))),
        )?;
        let mut related = None;
        for (row, id, has_succeeded, flags) in runs {
            let text = "SELECT name, NOT added, state NOT LIKE 'left%' FROM nodes WHERE run = ?";
            let nodes: Vec<(String, bool, bool)> = all(sql, text, [row], |node| node.try_into())?;
            let is_ours = |(name, ..): &(String, _, _)| names.find(name).is_some();
            let is_same = |counts: fn(&&(String, bool, bool)) -> bool| {
                let mut counted = nodes.iter().filter(counts);
                counted.clone().count() == names.len() && counted.all(is_ours)
            };
            let is_of_program = flags.is_some_and(|flags| Some(flags.program) == program);
            if is_of_program
                || is_same(|(_, at_first, _)| *at_first)
                || is_same(|(_, _, at_last)| *at_last)
            {
                return Ok((!has_succeeded || *self == Resume::Latest).then_some(id));
            }
            // A run of format 1 that was killed at its very start has no nodes.
            if related.is_none() && (nodes.is_empty() || nodes.iter().any(is_ours)) {
                related = Some(id);
            }
        }
        // Nobody looks on while a nightly job chooses, so it takes no other workflow's run for its own.
        if !self.needs_a_run() {
            return Ok(None);
        } else if related.is_some() {
            return Ok(related);
        }
        let latest = match self {
            Resume::LatestUnfinished => Resume::Latest.choose(sql, names, program)?,
            _ => None,
        };
        Err(Cause::NothingToResume { latest })
    }
}

pub(crate) fn flags_of(sql: &Connection, run: i64) -> Result<Option<Flags>> {
    Ok(first(sql, "SELECT flags FROM runs WHERE id = ?", [run], |row| Ok(record(row, 0)))?
        .flatten())
}

/// A later successful run that has done something that `run` would now do with its older data. If it
/// has nothing left to do, any node in common counts.
pub(super) fn overtaker(sql: &Connection, run: i64, names: &Names) -> Result<Option<String>> {
    let text =
        "SELECT name FROM nodes WHERE run = ? AND state IN ('succeeded', 'skipped', 'stopped')";
    let done = BTreeSet::from_iter(all::<String>(sql, text, [run], |row| row.get(0))?);
    let is_whole = names.iter().all(|name| done.contains(name));
    let text = "SELECT runs.name FROM runs CROSS JOIN nodes ON nodes.run = runs.id
        WHERE root IS NULL AND runs.id > ? AND outcome = 'succeeded' AND nodes.name = ? AND state = 'succeeded'
        ORDER BY runs.id DESC";
    let left = names.iter().filter(|name| is_whole || !done.contains(*name));
    left.map(|name| first(sql, text, params![run, name], |row| row.get(0)))
        .find_map(Result::transpose)
        .transpose()
}
