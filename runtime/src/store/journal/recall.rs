//! Decides about a node that is ready: it is reused, or it starts.

use std::sync::Arc;

use super::basis::Sight;
use super::error::Result;
use super::item::Recall;
use super::node_plan::Output;
use super::notice;
use super::reason::Reason;
use super::recipe::{Extent, Kept, Order, Outcome, Recipe, Stamp, bytes_of};
use super::session::{Found, Running, Session};
use super::sql::format1;
use super::sql::results::{self, ResultRow};
use super::sql::row::CACHE;
use super::sql::runs::{self, NodeRow};
use super::sql::wait::Wait;
use crate::model::edges::EdgeKind;
use crate::model::name::NodeIndex;
use crate::model::value::Value;
use crate::op::Input;
use crate::store::values::BadValue;

/// What is left of a search for a whole result that has given no output.
#[derive(Default)]
struct Miss {
    reason: Option<Reason>,
    /// A result of this very recipe, which the new one replaces.
    void: Option<i64>,
    /// See [`Running::earlier`].
    earlier: Option<ResultRow>,
}

impl Session {
    /// Reuses a node if the forecast has decided so. Does not block.
    pub(super) fn keep_promise(&self, id: NodeIndex) -> Option<Recall> {
        let (found, output) = self.node(id).progress().promised.clone()?;
        Some(self.reuse(id, found, output))
    }

    pub(super) fn decide(&self, id: NodeIndex, inputs: &[Input], wait: &Wait) -> Result<Recall> {
        self.forecast(wait)?;
        if let Some(reused) = self.keep_promise(id) {
            return Ok(reused);
        }
        let node = self.node(id);
        let latest = node.progress().latest.clone();
        // A stage of leases flows again only for a cleanup, which has to get those that were taken.
        let flows_again = std::mem::take(&mut node.progress().flows_again);
        let keeps_leases = flows_again && node.plan.output == Output::Stage;
        let taking = if keeps_leases { self.taking(id) } else { latest.releases };
        let recipe = self.recipe(id, taking, |dep| self.ending(dep));
        let sight = if node.plan.always_runs() { Sight::default() } else { self.sight(id, inputs) };
        let mut miss = Miss::default();
        if (node.plan.storage.is_ok() || self.can_repeat_stream(id))
            && let Some((found, output)) = self.search(id, &recipe, &sight, &mut miss, wait)?
        {
            return Ok(self.reuse(id, found.into(), Some(output)));
        }
        if node.plan.streams() {
            let can_repeat = self.can_repeat_stream(id) && (keeps_leases || !node.is_lease);
            miss.earlier.take_if(|_| !can_repeat);
            // What it repeats goes on standing until it has ended again.
            miss.void.take_if(|_| miss.earlier.is_some());
        }

        let before = self.before(id, wait)?;
        let mut reason = self.explain(id, &recipe, &before).or(miss.reason.take());
        self.end_pass(id);
        self.start(id, &recipe, &miss);
        let releases = self.release_leases(id);
        if self.plan.graph.node(id).fan().is_some() {
            self.begin_pass(id, &recipe, (&sight, inputs), (&before, &mut reason), wait)?;
        } else if let Some(reason) = &reason {
            let work = if node.plan.streams() { "its stream" } else { "its stored result" };
            notice::redoing(self.plan.graph.name(id), work, reason);
        }
        node.progress().running =
            Some(Running { sight, earlier: miss.earlier, is_relied_on: false });
        // Once the op has begun, earlier effects are uncertain even if this process dies.
        if before.result.is_some() || releases {
            self.writer.flush(wait)
        } else {
            self.writer.check()
        }?;
        Ok(Recall::Run(reason.map(Into::into)))
    }

