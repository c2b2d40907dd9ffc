//! The `check` command: validates, and prints each setting in effect with where it came from.

use std::collections::HashMap;
use std::fmt::{self, Display};

use console::style;

use super::args::WorkflowArgs;
use super::check_options::{self, Row, Shown};
use super::notes::notes;
use super::output::{self, Status};
use crate::config::pipeline::{At, PipelineFile, Stage, Wire};
use crate::encoding::tree::{Place, Tree};
use crate::graph::Plan;
use crate::model::edges::EdgeKind;
use crate::model::name::NodeIndex;
use crate::model::pool::PoolLimits;
use crate::model::text::{Name, OneLine, counted, quoted_list};
use crate::op::OpDef;
use crate::workflow::Workflow;

const DEFAULT: &str = "default";
const CODE: &str = "code";
const ATTRIBUTE: &str = "#[op]";

#[derive(Debug, clap::Args)]
pub(super) struct CheckArgs {
    #[command(flatten)]
    workflow: WorkflowArgs,
}

pub(super) fn check(workflow: Workflow, args: &CheckArgs) -> Status {
    let described = args.workflow.apply(workflow).and_then(|workflow| {
        let plan = workflow.plan()?;
        Ok(Listing { workflow: &workflow, plan, file: workflow.pipeline.as_deref() }.text())
    });
    described.map_or_else(|error| output::fail(&error), output::print)
}

/// A heading, and under it settings with their values and origins.
struct Section {
    heading: String,
    rows: Vec<[String; 3]>,
}

impl Section {
    fn new(name: &str, remark: impl Display) -> Section {
        let heading = format!("{}{}", style(Name(name)).bold(), OneLine(remark));
        Section { heading, rows: Vec::new() }
    }

    fn row(&mut self, key: impl Display, value: impl Display, origin: impl Display) {
        self.rows.push([&key as &dyn Display, &value, &origin].map(|x| OneLine(x).to_string()));
    }
}

impl Display for Section {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // One long value must not push every origin off the screen.
        let width = |column: usize, least: usize| {
            let widths = self.rows.iter().map(|row| row[column].chars().count());
            widths.filter(|width| (least..=48).contains(width)).max().unwrap_or(least)
        };
        let (keys, values) = (width(0, 20), width(1, 16));
        writeln!(f, "{}", self.heading)?;
        self.rows.iter().try_for_each(|[key, value, origin]| {
            writeln!(f, "  {key:keys$}  {value:values$}  {}", style(origin).dim())
        })
    }
}

struct Listing<'a> {
    workflow: &'a Workflow,
    plan: &'a Plan,
    file: Option<&'a PipelineFile>,
}

