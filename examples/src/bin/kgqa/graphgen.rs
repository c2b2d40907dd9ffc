//! Turns a file in GraphGen's layout of `nodes` into a pipeline file.

use std::fmt::Write;

use anyhow::{Result, bail};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use serde_saphyr::Spanned;

/// The ops that both have, each with those of GraphGen's params that mean nothing here. Any other
/// param is passed on, to be read or refused.
const OPS: [(&str, &[&str]); 5] = [
    ("read", &["allowed_suffix", "parallelism", "reader_kwargs"]),
    ("chunk", &["separators", "keep_separator"]),
    ("build_kg", &["max_loop"]),
    ("partition", &[]),
    ("generate", &[]),
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    global_params: Option<Map<String, Value>>,
    nodes: Vec<Spanned<Node>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Node {
    id: String,
    op_name: String,
    #[serde(rename = "type")]
    kind: Option<String>,
    dependencies: Option<Vec<String>>,
    params: Option<Map<String, Value>>,
    execution_params: Option<Map<String, Value>>,
    save_output: Option<bool>,
}

pub(crate) struct Translation {
    /// Each stage is on the line where its node starts, so that a problem's line fits both.
    pub(crate) pipeline: String,
    /// The settings that have no effect here.
    pub(crate) ignored: Vec<String>,
}

pub(crate) fn translate(text: &str) -> Result<Translation> {
    let File { global_params, nodes } = serde_saphyr::from_str(text)?;
    let keys = |map: Option<Map<_, _>>, above: &str| {
        Vec::from_iter(map.into_iter().flatten().map(|(key, _)| format!("{above}.{key}")))
    };
    let mut ignored = keys(global_params, "global_params");
    let outputs = nodes.iter().filter(|node| node.value.op_name == "generate").count();
    let (mut pipeline, mut line) = ("pipeline: [".to_owned(), 1);
    for Spanned { value: node, referenced, .. } in nodes {
        let Node { id, op_name, kind, dependencies, params, execution_params, save_output } = node;
        let Some((_, without_effect)) = OPS.iter().find(|(op, _)| *op == op_name) else {
            let ops = OPS.map(|(op, _)| op).join(", ");
            bail!("line {}: kgqa has no op `{op_name}`; it has {ops}", referenced.line());
        };
        ignored.extend(kind.map(|_| format!("{id}.type")));
        ignored.extend(keys(execution_params, &format!("{id}.execution_params")));
        // `generate` always writes its file, and no other op has one.
        let generates = op_name == "generate";
        if save_output.is_some_and(|saves| saves != generates) {
            ignored.push(format!("{id}.save_output"));
        }

        let mut params = params.unwrap_or_default();
        let dropped = without_effect.iter().filter(|key| params.remove(**key).is_some());
        ignored.extend(dropped.map(|key| format!("{id}.params.{key}")));
        if let Some(path @ Value::String(_)) = params.get_mut("input_path") {
            *path = json!([path.take()]);
        }
        if generates && outputs > 1 {
            params.entry("output").or_insert_with(|| format!("{id}.jsonl").into());
        }

        let stage = json!({ "name": id, "op": op_name, "deps": dependencies, "params": params });
        while line < referenced.line() {
            pipeline.push_str("\n ");
            line += 1;
        }
        write!(pipeline, "{stage},")?;
    }
    pipeline.push(']');
    Ok(Translation { pipeline, ignored })
}
