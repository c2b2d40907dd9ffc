//! What a picture shows of a workflow, and how each part of it looks in every format.

use std::fmt::{self, Display};

use crate::model::edges::EdgeKind;
use crate::model::record::NodeState;

/// A workflow's graph, ready to be drawn. [`Workflow::diagram`](crate::Workflow::diagram) makes one.
///
/// A node that fans out is a stack of boxes. An edge that does more than pass a value has a line
/// and a label of its own: `each`, `when`, `unless`, `optional`, `outcome`, or `after` for a dep
/// that only orders. One along which items stream has long dashes and a colour of its own, and its
/// label starts with `stream`.
#[derive(Debug, Clone)]
pub struct Diagram {
    pub(super) nodes: Vec<DrawnNode>,
    /// No two have the same ends, and they form no cycle.
    pub(super) edges: Vec<Edge>,
}

#[derive(Debug, Clone)]
pub(super) struct DrawnNode {
    pub(super) id: String,
    /// A second, smaller line. May be empty.
    pub(super) note: String,
    pub(super) fans_out: bool,
    pub(super) state: Option<NodeState>,
    pub(super) critical: bool,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Edge {
    pub(super) from: usize,
    pub(super) to: usize,
    pub(super) kind: EdgeKind,
    pub(super) streams: bool,
    pub(super) critical: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Line {
    Solid,
    Bold,
    Dashed,
    Dotted,
    Flowing,
}

pub(super) struct EdgeLook {
    pub(super) label: Option<&'static str>,
    pub(super) line: Line,
    pub(super) colour: &'static str,
}

impl Edge {
    pub(super) fn look(&self) -> EdgeLook {
        let label = match self.kind {
            _ if !self.streams => return self.kind.look(),
            EdgeKind::Each => "stream each",
            EdgeKind::Gather => "stream gather",
            EdgeKind::Reader => "stream reader",
            _ => "stream after",
        };
        EdgeLook { label: Some(label), line: Line::Flowing, colour: "#0891b2" }
    }
}

impl EdgeKind {
    fn look(self) -> EdgeLook {
        let (label, line, colour) = match self {
            Self::Value => (None, Line::Solid, "#64748b"),
            Self::Order => (Some("after"), Line::Dotted, "#64748b"),
            Self::Optional => (Some("optional"), Line::Solid, "#0f766e"),
            Self::Outcome => (Some("outcome"), Line::Solid, "#7e22ce"),
            Self::When => (Some("when"), Line::Dashed, "#b45309"),
            Self::Unless => (Some("unless"), Line::Dashed, "#b45309"),
            Self::Each => (Some("each"), Line::Bold, "#1d4ed8"),
            Self::Gather => (Some("gather"), Line::Bold, "#1d4ed8"),
            Self::Reader => (Some("reader"), Line::Bold, "#1d4ed8"),
        };
        EdgeLook { label, line, colour }
    }
}

impl DrawnNode {
    /// The colours of its inside and of its border.
    pub(super) fn colours(&self) -> (&'static str, &'static str) {
        match self.state {
            Some(NodeState::Succeeded) => ("#dcfce7", "#15803d"),
            Some(NodeState::Failed) => ("#fecaca", "#b91c1c"),
            Some(NodeState::UpstreamFailed) => ("#ffedd5", "#c2410c"),
            Some(NodeState::Cancelled) => ("#ede9fe", "#6d28d9"),
            Some(_) => ("#f1f5f9", "#94a3b8"),
            None if self.fans_out => ("#eff6ff", "#1d4ed8"),
            None => ("#f8fafc", "#475569"),
        }
    }
}

/// Shows text on one line, with each character that `escape` answers for replaced. Characters
/// that XML forbids, or that could steer a terminal, become U+FFFD.
pub(super) struct Escaped<'a>(pub(super) &'a str, pub(super) fn(char) -> Option<String>);

impl Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match (self.1)(c) {
            _ if c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}') => f.write_str("\u{fffd}"),
            Some(escape) => f.write_str(&escape),
            None => c.fmt(f),
        })
    }
}
