//! What a resume says before it starts: which run it is, and how the workflow differs from it.

use rusqlite::Connection;

use super::error::Result;
use super::file;
use super::session::Session;
use crate::graph::Graph;
use crate::model::text::{Printable, quoted_list};

pub(super) struct ResumeNotice {
    started: i64,
    later_success: bool,
    added: Vec<String>,
    left_out: Vec<String>,
}

impl ResumeNotice {
    /// Also marks the nodes that `graph` leaves out. Their results stay, for a resume that has them.
    pub(super) fn read(sql: &Connection, run: i64, graph: &Graph) -> Result<ResumeNotice> {
        let (started, later_success) = sql.query_row(
            "SELECT started, EXISTS (SELECT 1 FROM runs WHERE id > ?1 AND outcome = 'succeeded')
             FROM runs WHERE id = ?1",
            [run],
            |row| row.try_into(),
        )?;
        let recorded: Vec<String> = sql
            .prepare("SELECT name FROM nodes WHERE run = ? ORDER BY name")?
            .query_map([run], |row| row.get(0))?
            .collect::<rusqlite::Result<_>>()?;
        let is_new = |name: &&str| recorded.binary_search_by_key(name, String::as_str).is_err();
        let added = graph.names.iter().filter(is_new).map(str::to_owned).collect();
        let mut left_out = recorded;
        left_out.retain(|name| graph.names.find(name).is_none());
        let mut mark = sql.prepare(
            "UPDATE nodes
             SET state = iif(added OR state IN ('succeeded', 'skipped', 'left_out'),
                 'left_out', 'left_undone')
             WHERE run = ? AND name = ?",
        )?;
        for name in &left_out {
            mark.execute((run, name))?;
        }
        Ok(ResumeNotice { started, later_success, added, left_out })
    }

    pub(super) fn tell(self, session: &Session) {
        let (id, graph) = (Printable(session.run_id()), &session.plan.graph);
        let started = humantime::format_rfc3339_seconds(file::time(self.started));
        let later = if self.later_success { "; a later run has succeeded" } else { "" };
        tracing::info!("resuming run {id}, started {started}{later}");

        let changed = graph.ids().filter_map(|id| {
            let node = session.node(id);
            let change = node.nature.method.change_from(&node.slot().recipe.as_ref()?.method)?;
            Some(format!("`{}`: {change}", graph.name(id)))
        });
        let lists = [("left out", self.left_out), ("new", self.added)].into_iter();
        let lists = lists.filter(|(_, names)| !names.is_empty());
        let lists = lists.map(|(what, names)| format!("{what}: {}", quoted_list(names)));
        let differences = Vec::from_iter(lists.chain(changed.take(16)));
        if !differences.is_empty() {
            tracing::warn!(
                "the workflow differs from the recorded run ({}); to finish that run as it was, \
                 stop, and give the same targets, pipeline file and params",
                Printable(differences.join("; "))
            );
        }
    }
}
