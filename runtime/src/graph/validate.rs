//! Finds what is wrong with a graph and its settings.

use super::{Graph, NodeDef, Settings};
use crate::model::edges::EdgeKind;
use crate::model::name::NodeIndex;
use crate::model::options::Applies;
use crate::model::policy::Tolerance;
use crate::model::problem::{Problem, ProblemKind};
use crate::model::text::Name;
use crate::model::value::Type;
use crate::op::OpDef;

/// The most nodes in one graph. Each takes some hundred bytes while it runs.
const MAX_NODES: usize = 100_000_000;

impl Graph {
    /// A problem of one node. `complaint` continues a sentence that begins with its name.
    pub(crate) fn problem(&self, node: NodeIndex, kind: ProblemKind, complaint: &str) -> Problem {
        Problem::new(kind, format!("`{}` {complaint}", Name(self.name(node))))
            .at(self.node(node).place())
    }

    /// What is wrong whatever the settings are: names, cycles and types.
    pub(crate) fn structural_problems(&self) -> Vec<Problem> {
        if self.len() > MAX_NODES || self.deps.is_full() || self.names.is_full() {
            let message = format!(
                "the graph has over {MAX_NODES} nodes, 2³² deps or 4 GiB of names; use a fan-out for lists"
            );
            return vec![Problem::new(ProblemKind::Setting, message)];
        }
        let mut problems = self.problems.clone();
        self.check_names(&mut problems);
        if !self.in_order {
            self.check_cycles(&mut problems);
        }
        for (node, op) in self.ops() {
            self.check_types(node, op, &mut problems);
        }
        problems
    }

    fn check_names(&self, problems: &mut Vec<Problem>) {
        let nameless = self.names.find("").into_iter();
        let repeats = self.names.repeats().iter();
        let (empty, named): (Vec<_>, Vec<_>) =
            repeats.partition(|(first, _)| self.name(*first).is_empty());
        for node in nameless.chain(empty.into_iter().map(|&(_, node)| node)) {
            let problem =
                Problem::new(ProblemKind::Setting, "a node has an empty name; give it one");
            problems.push(problem.at(self.node(node).place()));
        }
        for &(first, second) in named {
            let name = Name(self.name(first));
            let (first, second) = (self.node(first).place(), self.node(second).place());
            let message = format!(
                "two nodes are named `{name}`, at {first} and at {second}; give one another `name`"
            );
            problems.push(Problem::new(ProblemKind::DuplicateName, message).at(second));
        }
    }

    /// Reports cycles that share no node, each beginning at its first node.
    fn check_cycles(&self, problems: &mut Vec<Problem>) {
        // What cannot be sorted lies on a cycle or depends on one, so it has a dep of the same sort,
        // and a walk along those must come back to itself or join an earlier walk.
        let mut tangled = vec![true; self.len()];
        for node in self.deps.reversed().sorted() {
            tangled[node.index()] = false;
        }
        let mut walked = vec![false; self.len()];
        for start in self.ids().filter(|node| tangled[node.index()]) {
            let mut path = Vec::new();
            let mut next = Some(start);
            while let Some(node) =
                next.filter(|node| !std::mem::replace(&mut walked[node.index()], true))
            {
                path.push(node);
                next = self
                    .deps
                    .of(node)
                    .iter()
                    .map(|edge| edge.node)
                    .find(|dep| tangled[dep.index()]);
            }
            let Some(start) = path.iter().position(|&node| Some(node) == next) else { continue };
            let cycle = &mut path[start..];
            let first = (0..cycle.len()).min_by_key(|&at| cycle[at]).unwrap_or(0);
            cycle.rotate_left(first);
            let names: Vec<&str> =
                cycle.iter().chain(&cycle[..1]).map(|&node| self.name(node)).collect();
            let problem = Problem::new(
                ProblemKind::Cycle,
                format!("dependency cycle: {}", names.join(" -> ")),
            );
            problems.push(problem.at(self.node(cycle[0]).place()));
        }
    }

