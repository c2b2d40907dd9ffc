//! Finding what a node or an item is going to see of the world: its `uses`, and its paths.

use std::sync::Arc;

use super::basis::Sight;
use super::recipe::{Role, Stamp, hash_of};
use super::session::Session;
use crate::encoding::codec::Content;
use crate::model::edges::Edge;
use crate::model::failure::Failure;
use crate::model::name::NodeIndex;
use crate::op::uses::Uses;
use crate::op::{Call, Extras, Input};
use crate::store::files::Folders;

impl Session {
    /// The edges that a node's inputs stand for.
    pub(super) fn read_edges(&self, id: NodeIndex) -> impl Iterator<Item = &Edge> {
        self.edges(id).iter().filter(|edge| edge.kind.reads())
    }

    /// What the node sees or, for a fan-out, what all its items share.
    pub(super) fn sight(&self, id: NodeIndex, inputs: &[Input]) -> Sight {
        let plan = &self.node(id).plan;
        let mut sight = self.shared_uses(id, inputs);
        sight.paths.extend(plan.paths.iter().map(|path| (path.clone(), plan.folders)));
        for (edge, input) in self.read_edges(id).zip(inputs).filter(|(edge, _)| !edge.streams) {
            let (Some(Role::Value), Ok(output)) = (Role::of(edge.kind), input) else { continue };
            let known = || self.node(edge.node).progress().paths.clone();
            let paths = known().or_else(|| {
                self.inspect(edge.node, output);
                known()
            });
            sight.paths.extend(
                paths
                    .iter()
                    .flat_map(|paths| &paths[..])
                    .map(|path| (path.clone(), Folders::Named)),
            );
        }
        sight.tidy()
    }

    /// The node's `uses`, unless each item has its own.
    pub(super) fn shared_uses(&self, id: NodeIndex, inputs: &[Input]) -> Sight {
        let uses = self.node(id).plan.uses.filter(|uses| !uses.per_item);
        uses.map(|uses| self.evaluate(id, uses, &self.call(id, inputs))).unwrap_or_default()
    }

    pub(super) fn call(&self, id: NodeIndex, inputs: &[Input]) -> Call {
        let resources = self.resources.get().map_or_else(Arc::default, Arc::clone);
        let extras = Extras {
            params: self.plan.params.get(&id).cloned(),
            resources,
            context: None,
            port: None,
        };
        Call { inputs: inputs.to_vec(), extras: Some(Arc::new(extras)), ..Call::default() }
    }

    /// What fails or panics is like nothing else, so a result that depends on it is never reused.
    pub(super) fn evaluate(&self, id: NodeIndex, uses: Uses, call: &Call) -> Sight {
        let used = Failure::catch(|| uses.values(call)).ok();
        let (values, paths) = used.map(|used| (used.values, used.survey.paths)).unzip();
        let contents = values.as_ref().and_then(|values| {
            let contents =
                values.iter().map(|(_, encoded)| Content::of(encoded.as_ref().ok()?).ok());
            contents
                .map(|content| content.map(|content| (content.hash, content.order)))
                .collect::<Option<Vec<_>>>()
        });
        let inputs = self.plan.graph.node(id).op().map_or(&[][..], |op| &op.inputs);
        let mut texts = values.iter().flatten().map(|(text, _)| text);
        Sight {
            uses: match contents {
                Some(contents) => (!contents.is_empty()).then(|| hash_of(&contents)),
                None => Some(hash_of(&Stamp::fresh())),
            },
            uses_inputs: texts.any(|text| inputs.iter().any(|input| text.contains(input.name))),
            paths: paths.into_iter().flatten().map(|path| (path, Folders::Listed)).collect(),
        }
    }
}
