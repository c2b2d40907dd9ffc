//! Takes in the cleanups that a file does not list, as choosing targets does.

use std::collections::HashSet;
use std::sync::Arc;

use super::lookup::Lookup;
use super::reader::{At, Reader};
use super::stage::Stage;
use crate::encoding::tree::Place;
use crate::graph::Graph;
use crate::model::edges::EdgeKind;
use crate::model::name::NodeIndex;
use crate::model::problem::ProblemKind;
use crate::model::text::quoted_list;
use crate::op::{Link, OpDef, registry};

/// The top-level key that names the cleanups to leave out.
pub(super) const KEY: &str = "skip_cleanups";

/// The cleanups that `names` mean, each as `name` or `module::name`.
pub(super) fn skipped(names: &[At<String>], reader: &mut Reader) -> Vec<&'static Link> {
    let (ops, mut skipped) = (registry::ops(), Vec::new());
    let cleanups = || ops.iter().copied().filter(|link| link.always);
    for name in names {
        let written = &name.value;
        let is_meant = |link: &&Link| {
            link.name == written || format!("::{link:?}").ends_with(&format!("::{written}"))
        };
        let meant = Vec::from_iter(cleanups().filter(is_meant));
        if meant.is_empty() && ops.iter().any(is_meant) {
            let message = format_args!(
                "`{written}` is no cleanup, so it runs only if it is listed; remove it from `{KEY}`"
            );
            reader.report(ProblemKind::UnknownName, &name.place, message);
        } else if meant.is_empty() {
            let message = format_args!("unknown cleanup `{written}`");
            reader.unknown_name(name, cleanups().map(|link| link.name), message);
        }
        skipped
            .extend(meant.into_iter().filter(|link| !skipped.contains(link)).collect::<Vec<_>>());
    }
    skipped
}

/// Adds a stage for each cleanup that has a dep here, and reads only stages that are here.
pub(super) fn take_in(lookup: &mut Lookup, skipped: &[&'static Link], reader: &mut Reader) {
    let mut unlisted = registry::cleanups();
    unlisted.retain(|link| !skipped.contains(link) && lookup.all(link).is_empty());
    let first = lookup.nodes.len();
    // One cleanup may follow another, so all are chosen before any gets its deps.
    while let Some((position, op)) = (unlisted.iter().enumerate())
        .filter(|(_, link)| link.deps.iter().any(|dep| !lookup.all(dep).is_empty()))
        .map(|(position, link)| (position, (link.describe)()))
        .find(|(_, op)| can_read(op, lookup))
    {
        let link = unlisted.remove(position);
        let id = match lookup.named(link.name) {
            None => link.name.to_owned(),
            Some(_) => format!("{link:?}"),
        };
        lookup.add(Stage::named(At::new(id, Place::Code)), Some(Arc::new(op)));
    }
    for node in first..lookup.nodes.len() {
        let op = Arc::clone(&lookup.nodes[node].op);
        let (mut deps, mut is_incomplete) = (Vec::new(), false);
        for (dep, kind) in op.edges() {
            match (kind, lookup.declared(dep)) {
                (EdgeKind::Order, _) => deps.extend(lookup.all(dep)),
                (_, Some(stage)) => deps.push(stage),
                (_, None) => {
                    let (own, all) = (op.link.name, lookup.all(dep));
                    let message = format_args!(
                        "the cleanup `{own}` reads `{}`, which runs as {}; list a stage with \
                         `op: {own}` for each, or write `{KEY}: [{own}]`",
                        dep.name,
                        quoted_list(all.iter().map(|&node| lookup.name(node))),
                    );
                    let place = &lookup.nodes[all[0]].stage.name.place;
                    reader.report(ProblemKind::Wiring, place, message);
                    is_incomplete = true;
                }
            }
        }
        let names = deps.into_iter().map(|dep| At::new(lookup.name(dep).to_owned(), Place::Code));
        let deps = At::new(names.collect(), Place::Code);
        let stage = &mut lookup.nodes[node].stage;
        (stage.deps, stage.is_incomplete) = (Some(deps), is_incomplete);
    }
}

/// Whether all that `op` reads or is guarded by is here, with the declared type.
fn can_read(op: &OpDef, lookup: &Lookup) -> bool {
    op.edges().filter(|&(_, kind)| kind != EdgeKind::Order).all(|(dep, _)| {
        let ty = (dep.describe)().output.ty;
        lookup.all(dep).into_iter().any(|node| lookup.nodes[node].op.output.ty == ty)
    })
}

/// Refuses a lease that no stage releases, as when its op runs twice and its cleanup once.
pub(super) fn check_leases(
    lookup: &Lookup,
    graph: &Graph,
    skipped: &[&'static Link],
    reader: &mut Reader,
) {
    let read_by_cleanups: HashSet<usize> = (graph.ids())
        .filter(|&node| graph.node(node).options().policy.always)
        .flat_map(|node| graph.deps.of(node).iter().filter(|edge| edge.kind.reads()))
        .map(|edge| edge.node.index())
        .collect();
    for link in registry::cleanups().into_iter().filter(|link| !skipped.contains(link)) {
        let Some(&stage) = lookup.of_op(link).first() else { continue };
        if !graph.node(NodeIndex::at(stage)).options().policy.always {
            continue;
        }
        let inputs = lookup.nodes[stage].op.inputs.iter();
        let leases = inputs.filter(|input| matches!(input.kind, EdgeKind::Value | EdgeKind::Each));
        for input in leases {
            let held = lookup.of_op(input.dep).iter().filter(|&it| !read_by_cleanups.contains(it));
            for &node in held {
                let (taker, own, parameter) = (lookup.name(node), link.name, input.name);
                let message = format_args!(
                    "nothing releases what `{taker}` takes; add a stage with `op: {own}` and \
                     `inputs: {{{parameter}: {taker}}}`, or write `{KEY}: [{own}]`"
                );
                reader.report(ProblemKind::Wiring, &lookup.nodes[node].stage.name.place, message);
            }
        }
    }
}
