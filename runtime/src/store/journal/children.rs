//! Children in the journal. Each is a run of its own there, whose id its parent's attempt decides.
//!
//! A parent's result records the ops and files that its children depended on, so it is reused without
//! them while those are unchanged. Where that cannot be told, it runs again, and its children reuse what they can.

use std::sync::Arc;

use super::api::Answer;
use super::basis::{self, ChildWork, Seen, Written};
use super::error::Result;
use super::item::ItemKey;
use super::opening::Opening;
use super::recipe::Kept;
use super::session::Session;
use super::sql::wait::Wait;
use super::sql::{items, results};
use crate::model::name::NodeIndex;
use crate::model::policy::Caching;
use crate::model::record::NodeState;
use crate::model::value::{Value, wired};
use crate::store::ChildOpening;

impl ChildWork {
    fn unknown() -> ChildWork {
        ChildWork { is_unknown: true, ..ChildWork::default() }
    }

    fn add(&mut self, seen: Seen, written: &Written) {
        // Only the child's own run can evaluate its `uses`.
        self.is_unknown |= seen.uses.is_some();
        self.ops.extend(seen.ops);
        self.files.extend(seen.files.into_iter().filter(|file| !written.contains(file.path())));
    }
}

impl Session {
    pub(super) async fn open_child(
        self: &Arc<Self>,
        node: NodeIndex,
        child: ChildOpening,
    ) -> Answer<Arc<Session>> {
        let ChildOpening { run_id, plan, settings, map } = child;
        Session::open(Opening {
            path: self.path.clone(),
            resume: None,
            reuse: Vec::new(),
            rerun: Vec::new(),
            flags: None,
            is_dry_run: false,
            is_remote: false,
            parent: Some((Arc::clone(self), node)),
            run_id,
            plan,
            settings,
            map,
            wants_ranks: false,
        })
        .await
    }

    pub(super) async fn close_child(self: &Arc<Self>, has_succeeded: bool) -> ChildWork {
        let work = match has_succeeded {
            true => self.work(Session::depended_on).await.ok(),
            false => None,
        };
        self.close().await;
        work.unwrap_or_else(ChildWork::unknown)
    }

    fn depended_on(&self, wait: &Wait) -> Result<ChildWork> {
        let mut work = ChildWork::default();
        for id in self.plan.graph.ids().filter(|id| !self.plan.provided.contains_key(id)) {
            let (def, node) = (self.plan.graph.node(id), self.node(id));
            // A closure, or a stage of a pipeline file, is more than the code of an op.
            let Some(op) = def.op().filter(|_| def.options().place.is_none()) else {
                return Ok(ChildWork::unknown());
            };
            work.ops.insert(basis::print(op));
            if def.options().policy.always || self.ending(id) == Some(NodeState::Skipped) {
                continue;
            }
            let ages = matches!(def.options().policy.cache, Caching::For(_));
            let result =
                node.progress().latest.result.filter(|_| !node.plan.always_runs() && !ages);
            let row = self
                .writer
                .read(wait, |sql| result.map_or(Ok(None), |id| results::by_id(sql, id)))?;
            let Some(row) = row.filter(|row| !matches!(row.outcome.kept, Kept::Flawed(_))) else {
                return Ok(ChildWork::unknown());
            };
            work.add(row.basis.seen, &row.basis.written);
            let mut from = row.pass.filter(|_| row.basis.has_item_files).map(|pass| (pass, 0));
            while let Some((pass, number)) = from {
                let page = self.writer.read(wait, |sql| items::page(sql, pass, number))?;
                from = page.last().and_then(|(last, _)| Some((pass, last.checked_add(1)?)));
                for seen in page.into_iter().filter_map(|(_, item)| item.seen) {
                    let Ok(seen) = seen else { return Ok(ChildWork::unknown()) };
                    work.add(seen, &row.basis.written);
                }
            }
        }
        Ok(work)
    }

    /// Does not block.
    pub(super) fn note_children(&self, id: NodeIndex, keys: &[Value], children: &[Value]) {
        if children.is_empty() {
            return;
        }
        let mut all = ChildWork::default();
        for child in children.iter().map(|child| wired(child.downcast_ref::<ChildWork>())) {
            all.is_unknown |= child.is_unknown;
            all.ops.extend(&child.ops);
            all.files.extend_from_slice(&child.files);
        }
        let all = Arc::new(all);
        for key in keys {
            let details = &wired(key.downcast_ref::<ItemKey>()).details;
            wired(details.as_ref()).children.get_or_init(|| Arc::clone(&all));
        }
        if keys.is_empty() {
            self.node(id).progress().children = all;
        }
    }
}
