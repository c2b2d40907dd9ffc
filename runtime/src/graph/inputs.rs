//! Typed handles to nodes, and the shapes in which a closure can take its inputs.

use std::fmt::{self, Debug};
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::sync::Arc;
use std::vec::Drain;

use super::Draft;
use crate::model::edges::EdgeKind;
use crate::model::failure::Failure;
use crate::model::name::NodeIndex;
use crate::model::problem::ProblemKind;
use crate::model::value::wired;
use crate::op::{Call, Context, Extras, Input};

/// A handle to a node of a [`Builder`](crate::builder::Builder) whose output is a `T`.
///
/// As an input, it gives `Arc<T>`, and the node that takes it runs only if this one succeeded.
pub struct Node<T> {
    pub(crate) id: NodeIndex,
    pub(crate) tag: u32,
    output: PhantomData<fn() -> T>,
}

/// An input that gives `Option<Arc<T>>`. See [`Node::optional`].
pub struct OptionOf<T>(Node<T>);

/// An input that gives `Result<Arc<T>, Failure>`. See [`Node::outcome`].
pub struct OutcomeOf<T>(Node<T>);

/// An input that gives the attempt's [`Context`].
#[derive(Debug, Clone, Copy)]
pub struct WithContext;

impl<T> Node<T> {
    pub(super) fn new(id: NodeIndex, tag: u32) -> Node<T> {
        Node { id, tag, output: PhantomData }
    }

    /// An input that is `None` where this node was skipped: the join after a branch.
    pub fn optional(self) -> OptionOf<T> {
        OptionOf(self)
    }

    /// An input that tells how this node ended, however that was.
    pub fn outcome(self) -> OutcomeOf<T> {
        OutcomeOf(self)
    }
}

/// Derived impls would ask the same of `T`.
macro_rules! handle_traits {
    ($($handle:ident $(.$node:tt)?),+) => {$(
        impl<T> Clone for $handle<T> {
            fn clone(&self) -> $handle<T> {
                *self
            }
        }

        impl<T> Copy for $handle<T> {}

        impl<T> Debug for $handle<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}({})", stringify!($handle), self$(.$node)?.id.0)
            }
        }
    )+};
}

handle_traits!(Node, OptionOf.0, OutcomeOf.0);

impl<T> PartialEq for Node<T> {
    fn eq(&self, other: &Node<T>) -> bool {
        (self.id, self.tag) == (other.id, other.tag)
    }
}

impl<T> Eq for Node<T> {}

impl<T> Hash for Node<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.id, self.tag).hash(state);
    }
}

/// What a closure node takes. The trait is sealed.
///
/// | Input | The closure gets |
/// |---|---|
/// | `()` | `()` |
/// | [`Node<T>`] | `Arc<T>` |
/// | [`node.optional()`](Node::optional) | `Option<Arc<T>>` |
/// | [`node.outcome()`](Node::outcome) | `Result<Arc<T>, Failure>` |
/// | [`WithContext`] | [`Context`] |
/// | a tuple of up to eight inputs, an array or a `Vec` of inputs | the same shape, of their values |
pub trait Inputs: Send + Sync + 'static {
    /// What the closure gets.
    type Values;

    // The types of these methods cannot be named outside the crate, which seals the trait.
    #[doc(hidden)]
    fn wire(&self, wiring: &mut Wiring<'_>);

    #[doc(hidden)]
    fn take(&self, feed: &mut Feed<'_>) -> Self::Values;
}

/// Adds the edges of the node that was added last.
pub struct Wiring<'a> {
    pub(super) draft: &'a mut Draft,
    pub(super) tag: u32,
    /// A handle of another builder has come up.
    pub(super) foreign: bool,
    /// The node takes the context.
    pub(super) context: bool,
}

impl Wiring<'_> {
    #[inline]
    pub(super) fn depend<T>(&mut self, dep: Node<T>, kind: EdgeKind) {
        if dep.tag == self.tag {
            self.draft.depend(dep.id, kind);
        } else {
            self.foreign = true;
        }
    }

    /// Call once the node has its body, which knows its place.
    #[inline]
    pub(super) fn report_foreign(&mut self) {
        if std::mem::take(&mut self.foreign) {
            let complaint = "depends on a node of another builder; add both nodes to the same one";
            self.draft.complain(ProblemKind::Wiring, complaint);
        }
    }
}

