//! What the compiler was asked to build: the crate's root, its `cfg`s and its environment.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::ops::Range;
use std::path::PathBuf;

use super::lex::{File, is};

#[derive(Clone, Default, PartialEq)]
pub(super) struct Build {
    /// `None` in an editor, and for source that comes from no file.
    pub(super) root: Option<PathBuf>,
    pub(super) cfg: Cfg,
    /// The crates that it may name, if they are known.
    pub(super) externs: Option<BTreeSet<String>>,
    pub(super) env: BTreeMap<String, String>,
}

impl Build {
    /// A macro runs in the compiler's process, whose arguments are the only place that says which
    /// of a package's targets this is.
    pub(super) fn current() -> Build {
        let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        let arguments = std::env::args_os().skip(1).map(text).flat_map(|argument| {
            match argument.strip_prefix('@').and_then(|file| fs::read_to_string(file).ok()) {
                Some(lines) => lines.lines().map(str::to_owned).collect(),
                None => vec![argument],
            }
        });
        let env = std::env::vars_os().map(|(key, value)| (text(key), text(value))).collect();
        Build::of(arguments, env)
    }

    pub(super) fn of(
        mut arguments: impl Iterator<Item = String>,
        env: BTreeMap<String, String>,
    ) -> Build {
        let mut build = Build { env, ..Build::default() };
        let mut features = BTreeSet::new();
        while let Some(argument) = arguments.next() {
            let (flag, joined) = argument.split_once('=').unwrap_or((&argument, ""));
            let mut value = || match joined {
                "" => arguments.next().unwrap_or_default(),
                joined => joined.to_owned(),
            };
            match flag {
                "--test" => build.cfg.is_test = true,
                "--cfg" => match value().as_str() {
                    "test" => build.cfg.is_test = true,
                    cfg => features
                        .extend(cfg.strip_prefix("feature=").map(|on| on.trim_matches('"').into())),
                },
                "--extern" => {
                    let name = value().split('=').take(1).collect::<String>();
                    let name = name.rsplit(':').take(1).collect();
                    build.externs.get_or_insert_default().insert(name);
                }
                _ if !flag.starts_with('-') && argument.ends_with(".rs") => {
                    build.root.get_or_insert_with(|| PathBuf::from(&argument));
                }
                _ => {}
            }
        }
        build.cfg.features = build.root.is_some().then_some(features);
        build
    }
}

/// The conditions of one crate, as far as they are known.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Cfg {
    pub(super) is_test: bool,
    /// Unknown for another package.
    pub(super) features: Option<BTreeSet<String>>,
}

impl Cfg {
    /// Whether the `cfg`s among these attributes hold.
    pub(super) fn allows(&self, file: &File, attributes: &[Range<usize>]) -> Option<bool> {
        let mut all = Some(true);
        for condition in attributes.iter().filter(|it| is!(file.tokens[it.start].name, "cfg")) {
            match self.holds(file, file.inside(condition.start + 1)) {
                Some(false) => return Some(false),
                holds => all = all.and(holds),
            }
        }
        all
    }

    /// Whether a predicate holds. `None`: that is not known, so both sides count.
    pub(super) fn holds(&self, file: &File, predicate: Range<usize>) -> Option<bool> {
        let at = predicate.start;
        let parts = || {
            let parts = file.list(file.inside(at + 1), false).into_iter();
            parts.map(|part| self.holds(file, part)).collect::<Vec<_>>()
        };
        let settled_by = |decisive: bool| match parts() {
            parts if parts.contains(&Some(decisive)) => Some(decisive),
            parts => (!parts.contains(&None)).then_some(!decisive),
        };
        match file.tokens[at].name {
            word if is!(word, "test") => Some(self.is_test),
            word if is!(word, "true") => Some(true),
            word if is!(word, "false" | "doctest") => Some(false),
            word if is!(word, "feature") => {
                Some(self.features.as_ref()?.contains(&file.string(at + 2)?))
            }
            word if is!(word, "not") => Some(!(*parts().first()?)?),
            word if is!(word, "all") => settled_by(false),
            word if is!(word, "any") => settled_by(true),
            _ => None,
        }
    }
}
