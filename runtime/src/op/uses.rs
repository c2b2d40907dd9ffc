//! `uses = [..]`: further values that an op's result depends on.

use serde::Serialize;

use super::call::Call;
#[cfg(feature = "journal")]
use crate::encoding::codec::{self, CodecError, Paths, Survey};

/// The expressions of `uses`.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "journal"), allow(dead_code))]
pub(crate) struct Uses {
    /// Whether one of them names the element of `each`. If not, the call needs no element.
    pub(crate) per_item: bool,
    pub(crate) evaluate: fn(&Call, &mut Used),
}

#[cfg(feature = "journal")]
impl Uses {
    /// The call needs no context. This runs the user's code, which may panic.
    pub(crate) fn values(&self, call: &Call) -> Used {
        let mut used = Used { values: Vec::new(), survey: Survey::new(Paths::Named) };
        (self.evaluate)(call, &mut used);
        used
    }
}

/// Takes the values of the expressions, which may borrow from the call or have no size.
pub struct Used {
    /// Each expression as it is written, and its encoded value.
    #[cfg(feature = "journal")]
    pub(crate) values: Vec<(&'static str, Result<Vec<u8>, CodecError>)>,
    #[cfg(feature = "journal")]
    pub(crate) survey: Survey,
}

impl Used {
    /// Takes the value of the expression `text`.
    pub fn push<T: Usable + ?Sized>(&mut self, text: &'static str, value: &T) {
        value.add_to(text, self);
    }
}

/// The value of an expression in `uses`.
#[diagnostic::on_unimplemented(
    message = "a value in `uses` must be `Serialize`, and `{Self}` is not",
    label = "not `Serialize`",
    note = "name the parts of it that shape the result, as in `uses = [llm.model()]`"
)]
pub trait Usable {
    /// See [`Used::push`].
    fn add_to(&self, _text: &'static str, _used: &mut Used) {}
}

#[diagnostic::do_not_recommend]
impl<T: Serialize + ?Sized> Usable for T {
    #[cfg(feature = "journal")]
    fn add_to(&self, text: &'static str, used: &mut Used) {
        used.values.push((text, codec::encode_for(self, Some(&mut used.survey))));
    }
}
