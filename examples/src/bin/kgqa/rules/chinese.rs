//! Chinese: a clause with a known verb. Its question puts a question word where the answer stood.

use super::Relation;
use crate::chunks::{Chunk, is_chinese};

/// Verbs, each with the word that asks for its object.
const VERBS: &[(&str, &str)] = &[
    ("位于 发源于 起源于 出生于 分布于 注入 流入 流经", "哪里"),
    ("是 被称为 被列为 可作为 属于 包括 包含 连接 用于 提供 具有 表现出", "什么"),
];
/// A subject with one of these leans on its context, is negated, or is no noun phrase at all.
const NOT_IN_SUBJECT: &str = "这 那 该 此 其 它 他 她 我 你 您 们 但 而 就 也 都 还 不 没 未 或 若 只 总 \
    于 在 了 是 将 被 把 并 且 则 很 更 最 仅 些 个 为 有 会 要 可 能 请 从 对 如 因 当 所以 虽然 \
    以下 下面 下列 上面 上述 通常 一般 已 尤 特别 使用 通过 必须 应 否 无 即 等 像 \
    至少 仍 专 适 避免 部分 本节 本章 接下来";

pub(super) fn relations(sentence: &str, chunk: &Chunk) -> Vec<Relation> {
    let Some(statement) = sentence.strip_suffix('。') else { return Vec::new() };
    if ["如果", "假如", "若"].iter().any(|word| statement.contains(word)) {
        return Vec::new();
    }
    let (mut relations, mut topic) = (Vec::new(), None);
    for (index, clause) in statement.split(['，', '；']).map(str::trim).enumerate() {
        let Some((subject, asked, object)) = dated(clause).or_else(|| with_verb(clause)) else {
            topic = None;
            continue;
        };
        // A clause without a subject goes on about the one before. Past the first clause, a new
        // subject is trusted only if it looks like a name: it has digits or Latin letters.
        topic = match subject.trim() {
            "" => topic,
            subject if index > 0 && subject.chars().all(is_chinese) => None,
            subject => is_noun_phrase(subject).then_some(subject),
        };
        let Some(head) = topic else { continue };
        relations.push(Relation {
            head: head.to_owned(),
            subject: head.to_owned(),
            tails: names(object),
            question: format!("{head}{asked}？"),
            passage: sentence.to_owned(),
            source: chunk.source.clone(),
        });
    }
    relations
}

/// "S 于 2005 年 V O", as the subject, the rest of the question, and no object.
fn dated(clause: &str) -> Option<(&str, String, &str)> {
    let (subject, rest) = clause.split_once('于')?;
    let (year, event) = rest.split_once('年')?;
    let event = event.trim_start_matches(|c: char| c.is_ascii_digit() || " 月日".contains(c));
    let is_year = year.trim().parse().is_ok_and(|year: u16| (1000..3000).contains(&year));
    is_year.then(|| match event {
        // "S 成立于 2005 年" has its verb before the date.
        "" => match subject.char_indices().nth_back(1) {
            Some((at, _)) => (&subject[..at], format!("{}于哪一年", &subject[at..]), ""),
            None => (subject, "于哪一年".to_owned(), ""),
        },
        _ => (subject, format!("于哪一年{event}"), ""),
    })
}

/// "S V O" at the clause's first known verb, as the subject, the rest of the question, and O.
fn with_verb(clause: &str) -> Option<(&str, String, &str)> {
    let verbs = VERBS.iter().flat_map(|(verbs, ask)| verbs.split(' ').map(move |verb| (verb, ask)));
    let (at, verb, ask) =
        verbs.filter_map(|(verb, ask)| Some((clause.find(verb)?, verb, ask))).min()?;
    let (subject, object) = (&clause[..at], clause[at + verb.len()..].trim());
    // After 的 the word is a noun ("the connection of"), and 是否 asks rather than states.
    // 工具有 is "the tools have", and a connection is between two things.
    let is_verb = !subject.ends_with(['的', '工'])
        && !object.starts_with(['的', '否'])
        && (verb != "连接" || object.contains(['和', '与']));
    // 是 also stresses or describes. It defines only before a noun: "是一种…", "是…的首都".
    let names_a_thing = (object.starts_with(['一', '指']) || object.contains('的'))
        && !object.starts_with(['在', '用', '由', '为'])
        && !object.ends_with('的');
    let is_verb = is_verb && (verb != "是" || names_a_thing);
    (is_verb && object.chars().count() >= 2).then(|| (subject, format!("{verb}{ask}"), object))
}

fn is_noun_phrase(text: &str) -> bool {
    (2..=20).contains(&text.chars().count())
        && text.chars().all(|c| c.is_alphanumeric() || " -_".contains(c))
        && !NOT_IN_SUBJECT.split_ascii_whitespace().any(|word| text.contains(word))
}

/// Without a dictionary, the names in an object are taken to be its short parts before any 的.
fn names(object: &str) -> Vec<String> {
    let parts = object.split('的').take(1).flat_map(|owners| owners.split(['和', '与', '、']));
    let names = parts.map(str::trim).filter(|part| part.chars().count() <= 8);
    names.filter(|part| is_noun_phrase(part)).map(str::to_owned).collect()
}
