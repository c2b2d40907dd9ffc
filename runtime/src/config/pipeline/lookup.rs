//! The stages of a file with their ops, and which of them a name or a declared dep means.

use std::collections::HashMap;
use std::sync::Arc;

use super::catalog::Catalog;
use super::reader::{At, Reader};
use super::stage::Stage;
use crate::model::problem::ProblemKind;
use crate::op::{Link, OpDef};

/// A stage whose op is known. Its position among those is its node's id.
pub(super) struct Resolved {
    pub(super) stage: Stage,
    pub(super) op: Arc<OpDef>,
}

#[derive(Default)]
pub(super) struct Lookup {
    pub(super) nodes: Vec<Resolved>,
    /// A stage has no name, and may be any dep that seems to be missing.
    pub(super) has_nameless: bool,
    /// `None` for a stage whose op is unknown.
    by_name: HashMap<String, Option<usize>>,
    /// In the order of the file.
    names: Vec<String>,
    by_op: HashMap<&'static Link, Vec<usize>>,
}

impl Lookup {
    pub(super) fn new(stages: Vec<Stage>, catalog: &mut Catalog, reader: &mut Reader) -> Lookup {
        let mut lookup = Lookup::default();
        let mut places = HashMap::with_capacity(stages.len());
        for stage in stages {
            let At { value: name, place, .. } = &stage.name;
            if name.is_empty() {
                lookup.has_nameless = true;
            } else if let Some(first) = places.get(name) {
                let op = &stage.op_name().value;
                let message = format_args!(
                    "duplicate stage `{name}`, first listed at {first}; to use an op twice, \
                     give this stage another `name` and `op: {op}`"
                );
                reader.report(ProblemKind::DuplicateName, place, message);
            } else {
                places.insert(name.clone(), place.clone());
                let op = catalog.find(stage.op_name(), reader);
                lookup.add(stage, op);
            }
        }
        lookup
    }

    pub(super) fn add(&mut self, stage: Stage, op: Option<Arc<OpDef>>) {
        self.names.push(stage.name.value.clone());
        self.by_name.insert(stage.name.value.clone(), op.is_some().then_some(self.nodes.len()));
        if let Some(op) = op {
            self.by_op.entry(op.link).or_default().push(self.nodes.len());
            self.nodes.push(Resolved { stage, op });
        }
    }

    pub(super) fn name(&self, node: usize) -> &str {
        &self.nodes[node].stage.name.value
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.names.iter().map(String::as_str)
    }

    /// `Some(None)` for a stage whose op is unknown.
    pub(super) fn named(&self, name: &str) -> Option<Option<usize>> {
        self.by_name.get(name).copied()
    }

    pub(super) fn of_op(&self, link: &'static Link) -> &[usize] {
        self.by_op.get(link).map_or(&[], Vec::as_slice)
    }

    /// The node that stands for a declared dep: the stage of its name, else its op's only stage.
    pub(super) fn declared(&self, link: &'static Link) -> Option<usize> {
        // A stage may put another op in the dep's place. A namesake from another module does not.
        let stands_in = |&node: &usize| {
            let other = self.nodes[node].op.link;
            other == link || other.name != link.name
        };
        let named = self.named(link.name).flatten().filter(stands_in);
        named.or(match self.of_op(link) {
            [only] => Some(*only),
            _ => None,
        })
    }

    /// Every node that runs an op or stands for it.
    pub(super) fn all(&self, link: &'static Link) -> Vec<usize> {
        let stand_in = self.declared(link).filter(|&node| self.nodes[node].op.link != link);
        self.of_op(link).iter().copied().chain(stand_in).collect()
    }
}