impl Listing<'_> {
    fn text(&self) -> String {
        let graph = &self.plan.graph;
        let overrides = self.plan.whole.overrides(self.workflow.settings());
        let mut sections = vec![self.settings()];
        sections.extend(graph.ids().map(|node| {
            self.node(node, overrides.get(graph.name(node)).map_or(&[], Vec::as_slice))
        }));
        let mut text: String = sections.iter().map(|section| format!("{section}\n")).collect();
        text.extend(notes(self.workflow, self.plan).into_iter().map(|note| note + "\n"));
        text.push_str(&super::check_lists::notes(self.plan));
        #[cfg(feature = "journal")]
        text.push_str(&super::check_journal::notes(self.workflow, self.plan));
        text + &format!("ok: {}", counted(graph.len(), "node"))
    }

    fn settings(&self) -> Section {
        let (settings, file) = (self.workflow.settings(), self.file);
        let mut section = Section::new("workflow", "");
        let workers = settings.max_workers.map_or("no limit".to_owned(), |limit| limit.to_string());
        let given = file.and_then(|file| file.max_workers.as_ref());
        section.row("max_workers", shown(workers, given), origin(settings.max_workers, given));
        for (name, limits) in &settings.pools {
            let given = file.and_then(|file| file.pools.get(name));
            let origin = |is_the_files: bool| match given {
                Some(given) if is_the_files => given.place.to_string(),
                _ => CODE.to_owned(),
            };
            let from_file = given.map(|given| pool_rows(&given.value)).unwrap_or_default();
            for row in pool_rows(limits) {
                let (origin, (key, value)) = (origin(from_file.contains(&row)), row);
                section.row(format_args!("pools.{name}{key}"), shown(value, given), origin);
            }
        }
        let given = file.and_then(|file| file.deadline.as_ref());
        let deadline = settings.deadline.shown();
        section.row("deadline", shown(deadline, given), origin(settings.deadline, given));
        let given = file.and_then(|file| file.grace.as_ref());
        section.row("grace", shown(settings.grace().shown(), given), origin(settings.grace, given));
        let given = file.and_then(|file| file.fail_fast.as_ref());
        let fail_fast = (settings.fail_fast || given.is_some()).then_some(settings.fail_fast);
        section.row("fail_fast", shown(settings.fail_fast, given), origin(fail_fast, given));
        if let Some(client) = file.and_then(|file| file.client.as_ref()) {
            leaves(&mut section, "client", client, Some(client), DEFAULT);
        }
        section
    }

    fn node(&self, node: NodeIndex, overrides: &[Tree]) -> Section {
        let (graph, name) = (&self.plan.graph, self.plan.graph.name(node));
        let def = graph.node(node);
        let position = self.plan.whole.names.find(name);
        let stage = self.file.zip(position).map(|(file, node)| &file.stages[node.index()]);
        let stage = stage.filter(|stage| stage.is_listed());
        let mut section = match def.op().map(|op| op.link.name).filter(|op| *op != name) {
            Some(op) => Section::new(name, format_args!(" (op {op}), at {}", def.place())),
            None => Section::new(name, format_args!(", at {}", def.place())),
        };
        if self.plan.provided.contains_key(&node) {
            section.row("output", "provided", CODE);
            return section;
        }
        self.edges(&mut section, node, stage);
        self.options(&mut section, node, stage);
        if let Some(op) = def.op() {
            self.params(&mut section, node, op, overrides);
        }
        section
    }

    fn edges(&self, section: &mut Section, node: NodeIndex, stage: Option<&Stage>) {
        let graph = &self.plan.graph;
        let op = graph.node(node).op();
        let declared = if op.is_some() { ATTRIBUTE } else { CODE }.to_owned();
        let listed = stage.and_then(|stage| Some(stage.deps.as_ref()?.place.to_string()));
        let listed = listed.unwrap_or_else(|| declared.clone());
        let mut slots = 0..;
        for edge in graph.deps.of(node) {
            let dep = graph.name(edge.node);
            if !edge.kind.reads() {
                let guard =
                    stage.and_then(|stage| stage.guards.iter().find(|own| own.0 == edge.kind));
                let guard = guard.map_or(declared.clone(), |(_, name)| name.place.to_string());
                match edge.kind {
                    EdgeKind::When => section.row("when", dep, guard),
                    EdgeKind::Unless => section.row("unless", dep, guard),
                    _ => section.row("after", dep, &listed),
                }
                continue;
            }
            let slot = slots.next().unwrap_or(0);
            let parameter = op.map_or(slot.to_string(), |op| op.inputs[slot].name.to_owned());
            let origin = match stage.map(|stage| &stage.wires[slot]) {
                Some(Wire::Named) => {
                    let mut inputs = stage.iter().flat_map(|stage| &stage.inputs);
                    let given =
                        inputs.find(|(key, _)| key.value.trim_start_matches('_') == parameter);
                    given.map(|(key, _)| key.place.to_string()).unwrap_or_default()
                }
                Some(Wire::SameType) => "inferred: the one dep of its type".to_owned(),
                Some(Wire::Ancestor) => "inferred: its declared dep is an ancestor".to_owned(),
                Some(Wire::Declared) if op.is_some_and(|op| op.inputs[slot].dep.name != dep) => {
                    "inferred: the one stage of its declared dep".to_owned()
                }
                Some(Wire::Declared) | None => listed.clone(),
            };
            let each = match edge.kind {
                EdgeKind::Each => " (each)",
                EdgeKind::Gather => " (gather)",
                EdgeKind::Reader => " (Reader)",
                _ => "",
            };
            section.row(format_args!("inputs.{parameter}"), format_args!("{dep}{each}"), origin);
        }
    }

    /// The options that are set, and the defaults that matter because of those.
    fn options(&self, section: &mut Section, node: NodeIndex, stage: Option<&Stage>) {
        let def = self.plan.graph.node(node);
        for Row { key, value, is_set, matters } in check_options::rows(self.plan, node) {
            match stage.and_then(|stage| stage.options.iter().find(|(given, _)| *given == key)) {
                Some((_, given)) => section.row(key, shown(value, Some(given)), &given.place),
                None if is_set => section.row(key, value, def.op().map_or(CODE, |_| ATTRIBUTE)),
                None if matters => section.row(key, value, DEFAULT),
                None => {}
            }
        }
    }

    fn params(&self, section: &mut Section, node: NodeIndex, op: &OpDef, overrides: &[Tree]) {
        let Some((ty, value)) = op.params.zip(self.plan.params.get(&node)) else { return };
        let is_from_code = self.workflow.settings().params.iter().any(|(link, _)| *link == op.link);
        let from_file = self.plan.graph.node(node).options().params.as_ref();
        let mut given =
            from_file.filter(|_| !is_from_code).cloned().unwrap_or_else(Tree::empty_map);
        overrides.iter().cloned().for_each(|over| given.merge(over));
        let rest = match from_file.filter(|_| is_from_code) {
            Some(replaced) => format!("{CODE}, in place of {}", replaced.place()),
            None => if is_from_code { CODE } else { DEFAULT }.to_owned(),
        };
        match ty.write.and_then(|write| (write.tree)(value).ok()) {
            Some(all) => leaves(section, "params", &all, Some(&given), &rest),
            // Without `Serialize`, only what was written can be shown.
            None if given.entries().is_some_and(<[_]>::is_empty) => {
                section.row("params", format_args!("({})", ty.value.ty), rest);
            }
            None => leaves(section, "params", &given, Some(&given), &rest),
        }
    }
}

