//! Finds relations in sentences by their wording. The rules would rather miss a fact than make
//! one up, so most sentences give nothing.

mod chinese;
mod english;

use serde::{Deserialize, Serialize};

use crate::chunks::{Chunk, is_chinese};

/// An edge of the knowledge graph, from `head` to each of `tails`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Relation {
    /// The entity that the statement is about.
    pub(crate) head: String,
    /// The phrase that names it: "the loss of ABC1".
    pub(crate) subject: String,
    /// The other entities that it names.
    pub(crate) tails: Vec<String>,
    /// The relation, worded as a question about `head`.
    pub(crate) question: String,
    /// The passage that states it.
    pub(crate) passage: String,
    pub(crate) source: String,
}

pub(crate) fn extract(chunk: &Chunk) -> Vec<Relation> {
    let in_sentence = |sentence: &String| {
        if sentence.contains(is_chinese) {
            chinese::relations(sentence, chunk)
        } else {
            english::relation(sentence, chunk).into_iter().collect()
        }
    };
    chunk.sentences.iter().flat_map(in_sentence).collect()
}

/// Whether `word` is in a list that is separated by spaces.
fn among(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|entry| entry.eq_ignore_ascii_case(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(sentence: &str) -> Vec<Relation> {
        extract(&Chunk { source: String::new(), sentences: vec![sentence.into()] })
    }

    #[test]
    fn statements_become_questions() {
        for (sentence, questions) in [
            ("The Rhine flows into the North Sea.", "What does the Rhine flow into?"),
            ("Moreover, ABC1 is strongly induced by cold.", "What is ABC1 strongly induced by?"),
            ("The loss of ABC1 leads to short roots.", "What does the loss of ABC1 lead to?"),
            ("Ada Lovelace was born in 1815.", "When was Ada Lovelace born?"),
            ("Bell Labs is located in New Jersey.", "Where is Bell Labs located?"),
            ("Linus Torvalds also wrote Git.", "What did Linus Torvalds write?"),
            ("A mutex is a lock for one thread.", "What is a mutex?"),
            ("`Vec` can hold any sized type.", "What can `Vec` hold?"),
            ("长江发源于青藏高原，注入东海。", "长江发源于哪里？长江注入哪里？"),
            ("三峡大坝于2006 年建成。", "三峡大坝于哪一年建成？"),
        ] {
            let asked: String = found(sentence).into_iter().map(|r| r.question).collect();
            assert_eq!(asked, questions);
        }
    }

    #[test]
    fn entities_are_the_names_on_both_sides() {
        let [canal] = &found("The Kiel Canal connects the Elbe with the Bay of Kiel.")[..] else {
            panic!("expected one relation");
        };
        assert_eq!(canal.head, "Kiel Canal");
        assert_eq!(canal.tails, ["Elbe", "Bay of Kiel"]);
    }

    #[test]
    fn what_needs_its_context_gives_nothing() {
        for sentence in [
            "It flows into the North Sea.",
            "The function returns a list.",
            "If Rust uses a lock, it waits.",
            "Rust never uses a collector.",
            "Rust uses the following:",
            "Does Rust use a collector?",
            "User defined flags for a file.",
            "Rust uses this, for example.",
            "备份工具有很多。",
            "建立网络连接之后再试。",
            "这是一个例子。",
            "但是问题不大。",
            "长江不是湖泊。",
            "如果文件位于根目录，就删除它。",
        ] {
            assert_eq!(found(sentence), [], "{sentence}");
        }
    }
}