    /// What the node did last: in this run or, if it has `cache`, in an earlier one.
    pub(super) fn before(&self, id: NodeIndex, wait: &Wait) -> Result<NodeRow> {
        let (node, name) = (self.node(id), self.plan.graph.name(id));
        let latest = node.progress().latest.clone();
        if latest.recipe.is_some() || !node.is_cached() {
            return Ok(latest);
        }
        Ok(self.writer.read(wait, |sql| runs::precedent(sql, self.run, name))?.unwrap_or_default())
    }

    /// Whether each item has `uses` or paths that a whole result does not answer for.
    fn needs_its_items(&self, id: NodeIndex, is_format1: bool) -> bool {
        let list = self.read_edges(id).find(|edge| edge.kind == EdgeKind::Each);
        let has_paths = list
            .and_then(|list| self.plan.graph.node(list.node).op())
            .is_some_and(|op| !op.output.paths.is_empty());
        self.node(id).plan.has_uses_per_item() || is_format1 && has_paths
    }

    fn search(
        &self,
        id: NodeIndex,
        recipe: &Recipe,
        sight: &Sight,
        miss: &mut Miss,
        wait: &Wait,
    ) -> Result<Option<(Found, Value)>> {
        let candidates = self.candidates(id, recipe, wait)?;
        let mut found = match self.choose(id, recipe, &candidates, sight.uses, wait)? {
            Ok(found) => found,
            Err(None) => return self.search_format1(id, recipe, sight, miss, wait),
            Err(change) => {
                miss.reason = change.map(Reason::Change);
                return Ok(None);
            }
        };
        let is_format1 = found.row.basis.is_format1();
        // What `reuse` has just accepted still stands for the code that made it.
        miss.void = Some(found.row.id).filter(|_| !found.is_updated);
        match &found.row.outcome.kept {
            Kept::Flawed(flaw) => miss.reason = Some(Reason::Flaw(flaw.clone())),
            Kept::Mutable(name) => miss.reason = Some(Reason::Mutable(name.clone())),
            kept if !kept.has_value()
                || self.must_flow(id)
                || self.needs_its_items(id, is_format1) =>
            {
                miss.earlier = Some(found.row);
            }
            _ => match self.load(id, &mut found, wait)? {
                Ok(output) => {
                    if is_format1 {
                        self.adopt(id, &mut found, sight);
                    }
                    return Ok(Some((found, output)));
                }
                Err(error) => {
                    (miss.reason, miss.earlier) = (Some(Reason::Unusable(error)), Some(found.row));
                }
            },
        }
        Ok(None)
    }

    /// An entry of format 1's cache becomes a result, which knows today's code, `uses` and files.
    fn search_format1(
        &self,
        id: NodeIndex,
        recipe: &Recipe,
        sight: &Sight,
        miss: &mut Miss,
        wait: &Wait,
    ) -> Result<Option<(Found, Value)>> {
        let node = self.node(id);
        if !node.takes_format1 || !node.is_cached() || node.plan.streams() || recipe.limit.is_some()
        {
            return Ok(None);
        }
        let entry =
            self.writer.read(wait, |sql| format1::entry(sql, recipe.format1_key(Extent::Node)))?;
        let Some(entry) = entry.filter(|entry| entry.taken.is_none()) else { return Ok(None) };
        if self.needs_its_items(id, true) {
            let (stamp, order) = (entry.stamp, Order::Unknown);
            let outcome = Outcome { stamp, content: None, order, shape: None, kept: Kept::Cache };
            let (key, basis) = (recipe.key(Extent::Node), self.basis(id, sight));
            miss.earlier = Some(ResultRow { id: 0, key, basis, outcome, pass: None, made: 0 });
            return Ok(None);
        }
        let keys = format1::cache_keys(recipe);
        let output = match self.load_format1(id, &keys, entry.stamp, wait)? {
            Ok(output) => output,
            Err(error) => {
                miss.reason = (!matches!(error, BadValue::Gone)).then_some(Reason::Unusable(error));
                return Ok(None);
            }
        };
        let outcome =
            Outcome::new(entry.stamp, self.inspect(id, &output).comparable(), Kept::Cache);
        let (key, basis) = (recipe.key(Extent::Node), self.basis(id, sight));
        let mut row = ResultRow { id: 0, key, basis, outcome, pass: None, made: 0 };
        row.id = self.writer.transact(wait, |sql| {
            format1::take(sql, &entry.key, 0)?;
            results::add(sql, CACHE, &row, Some(&keys))
        })?;
        Ok(Some((Found { recipe: recipe.clone(), row, is_updated: false, shape: None }, output)))
    }