/// Each limit of a pool, by what follows the pool's name in its key.
fn pool_rows(limits: &PoolLimits) -> Vec<(String, String)> {
    let mut rows = Vec::from_iter(limits.size.map(|size| (String::new(), size.to_string())));
    let rates = limits.rate.iter().chain(&limits.longer_rates);
    rows.extend(
        rates.map(|rate| (".rate".to_owned(), format!("{} per {}", rate.starts, rate.per.shown()))),
    );
    let flags = [(".adaptive", limits.adaptive), (".paced", limits.paced)].into_iter();
    rows.extend(flags.filter(|&(_, is_on)| is_on).map(|(key, _)| (key.to_owned(), true.shown())));
    let rates = limits.rates.iter();
    rows.extend(rates.map(|rate| {
        (format!(".rates.{}", rate.unit), format!("{} per {}", rate.limit, rate.per.shown()))
    }));
    rows.extend(
        limits.budget.iter().map(|(unit, limit)| (format!(".budget.{unit}"), limit.shown())),
    );
    let of_keys = limits.per_key.iter().flat_map(|limits| pool_rows(limits));
    rows.extend(of_keys.map(|(key, value)| (format!(".per_key{key}"), value)));
    rows.extend(limits.give_up_after.map(|wait| (".give_up_after".to_owned(), wait.shown())));
    rows
}

/// A row for each value in `all`. Its origin is its place in `given`, else `rest`. What `given` has
/// from environment variables is shown unexpanded.
fn leaves(section: &mut Section, path: &str, all: &Tree, given: Option<&Tree>, rest: &str) {
    let variables = Vec::from_iter(given.into_iter().flat_map(Tree::variables));
    let written = given.and_then(Tree::entries);
    let pairs = all.entries().filter(|pairs| !pairs.is_empty());
    let Some(pairs) = pairs.filter(|_| written.is_some() || variables.is_empty()) else {
        let value = match given.and_then(Tree::unexpanded) {
            Some(text) => text.to_owned(),
            None if variables.is_empty() => all.to_string(),
            None => format!("(holds {})", quoted_list(variables)),
        };
        match given.map(Tree::place) {
            None | Some(Place::Code) => section.row(path, value, rest),
            // The flag's value is in the row already.
            Some(Place::Flag(_)) => section.row(path, value, "--set"),
            Some(place) => section.row(path, value, place),
        }
        return;
    };
    let mut unmatched: HashMap<&str, &Tree> =
        written.into_iter().flatten().map(|pair| (pair.name(), &pair.value)).collect();
    let matches = Vec::from_iter(pairs.iter().map(|pair| unmatched.remove(pair.name())));
    // Under an alias, a variable may have gone into any of the keys that were not written.
    let aliased = Vec::from_iter(unmatched.values().flat_map(|value| value.variables()));
    for (pair, matched) in pairs.iter().zip(matches) {
        let given = if written.is_some() { matched } else { given };
        if given.is_some() || aliased.is_empty() {
            leaves(section, &format!("{path}.{}", Name(pair.name())), &pair.value, given, rest);
        }
    }
    for pair in written.into_iter().flatten().filter(|pair| unmatched.contains_key(pair.name())) {
        if let Some(text) = pair.value.variables().next() {
            section.row(format_args!("{path}.{}", Name(pair.name())), text, pair.value.place());
        }
    }
}

/// A setting's value, unless the file has it from environment variables.
fn shown<T>(value: impl Display, in_file: Option<&At<T>>) -> String {
    in_file.and_then(|given| given.unexpanded.clone()).unwrap_or_else(|| value.to_string())
}

/// Where a workflow's setting came from, given what the file says about it.
fn origin<T: PartialEq>(effective: Option<T>, in_file: Option<&At<T>>) -> String {
    match (effective, in_file) {
        (None, _) => DEFAULT.to_owned(),
        (Some(effective), Some(given)) if given.value == effective => given.place.to_string(),
        (Some(_), Some(given)) => format!("{CODE}, in place of {}", given.place),
        (Some(_), None) => CODE.to_owned(),
    }
}
