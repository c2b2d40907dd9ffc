//! Finds the op that a stage names.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::reader::{At, Reader};
use crate::graph::Graph;
use crate::model::problem::ProblemKind;
use crate::model::text::{nearest, quoted_list};
use crate::op::registry;
use crate::op::{Link, OpDef};

/// The ops of the program.
pub(super) struct Catalog {
    by_name: BTreeMap<&'static str, Vec<&'static Link>>,
    /// Those of the workflow that the file is for, which win over others of the same name.
    preferred: HashSet<&'static Link>,
    described: HashMap<&'static Link, Arc<OpDef>>,
    /// The ops that unknown names were probably meant to be.
    misspelt: HashSet<&'static str>,
}

impl Catalog {
    pub(super) fn new(current: &Graph) -> Catalog {
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for link in registry::ops() {
            by_name.entry(link.name).or_default().push(link);
        }
        let preferred = current.ops().map(|(_, op)| op.link).collect();
        Catalog { by_name, preferred, described: HashMap::new(), misspelt: HashSet::new() }
    }

    /// The op called `name` or, where that is not enough, `module::name`.
    pub(super) fn find(&mut self, name: &At<String>, reader: &mut Reader) -> Option<Arc<OpDef>> {
        let written = name.value.as_str();
        let (module, short) = match written.rsplit_once("::") {
            Some(path) if !self.by_name.contains_key(written) => path,
            _ => ("", written),
        };
        let Some(namesakes) = self.by_name.get(short) else {
            let names = self.by_name.keys().copied();
            if reader.is_suggesting() {
                self.misspelt.extend(nearest(short, names.clone()));
            }
            reader.unknown_name(name, names, format_args!("unknown op `{written}`"));
            return None;
        };
        let mut found = namesakes.clone();
        found.retain(|link| is_in(link, module));
        if found.iter().any(|link| self.preferred.contains(link)) {
            found.retain(|link| self.preferred.contains(link));
        }
        if let [link] = found[..] {
            let op = self.described.entry(link).or_insert_with(|| Arc::new((link.describe)()));
            return Some(Arc::clone(op));
        }
        self.misspelt.insert(namesakes[0].name);
        let (kind, cause) = match found.len() {
            0 => (ProblemKind::UnknownName, format!("unknown op `{written}`")),
            count => (ProblemKind::DuplicateName, format!("{count} ops are named `{written}`")),
        };
        let choices = quoted_list(namesakes.iter().map(|link| format!("op: {link:?}")));
        reader.report(kind, &name.place, format_args!("{cause}; choose from {choices}"));
        None
    }

    /// Whether a stage that has been reported was probably meant to be this op.
    pub(super) fn was_misspelt(&self, link: &Link) -> bool {
        self.misspelt.contains(link.name)
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.by_name.contains_key(name)
    }
}

/// Whether `module` is the end of the path of the op's module.
fn is_in(link: &Link, module: &str) -> bool {
    let before = link.module.strip_suffix(module);
    module.is_empty() || before.is_some_and(|before| before.is_empty() || before.ends_with("::"))
}
