//! English: a short subject that stands on its own, a known verb, and the rest of the sentence.

use super::{Relation, among};
use crate::chunks::Chunk;

/// Each verb as `base/present/past`, and the prepositions that it needs, if any.
const VERBS: &[(&str, &str)] = &[
    ("accept/accepts/accepted affect/affects/affected cause/causes/caused", ""),
    ("connect/connects/connected contain/contains/contained control/controls/controlled", ""),
    ("create/creates/created define/defines/defined describe/describes/described", ""),
    ("design/designs/designed develop/develops/developed discover/discovers/discovered", ""),
    ("encode/encodes/encoded enhance/enhances/enhanced found/founds/founded hold/holds/held", ""),
    ("implement/implements/implemented include/includes/included join/joins/joined", ""),
    ("influence/influences/influenced introduce/introduces/introduced offer/offers/offered", ""),
    ("invent/invents/invented produce/produces/produced provide/provides/provided", ""),
    ("publish/publishes/published regulate/regulates/regulated require/requires/required", ""),
    ("represent/represents/represented return/returns/returned store/stores/stored", ""),
    ("support/supports/supported use/uses/used write/writes/wrote", ""),
    ("belong/belongs/belonged lead/leads/led refer/refers/referred", "to"),
    ("depend/depends/depended lie/lies/lay rely/relies/relied", "on"),
    ("result/results/resulted rise/rises/rose", "in"),
    ("consist/consists/consisted", "of"),
    ("flow/flows/flowed", "into through"),
];
const PARTICIPLES: &str = "born built found held known made written";
const ARTICLES: &str = "a an the";
const OPENERS: &str = "also, finally, furthermore, however, moreover, similarly, today,";
/// A subject with one of these words leans on its context, or is no noun phrase at all.
const NOT_IN_SUBJECT: &str = "i you he she it we they this that these those there here its his \
    her our your their my such some any each every all both either neither other others another \
    one same many most more much few several no not never none nothing only if when while where \
    whether which what who why how because since although though unless until once so but or \
    then now thus hence as to for with by from at on in into after before is are was were be been \
    has have had do does did will would may might must should could cannot following above below \
    previous next first second last latter former note see example default also always often \
    still just sometimes otherwise instead longer let please everything something anything";

pub(super) fn relation(sentence: &str, chunk: &Chunk) -> Option<Relation> {
    let all: Vec<&str> = sentence.strip_suffix('.')?.split(' ').collect();
    let words = &all[usize::from(among(OPENERS, all[0]))..];
    let points_ahead = words.iter().any(|word| among("following follows below", word));
    if all[0].starts_with(char::is_lowercase) || points_ahead || words.len() > 50 {
        return None;
    }
    let (at, ask) = (1..words.len().min(8)).find_map(|at| Some((at, predicate(&words[at..])?)))?;
    let subject = &words[..at];
    let head = head(subject, ask.defines)?;
    // After anything but a name, a past form is as likely a participle: "Special value used ..".
    let ends_in_name = is_name(subject[at - 1]) && !subject[at - 1].ends_with("ly");
    let object_is_named = words[at..].iter().take(3).any(|w| is_name(w) || among(ARTICLES, w));
    if ask.before.ends_with("did") && !(ends_in_name && (at > 1 || object_is_named)) {
        return None;
    }

    // A capital that only marks the start of the sentence does not belong in the question.
    let mut phrase = subject.join(" ");
    let lower = subject[0].to_lowercase();
    let mut elsewhere = chunk.sentences.iter().flat_map(|s| s.split([' ', ',', '.']));
    let common = !is_term(subject[0]) && subject.get(1).is_none_or(|next| !is_name(next));
    let looks_common = subject.get(1) == Some(&"of")
        || ["ed", "ive", "ous", "ion", "ions", "ment"].iter().any(|end| lower.ends_with(end));
    if among(ARTICLES, &lower) || common && (looks_common || elsewhere.any(|word| word == lower)) {
        phrase.replace_range(..subject[0].len(), &lower);
    }
    Some(Relation {
        tails: names(&words[at..]).into_iter().filter(|name| *name != head).collect(),
        head,
        question: format!("{} {phrase}{}?", ask.before, ask.after),
        subject: phrase,
        passage: sentence[sentence.len() - words.join(" ").len() - 1..].to_owned(),
        source: chunk.source.clone(),
    })
}

/// The words of a question on either side of its subject.
struct Ask {
    before: String,
    after: String,
    defines: bool,
}

