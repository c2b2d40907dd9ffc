//! The descriptor of an op, as its generated code puts it together.

use std::borrow::Borrow;
use std::sync::Arc;
use std::time::Duration;

use super::estimate::Estimating;
use super::list::{AsSource, GatherType, ListType};
use super::parts::{Batch, Flatten, split};
use super::probe::{Codec, Reader, Writer};
use super::typing::{Guard, SharedObject};
use super::{Attempted, Body, Call, FanType, Link, List, Op, Options, Place, Work};
use super::{Lossy, Shape, Used, Uses};
use crate::model::edges::EdgeKind;
use crate::model::options::with_options;
use crate::model::policy::{Caching, Policy, Tolerance};
use crate::model::value::{BoxFuture, Type, Value};

/// The generated code that calls the function.
#[derive(Clone, Copy)]
pub enum Entry {
    /// For an `async fn`.
    Async(fn(Call) -> BoxFuture<'static, Attempted>),
    /// For a plain `fn`.
    Blocking(fn(Call) -> Attempted),
}

impl Entry {
    /// For an op without a body.
    pub const INPUT: Entry = Entry::Async(|_| unreachable!("a run without its inputs is refused"));
}

/// A type, and its encoding if it has one and a feature needs it.
#[derive(Clone, Copy)]
pub(crate) struct ValueType {
    pub(crate) ty: Type,
    pub(crate) codec: Option<Codec>,
    /// What serde would not give back as it was. Of the element of a fan-out nothing is known
    /// here or in `paths`: its list's op knows.
    pub(crate) lossy: &'static [Lossy],
    /// Where a `Path` or `PathBuf` stands, such as `""` or `"source"`.
    pub(crate) paths: &'static [&'static str],
}

impl ValueType {
    pub(crate) fn of<T: 'static>(codec: Option<Codec>) -> ValueType {
        ValueType { ty: Type::of::<T>(), codec, lossy: &[], paths: &[] }
    }

    fn set_shape(&mut self, shape: Shape) {
        (self.lossy, self.paths) = (shape.lossy, shape.paths);
    }
}

/// The type of a `#[params]` parameter, and what it can do.
#[derive(Clone, Copy)]
pub(crate) struct ParamsType {
    pub(crate) value: ValueType,
    pub(crate) default: Option<fn() -> Value>,
    pub(crate) read: Option<Reader>,
    pub(crate) write: Option<Writer>,
    pub(crate) debug: Option<fn(&Value) -> String>,
}

/// A parameter that reads a dep. A fan-out has one for its list even if the function ignores it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct InputDef {
    /// Without leading underscores.
    pub(crate) name: &'static str,
    pub(crate) dep: &'static Link,
    pub(crate) kind: EdgeKind,
}

impl InputDef {
    /// The output type of the declared dep, which any other source must have too.
    pub(crate) fn ty(&self) -> Type {
        (self.dep.describe)().output.ty
    }
}

/// All that is known of an op.
pub struct OpDef {
    pub(crate) link: &'static Link,
    /// Its doc comment.
    pub(crate) doc: &'static str,
    /// A hash of the function's tokens, without comments or formatting. Journals of format 1 recorded it.
    pub(crate) code: u128,
    /// A hash of the function and of all that it can reach in the source. Without a feature that
    /// stores results it is `code`.
    pub(crate) reach: u128,
    /// `None` without the option, and `Some` for `uses = []`.
    pub(crate) uses: Option<Uses>,
    pub(crate) entry: Entry,
    pub(crate) output: ValueType,
    pub(crate) inputs: Vec<InputDef>,
    /// `When` and `Unless` edges.
    pub(crate) guards: Vec<(&'static Link, EdgeKind)>,
    pub(crate) fan: Option<FanType>,
    /// After the list of `fan`, the others that its items take elements from, in the order of its inputs.
    pub(crate) further_lists: Vec<ListType>,
    /// How its items are put together, if its code gives them one by one.
    pub(crate) source: Option<GatherType>,
    /// One element of what it gives, if it can be a source or has `flatten`.
    pub(crate) element: Option<ValueType>,
    /// One element of what its `Reader` reads.
    pub(crate) element_read: Option<ValueType>,
    /// Works out `cost` and `key`.
    pub(crate) estimate: Option<fn(&Call, &mut Estimating)>,
    /// The names in `cost(..)`.
    pub(crate) units: &'static [&'static str],
    /// It has a `Reader` of elements that are not `Clone`.
    pub(crate) reads_originals: bool,
    /// It has no body, so its output has to be provided. It can be read from text if its type can.
    pub(crate) input: Option<Option<Reader>>,
    pub(crate) params: Option<ParamsType>,
    pub(crate) resources: Vec<Type>,
    pub(crate) context: bool,
    pub(crate) options: Options,
}

