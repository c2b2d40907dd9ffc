//! The user's values, to bytes and back. Their serde code may fail, panic or lose things.

use std::any::Any;
use std::path::PathBuf;

use crate::encoding::codec::{CodecError, Content, Paths, Survey};
use crate::graph::NodeDef;
use crate::model::failure::Failure;
use crate::model::policy::Storing;
use crate::model::value::{Type, Value};
use crate::op::value_type::Codec;
use crate::op::{Lossy, ValueType};

/// SQLite takes rows of up to 10⁹ bytes.
const MAX_BYTES: usize = 900_000_000;

/// Why the values of a type cannot stand in for themselves once they are encoded.
#[derive(Debug, Clone, Copy, thiserror::Error)]
pub(crate) enum NoEncoding {
    #[error("lacks `Serialize` or `Deserialize`")]
    NoSerde(Type),
    #[error("would not come back as it was: {1}")]
    Lossy(Type, Lossy),
    /// It shows only once a value is encoded.
    #[error("can change behind `&`, or fails to serialize")]
    Unfit(Type),
}

impl NoEncoding {
    pub(crate) fn ty(self) -> Type {
        let (NoEncoding::NoSerde(ty) | NoEncoding::Lossy(ty, _) | NoEncoding::Unfit(ty)) = self;
        ty
    }

    pub(crate) fn fix(self) -> &'static str {
        match self {
            NoEncoding::NoSerde(_) => "derive `Serialize` and `Deserialize`",
            NoEncoding::Lossy(..) | NoEncoding::Unfit(_) => "vouch for it with `store = true`",
        }
    }
}

/// Why an op's output, or each of its items, has no encoding. `None` for a closure too.
pub(crate) fn why_no_encoding(node: NodeDef<'_>) -> Option<NoEncoding> {
    let op = node.op()?;
    Encoding::of(op.fan.map_or(op.output, |fan| fan.item_type), node.options().policy.store).err()
}

#[derive(Debug, Clone, thiserror::Error)]
pub(crate) enum BadValue {
    #[error(transparent)]
    Codec(#[from] CodecError),
    #[error("its serde code {0}")]
    Panic(Failure),
    #[error("it takes over {} MB; fan out over its parts", MAX_BYTES / 1_000_000)]
    TooLarge,
    #[error("it holds a `{0}`, which can change behind `&`")]
    Mutable(&'static str),
    #[error("it comes back as another value, so its type has probably changed")]
    Altered,
    #[error("it is no longer in the journal")]
    Gone,
}

pub(crate) fn guarded<T>(code: impl FnOnce() -> Result<T, CodecError>) -> Result<T, BadValue> {
    Ok(Failure::catch(code).map_err(BadValue::Panic)??)
}

/// What encoding a value has shown of it.
#[derive(Default)]
pub(crate) struct Inspected {
    pub(crate) content: Option<Content>,
    /// Whether values of equal content are equal, and stay so.
    pub(crate) is_faithful: bool,
    pub(crate) paths: Vec<PathBuf>,
    /// Left out for a long list.
    pub(crate) encoded: Option<Vec<u8>>,
}

/// Hashes a value and finds its paths, if it can be encoded at all. `store` is the option of the op
/// that it belongs to.
pub(crate) fn inspect(ty: ValueType, store: Storing, value: &dyn Any, paths: bool) -> Inspected {
    let Some(codec) = ty.codec else { return Inspected::default() };
    let mut survey = Survey::new(match (paths, ty.paths) {
        (false, _) => Paths::Ignored,
        (true, []) => Paths::Named,
        (true, _) => Paths::AlsoWrapped,
    });
    let content = guarded(|| survey.hash(|survey| (codec.encode)(value, Some(survey)))).ok();
    let is_faithful = store == Storing::Vouched || ty.lossy.is_empty() && survey.mutable.is_none();
    Inspected { content, is_faithful, paths: survey.paths, encoded: survey.encoded }
}

impl Inspected {
    /// The content, if it may be compared.
    pub(crate) fn comparable(&self) -> Option<Content> {
        self.content.filter(|_| self.is_faithful)
    }
}

/// How the values of a type are stored.
#[derive(Clone, Copy)]
pub(crate) struct Encoding {
    codec: Codec,
    is_vouched_for: bool,
}

impl Encoding {
    pub(crate) fn of(ty: ValueType, store: Storing) -> Result<Encoding, NoEncoding> {
        let codec = ty.codec.ok_or(NoEncoding::NoSerde(ty.ty))?;
        let is_vouched_for = store == Storing::Vouched;
        match ty.lossy.first() {
            Some(&lossy) if !is_vouched_for => Err(NoEncoding::Lossy(ty.ty, lossy)),
            _ => Ok(Encoding { codec, is_vouched_for }),
        }
    }

    /// It refuses a value that can change, where the source of its type did not show that.
    pub(crate) fn encode(self, value: &dyn Any) -> Result<Vec<u8>, BadValue> {
        let mut survey = Survey::default();
        let bytes = guarded(|| (self.codec.encode)(value, Some(&mut survey)))?;
        match survey.mutable {
            Some(name) if !self.is_vouched_for => Err(BadValue::Mutable(name)),
            _ if bytes.len() > MAX_BYTES => Err(BadValue::TooLarge),
            _ => Ok(bytes),
        }
    }

    /// Decodes a value, and proves that it is the one that was stored. A type that has gained a
    /// default field, lost one, or widened a number decodes all too willingly.
    pub(crate) fn decode(self, bytes: &[u8]) -> Result<Value, BadValue> {
        let value = guarded(|| (self.codec.decode)(bytes))?;
        let again = self.encode(&*value)?;
        if again == bytes || Content::of(&again)?.hash == Content::of(bytes)?.hash {
            Ok(value)
        } else {
            Err(BadValue::Altered)
        }
    }
}