/// The question to ask if `words` start with a verb that the rules know and go on to an object.
fn predicate(words: &[&str]) -> Option<Ask> {
    let ask = |before: String, after: &[&str]| {
        let after = after.iter().flat_map(|word| [" ", word]).collect();
        Some(Ask { before, after, defines: false })
    };
    let is_adverb = |word: &str| word.ends_with("ly") && word.starts_with(char::is_lowercase);
    match *words {
        [be @ ("is" | "are" | "was" | "were"), ref rest @ ..] => {
            if let ["a" | "an" | "the", _, _, ..] | ["one", "of", _, ..] = rest {
                let defines = matches!(rest[0], "a" | "an");
                return ask(format!("What {be}"), &[]).map(|ask| Ask { defines, ..ask });
            }
            let end = 1 + usize::from(is_adverb(rest.first()?));
            let (verb, [preposition, object, ..]) = rest.split_at_checked(end)? else {
                return None;
            };
            if !verb[end - 1].ends_with("ed") && !among(PARTICIPLES, verb[end - 1]) {
                return None;
            }
            match *preposition {
                "in" if is_year(object) => ask(format!("When {be}"), verb),
                "in" | "at" if is_name(object) => ask(format!("Where {be}"), verb),
                "by" | "for" if *object != "default" => ask(format!("What {be}"), &rest[..=end]),
                "as" | "from" | "on" if among("based defined derived known", verb[end - 1]) => {
                    ask(format!("What {be}"), &rest[..=end])
                }
                _ => None,
            }
        }
        ["can", verb, next, _, ..] => {
            let (_, asked) = active(verb, next).filter(|&(form, _)| form == 0)?;
            ask("What can".into(), &asked)
        }
        [adverb, ref rest @ ..] if adverb == "also" || is_adverb(adverb) && adverb != "rarely" => {
            predicate(rest).filter(|_| adverb != "only")
        }
        [verb, next, ..] => match active(verb, next)? {
            (1, asked) if among("lie rise", asked[0]) => ask("Where does".into(), &asked[..1]),
            (1, asked) => ask("What does".into(), &asked),
            (2, asked) => ask("What did".into(), &asked),
            _ => None,
        },
        _ => None,
    }
}

/// Which form of a known verb `word` is, and the verb as a question ends in it.
fn active<'a>(word: &str, next: &'a str) -> Option<(usize, Vec<&'a str>)> {
    let next = next.trim_end_matches([',', ';']);
    VERBS.iter().filter(|(verbs, _)| verbs.contains(word)).find_map(|(verbs, prepositions)| {
        let forms = verbs.split(' ').find(|forms| forms.split('/').any(|form| form == word))?;
        let form = forms.split('/').position(|form| form == word)?;
        let base = forms.split('/').next()?;
        // "Values returned by" and "the uses of" hold no verb, and "returns it" no answer.
        let has_object = !among("of and them", next) && !among(NOT_IN_SUBJECT, next)
            || among("all any both each every many one several some", next);
        match *prepositions {
            "" => has_object.then(|| (form, vec![base])),
            _ => among(prepositions, next).then(|| (form, vec![base, next])),
        }
    })
}

/// The entity that a subject is about: a name in it, or the whole of a general term.
fn head(subject: &[&str], defines: bool) -> Option<String> {
    let is_plain = |word: &&str| {
        let code = word.len() > 2 && word.starts_with('`') && word.ends_with('`');
        let inside = |c: char| c.is_alphanumeric() || "-_+/".contains(c);
        code || word.starts_with(char::is_alphabetic) && word.chars().all(inside)
    };
    let has_article = among(ARTICLES, subject[0]);
    let words = &subject[usize::from(has_article)..];
    // An article further in follows "of", unless the sentence is an order: "Set the ...".
    let is_order = words.windows(2).any(|pair| among(ARTICLES, pair[1]) && pair[0] != "of");
    if is_order
        || among("a an the and of", words.last()?)
        || among("and of", words[0])
        || !words.iter().all(|word| is_plain(word) && !among(NOT_IN_SUBJECT, word))
    {
        return None;
    }
    // The first word of a sentence has a capital whether or not it is a name.
    let unsure = !has_article && !is_term(words[0]) && !words.get(1).is_some_and(|w| is_name(w));
    let general = !has_article || defines && subject[0] != "The";
    let name = names(&words[usize::from(unsure)..]).into_iter().next();
    name.or_else(|| (general && words.len() <= 2).then(|| words.join(" ")))
}

/// Runs of names, such as "Bay of Kiel". Punctuation ends a run.
fn names(words: &[&str]) -> Vec<String> {
    let (mut names, mut open) = (Vec::<String>::new(), false);
    for (at, raw) in words.iter().enumerate() {
        let word = raw.trim_matches(|c: char| !c.is_alphanumeric() && !"`+".contains(c));
        let links = open && word == "of" && words.get(at + 1).is_some_and(|next| is_name(next));
        let counts = links || is_name(word) && !among(NOT_IN_SUBJECT, word);
        match names.last_mut() {
            Some(name) if counts && open && raw.starts_with(word) => name.extend([" ", word]),
            _ if counts => names.push(word.to_owned()),
            _ => {}
        }
        open = counts && raw.ends_with(word);
    }
    names
}

fn is_name(word: &str) -> bool {
    word.starts_with(char::is_uppercase) || is_term(word)
}

/// A name wherever it stands: `code`, SQLite, BG1.
fn is_term(word: &str) -> bool {
    let marked = word.chars().skip(1).any(|c| c.is_uppercase() || c.is_ascii_digit());
    word.starts_with(char::is_alphabetic) && marked || word.starts_with('`') && word.ends_with('`')
}

fn is_year(word: &str) -> bool {
    word.trim_end_matches(',').parse().is_ok_and(|year: u16| (1000..3000).contains(&year))
}
