//! From a pipeline file to a graph.

use super::catalog::Catalog;
use super::file::PipelineFile;
use super::lookup::Lookup;
use super::reader::{Reader, Source};
use super::stage::Stage;
use super::{cleanups, wiring};
use crate::graph::{Graph, Settings};
use crate::model::name::NodeIndex;
use crate::model::problem::{Problem, ProblemKind};
use crate::report::Error;

/// The graph that a pipeline file makes in place of `current`, and the rest of what it says.
pub(crate) fn load(
    source: Source<'_>,
    current: &Graph,
    settings: &Settings,
) -> Result<(Graph, PipelineFile), Error> {
    if current.ops().count() < current.len() {
        let message = "a pipeline file can name only ops, and this workflow has closures; \
                       run it without one";
        return Err(Error::invalid(vec![Problem::new(ProblemKind::File, message)]));
    }
    let (mut reader, tree) = Reader::open(source)?;
    let mut file = PipelineFile::read(&tree, &mut reader);
    drop(tree);
    let mut catalog = Catalog::new(current);
    let mut lookup = Lookup::new(std::mem::take(&mut file.stages), &mut catalog, &mut reader);
    cleanups::take_in(&mut lookup, &file.skipped_cleanups, &mut reader);
    let graph = wiring::build(&mut lookup, &catalog, &mut reader);
    if reader.problems.is_empty() {
        cleanups::check_leases(&lookup, &graph, &file.skipped_cleanups, &mut reader);
    }
    file.stages = lookup.nodes.into_iter().map(|node| node.stage).collect();
    file.results = results(&graph, &file.stages);
    reader.problems.extend(graph.problems_on_load(settings));
    reader.finish().map(|()| (graph, file))
}

/// The listed stages that only unlisted cleanups follow.
fn results(graph: &Graph, stages: &[Stage]) -> Vec<String> {
    let dependants = graph.deps.reversed();
    let is_result = |&node: &NodeIndex| {
        let mut followers = dependants.of(node).iter().peekable();
        stages[node.index()].is_listed()
            && followers.peek().is_some()
            && followers.all(|edge| !stages[edge.node.index()].is_listed())
    };
    graph.ids().filter(is_result).map(|node| graph.name(node).to_owned()).collect()
}
