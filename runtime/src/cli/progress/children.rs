//! What the children of one node are doing, summed by the nodes in them.

use std::sync::Arc;

use crate::model::event::EventKind;
use crate::model::failure::FailureKind;
use crate::model::text::OneLine;

/// Children may be any workflows, so their nodes may have any number of names.
const MAX_KEPT: usize = 100;
const MAX_SHOWN: usize = 5;

/// In the order of their first starts.
#[derive(Default)]
pub(super) struct ChildNodes(Vec<ChildNode>);

/// The attempts of all nodes of one name.
#[derive(Default)]
pub(super) struct ChildNode {
    /// In a child's child, with the node that runs it: `sales/total`.
    pub(super) name: String,
    /// Of the child in which it has started last.
    pub(super) key: Arc<str>,
    pub(super) running: usize,
    pub(super) done: usize,
    pub(super) failed: usize,
    pub(super) retries: usize,
}

impl ChildNodes {
    /// Takes in what has happened in the child `key`.
    pub(super) fn apply(&mut self, key: &Arc<str>, mut kind: &EventKind) {
        let mut path = String::new();
        while let EventKind::InChild { parent, kind: inner, .. } = kind {
            path.extend([&parent.node, "/"]);
            kind = inner;
        }
        match kind {
            EventKind::AttemptStarted { attempt, .. } => {
                let Some(node) = self.node(path + &attempt.node) else { return };
                node.running += 1;
                node.key = Arc::clone(key);
            }
            EventKind::AttemptEnded { attempt, failure, retry_in, .. } => {
                let Some(node) = self.node(path + &attempt.node) else { return };
                node.running = node.running.saturating_sub(1);
                match failure {
                    None => node.done += 1,
                    Some(_) if retry_in.is_some() => node.retries += 1,
                    Some(failure) if failure.kind() == FailureKind::Cancelled => {}
                    Some(_) => node.failed += 1,
                }
            }
            _ => {}
        }
    }

    fn node(&mut self, name: String) -> Option<&mut ChildNode> {
        let at = self.0.iter().position(|node| node.name == name).unwrap_or(self.0.len());
        if at == self.0.len() && at < MAX_KEPT {
            self.0.push(ChildNode { name, ..ChildNode::default() });
        }
        self.0.get_mut(at)
    }

    /// All of a few. Of many, those that run.
    pub(super) fn shown(&self) -> impl Iterator<Item = &ChildNode> {
        self.0.iter().filter(|node| self.0.len() <= MAX_SHOWN || node.running > 0).take(MAX_SHOWN)
    }
}

/// The keys and nodes that lead to the innermost child, and what has happened there.
pub(super) fn innermost<'a>(key: &str, mut kind: &'a EventKind) -> (String, &'a EventKind) {
    let mut path = format!("{}/", OneLine(key));
    while let EventKind::InChild { parent, key, kind: inner } = kind {
        path += &format!("{}/{}/", OneLine(&parent.node), OneLine(key));
        kind = inner;
    }
    (path, kind)
}
