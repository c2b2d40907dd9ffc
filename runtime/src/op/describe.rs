//! How generated code puts an op's descriptor together.

use std::sync::Arc;
use std::time::Duration;

use super::call::Call;
use super::def::{Function, InputDef, Link, Op, OpDef};
use super::estimate::Estimating;
use super::list::{AsSource, FanType, GatherType, List, ListType};
use super::options::Options;
use super::parts::{Batch, Flatten, split};
use super::shape::Shape;
use super::typing::{Guard, SharedObject};
use super::uses::{Used, Uses};
use super::value_type::{Codec, ParamsReader, ParamsType, ParamsWriter, ValueType};
use crate::model::edges::EdgeKind;
use crate::model::options::with_options;
use crate::model::policy::{Caching, Policy, Tolerance};
use crate::model::value::{Type, Value};

// One method per part of the attribute and the signature. They take `&mut self`, which is less for
// the compiler to check in every op than a chain of moves.
#[expect(missing_docs, reason = "each does what the option of the same name says")]
impl OpDef {
    pub fn new<O: Op>(
        doc: &'static str,
        code: u128,
        codec: Option<Codec>,
        entry: Function,
    ) -> OpDef {
        OpDef::erased(O::link(), doc, code, ValueType::of::<O::Output>(codec), entry)
    }

    fn erased(
        link: &'static Link,
        doc: &'static str,
        code: u128,
        output: ValueType,
        entry: Function,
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

    pub fn input(&mut self, read: Option<ParamsReader>) {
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
        read: Option<ParamsReader>,
        write: Option<ParamsWriter>,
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
