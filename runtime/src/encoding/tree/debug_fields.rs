//! The fields of a value as `{:#?}` shows them, which is the only sight of those that serde skips.

use std::collections::BTreeMap;

/// By the names that lead to a field, its lines. They are sorted, for the sake of hash maps.
pub(super) type Fields = BTreeMap<Vec<String>, Vec<String>>;

pub(super) fn fields(debug: &str) -> Fields {
    let mut fields = Fields::new();
    let mut open: Vec<(usize, &str)> = Vec::new();
    for line in debug.lines() {
        let text = line.trim_start();
        if text.starts_with([')', ']', '}']) {
            continue;
        }
        let indent = line.len() - text.len();
        open.truncate(open.partition_point(|&(outer, _)| outer < indent));
        let is_name = |name: &str| name.chars().all(|c| c.is_alphanumeric() || c == '_');
        let field = text.split_once(": ").filter(|(name, _)| is_name(name));
        open.extend(field.map(|(name, _)| (indent, name)));
        let names = open.iter().map(|&(_, name)| name.to_owned()).collect();
        let value = field.map_or(text, |(_, value)| value).trim_end_matches(',');
        fields.entry(names).or_default().push(value.to_owned());
    }
    fields.values_mut().for_each(|lines| lines.sort_unstable());
    fields
}

/// Whether a field and a key have the same name, but for what `rename_all` does.
pub(super) fn is_same_name(field: &str, key: &str) -> bool {
    let letters = |name: &str| name.replace(['_', '-'], "").to_lowercase();
    letters(field) == letters(key)
}

/// Whether there is a field of this name, and all of them show a value that cannot be a mask.
pub(super) fn shows_plainly(fields: &Fields, key: &str) -> bool {
    let is_plain = |line: &String| {
        matches!(line.as_str(), "true" | "false" | "None" | "[]" | "{}" | "\"\"")
            || line.parse::<f64>().is_ok()
    };
    let is_meant = |names: &[String]| names.last().is_some_and(|name| is_same_name(name, key));
    let mut meant = fields.iter().filter(|(names, _)| is_meant(names)).peekable();
    meant.peek().is_some() && meant.all(|(_, lines)| lines.iter().all(is_plain))
}
