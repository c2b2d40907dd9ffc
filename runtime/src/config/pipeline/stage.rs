//! One stage of a file's `pipeline` list.

use super::options;
use super::reader::{At, Reader, lacks};
use crate::encoding::tree::{Pair, Place, Tree};
use crate::model::edges::EdgeKind;
use crate::model::policy::Policy;
use crate::model::text::{Name, nearest};
use crate::op::Options;

/// Those that are not options.
const KEYS: [&str; 7] = ["name", "op", "deps", "inputs", "params", "when", "unless"];

/// A stage as written. A key without a value counts as left out.
pub(crate) struct Stage {
    /// Empty if it has none, which has been reported.
    pub(crate) name: At<String>,
    pub(super) op: Option<At<String>>,
    /// `None` leaves the deps as declared.
    pub(crate) deps: Option<At<Vec<At<String>>>>,
    /// Parameters, and the stages that they read.
    pub(crate) inputs: Vec<(At<String>, At<String>)>,
    pub(crate) guards: Vec<(EdgeKind, At<String>)>,
    pub(super) params: Option<Tree>,
    /// The options that it sets, whose values are in `policy`.
    pub(crate) options: Vec<(&'static str, At<()>)>,
    policy: Policy,
    /// Its wiring could not be read in full, so what follows from that is not worth reporting.
    pub(super) is_incomplete: bool,
    /// How each parameter found its stage. Filled in when the graph is built.
    pub(crate) wires: Vec<Wire>,
}

/// Why a parameter reads the stage that it does. The first of these that applies counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wire {
    /// The stage's `inputs` say so.
    Named,
    /// It is the declared dep, and among the stage's deps.
    Declared,
    /// It is the one dep of the right type that nothing else reads or could read.
    SameType,
    /// It is the declared dep, and runs before the stage's deps.
    Ancestor,
}

impl Stage {
    /// A stage that says nothing but its name.
    pub(super) fn named(name: At<String>) -> Stage {
        Stage {
            name,
            op: None,
            deps: None,
            inputs: Vec::new(),
            guards: Vec::new(),
            params: None,
            options: Vec::new(),
            policy: Policy::DEFAULT,
            is_incomplete: false,
            wires: Vec::new(),
        }
    }

    /// Whether the file has it. Otherwise it is a cleanup that was taken in.
    pub(crate) fn is_listed(&self) -> bool {
        self.name.place != Place::Code
    }

    pub(super) fn read(tree: &Tree, reader: &mut Reader) -> Option<Stage> {
        if reader.has_given_up() {
            return None;
        }
        let Some(pairs) = tree.entries() else {
            let (found, name) = (tree.describe(), tree.unexpanded().or(tree.text()));
            let name = name.filter(|name| (1..60).contains(&name.len())).unwrap_or("my_op");
            let message = format_args!("expected a stage like `- name: {name}`, found {found}");
            reader.problem(tree.place(), message);
            return None;
        };
        if lacks(pairs, "name") {
            reader.problem(tree.place(), "this stage has no `name`; give it the name of an op");
        }
        let name = pairs.iter().find(|pair| pair.name() == "name");
        let name = name.and_then(|pair| reader.name(pair));
        let mut stage = Stage::named(name.unwrap_or(At::new(String::new(), tree.place().clone())));
        for pair in pairs {
            if reader.has_given_up() {
                return None;
            }
            let problems_before = reader.problems.len();
            stage.read_pair(pair, reader);
            let may_be_wiring =
                ["op", "deps", "inputs"].iter().any(|key| !lacks(std::slice::from_ref(pair), key));
            stage.is_incomplete |= reader.problems.len() > problems_before && may_be_wiring;
        }
        Some(stage)
    }

    fn read_pair(&mut self, pair: &Pair, reader: &mut Reader) {
        let place = pair.key.place();
        let all = || KEYS.iter().chain(options::KEYS).copied();
        let Some(key) = all().find(|&key| key == pair.name()) else {
            let keys = Vec::from_iter(all());
            match pair.name() {
                key @ ("each" | "gather" | "flatten" | "cost" | "key" | "uses" | "retry_if") => reader.problem(
                    place,
                    format_args!("`{key}` is part of an op's code; set it in `#[op(..)]`"),
                ),
                key @ ("after" | "depends_on" | "dependencies" | "needs") => {
                    reader
                        .problem(place, format_args!("unknown key `{key}`; did you mean `deps`?"));
                }
                key if nearest(key, all()).is_none() => reader.problem(
                    place,
                    format_args!(
                        "unknown key `{}`; a param of the op goes under `params:`, and a stage's own \
                         keys are `{}`",
                        Name(key),
                        keys.join("`, `"),
                    ),
                ),
                _ => reader.unknown_key(pair, &keys),
            }
            return;
        };
        match key {
            _ if pair.value.is_null() => {}
            "name" => {}
            "op" => self.op = reader.name(pair),
            "deps" => {
                self.deps = reader.names(pair).map(|names| At::new(names, place.clone()));
            }
            "params" => self.params = Some(pair.value.clone()),
            "when" => self.guards.extend(reader.name(pair).map(|name| (EdgeKind::When, name))),
            "unless" => self.guards.extend(reader.name(pair).map(|name| (EdgeKind::Unless, name))),
            "inputs" => {
                for input in reader.map(pair, "{parameter: stage}") {
                    self.inputs.extend(reader.key(input).zip(reader.name(input)));
                }
            }
            _ => self.options.extend(
                options::read(&mut self.policy, pair, reader)
                    .map(|value| (key, At { place: place.clone(), ..At::of(value, &pair.value) })),
            ),
        }
    }

    /// The name of its op, as written.
    pub(super) fn op_name(&self) -> &At<String> {
        self.op.as_ref().unwrap_or(&self.name)
    }

    /// The op's options with this stage's on top.
    pub(super) fn options_over(&self, declared: &Options) -> Options {
        let mut options = declared.clone();
        options.place = self.is_listed().then(|| self.name.place.to_string());
        options.params = self.params.clone();
        for (key, _) in &self.options {
            options::copy(key, &self.policy, &mut options.policy);
        }
        options
    }
}
