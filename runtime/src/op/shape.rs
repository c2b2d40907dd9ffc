//! What the source of a type says about storing its values. `#[op]` reads it, since no trait tells.

use std::fmt::{self, Display};

/// The findings for one type of an op's signature.
#[derive(Debug, Clone, Copy)]
pub struct Shape {
    /// What serde would not give back as it was.
    pub lossy: &'static [Lossy],
    /// Where a `Path` or `PathBuf` stands, in the form of [`Lossy::path`].
    pub paths: &'static [&'static str],
}

/// A part of a value that serde would not give back as it was.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Lossy {
    /// The struct or enum that has the field. Without a field, the type that is at fault itself.
    pub type_name: &'static str,
    /// As the source spells it. It is empty if no struct or enum is around the part.
    pub field: &'static str,
    /// The keys that lead to it from the top, as serde spells them, joined by dots. Lists, maps,
    /// options and newtypes add no key.
    pub path: &'static str,
    /// What happens to it.
    pub kind: LossyKind,
}

/// How a part of a value gets lost.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LossyKind {
    /// Serde does not write it, or does not read it.
    Skipped,
    /// A `serialize_with` writes it, and nothing reads that back.
    Masked,
    /// It can change behind `&`, after it was stored.
    Mutable,
}

impl Display for Lossy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.field {
            "" => write!(f, "a `{}` ", self.type_name)?,
            field => write!(f, "the field `{field}` of `{}` ", self.type_name)?,
        }
        f.write_str(match self.kind {
            LossyKind::Skipped => "is skipped by serde",
            LossyKind::Masked => "has a `serialize_with` and no `deserialize_with`",
            LossyKind::Mutable => "can change behind `&`",
        })
    }
}