    /// The compiler has checked the declared wiring; a pipeline file may have changed it.
    fn check_types(&self, node: NodeIndex, op: &OpDef, problems: &mut Vec<Problem>) {
        let mut inputs = op.inputs.iter();
        for edge in self.deps.of(node) {
            let dep = self.node(edge.node).op();
            let wanted = match edge.kind {
                EdgeKind::Order => continue,
                EdgeKind::When | EdgeKind::Unless => Some((None, Type::of::<bool>())),
                _ => {
                    let rewired =
                        inputs.next().filter(|input| dep.is_some_and(|dep| dep.link != input.dep));
                    rewired.map(|input| (Some(input.name), input.ty()))
                }
            };
            let given = dep.map(|dep| dep.output.ty);
            let Some(((parameter, wanted), given)) = wanted.zip(given).filter(|((_, a), b)| a != b)
            else {
                continue;
            };
            let what =
                parameter.map_or("its guard".to_owned(), |name| format!("its parameter `{name}`"));
            let (wanted, given) = match (wanted.to_string(), given.to_string()) {
                (a, b) if a == b => (wanted.name.to_owned(), given.name.to_owned()),
                short => short,
            };
            let dep = self.name(edge.node);
            let complaint = format!("needs `{wanted}` for {what}, but `{dep}` gives `{given}`");
            problems.push(self.problem(node, ProblemKind::Wiring, &complaint));
        }
    }

    /// What is wrong with the options of a node that is going to run.
    pub(super) fn check_options(
        &self,
        node: NodeIndex,
        settings: &Settings,
        problems: &mut Vec<Problem>,
    ) {
        let def = self.node(node);
        let policy = &def.options().policy;
        self.check_pool_names(node, settings, problems);
        let mut complain =
            |complaint: &str| problems.push(self.problem(node, ProblemKind::Setting, complaint));
        if policy.timeout.is_some_and(|limit| limit.is_zero()) {
            complain("has a `timeout` of zero; give it time, or leave the option out");
        }
        if !(0.0..=1.0).contains(&policy.jitter) {
            complain(&format!("has a `jitter` of {}; it is a share, from 0 to 1", policy.jitter));
        }
        let counts = [
            ("concurrency", policy.concurrency),
            ("window", policy.window),
            ("batch", policy.batch),
        ];
        for (option, _) in counts.into_iter().filter(|&(_, count)| count == Some(0)) {
            complain(&format!("has a `{option}` of zero, so no item could start; use at least 1"));
        }
        if let Some(Tolerance::Percent(percent)) = policy.max_failed_items
            && !(0.0..=100.0).contains(&percent)
        {
            complain(&format!("lets {percent}% of its items fail; use 0 to 100"));
        }
        for (option, applies) in policy.set() {
            if let Some(why) = why_not(def, applies) {
                complain(&format!("has `{option}`, but {why}"));
            }
        }
        if policy.batch.is_none() && why_not(def, Applies::ToBatches).is_none() {
            complain("takes its elements in batches, so it needs a `batch`; use 1 for single ones");
        }
        if policy.max_failed_items.is_some()
            && def.gather().is_some()
            && def.op().is_some_and(|op| !op.link.gives_items())
        {
            complain(
                "cannot have `max_failed_items`, because its output is a `Vec`, which has no place for \
                 a failure; give the op that option in code, which makes the output an `Items`",
            );
        }
    }
}

/// What keeps an option from meaning anything on this node.
fn why_not(def: NodeDef<'_>, applies: Applies) -> Option<&'static str> {
    let (holds, why) = match applies {
        Applies::Always => return None,
        Applies::ToFanOuts => {
            (def.fan().is_some(), "does not fan out; it applies only with `each`")
        }
        Applies::ToItems => {
            (def.gather().is_some(), "does not fan out; it applies only with `each` or `stream`")
        }
        Applies::ToSources => (def.is_source(), "is no source; it applies only with `stream`"),
        Applies::ToLists if def.fan().is_some() => {
            (false, "fans out; a fan-out over a stream is a stream already")
        }
        Applies::ToLists => {
            (def.gather().is_some(), "does not return a `Vec`, so it has no items to give")
        }
        Applies::ToBatches => (
            def.fan().is_some_and(|fan| fan.unbatch.is_some()),
            "its code takes no batches; that is written with `batch` in `#[op(..)]`",
        ),
        Applies::ToReaders => (def.has_reader(), "has no `Reader` parameter"),
    };
    (!holds).then_some(why)
}

impl Settings {
    pub(super) fn check_limits(&self, problems: &mut Vec<Problem>) {
        if self.max_workers == Some(0) {
            let message = "`max_workers` is zero, so nothing could run; use at least 1";
            problems.push(Problem::new(ProblemKind::Setting, message));
        }
        if self.limit == Some(0) {
            let message = "`limit` is zero, so no item would run; use at least 1";
            problems.push(Problem::new(ProblemKind::Setting, message));
        }
        self.check_pools(problems);
    }
}
