//! What is noticed of values while they are encoded.

use std::path::PathBuf;

use super::canonical::{Content, SeqHasher};
use super::format::{CodecError, Tag};
use super::type_names;

/// Which paths a survey collects.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Paths {
    #[default]
    Ignored,
    /// Those that serde is handed as a `Path` or `PathBuf`.
    Named,
    /// Also the text of any type that may be a wrapper around one. It is for a type whose source
    /// shows a path.
    AlsoWrapped,
}

#[derive(Default)]
pub(crate) struct Survey {
    wanted: Paths,
    hasher: Option<SeqHasher>,
    /// It has met a map, a struct or a set.
    has_unsorted: bool,
    /// In the order met.
    pub(crate) paths: Vec<PathBuf>,
    /// The first type met that can change behind `&`.
    pub(crate) mutable: Option<&'static str>,
    /// The value that was hashed, unless it was a long list.
    pub(crate) encoded: Option<Vec<u8>>,
}

impl Survey {
    pub(crate) fn new(wanted: Paths) -> Survey {
        Survey { wanted, ..Survey::default() }
    }

    /// The content of the one value that `encode` encodes for it. A list is never held whole for this.
    pub(crate) fn hash(
        &mut self,
        encode: impl FnOnce(&mut Survey) -> Result<Vec<u8>, CodecError>,
    ) -> Result<Content, CodecError> {
        self.hasher = Some(SeqHasher::default());
        let rest = encode(self);
        let (hasher, rest) = (self.hasher.take().unwrap_or_default(), rest?);
        if !hasher.is_empty() {
            return hasher.finish(&rest);
        }
        let content =
            if self.has_unsorted { Content::of(&rest) } else { Content::of_sorted(&rest) };
        self.encoded = Some(rest);
        content
    }

    pub(super) fn hasher(&mut self) -> Option<&mut SeqHasher> {
        self.hasher.as_mut()
    }

    pub(super) fn note_container(&mut self, tag: Tag) {
        self.has_unsorted |= tag != Tag::Seq;
    }

    pub(super) fn note_type(&mut self, name: &'static str) {
        self.mutable = self.mutable.or_else(|| type_names::mutable(name));
    }

    /// A value of the type `name` is written as `text`.
    pub(super) fn note_text(&mut self, name: &str, text: &str) {
        let is_path = match self.wanted {
            Paths::Ignored => false,
            Paths::Named => type_names::is_path(name),
            Paths::AlsoWrapped => type_names::is_path(name) || type_names::may_wrap(name),
        };
        if is_path && self.paths.last().is_none_or(|last| last.as_os_str() != text) {
            self.paths.push(text.into());
        }
    }
}
