//! Whether a recipe still holds: finding the stored result, or the passes, that stand for it.

use super::basis::{Basis, Judging, Seen, Sight, Today, Written};
use super::error::Result;
use super::pass::Sources;
use super::recipe::{Change, Extent, Hash, Recipe, bytes_of};
use super::session::{Found, Session};
use super::sql::index::Indexing;
use super::sql::items;
use super::sql::results::{self, Owners, ResultRow};
use super::sql::wait::Wait;
use crate::model::name::NodeIndex;

/// What stands, or else what speaks against the nearest that there is.
pub(super) type Search<T> = std::result::Result<T, Option<Change>>;

impl Session {
    pub(super) fn owners(&self, id: NodeIndex, latest: Option<i64>) -> Owners {
        let node = self.node(id);
        Owners { node: node.row, other: node.owner(), latest: latest.filter(|_| !node.is_lease) }
    }

    fn today(&self, id: NodeIndex, uses: Option<Hash>) -> Today {
        let node = self.node(id);
        let format1_code = node.takes_format1.then_some(node.plan.recipe.method.code);
        Today { reach: node.plan.reach(), format1_code, uses }
    }

    /// The recipe's key and, if that differs, the one under which format 1's results are.
    fn keys(&self, id: NodeIndex, recipe: &Recipe, extent: Extent) -> (Hash, Option<Hash>) {
        let key = recipe.key(extent);
        let loose = self.node(id).takes_format1.then(|| recipe.without_order().key(extent));
        (key, loose.filter(|loose| *loose != key))
    }

    /// The results that were made after this recipe, with whatever code, `uses` and files.
    pub(super) fn candidates(
        &self,
        id: NodeIndex,
        recipe: &Recipe,
        wait: &Wait,
    ) -> Result<Vec<ResultRow>> {
        let owners = self.owners(id, self.node(id).progress().latest.result);
        let (key, loose) = self.keys(id, recipe, Extent::Node);
        self.writer.read(wait, |sql| {
            let mut rows = results::results(sql, owners, key)?;
            if let Some(loose) = loose {
                rows.extend(
                    results::results(sql, owners, loose)?
                        .into_iter()
                        .filter(|row| row.basis.is_format1()),
                );
            }
            Ok(rows)
        })
    }

    /// The first of the candidates that stands. `reuse` accepts another only if none does.
    pub(super) fn choose(
        &self,
        id: NodeIndex,
        recipe: &Recipe,
        candidates: &[ResultRow],
        uses: Option<Hash>,
        wait: &Wait,
    ) -> Result<Search<Found>> {
        let (today, mut nearest) = (self.today(id, uses), None);
        let lenient = Some(self.node(id).judging).filter(|&judging| judging == Judging::Leniently);
        for judging in [Judging::Strictly].into_iter().chain(lenient) {
            for mut row in candidates.iter().cloned() {
                let too_old = self.node(id).too_old(row.made).map(Err);
                let mut verdict =
                    too_old.unwrap_or_else(|| row.basis.judge(&today, &self.files, judging));
                if let (Ok(_), Some(pass), true) = (&verdict, row.pass, row.basis.has_item_files)
                    && let (_, Some(change)) =
                        self.stale_items(pass, &row.basis.written, judging, 1, wait)?
                {
                    verdict = Err(change);
                }
                match verdict {
                    Ok(is_updated) => {
                        if judging == Judging::Leniently && row.pass.is_some() {
                            // Its items are accepted too, for the day that the list changes.
                            _ = self.earlier_passes(id, recipe, uses, wait)?;
                        }
                        return Ok(Ok(Found {
                            recipe: recipe.clone(),
                            row,
                            is_updated,
                            shape: None,
                        }));
                    }
                    Err(change) => _ = nearest.get_or_insert(change),
                }
            }
        }
        Ok(Err(nearest))
    }

    /// Gives a result of format 1 today's code, `uses` and files.
    pub(super) fn adopt(&self, id: NodeIndex, found: &mut Found, sight: &Sight) {
        found.row.basis = self.basis(id, sight);
        found.row.key = found.recipe.key(Extent::Node);
        found.is_updated = true;
    }

