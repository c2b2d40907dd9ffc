//! Pipeline files and fault files: workflows that change without a compiler.
//!
//! A file is read (`file`, `stage`), its stages get their ops (`catalog`) and their edges
//! (`wiring`), and the result goes through the same builder and validator as any other graph.

mod catalog;
mod faults;
mod file;
mod reader;
mod stage;
mod wiring;

pub(crate) use self::file::PipelineFile;
use self::reader::Reader;
pub(crate) use self::reader::Source;
#[cfg(feature = "cli")]
pub(crate) use self::{reader::At, stage::Stage, wiring::Wire};
use crate::graph::{Graph, Settings};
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
    let graph = wiring::build(&mut file.stages, current, &mut reader);
    reader.problems.extend(graph.problems_on_load(settings));
    reader.finish().map(|()| (graph, file))
}
