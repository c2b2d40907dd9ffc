//! What is noticed of values while they are encoded.
//!
//! Values reach the encoder through functions that `#[op]` made, with their types erased. A survey
//! therefore goes around such a call, and the encoder finds it in the thread.

use std::cell::Cell;
use std::path::PathBuf;

use super::canonical::{Content, SeqHasher};
use super::format::CodecError;
use super::type_names;

thread_local! {
    static ACTIVE: Cell<Option<Survey>> = const { Cell::new(None) };
}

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

    /// Takes note of all that `code` encodes.
    pub(crate) fn watch<T>(&mut self, code: impl FnOnce() -> T) -> T {
        /// Ends the survey, also if the user's serde code panics.
        struct Watching<'a>(&'a mut Survey);

        impl Drop for Watching<'_> {
            fn drop(&mut self) {
                *self.0 = ACTIVE.take().unwrap_or_default();
            }
        }

        ACTIVE.set(Some(std::mem::take(self)));
        let _watching = Watching(self);
        code()
    }

    /// The content of the one value that `encode` encodes. A list is never held whole for this.
    pub(crate) fn hash(
        &mut self,
        encode: impl FnOnce() -> Result<Vec<u8>, CodecError>,
    ) -> Result<Content, CodecError> {
        self.hasher = Some(SeqHasher::default());
        let rest = self.watch(encode);
        let (hasher, rest) = (self.hasher.take().unwrap_or_default(), rest?);
        let is_whole = hasher.is_empty();
        let content = hasher.finish(&rest);
        self.encoded = is_whole.then_some(rest);
        content
    }

    pub(super) fn borrow_active() -> Option<Survey> {
        ACTIVE.take()
    }

    pub(super) fn give_back(survey: Option<Survey>) {
        ACTIVE.set(survey);
    }

    pub(super) fn hasher(&mut self) -> Option<&mut SeqHasher> {
        self.hasher.as_mut()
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
