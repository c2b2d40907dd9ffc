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

use std::path::Path;
use std::sync::Arc;

pub(crate) use self::file::PipelineFile;
use self::reader::{Reader, Source};
#[cfg(feature = "cli")]
pub(crate) use self::{reader::At, stage::Stage, wiring::Wire};
use crate::Workflow;
use crate::data::problem::{Problem, ProblemKind};
use crate::graph::{Draft, Target};
use crate::report::Error;

impl Workflow {
    /// The workflow that the text of a pipeline file describes, from the ops of this program. It
    /// needs the feature `yaml`.
    ///
    /// ```
    /// use opweave::{Workflow, op};
    ///
    /// #[derive(serde::Deserialize)]
    /// struct Greeting {
    ///     name: String,
    /// }
    ///
    /// #[op]
    /// fn greet(#[params] greeting: &Greeting) -> String {
    ///     format!("hello, {}", greeting.name)
    /// }
    ///
    /// # #[tokio::main] async fn main() -> Result<(), opweave::Error> {
    /// let workflow = Workflow::from_yaml("pipeline: [{name: greet, params: {name: Ada}}]")?;
    /// assert_eq!(workflow.run().await?.output::<greet>()?, "hello, Ada");
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// An error of kind [`Invalid`](crate::ErrorKind::Invalid) that lists what is wrong with the
    /// file, with lines and columns. What code may still add (pools, resources, and the params of a
    /// stage that has none) is left to [`Workflow::check`].
    pub fn from_yaml(text: impl AsRef<str>) -> Result<Workflow, Error> {
        Workflow::new(Draft::default().finish(0)).with_yaml(text)
    }

    /// Like [`Workflow::from_yaml`], for a YAML or JSON file in UTF-8 or UTF-16.
    ///
    /// # Errors
    ///
    /// As for [`Workflow::from_yaml`], and if the file cannot be read.
    pub fn from_yaml_file(path: impl AsRef<Path>) -> Result<Workflow, Error> {
        Workflow::new(Draft::default().finish(0)).with_yaml_file(path)
    }

    /// Replaces the nodes of this workflow with the stages of a pipeline file, as `--pipeline` does.
    ///
    /// Resources, params, pools and the other settings from code stay, and win over the file's.
    /// Where several ops of the program have a stage's name, the one in this workflow is meant.
    ///
    /// # Errors
    ///
    /// As for [`Workflow::from_yaml`], and if this workflow has nodes made of closures.
    pub fn with_yaml(self, text: impl AsRef<str>) -> Result<Workflow, Error> {
        self.load(Source::Text(text.as_ref(), "<pipeline>"))
    }

    /// Like [`Workflow::with_yaml`], for a file.
    ///
    /// # Errors
    ///
    /// As for [`Workflow::with_yaml`], and if the file cannot be read.
    pub fn with_yaml_file(self, path: impl AsRef<Path>) -> Result<Workflow, Error> {
        self.load(Source::File(path.as_ref()))
    }

    fn load(mut self, source: Source<'_>) -> Result<Workflow, Error> {
        if self.graph().ops().count() < self.graph().len() {
            let message = "a pipeline file can name only ops, and this workflow has closures; \
                           run it without one";
            return Err(Error::invalid(vec![Problem::new(ProblemKind::File, message)]));
        }
        let (mut reader, tree) = Reader::open(source)?;
        let mut file = PipelineFile::read(&tree, &mut reader);
        drop(tree);
        let graph = wiring::build(&mut file.stages, self.graph(), &mut reader);
        reader.problems.extend(graph.problems_on_load(self.settings()));
        reader.finish()?;

        self.set_graph(graph);
        if let Some(earlier) = self.pipeline.take() {
            earlier.withdraw_from(&mut self);
        }
        file.apply_to(&mut self);
        self.pipeline = Some(Arc::new(file));
        // The file says what runs, so the ops of `Workflow::of` only keep their outputs.
        let settings = self.settings_mut();
        let ops = settings.targets.extract_if(.., |target| matches!(target, Target::Op(_)));
        settings.kept.extend(ops);
        Ok(self)
    }
}
