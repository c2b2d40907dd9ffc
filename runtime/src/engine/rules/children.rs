//! Attempts that run children. A parent holds no slot meanwhile, since its child may need that.

use super::step::Step;
use crate::engine::admission::Pools;
use crate::engine::protocol::TaskId;
use crate::engine::state::{Due, Fate};
use crate::model::name::NodeIndex;
use crate::model::pool::{Costs, Key};

impl<V: Clone, P: Pools> Step<'_, V, P> {
    pub(super) fn child_began(&mut self, id: TaskId) {
        let Some(attempt) = self.state.running.get_mut(id) else { return };
        attempt.children += 1;
        let (node, key) = (attempt.job.node, attempt.job.key());
        self.unqueue(id, node, key);
        self.wake_without_slots(id);
        self.charge_ahead(id);
        self.free_slots(id);
    }

    pub(super) fn child_ended(&mut self, id: TaskId, spent: &Costs) {
        let Some(attempt) = self.state.running.get_mut(id) else { return };
        attempt.children -= 1;
        let (node, key) = (attempt.job.node, attempt.job.key());
        let goes_on = attempt.children == 0 && !matches!(attempt.fate, Fate::Decided(_));
        let awaits_stream = attempt.awaits_item || attempt.awaits_room;
        self.state.ledger.add_spent(node, spent);
        match self.rules(node).stage {
            Some(stage) if awaits_stream => self.state.review_later(stage),
            _ if goes_on && self.state.node(node).is_working() => self.queue_parent(id, node, key),
            _ => {}
        }
    }

    /// Ahead of the node's new work, which `concurrency` may hold back until this very attempt has ended.
    fn queue_parent(&mut self, id: TaskId, node: NodeIndex, key: Key) {
        self.state.running[id].awaits_slots = true;
        let line = self.state.queues.due.entry((node, key)).or_default();
        line.push_front(Due::Parked(id));
        let (is_alone, rules) = (line.len() == 1, self.rules(node));
        let held_back = rules.stage.map(|stage| &mut self.state.stage(stage).held_back);
        if held_back
            .and_then(|keys| keys.remove(keys.iter().position(|&held| held == key)?))
            .is_some()
        {
            self.end_holding_back(node, key);
        } else if key == Key::NONE {
            self.queue_node(node, rules);
        } else if is_alone {
            self.enqueue(node, rules, key);
        }
    }

    /// Takes a parked attempt out of the line for slots, if it is in that.
    pub(super) fn unqueue(&mut self, id: TaskId, node: NodeIndex, key: Key) {
        let Some(line) = self.state.queues.due.get_mut(&(node, key)) else { return };
        line.retain(|due| !matches!(due, Due::Parked(own) if *own == id));
        if line.is_empty() {
            self.state.queues.due.remove(&(node, key));
        }
    }
}
