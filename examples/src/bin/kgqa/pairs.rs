//! Words communities as question and answer pairs, in the formats that trainers read.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::chunks::is_chinese;
use crate::graph::Community;
use crate::rules::Relation;

/// The most passages that one answer quotes.
const MAX_PASSAGES: usize = 8;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Method {
    /// Asks for one relation.
    Atomic,
    /// Hides an entity, which one relation identifies and another asks about.
    MultiHop,
    /// Asks for all that a community says about an entity.
    Aggregated,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) enum DataFormat {
    #[serde(alias = "alpaca")]
    Alpaca,
    #[serde(alias = "ShareGPT", alias = "sharegpt")]
    Sharegpt,
    #[serde(rename = "ChatML", alias = "chatml")]
    ChatMl,
}

pub(crate) struct Pair<'a> {
    question: String,
    /// The answer is the passages of these, so it never says more than the documents do.
    evidence: Vec<&'a Relation>,
}

impl Method {
    /// A question that comes up twice becomes one pair, with the evidence of both.
    pub(crate) fn pairs(self, communities: &[Community]) -> Vec<Pair<'_>> {
        let (mut pairs, mut positions) = (Vec::new(), HashMap::new());
        for community in communities {
            for found in community.iter().filter_map(|relation| self.pair(relation, community)) {
                let at = *positions.entry(found.question.clone()).or_insert_with(|| {
                    pairs.push(Pair { question: found.question, evidence: Vec::new() });
                    pairs.len() - 1
                });
                for relation in found.evidence {
                    let known = &mut pairs[at].evidence;
                    let is_new = known.iter().all(|other| other.passage != relation.passage);
                    if is_new && known.len() < MAX_PASSAGES {
                        known.push(relation);
                    }
                }
            }
        }
        pairs
    }

    fn pair<'a>(self, relation: &'a Relation, community: &'a Community) -> Option<Pair<'a>> {
        let Relation { head, subject, question, passage, .. } = relation;
        let chinese = question.contains(is_chinese);
        let mut others = community.iter().filter(|other| {
            other.passage != *passage && (other.head == *head || other.tails.contains(head))
        });
        let (question, evidence) = match self {
            Self::Atomic => (question.clone(), vec![relation]),
            // "The Rust source" is not about Rust itself.
            _ if !subject.trim_start_matches("the ").eq_ignore_ascii_case(head) => return None,
            Self::MultiHop => {
                // An edge that leads to the entity makes a better clue than one that leaves it.
                let clue = others.min_by_key(|other| other.head == *head)?;
                let gap = if chinese { "" } else { " " };
                let hidden = [hide(&clue.passage, head)?, hide(question, head)?];
                (hidden.join(gap), vec![clue, relation])
            }
            Self::Aggregated => {
                let evidence =
                    [relation, others.next()?].into_iter().chain(others.take(MAX_PASSAGES));
                let question = if chinese {
                    format!("请介绍{subject}。")
                } else {
                    format!("What is known about {subject}?")
                };
                (question, evidence.collect())
            }
        };
        Some(Pair { question, evidence })
    }
}

/// `text` with X for `entity`. None if X is taken, or the entity is part of a longer word.
fn hide(text: &str, entity: &str) -> Option<String> {
    let in_word = |c: char| c.is_alphanumeric() && !is_chinese(c);
    let stands_alone = |(at, word): (usize, &str)| {
        !text[..at].ends_with(in_word) && !text[at + word.len()..].starts_with(in_word)
    };
    let can_hide = text.contains(entity)
        && text.match_indices(entity).all(stands_alone)
        && !text.match_indices("X").any(stands_alone);
    can_hide.then(|| text.replace(entity, "X"))
}

impl DataFormat {
    /// One line of JSON. Beside the format's own keys, `sources` names the files of the answer.
    pub(crate) fn line(self, Pair { question, evidence }: &Pair<'_>) -> String {
        let passages: Vec<&str> = evidence.iter().map(|relation| &*relation.passage).collect();
        let answer = passages.join(if question.contains(is_chinese) { "" } else { " " });
        let mut sources: Vec<&str> = evidence.iter().map(|relation| &*relation.source).collect();
        sources.sort_unstable();
        sources.dedup();
        // Keys are in alphabetical order, so the bytes are the same with serde_json's
        // `preserve_order` feature, which any other crate in the build may turn on.
        let record = match self {
            Self::Alpaca => {
                json!({ "input": "", "instruction": question, "output": answer, "sources": sources })
            }
            Self::Sharegpt => json!({
                "conversations": [
                    { "from": "human", "value": question },
                    { "from": "gpt", "value": answer },
                ],
                "sources": sources,
            }),
            Self::ChatMl => json!({
                "messages": [
                    { "content": question, "role": "user" },
                    { "content": answer, "role": "assistant" },
                ],
                "sources": sources,
            }),
        };
        format!("{record}\n")
    }
}
