//! Fault plans from files.

use std::path::Path;

use super::reader::{At, Reader, Source, is_free};
use crate::encoding::tree::{Pair, Tree};
use crate::exec::fault::FaultPlan;
use crate::exec::fault::messages::plan::check_kind;
use crate::graph::Graph;
use crate::model::problem::ProblemKind;
use crate::report::Error;

/// The last three are the spelling of PyTorch's faulty RPC agent.
const KEYS: [&str; 8] = [
    "fail",
    "panic",
    "delay",
    "fail_messages",
    "delay_messages",
    "messages_to_fail",
    "num_fail_sends",
    "messages_to_delay",
];

impl FaultPlan {
    /// The plan that the text of a fault file describes. It needs the feature `yaml`.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// use opweave::FaultPlan;
    ///
    /// let plan = FaultPlan::from_yaml("{fail: {fetch: 2}, delay: {parse: 500ms}}")?;
    /// assert_eq!(plan, FaultPlan::new().fail("fetch", 2).delay("parse", Duration::from_millis(500)));
    /// # Ok::<(), opweave::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// An error of kind [`Invalid`](crate::ErrorKind::Invalid) that lists what is wrong with the
    /// file. Its node ids are checked with the workflow that gets the plan.
    pub fn from_yaml(text: impl AsRef<str>) -> Result<FaultPlan, Error> {
        load(Source::Text(text.as_ref(), "<faults>"), None)
    }

    /// Like [`FaultPlan::from_yaml`], for a file.
    ///
    /// # Errors
    ///
    /// As for [`FaultPlan::from_yaml`], and if the file cannot be read.
    pub fn from_yaml_file(path: impl AsRef<Path>) -> Result<FaultPlan, Error> {
        load(Source::File(path.as_ref()), None)
    }

    /// Knowing the graph, it can give an unknown node its place in the file.
    #[cfg(feature = "cli")]
    pub(crate) fn for_graph(path: &Path, graph: &Graph) -> Result<FaultPlan, Error> {
        load(Source::File(path), Some(graph))
    }
}

fn load(source: Source<'_>, graph: Option<&Graph>) -> Result<FaultPlan, Error> {
    let (mut reader, root) = Reader::open(source)?;
    let plan = read(&root, graph, &mut reader);
    reader.finish().map(|()| plan)
}

fn read(root: &Tree, graph: Option<&Graph>, reader: &mut Reader) -> FaultPlan {
    let mut plan = FaultPlan::new();
    let Some(pairs) = root.entries() else {
        let cause = match root.is_null() {
            true => "the file is empty".to_owned(),
            false => format!("expected a map, found {}", root.describe()),
        };
        reader
            .problem(root.place(), format_args!("{cause}; write faults like `fail: {{node: 2}}`"));
        return plan;
    };
    let (mut kinds, mut sends) = (Vec::new(), 0);
    for pair in pairs.iter().filter(|pair| !is_free(pair)) {
        match pair.name() {
            key if KEYS.contains(&key) && pair.value.is_null() => {}
            "fail" => plan = per_node(pair, graph, reader).fold(plan, |p, (id, n)| p.fail(id, n)),
            "panic" => {
                plan = per_node(pair, graph, reader).fold(plan, |p, (id, n)| p.panic(id, n));
            }
            "delay" => {
                plan = per_node(pair, graph, reader).fold(plan, |p, (id, t)| p.delay(id, t));
            }
            "fail_messages" => {
                per_kind(pair, reader).for_each(|(kind, sends)| plan.messages.fail(&kind, sends));
            }
            "delay_messages" | "messages_to_delay" => {
                per_kind(pair, reader).for_each(|(kind, delay)| plan.messages.delay(&kind, delay));
            }
            "messages_to_fail" => {
                kinds = reader.names(pair).unwrap_or_default();
                kinds.iter().for_each(|kind| check(kind, reader));
            }
            "num_fail_sends" => sends = reader.value(pair).map_or(0, |sends| sends.value),
            _ => reader.unknown_key(pair, &KEYS),
        }
    }
    kinds.iter().for_each(|kind| plan.messages.fail(&kind.value, sends));
    plan
}

fn per_node<T: serde::Deserialize<'static>>(
    pair: &Pair,
    graph: Option<&Graph>,
    reader: &mut Reader,
) -> impl Iterator<Item = (String, T)> {
    table(pair, "{node: 2}", reader, |id, reader| {
        if let Some(graph) = graph.filter(|graph| graph.names.find(&id.value).is_none()) {
            reader.unknown_name(
                id,
                graph.names.iter(),
                format_args!("unknown node `{}`", id.value),
            );
        }
    })
}

fn per_kind<T: serde::Deserialize<'static>>(
    pair: &Pair,
    reader: &mut Reader,
) -> impl Iterator<Item = (String, T)> {
    table(pair, "{dispatch: 2}", reader, check)
}

fn check(kind: &At<String>, reader: &mut Reader) {
    if let Err(unknown) = check_kind(&kind.value) {
        reader.report(ProblemKind::UnknownName, &kind.place, unknown);
    }
}

/// A map from names, each of which `check` sees, to values.
fn table<T: serde::Deserialize<'static>>(
    pair: &Pair,
    example: &str,
    reader: &mut Reader,
    check: impl Fn(&At<String>, &mut Reader),
) -> std::vec::IntoIter<(String, T)> {
    let mut rows = Vec::new();
    for row in reader.map(pair, example) {
        let name = reader.key(row).inspect(|name| check(name, reader));
        rows.extend(name.zip(reader.value(row)).map(|(name, value)| (name.value, value.value)));
    }
    rows.into_iter()
}
