//! Reads `#[serde(..)]`, for what is skipped and for the keys that fields have.

use std::collections::BTreeMap;
use std::ops::Range;

use super::lex::{File, is};

/// Each option, with its text if it has one.
pub(super) struct SerdeOptions(BTreeMap<String, Option<String>>);

impl SerdeOptions {
    /// Those under `cfg_attr` count too.
    pub(super) fn of(file: &File, attributes: &[Range<usize>]) -> SerdeOptions {
        let tokens = &file.tokens;
        let lists = attributes.iter().flat_map(Range::clone);
        let lists =
            lists.filter(|&at| is!(tokens[at].name, "serde") && is!(tokens[at + 1].name, "("));
        let options = lists.flat_map(|at| file.list(file.inside(at + 1), false)).map(|option| {
            // Of `rename(serialize = "a", deserialize = "b")`, what users write in settings.
            let read = option.clone().find(|&at| is!(tokens[at].name, "deserialize"));
            (file.text_of(option.start).to_owned(), file.string(read.unwrap_or(option.start) + 2))
        });
        SerdeOptions(options.collect())
    }

    pub(super) fn has(&self, option: &str) -> bool {
        self.0.contains_key(option)
    }

    fn text(&self, option: &str) -> Option<&str> {
        self.0.get(option)?.as_deref()
    }

    /// The options that hold for the fields of a variant of this enum.
    pub(super) fn of_variant(&self, mut variant: SerdeOptions) -> SerdeOptions {
        let shared = self.text("rename_all_fields").map(str::to_owned);
        variant.0.entry("rename_all".to_owned()).or_insert(shared);
        variant
    }

    /// The key under which a variant of this enum has its fields, if any.
    pub(super) fn variant_key(&self, variant: &SerdeOptions, name: &str) -> String {
        if self.has("tag") || self.has("untagged") || variant.has("untagged") {
            return self.text("content").unwrap_or_default().to_owned();
        }
        let starts = name.match_indices(char::is_uppercase).map(|(at, _)| at).filter(|&at| at > 0);
        let bounds: Vec<usize> = [0].into_iter().chain(starts).chain([name.len()]).collect();
        let words = bounds.windows(2).map(|word| &name[word[0]..word[1]]);
        self.key(variant, name, words.collect())
    }

    pub(super) fn field_key(&self, field: &SerdeOptions, name: &str) -> String {
        self.key(field, name, name.split('_').collect())
    }

    fn key(&self, own: &SerdeOptions, name: &str, words: Vec<&str>) -> String {
        let capital = |word: &&str| {
            let mut letters = word.chars();
            letters
                .next()
                .into_iter()
                .flat_map(char::to_uppercase)
                .chain(letters)
                .collect::<String>()
        };
        match (own.text("rename"), self.text("rename_all").unwrap_or_default()) {
            (Some(key), _) => key.to_owned(),
            (_, "lowercase") => name.to_lowercase(),
            (_, "UPPERCASE") => name.to_uppercase(),
            (_, "snake_case") => words.join("_").to_lowercase(),
            (_, "SCREAMING_SNAKE_CASE") => words.join("_").to_uppercase(),
            (_, "kebab-case") => words.join("-").to_lowercase(),
            (_, "SCREAMING-KEBAB-CASE") => words.join("-").to_uppercase(),
            (_, "PascalCase") => words.iter().map(capital).collect(),
            (_, "camelCase") => {
                words[0].to_lowercase() + &words[1..].iter().map(capital).collect::<String>()
            }
            _ => name.to_owned(),
        }
    }
}
