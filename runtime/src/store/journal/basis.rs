//! What a result depends on besides its recipe: code, `uses` and files.
//!
//! These are compared after a result has been found by its recipe's key. So there may be several
//! results under one key, a miss can be explained, and `reuse` can accept a result in spite of them.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::recipe::{Change, Hash, hash_of, short};
use crate::op::{OpDef, registry};
use crate::store::files::{Files, Folders, Followed, Glance, Verdict};

/// Paths that are to be followed.
pub(super) type ToFollow = Vec<(PathBuf, Folders)>;

/// The files that changed while a fan-out ran, and so are only names.
pub(super) type Written = BTreeSet<PathBuf>;

/// Of a node's result, or of what all the items of a pass share. It is stored.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Basis {
    pub(super) code: Code,
    pub(super) seen: Seen,
    /// Whether evaluating `uses` takes the outputs of deps.
    pub(super) uses_inputs: bool,
    pub(super) written: Written,
    /// Whether some of the items have a [`Seen`] of their own.
    pub(super) has_item_files: bool,
    /// Whether its equal elements are told apart by their places, and not counted.
    pub(super) has_places: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Code {
    /// The code that made the result, and any that `reuse` has accepted it for.
    Reach(Vec<u128>),
    /// Format 1 recorded the function alone, and no [`Seen`].
    Format1(u128),
}

/// What a node or an item saw of the world. It is stored.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Seen {
    pub(super) uses: Option<Hash>,
    pub(super) files: Vec<Followed>,
    /// The [`print`] of each op that its children ran.
    pub(super) ops: Vec<u128>,
}

/// What the children of an attempt have depended on.
#[derive(Debug, Default)]
pub(super) struct ChildWork {
    pub(super) ops: BTreeSet<u128>,
    pub(super) files: Vec<Followed>,
    /// On more than can be checked without running their parent.
    pub(super) is_unknown: bool,
}

/// Stands for an op's code and its place among the others.
pub(super) fn print(op: &OpDef) -> u128 {
    let edges = Vec::from_iter(op.edges().map(|(dep, kind)| (dep.name, kind)));
    short(&hash_of(&(op.link.name, op.reach, &op.options.policy.version, edges)))
}

/// Those of this program's ops.
static PRINTS: LazyLock<BTreeSet<u128>> =
    LazyLock::new(|| registry::ops().into_iter().map(|link| print(&(link.describe)())).collect());

/// What a node or an item is going to see: the hash of its `uses`, and its paths.
#[derive(Debug, Clone, Default)]
pub(super) struct Sight {
    pub(super) uses: Option<Hash>,
    pub(super) uses_inputs: bool,
    pub(super) paths: ToFollow,
}

/// How strictly stored results are judged.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Judging {
    Strictly,
    /// For `reuse`: other code and changed files are accepted, and recorded as current.
    Leniently,
}

/// Whether what was judged has been brought up to date, and should be stored again.
pub(super) type Updated = bool;

impl Sight {
    pub(super) fn is_empty(&self) -> bool {
        self.uses.is_none() && self.paths.is_empty()
    }

    /// Each path once, and as a listing if it is wanted both ways.
    pub(super) fn tidy(mut self) -> Sight {
        self.paths.sort_unstable();
        self.paths.dedup_by(|later, earlier| later.0 == earlier.0);
        self
    }

    pub(super) fn glance(&self, files: &Files, written: &Written) -> Vec<Glance> {
        let paths = self.paths.iter().filter(|(path, _)| !written.contains(path));
        paths.map(|(path, folders)| files.glance(path, *folders)).collect()
    }

    pub(super) fn look(&self, files: &Files, written: &Written) -> Seen {
        let paths = self.paths.iter().filter(|(path, _)| !written.contains(path));
        Seen::new(self.uses, paths.map(|(path, folders)| files.follow(path, *folders)).collect())
    }
}

impl Seen {
    pub(super) fn new(uses: Option<Hash>, files: Vec<Followed>) -> Seen {
        Seen { uses, files, ops: Vec::new() }
    }

    pub(super) fn add(&mut self, children: &ChildWork) {
        self.files.extend_from_slice(&children.files);
        self.ops.extend(&children.ops);
    }

    pub(super) fn judge_files(
        &mut self,
        files: &Files,
        written: &Written,
        judging: Judging,
    ) -> Result<Updated, Change> {
        let mut updated = self.ops.extract_if(.., |op| !PRINTS.contains(op)).count() > 0;
        if updated && judging == Judging::Strictly {
            return Err(Change::Code);
        }
        for followed in self.files.iter_mut().filter(|followed| !written.contains(followed.path()))
        {
            let verdict = files.verify(followed);
            match if files.is_out_of_sight(followed) { Verdict::Changed } else { verdict } {
                Verdict::Same => {}
                Verdict::Changed if judging == Judging::Strictly => {
                    return Err(Change::File(followed.path().to_owned()));
                }
                Verdict::Touched | Verdict::Changed => updated = true,
            }
        }
        Ok(updated)
    }
}

impl Basis {
    pub(super) fn new(reach: u128, sight: &Sight, seen: Seen) -> Basis {
        Basis { seen, uses_inputs: sight.uses_inputs, ..Basis::of_code(Code::Reach(vec![reach])) }
    }

    pub(super) fn of_code(code: Code) -> Basis {
        let (seen, written) = Default::default();
        Basis { code, seen, uses_inputs: false, written, has_item_files: false, has_places: false }
    }

    pub(super) fn is_format1(&self) -> bool {
        matches!(self.code, Code::Format1(_))
    }

    /// Whether the result stands for the code and the `uses` of today.
    pub(super) fn judge(
        &mut self,
        today: &Today,
        files: &Files,
        judging: Judging,
    ) -> Result<Updated, Change> {
        let is_same_code = match &self.code {
            Code::Reach(accepted) => accepted.contains(&today.reach),
            Code::Format1(code) => today.format1_code == Some(*code),
        };
        if !is_same_code && judging == Judging::Strictly {
            return Err(Change::Code);
        }
        match &mut self.code {
            Code::Format1(code) => {
                *code = today.format1_code.unwrap_or(*code);
                return Ok(!is_same_code);
            }
            Code::Reach(_) if self.seen.uses != today.uses => return Err(Change::Uses),
            Code::Reach(accepted) => accepted.extend((!is_same_code).then_some(today.reach)),
        }
        Ok(self.seen.judge_files(files, &self.written, judging)? || !is_same_code)
    }
}

/// What a [`Basis`] is compared with.
pub(super) struct Today {
    pub(super) reach: u128,
    /// The function's hash, unless what format 1 stored for it has taken on other code.
    pub(super) format1_code: Option<u128>,
    pub(super) uses: Option<Hash>,
}