/// Hands out the inputs of a call, in order.
pub struct Feed<'a> {
    inputs: Drain<'a, Input>,
    extras: Option<&'a Extras>,
}

impl Feed<'_> {
    #[inline]
    pub(super) fn new(call: &mut Call) -> Feed<'_> {
        Feed { inputs: call.inputs.drain(..), extras: call.extras.as_deref() }
    }

    #[inline]
    pub(super) fn next_input(&mut self) -> Input {
        wired(self.inputs.next())
    }

    #[inline]
    pub(super) fn next<T: Send + Sync + 'static>(&mut self) -> Result<Arc<T>, Failure> {
        self.next_input().map(|value| wired(value.downcast().ok()))
    }
}

impl<T: Send + Sync + 'static> Inputs for Node<T> {
    type Values = Arc<T>;

    fn wire(&self, wiring: &mut Wiring<'_>) {
        wiring.depend(*self, EdgeKind::Value);
    }

    #[inline]
    fn take(&self, feed: &mut Feed<'_>) -> Arc<T> {
        wired(feed.next().ok())
    }
}

impl<T: Send + Sync + 'static> Inputs for OptionOf<T> {
    type Values = Option<Arc<T>>;

    fn wire(&self, wiring: &mut Wiring<'_>) {
        wiring.depend(self.0, EdgeKind::Optional);
    }

    fn take(&self, feed: &mut Feed<'_>) -> Self::Values {
        feed.next().ok()
    }
}

impl<T: Send + Sync + 'static> Inputs for OutcomeOf<T> {
    type Values = Result<Arc<T>, Failure>;

    fn wire(&self, wiring: &mut Wiring<'_>) {
        wiring.depend(self.0, EdgeKind::Outcome);
    }

    fn take(&self, feed: &mut Feed<'_>) -> Self::Values {
        feed.next()
    }
}

impl Inputs for WithContext {
    type Values = Context;

    fn wire(&self, wiring: &mut Wiring<'_>) {
        wiring.context = true;
    }

    fn take(&self, feed: &mut Feed<'_>) -> Context {
        wired(wired(feed.extras).context.clone())
    }
}

impl<I: Inputs> Inputs for Vec<I> {
    type Values = Vec<I::Values>;

    fn wire(&self, wiring: &mut Wiring<'_>) {
        self.iter().for_each(|input| input.wire(wiring));
    }

    fn take(&self, feed: &mut Feed<'_>) -> Self::Values {
        self.iter().map(|input| input.take(feed)).collect()
    }
}

impl<I: Inputs, const N: usize> Inputs for [I; N] {
    type Values = [I::Values; N];

    fn wire(&self, wiring: &mut Wiring<'_>) {
        self.iter().for_each(|input| input.wire(wiring));
    }

    fn take(&self, feed: &mut Feed<'_>) -> Self::Values {
        self.each_ref().map(|input| input.take(feed))
    }
}

impl Inputs for () {
    type Values = ();

    fn wire(&self, _: &mut Wiring<'_>) {}

    fn take(&self, _: &mut Feed<'_>) {}
}

macro_rules! tuple_inputs {
    ($($input:ident $at:tt)+) => {
        impl<$($input: Inputs),+> Inputs for ($($input,)+) {
            type Values = ($($input::Values,)+);

            fn wire(&self, wiring: &mut Wiring<'_>) {
                $(self.$at.wire(wiring);)+
            }

            fn take(&self, feed: &mut Feed<'_>) -> Self::Values {
                ($(self.$at.take(feed),)+)
            }
        }
    };
}

tuple_inputs!(A 0);
tuple_inputs!(A 0 B 1);
tuple_inputs!(A 0 B 1 C 2);
tuple_inputs!(A 0 B 1 C 2 D 3);
tuple_inputs!(A 0 B 1 C 2 D 3 E 4);
tuple_inputs!(A 0 B 1 C 2 D 3 E 4 F 5);
tuple_inputs!(A 0 B 1 C 2 D 3 E 4 F 5 G 6);
tuple_inputs!(A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7);
