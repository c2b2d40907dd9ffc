//! What the name of a type tells. Serde does not say whether a collection's order matters, whether a
//! string is a path, or whether a value can change. Decoding never depends on these answers.

use super::format::Tag;

/// Without the references and pointers around it, which serde sees through.
fn pointee(mut name: &str) -> &str {
    const POINTERS: [&str; 4] = ["boxed::Box<", "sync::Arc<", "rc::Rc<", "borrow::Cow<"];
    loop {
        name = name.trim_start_matches('&');
        let Some(rest) = name.strip_prefix("alloc::") else { return name };
        match POINTERS.iter().find_map(|pointer| rest.strip_prefix(pointer)) {
            Some(inner) => name = inner.trim_start_matches("'_, "),
            None => return name,
        }
    }
}

/// Without modules and arguments.
fn bare(name: &str) -> &str {
    let path = name.split(['<', '>']).next().unwrap_or(name);
    path.rsplit(':').next().unwrap_or(path)
}

/// Whether it is a collection, or an iterator over one, whose order is an accident of hashing.
pub(super) fn is_hashed(name: &str) -> bool {
    let name = pointee(name);
    if name.starts_with("alloc::") {
        return false;
    }
    let is_hashed = |bare: &str| {
        ["HashMap", "HashSet", "DashMap", "DashSet"].iter().any(|end| bare.ends_with(end))
            && !["Linked", "Index", "Order"].iter().any(|word| bare.contains(word))
    };
    name.starts_with("std::collections::hash::") || is_hashed(bare(name))
}

pub(super) fn map_tag(name: &str) -> Tag {
    match bare(pointee(name)) {
        "IndexMap" => Tag::OrderedMap,
        // Its keys decide its order.
        "BTreeMap" => Tag::Map,
        _ if is_hashed(name) => Tag::Map,
        _ => Tag::ListedMap,
    }
}

/// The bare name, if a value of the type can change behind `&`.
pub(super) fn mutable(name: &str) -> Option<&str> {
    const HOMES: [&str; 7] = [
        "std::sync::",
        "core::sync::atomic::",
        "core::cell::",
        "lock_api::",
        "dashmap::",
        "arc_swap::",
        "crossbeam_utils::atomic::",
    ];
    // Every value comes by here, and most are numbers or strings.
    if name.len() < "dashmap::".len() || name == "alloc::string::String" {
        return None;
    }
    let name = pointee(name);
    HOMES.iter().any(|home| name.starts_with(home)).then(|| bare(name))
}

pub(super) fn is_path(name: &str) -> bool {
    let name = pointee(name);
    name.starts_with("std::path::Path") || name.starts_with("camino::Utf8Path")
}

/// Whether it may hand its `serialize` on to a field, as a transparent struct or an untagged enum does.
pub(super) fn may_wrap(name: &str) -> bool {
    let name = pointee(name);
    name.contains("::")
        && !["alloc::", "core::", "std::", "serde_json::"].iter().any(|home| name.starts_with(home))
}