impl OpDef {
    /// Whether it runs on the async threads.
    pub(crate) fn is_async(&self) -> bool {
        matches!(self.entry, Entry::Async(_))
    }

    /// The deps as declared that are neither read nor guards.
    pub(crate) fn order_only(&self) -> impl Iterator<Item = &'static Link> {
        self.link.deps.iter().copied().filter(|&dep| {
            self.inputs.iter().all(|input| input.dep != dep)
                && self.guards.iter().all(|&(guard, _)| guard != dep)
        })
    }

    /// The edges as declared, inputs first.
    pub(crate) fn edges(&self) -> impl Iterator<Item = (&'static Link, EdgeKind)> {
        let inputs = self.inputs.iter().map(|input| (input.dep, input.kind));
        inputs
            .chain(self.order_only().map(|dep| (dep, EdgeKind::Order)))
            .chain(self.guards.iter().copied())
    }
}

// One method per part of the attribute and the signature. They take `&mut self`, which is less for
// the compiler to check in every op than a chain of moves.
#[expect(missing_docs, reason = "each does what the option of the same name says")]
impl OpDef {
    pub fn new<O: Op>(doc: &'static str, code: u128, codec: Option<Codec>, entry: Entry) -> OpDef {
        OpDef::erased(O::link(), doc, code, ValueType::of::<O::Output>(codec), entry)
    }

    fn erased(
        link: &'static Link,
        doc: &'static str,
        code: u128,
        output: ValueType,
        entry: Entry,
    ) -> OpDef {
        OpDef {
            link,
            doc,
            code,
            reach: code,
            uses: None,
            entry,
            output,
            inputs: Vec::new(),
            guards: Vec::new(),
            fan: None,
            further_lists: Vec::new(),
            source: None,
            element: None,
            element_read: None,
            estimate: None,
            units: &[],
            reads_originals: false,
            input: None,
            params: None,
            resources: Vec::new(),
            context: false,
            options: Options {
                policy: Policy { always: link.always, flatten: link.flatten, ..Policy::DEFAULT },
                ..Options::DEFAULT
            },
        }
    }

    /// Per input: its name, the position of its dep in the link's, and how it reads.
    pub fn inputs(&mut self, inputs: &[(&'static str, usize, EdgeKind)]) {
        let input =
            |&(name, dep, kind): &(_, usize, _)| InputDef { name, dep: self.link.deps[dep], kind };
        self.inputs = inputs.iter().map(input).collect();
    }

    pub fn guard<D: Op<Output: Guard>>(&mut self, kind: EdgeKind) {
        self.guards.push((D::link(), kind));
    }

    /// `T` is what one item gives, and `E` an element of the output. `L` is its first list.
    pub fn each<L: List, T: Send + Sync + 'static, E: Send + Sync + 'static>(
        &mut self,
        element: Option<Codec>,
        item: Option<Codec>,
        copy: Option<fn(&Value) -> Value>,
    ) {
        let mut fan = FanType::of::<L, E>();
        fan.over_items = self.link.reads_items();
        fan.list.element_type.codec = element;
        fan.item_type = ValueType::of::<T>(item);
        fan.output.copy = copy;
        self.fan = Some(fan);
    }

    pub fn further_list<L: List>(&mut self, element: Option<Codec>) {
        let mut list = ListType::of::<L>();
        list.element_type.codec = element;
        self.further_lists.push(list);
    }

    /// It is called after `each`.
    pub fn batches<R: Batch>(&mut self) {
        self.fan.iter_mut().for_each(|fan| fan.unbatch = Some(split::<R>));
    }

    /// It is called after `each`.
    pub fn flattens<T: Flatten>(&mut self) {
        self.fan.iter_mut().for_each(|fan| fan.flatten = Some(split::<T>));
    }

    pub fn source<T: Send + Sync + 'static>(&mut self, copy: Option<fn(&Value) -> Value>) {
        self.source = Some(GatherType { copy, ..GatherType::of::<T>() });
        self.options.policy.stream = true;
    }

    pub fn element<T: 'static>(&mut self, codec: Option<Codec>) {
        self.element = Some(ValueType::of::<T>(codec));
    }