    /// Does not block.
    fn reuse(&self, id: NodeIndex, found: Arc<Found>, value: Option<Value>) -> Recall {
        let (node, shape) = (self.node(id), found.shape.clone());
        {
            let mut progress = node.progress();
            progress.outcome = Some(found.row.outcome.clone());
            progress.paths = None;
            progress.latest.recipe = Some(found.recipe.clone());
            (progress.latest.result, progress.latest.pass) = (Some(found.row.id), found.row.pass);
        }
        let node = node.row;
        self.writer.queue(move |sql| {
            let Found { recipe, row, is_updated, .. } = &*found;
            if *is_updated {
                results::update(sql, row)?;
            }
            results::note_use(sql, row)?;
            let items = if let Kept::Items(total) = row.outcome.kept { Some(total) } else { None };
            runs::finish_node(sql, node, &bytes_of(recipe), row.id, items, None)
        });
        Recall::Reused { value, shape }
    }

    /// What speaks against the work that the node did last, short of its files and `uses`.
    fn explain(&self, id: NodeIndex, recipe: &Recipe, before: &NodeRow) -> Option<Reason> {
        let has_work = before.result.is_some() || self.plan.graph.node(id).fan().is_some();
        let old = before.recipe.as_ref().filter(|_| has_work)?;
        match self.node(id).plan.storage {
            Err(bar) => Some(Reason::NotReusable(bar)),
            // A stage that was cut short has only its items to lose.
            Ok(_) if before.result.is_none() && self.node(id).plan.streams() => {
                recipe.change_from(old, Extent::Items).map(Reason::Change)
            }
            Ok(_) => recipe.change_from(old, Extent::Node).map(Reason::Change),
        }
    }

    fn start(&self, id: NodeIndex, recipe: &Recipe, miss: &Miss) {
        let node = self.node(id);
        let stamp = miss.earlier.as_ref().map_or_else(Stamp::fresh, |row| row.outcome.stamp);
        {
            let mut progress = node.progress();
            progress.outcome =
                node.plan.streams().then(|| Outcome::new(stamp, None, Kept::Unfinished));
            (progress.paths, progress.unstored_item, progress.failed_items) = (None, None, 0);
            (progress.latest.recipe, progress.latest.result) = (Some(recipe.clone()), None);
            progress.children = Arc::default();
            progress.latest.pass.take_if(|_| node.plan.output == Output::Source);
        }
        let (row, recipe, void) = (node.row, bytes_of(recipe), miss.void);
        let is_stored = node.plan.storage.is_ok() || miss.earlier.is_some();
        self.writer.queue(move |sql| {
            // A result that is not stored stands for something outside, which the op is about to replace.
            if !is_stored {
                results::remove_all_of(sql, row)?;
            }
            void.map_or(Ok(()), |void| results::remove(sql, void))?;
            runs::start_node(sql, row, &recipe)
        });
    }

    /// Marks what a cleanup is about to release, and says whether there is any. Does not block.
    pub(super) fn release_leases(&self, cleanup: NodeIndex) -> bool {
        for lease in self.plan.topology.leases_of(cleanup) {
            let (row, releases) = (self.node(lease).row, self.taking(lease) + 1);
            self.node(lease).progress().latest.releases = releases;
            self.writer.queue(move |sql| runs::set_releases(sql, row, releases));
        }
        self.node(cleanup).plan.is_releasing
    }
}
