//! Without the feature `journal`, no workflow has any.

pub(crate) enum JournalSettings {}