    pub fn reader<T: 'static>(&mut self, can_copy: bool, codec: Option<Codec>) {
        self.element_read = Some(ValueType::of::<T>(codec));
        self.reads_originals = !can_copy;
    }

    pub fn as_source(&mut self, list: Option<AsSource>, element: Option<Codec>) {
        self.element = element.map(|codec| ValueType { codec: Some(codec), ..self.output });
        self.options.as_source = list;
    }

    pub fn input(&mut self, read: Option<Reader>) {
        self.input = Some(read);
    }

    pub fn estimate(
        &mut self,
        units: &'static [&'static str],
        evaluate: fn(&Call, &mut Estimating),
    ) {
        (self.units, self.estimate) = (units, Some(evaluate));
    }

    pub fn params<O: Op>(
        &mut self,
        default: Option<fn() -> Value>,
        read: Option<Reader>,
        write: Option<Writer>,
        debug: Option<fn(&Value) -> String>,
        codec: Option<Codec>,
    ) {
        self.params = Some(ParamsType {
            value: ValueType::of::<O::Params>(codec),
            default,
            read,
            write,
            debug,
        });
    }

    pub fn reach(&mut self, hash: u128) {
        self.reach = hash;
    }

    /// Of what the function returns. It is called after `each`.
    pub fn output_shape(&mut self, shape: Shape) {
        self.output.set_shape(shape);
        if let Some(fan) = &mut self.fan {
            fan.item_type.set_shape(shape);
        }
    }

    /// It is called after `params`.
    pub fn params_shape(&mut self, shape: Shape) {
        if let Some(params) = &mut self.params {
            params.value.set_shape(shape);
        }
    }

    pub fn uses(&mut self, per_item: bool, evaluate: fn(&Call, &mut Used)) {
        self.uses = Some(Uses { per_item, evaluate });
    }

    pub fn resource<R: Send + Sync + 'static>(&mut self) {
        self.resources.push(Type::of::<R>());
    }

    pub fn resource_dyn<R: SharedObject + ?Sized>(&mut self) {
        self.resources.push(Type::of::<Arc<R>>());
    }

    pub fn context(&mut self) {
        self.context = true;
    }

    pub fn max_failed_items(&mut self, items: usize) {
        self.options.policy.max_failed_items = Some(Tolerance::Count(items));
    }

    pub fn max_failed_percent(&mut self, percent: f64) {
        self.options.policy.max_failed_items = Some(Tolerance::Percent(percent));
    }

    pub fn pool(&mut self, name: &str) {
        self.options.policy.pool.push(name.to_owned());
    }

    pub fn cache(&mut self, cache: bool) {
        self.options.policy.cache = cache.into();
    }

    pub fn max_age(&mut self, age: Duration) {
        self.options.policy.cache = Caching::For(age);
    }

    pub fn batch(&mut self, items: usize) {
        self.options.policy.batch = Some(items);
    }

    pub fn unordered(&mut self, unordered: bool) {
        self.options.policy.unordered = unordered;
    }

    pub fn version(&mut self, version: &str) {
        self.options.policy.version = Some(version.to_owned());
    }

    pub fn store(&mut self, store: bool) {
        self.options.policy.store = store.into();
    }
}

macro_rules! setters {
    (plain { $($(#[$doc:meta])* $key:ident($value:ident: $given:ty): $ty:ty = $default:expr, $to:ident;)* } other $other:tt) => {
        impl OpDef {
            $($(#[$doc])* pub fn $key(&mut self, $value: $given) {
                self.options.policy.$key = $value.into();
            })*
        }
    };
}
with_options!(setters);

/// A pipeline file shares one descriptor between its nodes; a declared op owns its.
impl<D: Borrow<OpDef> + Send + Sync + 'static> Body for D {
    fn call(&self, _: u32, call: &mut Call) -> Work {
        let call = std::mem::take(call);
        match self.borrow().entry {
            Entry::Async(start) => Work::Async(start(call)),
            Entry::Blocking(run) => Work::Done(run(call)),
        }
    }

    fn place(&self) -> Place<'static> {
        self.borrow().link.place()
    }

    fn options(&self) -> &Options {
        &self.borrow().options
    }

    fn fan(&self) -> Option<FanType> {
        self.borrow().fan
    }

    fn op(&self) -> Option<&OpDef> {
        Some(self.borrow())
    }
}
