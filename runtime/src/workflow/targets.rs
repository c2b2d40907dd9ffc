//! What [`Workflow::of`](super::Workflow::of) takes.

use crate::op::{Link, Op};

/// An op, or a tuple of up to twelve targets. The trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an op or a tuple of ops",
    note = "an op is a function with `#[op]` on it"
)]
pub trait Targets {
    #[doc(hidden)]
    fn links() -> Vec<&'static Link>;
}

#[diagnostic::do_not_recommend]
impl<O: Op> Targets for O {
    fn links() -> Vec<&'static Link> {
        vec![O::link()]
    }
}

macro_rules! tuple_targets {
    () => {};
    ($first:ident $($rest:ident)*) => {
        #[diagnostic::do_not_recommend]
        impl<$first: Targets, $($rest: Targets),*> Targets for ($first, $($rest),*) {
            fn links() -> Vec<&'static Link> {
                [$first::links(), $($rest::links()),*].concat()
            }
        }

        tuple_targets!($($rest)*);
    };
}

tuple_targets!(A B C D E F G H I J K L);
