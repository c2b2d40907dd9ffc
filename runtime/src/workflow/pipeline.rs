//! Workflows from pipeline files.

use std::path::Path;
use std::sync::Arc;

use super::Workflow;
use crate::config::pipeline::{self, Source};
use crate::graph::{Draft, Target};
use crate::report::Error;

impl Workflow {
    /// The workflow that the text of a pipeline file describes, from the ops of this program. It
    /// needs the feature `yaml`, as do the three methods like it.
    ///
    /// ```yaml
    /// max_workers: 4            # also `deadline`, `grace`, `fail_fast`, and `client` for Temporal
    /// pools: {llm: 8, api: {size: 4, rate: 100, per: 1m}}
    /// skip_cleanups: [notify]   # cleanups to leave out
    /// pipeline:                 # these stages run, and their cleanups
    ///   - name: read
    ///     params: {input_file: "${env:DOCS:-docs/}"}
    ///   - name: short_chunks    # the node's id
    ///     op: chunk             # by default the op of that name
    ///     deps: [read]          # by default those declared in code
    ///     inputs: {text: read}  # which stage a parameter reads, where that is not evident
    ///     retries: 5            # or any other run-time option of `#[op]`
    /// ```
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

    /// Like [`Workflow::from_yaml`], for a YAML or JSON file in UTF-8, or in UTF-16 with a
    /// byte-order mark.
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
        let (graph, file) = pipeline::load(source, &self.graph, &self.settings)?;
        self.graph = Arc::new(graph);
        // The file says what runs, so the ops of `Workflow::of` only keep their outputs.
        let settings = self.settings_mut();
        let ops = settings.targets.extract_if(.., |target| matches!(target, Target::Op(_)));
        settings.kept.extend(ops);
        // The pools that either file has a say in are not those of earlier clones any more.
        let named =
            self.pipeline.iter().flat_map(|earlier| earlier.pools.keys()).chain(file.pools.keys());
        named.for_each(|name| self.pools.entry(name.clone()).or_default().forget_file());
        self.pipeline = Some(Arc::new(file));
        Ok(self)
    }
}
