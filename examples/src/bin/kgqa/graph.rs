//! Divides the knowledge graph into communities, by walking from relation to relation through
//! the entities that they share.

use std::collections::{HashMap, HashSet, VecDeque};
use std::iter;
use std::num::NonZeroUsize;

use serde::{Deserialize, Serialize};

use crate::rules::Relation;

/// Connected relations, in the order in which the walk reached them.
pub(crate) type Community = Vec<Relation>;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct PartitionParams {
    method: Walk,
    method_params: Limits,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Walk {
    /// Follows the newest entity, which gives chains.
    Dfs,
    /// Finishes one entity first, which gives stars.
    #[default]
    Bfs,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default)]
struct Limits {
    /// A unit is one relation.
    max_units_per_community: NonZeroUsize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_units_per_community: const { NonZeroUsize::new(8).unwrap() } }
    }
}

/// Puts each distinct relation into exactly one community. The maps are only looked up, never
/// iterated, so the result follows from the order of the input alone.
pub(crate) fn communities(relations: &[Relation], params: &PartitionParams) -> Vec<Community> {
    // Where chunks overlap, a relation is found twice.
    let mut seen = HashSet::new();
    let relations: Vec<_> =
        relations.iter().filter(|r| seen.insert((&r.question, &r.passage))).collect();
    let entities = |at: usize| iter::once(&relations[at].head).chain(&relations[at].tails);
    let mut unvisited: HashMap<&String, VecDeque<usize>> = HashMap::new();
    for at in 0..relations.len() {
        entities(at).for_each(|entity| unvisited.entry(entity).or_default().push_back(at));
    }

    let mut taken = vec![false; relations.len()];
    let mut communities = Vec::new();
    for seed in 0..relations.len() {
        let (mut community, mut frontier, mut next) = (Vec::new(), VecDeque::new(), Some(seed));
        loop {
            if let Some(at) = next.filter(|&at| !taken[at]) {
                taken[at] = true;
                community.push(relations[at].clone());
                entities(at).for_each(|entity| match params.method {
                    Walk::Dfs => frontier.push_front(entity),
                    Walk::Bfs => frontier.push_back(entity),
                });
            }
            let full = community.len() == params.method_params.max_units_per_community.get();
            let Some(entity) = frontier.front().filter(|_| !full) else { break };
            next = unvisited.get_mut(entity).and_then(VecDeque::pop_front);
            if next.is_none() {
                frontier.pop_front();
            }
        }
        if !community.is_empty() {
            communities.push(community);
        }
    }
    communities
}

#[cfg(test)]
mod tests {
    use super::*;

    fn walked(method: Walk, units: usize) -> Vec<String> {
        let relations = ["ab", "ac", "bd", "ab", "de", "xy"].map(|edge| Relation {
            head: edge[..1].into(),
            subject: edge[..1].into(),
            tails: vec![edge[1..].into()],
            question: String::new(),
            passage: edge.into(),
            source: String::new(),
        });
        let method_params = Limits { max_units_per_community: units.try_into().unwrap() };
        let found = communities(&relations, &PartitionParams { method, method_params });
        let edges = |c: &Community| c.iter().map(|r| &*r.passage).collect::<Vec<_>>().join(" ");
        found.iter().map(edges).collect()
    }

    #[test]
    fn each_relation_lands_in_one_connected_community() {
        assert_eq!(walked(Walk::Bfs, 3), ["ab ac bd", "de", "xy"]);
        assert_eq!(walked(Walk::Dfs, 3), ["ab bd de", "ac", "xy"]);
        assert_eq!(walked(Walk::Dfs, 1), ["ab", "ac", "bd", "de", "xy"]);
    }
}
