//! What is valid, but probably not what the user meant. `check` and `run` both say it.

use std::collections::{BTreeSet, HashSet};
use std::fmt::Display;

use crate::config::pipeline::{At, PipelineFile};
use crate::graph::Plan;
use crate::model::edges::EdgeKind;
use crate::model::pool::PoolLimits;
use crate::model::text::{Name, OneLine, SUGGESTIONS, nearest, quoted_list};
use crate::op::{Link, registry};
use crate::workflow::Workflow;

/// Whole lines, safe on a terminal.
pub(super) fn notes(workflow: &Workflow, plan: &Plan) -> Vec<String> {
    let mut notes = unused_pools(workflow, plan);
    if let Some(file) = workflow.pipeline.as_deref() {
        notes.extend(overridden(workflow, file));
        notes.extend(idle_cleanups(plan, file));
    }
    let overrides = plan.whole.overrides(workflow.settings());
    let idle = overrides.keys().filter(|node| plan.graph.names.find(node).is_none());
    notes.extend(
        idle.map(|node| format!("`--set` changes `{node}`, which is not part of this run")),
    );
    notes.extend(idle_faults(workflow, plan));
    notes.into_iter().map(|note| format!("note: {}", OneLine(note))).collect()
}

/// A misspelt pool would silently limit nothing. One that another op of the program names is not that.
fn unused_pools(workflow: &Workflow, plan: &Plan) -> Vec<String> {
    let named = plan.whole.ids().flat_map(|node| &plan.whole.node(node).options().policy.pool);
    let named: BTreeSet<&str> = named.map(String::as_str).collect();
    let pools = workflow.settings().pools.keys();
    let mut unused = Vec::from_iter(pools.filter(|pool| !named.contains(pool.as_str())));
    if !unused.is_empty() {
        let ops = registry::ops().into_iter().map(|link| (link.describe)());
        let declared: BTreeSet<String> = ops.flat_map(|op| op.options.policy.pool).collect();
        unused.retain(|&pool| !declared.contains(pool));
    }
    let note = |(count, pool): (usize, &String)| {
        let close = (count < SUGGESTIONS).then(|| nearest(pool, named.iter().copied())).flatten();
        let hint = close.map(|other| format!("; did you mean `{other}`?")).unwrap_or_default();
        format!("no op uses the pool `{}`, so it limits nothing{hint}", Name(pool))
    };
    unused.into_iter().enumerate().map(note).collect()
}

/// The faults that cannot strike, because their node does not run.
fn idle_faults<'a>(workflow: &'a Workflow, plan: &'a Plan) -> impl Iterator<Item = String> + 'a {
    let runs =
        |id| plan.graph.names.find(id).is_some_and(|node| !plan.provided.contains_key(&node));
    let idle = workflow.faults.iter().flat_map(|faults| faults.nodes()).filter(move |id| !runs(id));
    idle.map(|id| format!("the fault plan names `{id}`, which does not run"))
}

/// That `cache` does nothing in a run without a journal.
pub(super) fn idle_caches(plan: &Plan) -> Option<String> {
    let graph = &plan.graph;
    let cached = graph.ops().filter(|&(node, _)| graph.node(node).options().policy.cache.is_on());
    let ids = Vec::from_iter(cached.map(|(node, _)| graph.name(node)));
    let fix = if cfg!(feature = "journal") {
        "add `--journal FILE`"
    } else {
        "see the feature `journal`"
    };
    let note =
        || format!("without a journal, `cache` does nothing for {}; {fix}", quoted_list(&ids));
    (!ids.is_empty()).then(|| format!("note: {}", OneLine(note())))
}

/// The settings of the file that the program's code wins over.
fn overridden(workflow: &Workflow, file: &PipelineFile) -> Vec<String> {
    fn note(key: impl Display, place: impl Display) -> String {
        format!("{place}: `{key}` has no effect, because the program sets it in code")
    }
    fn lost<T: PartialEq>(
        key: &str,
        given: Option<&At<T>>,
        effective: Option<T>,
    ) -> Option<String> {
        given
            .filter(|given| Some(&given.value) != effective.as_ref())
            .map(|given| note(key, &given.place))
    }
    let settings = workflow.settings();
    let plain = [
        lost("max_workers", file.max_workers.as_ref(), settings.max_workers),
        lost("deadline", file.deadline.as_ref(), settings.deadline),
        lost("grace", file.grace.as_ref(), settings.grace),
        lost("fail_fast", file.fail_fast.as_ref(), Some(settings.fail_fast)),
    ];
    let is_overridden = |(own, effective): (&PoolLimits, &PoolLimits)| {
        own.size.is_some_and(|size| Some(size) != effective.size)
            || own.rate.is_some_and(|rate| Some(rate) != effective.rate)
            || own.rates.iter().any(|rate| !effective.rates.contains(rate))
    };
    let pools = file.pools.iter().flat_map(|(name, given)| {
        let (own, effective) =
            (&given.value, settings.pools.get(name).cloned().unwrap_or_default());
        let parts = [
            ("size", own.size.is_some() && own.size != effective.size),
            ("rate", own.rate.is_some() && own.rate != effective.rate),
            ("rates", own.rates.iter().any(|rate| !effective.rates.contains(rate))),
            ("budget", own.budget.iter().any(|(unit, limit)| effective.budget.of(unit) != limit)),
            (
                "per_key",
                own.per_key.as_deref().zip(effective.per_key.as_deref()).is_some_and(is_overridden),
            ),
            (
                "give_up_after",
                own.give_up_after.is_some() && own.patience() != effective.patience(),
            ),
        ];
        let lost = parts.into_iter().filter(|&(_, is_lost)| is_lost);
        lost.map(move |(part, _)| note(format_args!("pools.{name}.{part}"), &given.place))
    });
    plain.into_iter().flatten().chain(pools).collect()
}

/// The cleanups of listed stages that the file could not take in, and does not say to leave out.
fn idle_cleanups(plan: &Plan, file: &PipelineFile) -> Vec<String> {
    let ops: HashSet<&Link> = plan.whole.ops().map(|(_, op)| op.link).collect();
    let is_here = |link: &Link| ops.contains(link) || plan.whole.names.find(link.name).is_some();
    let note = |link: &Link| {
        let op = (link.describe)();
        op.inputs.iter().find(|input| ops.contains(input.dep))?;
        let (absent, _) =
            op.edges().find(|&(dep, kind)| kind != EdgeKind::Order && !is_here(dep))?;
        let (own, absent) = (link.name, absent.name);
        Some(format!(
            "the cleanup `{own}` will not run, since it reads `{absent}`, which is not listed"
        ))
    };
    let mut cleanups = registry::cleanups();
    cleanups.retain(|link| !is_here(link) && !file.skipped_cleanups.contains(link));
    cleanups.into_iter().filter_map(note).collect()
}
