//! What a node's params add to its recipe, and the paths in them.

use std::path::PathBuf;

use super::recipe::hash_of;
use crate::encoding::codec::Content;
use crate::graph::{Plan, Settings};
use crate::model::name::NodeIndex;
use crate::op::{OpDef, ValueType};
use crate::store::values::{self, Encoding, NoEncoding};

pub(super) struct Params {
    pub(super) content: Result<Content, NoEncoding>,
    pub(super) paths: Vec<PathBuf>,
    /// The keys of paths whose value is a default that cannot be looked at.
    pub(super) unseen: Vec<&'static str>,
}

impl Params {
    /// Params are compared by value if they have an encoding, else by the text that they were read
    /// from. That leaves out only those that came from code.
    pub(super) fn of(
        plan: &Plan,
        settings: &Settings,
        node: NodeIndex,
        op: &OpDef,
        ty: ValueType,
    ) -> Params {
        let store = plan.graph.node(node).options().policy.store;
        let value = plan.params.get(&node);
        let seen =
            value.map(|value| values::inspect(ty, store, &**value, true)).unwrap_or_default();
        let lack = Encoding::of(ty, store).err().unwrap_or(NoEncoding::Unfit(ty.ty));
        let is_from_code = settings.params.iter().any(|(link, _)| *link == op.link);
        let content = match seen.comparable() {
            Some(content) => Ok(content),
            None if is_from_code || ty.codec.is_some() && seen.content.is_none() => Err(lack),
            None => {
                let order = seen.content.map(|content| content.order.unwrap_or(content.hash));
                Ok(Content { hash: hash_of(&text::sources(plan, settings, node)), order })
            }
        };
        let (mut paths, mut unseen) = (seen.paths, Vec::new());
        for &key in ty.paths.iter().filter(|_| ty.codec.is_none()) {
            let given = text::values_at(plan, settings, node, key);
            unseen.extend(given.is_empty().then_some(key));
            paths.extend(given.into_iter().map(PathBuf::from));
        }
        Params { content, paths, unseen }
    }
}

#[cfg(feature = "yaml")]
mod text {
    use super::{NodeIndex, Plan, Settings};
    use crate::encoding::tree::Tree;

    /// What `--set` says of the node, as `key=value`.
    fn overrides<'a>(
        plan: &'a Plan,
        settings: &'a Settings,
        node: NodeIndex,
    ) -> impl Iterator<Item = &'a str> {
        let name = plan.graph.name(node);
        settings
            .overrides
            .iter()
            .filter_map(move |setting| setting.strip_prefix(name)?.strip_prefix('.'))
    }

    pub(super) fn sources(plan: &Plan, settings: &Settings, node: NodeIndex) -> Vec<String> {
        let from_file = plan.graph.node(node).options().params.iter().map(ToString::to_string);
        from_file.chain(overrides(plan, settings, node).map(str::to_owned)).collect()
    }

    /// Every text that is given at or below a dotted key.
    pub(super) fn values_at(
        plan: &Plan,
        settings: &Settings,
        node: NodeIndex,
        key: &str,
    ) -> Vec<String> {
        let set = overrides(plan, settings, node).filter_map(|setting| {
            let (key, value) = setting.split_once('=')?;
            Tree::from_setting(key, value, setting).ok()
        });
        let (keys, mut found) = (Vec::from_iter(key.split_terminator('.')), Vec::new());
        for tree in plan.graph.node(node).options().params.clone().into_iter().chain(set) {
            collect(&tree, &keys, &mut found);
        }
        found
    }

    /// Lists and maps add no key.
    fn collect(tree: &Tree, keys: &[&str], found: &mut Vec<String>) {
        found.extend(tree.text().filter(|_| keys.is_empty()).map(str::to_owned));
        tree.items().unwrap_or_default().iter().for_each(|item| collect(item, keys, found));
        for entry in tree.entries().unwrap_or_default() {
            collect(&entry.key, keys, found);
            collect(&entry.value, keys.strip_prefix(&[entry.name()]).unwrap_or(keys), found);
        }
    }
}

#[cfg(not(feature = "yaml"))]
mod text {
    use super::{NodeIndex, Plan, Settings};

    pub(super) fn sources(_: &Plan, _: &Settings, _: NodeIndex) -> Vec<String> {
        Vec::new()
    }

    pub(super) fn values_at(_: &Plan, _: &Settings, _: NodeIndex, _: &str) -> Vec<String> {
        Vec::new()
    }
}