    /// As things are now.
    pub(super) fn basis(&self, id: NodeIndex, sight: &Sight) -> Basis {
        Basis::new(self.node(id).plan.reach(), sight, sight.look(&self.files, &Written::new()))
    }

    /// Counts the items of a pass whose own files have changed, up to `enough`, and gives the first change.
    pub(super) fn stale_items(
        &self,
        pass: i64,
        written: &Written,
        judging: Judging,
        enough: usize,
        wait: &Wait,
    ) -> Result<(usize, Option<Change>)> {
        let (mut from, mut count, mut first) = (0, 0, None);
        while count < enough {
            wait.check()?;
            let page = self.writer.read(wait, |sql| items::page(sql, pass, from))?;
            let Some(next) = page.last().and_then(|(number, _)| number.checked_add(1)) else {
                break;
            };
            from = next;
            self.writer.keep_up(wait)?;
            for (_, mut item) in page {
                if let Err(change) =
                    self.judge_item_files(item.id, &mut item.seen, written, judging)
                {
                    count += 1;
                    first.get_or_insert(change);
                }
            }
        }
        Ok((count, first))
    }

    pub(super) fn judge_item_files(
        &self,
        item: i64,
        seen: &mut Option<std::result::Result<Seen, ()>>,
        written: &Written,
        judging: Judging,
    ) -> std::result::Result<(), Change> {
        let Some(seen) = seen else { return Ok(()) };
        let seen = seen.as_mut().map_err(|_| Change::Uses)?;
        if seen.judge_files(&self.files, written, judging)? {
            let seen = bytes_of(seen);
            self.writer.queue(move |sql| items::set_seen(sql, item, &seen));
        }
        Ok(())
    }

    /// The passes whose items may be reused, and what speaks against the newest of the others.
    fn earlier_passes(
        &self,
        id: NodeIndex,
        recipe: &Recipe,
        uses: Option<Hash>,
        wait: &Wait,
    ) -> Result<(Vec<results::PassRow>, Option<Change>)> {
        let owners = self.owners(id, self.node(id).progress().latest.pass);
        let (key, loose) = self.keys(id, recipe, Extent::Items);
        let mut passes = self.writer.read(wait, |sql| {
            let mut rows = results::passes(sql, owners, key)?;
            if let Some(loose) = loose {
                rows.extend(
                    results::passes(sql, owners, loose)?
                        .into_iter()
                        .filter(|row| row.basis.is_format1()),
                );
            }
            Ok(rows)
        })?;
        let (today, mut nearest) = (self.today(id, uses), None);
        passes.retain_mut(|pass| {
            let verdict = pass.basis.judge(&today, &self.files, self.node(id).judging);
            if verdict == Ok(true) {
                let (id, basis) = (pass.id, bytes_of(&pass.basis));
                self.writer.queue(move |sql| results::update_pass(sql, id, &basis));
            }
            verdict.map_err(|change| _ = nearest.get_or_insert(change)).is_ok()
        });
        Ok((passes, nearest))
    }

    /// Readies the places where a fan-out looks up its items.
    pub(super) fn sources(
        &self,
        id: NodeIndex,
        recipe: &Recipe,
        uses: Option<Hash>,
        wait: &Wait,
    ) -> Result<(Sources, Option<Change>)> {
        let node = self.node(id);
        if node.is_forced() {
            return Ok((Sources::default(), Some(Change::Asked)));
        }
        let (passes, nearest) = self.earlier_passes(id, recipe, uses, wait)?;
        let format1_cache =
            (node.takes_format1 && node.is_cached()).then(|| recipe.format1_key(Extent::Items));
        let mut sources = Sources { format1_cache, ..Sources::default() };
        for pass in passes {
            let mut indexing = Indexing::new(pass.id, pass.family, pass.stored);
            while !pass.is_indexed && self.writer.transact(wait, |sql| indexing.step(sql))? {
                wait.take_a_break()?;
            }
            let families = if pass.basis.is_format1() {
                &mut sources.format1_families
            } else {
                &mut sources.families
            };
            if !families.contains(&pass.family) {
                families.push(pass.family);
            }
            sources.has_places |= pass.basis.has_places;
            sources.passes.insert(pass.id, pass.basis);
        }
        Ok((sources, nearest))
    }
}
