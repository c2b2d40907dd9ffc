//! The options of a stage, as the table of options has them.

use std::time::Duration;

use super::reader::{At, Reader};
use crate::encoding::tree::{Pair, from_tree};
use crate::model::options::with_options;
use crate::model::policy::{Caching, Policy, Storing, Tolerance};

macro_rules! stage_options {
    (
        plain { $($(#[$doc:meta])* $plain:ident $parameter:tt: $plain_ty:ty = $plain_default:expr, $plain_to:ident;)* }
        other { $($other:ident: $other_ty:ty = $other_default:expr, $other_to:ident;)* }
    ) => {
        stage_options!($($plain)* $($other)*);
    };
    ($($key:ident)*) => {
        pub(super) const KEYS: &[&str] = &[$(stringify!($key)),*];

        /// Only the form is checked here. Whether a value can work is the validator's call.
        pub(super) fn read(policy: &mut Policy, pair: &Pair, reader: &mut Reader) -> Option<()> {
            match pair.name() {
                $(stringify!($key) => policy.$key = Spelt::read(pair, reader)?,)*
                _ => unreachable!("the stage has looked at the key"),
            }
            Some(())
        }

        pub(super) fn copy(key: &str, from: &Policy, to: &mut Policy) {
            $(if key == stringify!($key) {
                to.$key.clone_from(&from.$key);
            })*
        }
    };
}
with_options!(stage_options);

/// How a file spells the values of a type.
trait Spelt: Sized {
    fn read(pair: &Pair, reader: &mut Reader) -> Option<Self>;
}

macro_rules! as_serde_reads_them {
    ($($ty:ty),*) => {$(
        impl Spelt for $ty {
            fn read(pair: &Pair, reader: &mut Reader) -> Option<$ty> {
                Some(reader.value(pair)?.value)
            }
        }
    )*};
}
as_serde_reads_them!(bool, u32, usize, Duration);

/// `none` takes back what the attribute has set.
impl<T: Spelt> Spelt for Option<T> {
    fn read(pair: &Pair, reader: &mut Reader) -> Option<Option<T>> {
        if pair.value.text() == Some("none") { Some(None) } else { T::read(pair, reader).map(Some) }
    }
}

/// A `jitter`.
impl Spelt for f64 {
    fn read(pair: &Pair, reader: &mut Reader) -> Option<f64> {
        match from_tree(&pair.value) {
            Ok(true) => Some(Policy::JITTER),
            Ok(false) => Some(0.0),
            Err(_) => Some(reader.value(pair)?.value),
        }
    }
}

impl Spelt for Vec<String> {
    fn read(pair: &Pair, reader: &mut Reader) -> Option<Vec<String>> {
        Some(reader.names(pair)?.into_iter().map(|name| name.value).collect())
    }
}

/// A `version` is recorded, so the values of its variables are there only as a hash (FNV-1a).
impl Spelt for String {
    fn read(pair: &Pair, reader: &mut Reader) -> Option<String> {
        let given: At<String> = reader.value(pair)?;
        let Some(unexpanded) = given.unexpanded else { return Some(given.value) };
        let step = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
        Some(format!(
            "{unexpanded} ({:016x})",
            given.value.bytes().fold(0xcbf2_9ce4_8422_2325, step)
        ))
    }
}

impl Spelt for Tolerance {
    fn read(pair: &Pair, reader: &mut Reader) -> Option<Tolerance> {
        let tolerance = match pair.value.text().and_then(|text| text.strip_suffix('%')) {
            Some(percent) => percent.trim().parse().ok().map(Tolerance::Percent),
            None => from_tree(&pair.value).ok().map(Tolerance::Count),
        };
        if tolerance.is_none() {
            reader.mismatch(pair, "a number of items like `3`, or a share like `5%`");
        }
        tolerance
    }
}

impl Spelt for Caching {
    fn read(pair: &Pair, reader: &mut Reader) -> Option<Caching> {
        let switch = from_tree::<bool>(&pair.value).map(Caching::from);
        let caching = switch.or_else(|_| from_tree(&pair.value).map(Caching::For)).ok();
        if caching.is_none() {
            reader.mismatch(pair, "`true`, `false`, or an age like `24h`");
        }
        caching
    }
}

impl Spelt for Storing {
    fn read(pair: &Pair, reader: &mut Reader) -> Option<Storing> {
        bool::read(pair, reader).map(Storing::from)
    }
}
