//! The `list` command: the ops that a pipeline file can use.

use std::fmt::{self, Display};

use console::style;

use super::output::{self, Status};
use crate::model::edges::EdgeKind;
use crate::model::text::{OneLine, Printable};
use crate::op::OpDef;
use crate::op::registry;

pub(super) fn list() -> Status {
    let mut ops: Vec<OpDef> = registry::ops().into_iter().map(|link| (link.describe)()).collect();
    if ops.is_empty() {
        output::say("this program has no ops; `check` shows the nodes of its workflow");
        return Status::Success;
    }
    ops.sort_by_key(|op| op.link.name);
    let descriptions = ops.chunk_by(|a, b| a.link.name == b.link.name).flat_map(|namesakes| {
        namesakes.iter().map(|op| Description { op, needs_module: namesakes.len() > 1 }.to_string())
    });
    output::print(descriptions.collect::<Vec<_>>().join("\n\n"))
}

struct Description<'a> {
    op: &'a OpDef,
    /// Another op has the same name.
    needs_module: bool,
}

impl Display for Description<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Description { op, needs_module } = *self;
        let name = if needs_module { format!("{:?}", op.link) } else { op.link.name.to_owned() };
        write!(f, "{} -> {}", style(OneLine(name)).bold(), op.output.ty)?;
        for line in op.doc.trim_matches('\n').lines() {
            let line = line.strip_prefix(' ').unwrap_or(line);
            write!(f, "\n{}", format!("    {}", Printable(line)).trim_end())?;
        }
        let mut row = |key: &str, value: String| {
            write!(f, "\n    {} {}", style(format!("{key:9}")).dim(), OneLine(value))
        };
        for input in &op.inputs {
            let key = match input.kind {
                EdgeKind::Each => "each",
                EdgeKind::Gather => "gather",
                _ => "input",
            };
            row(key, format!("{}: {}, from {}", input.name, input.ty(), input.dep.name))?;
        }
        for dep in op.order_only() {
            row("after", dep.name.to_owned())?;
        }
        for (guard, kind) in &op.guards {
            row(if *kind == EdgeKind::When { "when" } else { "unless" }, guard.name.to_owned())?;
        }
        if let Some(params) = op.params {
            let written = params.default.zip(params.write);
            let default = written.and_then(|(default, write)| (write.tree)(&default()).ok());
            let default = default.map(|tree| format!(", by default {tree}")).unwrap_or_default();
            row("params", format!("{}{default}", params.value.ty))?;
        }
        for resource in &op.resources {
            row("resource", resource.to_string())?;
        }
        for pool in &op.options.policy.pool {
            row("pool", pool.clone())?;
        }
        Ok(())
    }
}
