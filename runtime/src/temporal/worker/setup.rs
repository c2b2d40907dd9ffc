//! What the jobs of one request share, and how they come by their arguments.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::OnceCell;

use super::node_watchers::NodeWatchers;
use crate::encoding::codec::to_json;
use crate::model::edges::EdgeKind;
use crate::model::failure::Failure;
use crate::model::portable::Portable;
use crate::model::value::Value;
use crate::op::{self, Call, Extras, Input, OpDef, Port, Pull, Scope, SharedMap, ValueType};
use crate::temporal::blob::Part;
use crate::temporal::store::StoreError;
use crate::temporal::values::{ValueError, Values, decode, encode};
use crate::temporal::wire::{self, Arguments, Element, Elements, RunRef};
use crate::workflow::Workflow;

const NO_MAP: &str = "the context's map cannot be used on Temporal, where the ops of a run do not \
                      share a process; pass the value as an output, as params or as a resource";

/// A longer element is not shown with its item's failure, which stays in the run's state.
const MAX_SHOWN: usize = 1_000;

pub(super) struct JobSetup {
    pub(super) run: RunRef,
    pub(super) op: Arc<OpDef>,
    pub(super) values: Arc<Values>,
    pub(super) cache: Option<Arc<InputCache>>,
    pub(super) threshold: usize,
    pub(super) grace: Duration,
    pub(super) retries: u32,
    /// The jobs' elements that are in packs. The first job to need one reads them all.
    pub(super) parts: Vec<Part>,
    pub(super) fetched: OnceCell<Result<BTreeMap<Part, Vec<u8>>, StoreError>>,
}

/// A node's arguments, decoded once for all its jobs on this worker.
pub(super) struct InputCache {
    arguments: Arguments,
    decoded: OnceCell<Decoded>,
}

pub(super) struct Decoded {
    pub(super) inputs: Vec<Input>,
    params: Option<Value>,
    pub(super) scope: Arc<Scope>,
    pub(super) watchers: NodeWatchers,
    runtime: Handle,
}

impl Drop for Decoded {
    fn drop(&mut self) {
        let values = (std::mem::take(&mut self.inputs), self.params.take());
        self.runtime.spawn_blocking(move || drop(values));
    }
}

impl InputCache {
    pub(super) fn new(arguments: Arguments) -> Self {
        Self { arguments, decoded: OnceCell::new() }
    }
}

impl JobSetup {
    fn cache(&self) -> Result<&InputCache, Portable> {
        self.cache.as_deref().ok_or_else(|| Portable::error("it has no inputs"))
    }

    async fn input(&self, slot: usize) -> Result<Input, ValueError> {
        let def = &self.op.inputs[slot];
        Ok(match self.cache()?.arguments.inputs.get(slot) {
            Some(wire::Input::Failure(failure)) => Err(failure.0.clone()),
            Some(wire::Input::Value(blob)) => {
                let what = format!("the input `{}`", def.name);
                Ok(self.values.read(blob, (def.dep.describe)().output, &what).await?)
            }
            Some(wire::Input::Stream) | None => Ok(Arc::new(())),
        })
    }

    fn reader_slot(&self) -> Option<usize> {
        self.op.inputs.iter().position(|input| input.kind == EdgeKind::Reader)
    }

    pub(super) async fn decoded(&self, workflow: &Workflow) -> Result<&Decoded, ValueError> {
        let (cache, Self { run, op, values, .. }) = (self.cache()?, self);
        let Arguments { name, params, .. } = &cache.arguments;
        let decode = async || {
            let mut inputs = Vec::new();
            for slot in 0..op.inputs.len() {
                inputs.push(match self.reader_slot() == Some(slot) {
                    true => Ok(Arc::new(()) as Value),
                    false => self.input(slot).await?,
                });
            }
            let params = match params.as_ref().zip(op.params) {
                Some((blob, ty)) => Some(values.read(blob, ty.value, "the params").await?),
                None => None,
            };
            let watchers = NodeWatchers::new(workflow, &run.id, name, op);
            let (map, spans) = (Arc::new(SharedMap::refusing(NO_MAP)), watchers.spans().collect());
            let scope = Arc::new(Scope { run_id: run.id.clone(), map, spans });
            Ok(Decoded { inputs, params, scope, watchers, runtime: values.runtime.clone() })
        };
        cache.decoded.get_or_try_init(decode).await
    }

    /// A `Reader` takes its list apart, so each attempt gets one of its own.
    pub(super) async fn lend_list(&self, call: &mut Call) -> Result<(), ValueError> {
        if let Some(slot) = self.reader_slot() {
            call.inputs[slot] = self.input(slot).await?;
        }
        Ok(())
    }

    /// The lists that its items take elements from, each with the number of its input.
    pub(super) fn lists(&self) -> impl Iterator<Item = (usize, op::ListType)> {
        let slots = (0..).zip(&self.op.inputs).filter(|(_, input)| input.kind.is_per_item());
        let types =
            self.op.fan.iter().map(|fan| fan.list).chain(self.op.further_lists.iter().copied());
        slots.map(|(slot, _)| slot).zip(types)
    }

    /// The arguments for these elements, without a context or a port.
    pub(super) async fn call(
        &self,
        decoded: &Decoded,
        resources: Arc<[Value]>,
        elements: &Elements,
    ) -> Result<Call, ValueError> {
        let extras =
            Extras { params: decoded.params.clone(), resources, context: None, port: None };
        let elements = self.elements(elements).await?;
        Ok(Call { inputs: decoded.inputs.clone(), elements, extras: Some(Arc::new(extras)) })
    }

    /// The element of each item of an attempt that has failed, as JSON.
    pub(super) async fn shown(
        &self,
        decoded: &Decoded,
        elements: &Elements,
    ) -> Option<Vec<Option<String>>> {
        let slot = self.cache().ok()?.arguments.shown?;
        let (_, list) = self.lists().find(|&(own, _)| own == slot)?;
        let own = elements.iter().filter(|(own, _)| *own == slot).cloned().collect();
        let (elements, whole) = (self.elements(&own).await.ok()?, decoded.inputs[slot].clone());
        let shown = self.values.guarded(move || {
            let shown = elements.iter().map(|(_, element)| {
                let value = match element {
                    op::Element::At(position) => {
                        (list.element)(whole.as_ref().ok()?, *position)?.ok()?
                    }
                    op::Element::Own(value) => &**value,
                };
                let bytes = encode(value, list.element_type, "its element").ok()?;
                to_json(Some(&bytes).filter(|bytes| bytes.len() <= MAX_SHOWN)?).ok()
            });
            Ok(shown.collect())
        });
        shown.await.ok()
    }

    async fn elements(&self, elements: &Elements) -> Result<op::Elements, ValueError> {
        enum Fetched {
            At(usize),
            Own(Vec<u8>, ValueType),
        }
        let (store, failed) = (&self.values.store, ValueError::reading("its element"));
        let packed = self.fetched.get_or_init(|| store.fetch(self.parts.clone())).await;
        let packed = packed.as_ref().map_err(|error| failed(error.clone()))?;
        let mut all = Vec::new();
        for (slot, element) in elements {
            all.push((
                *slot,
                match element {
                    Element::At(position) => Fetched::At(*position),
                    Element::Own(blob) => {
                        let list = self.lists().find(|(own, _)| own == slot);
                        let (_, list) =
                            list.ok_or_else(|| Portable::error("the worker's op has other lists"))?;
                        Fetched::Own(
                            store.get_with(blob, packed).await.map_err(&failed)?,
                            list.element_type,
                        )
                    }
                },
            ));
        }
        let has_values = all.iter().any(|(_, element)| matches!(element, Fetched::Own(..)));
        let decode_all = move || {
            let decoded = all.into_iter().map(|(slot, element)| match element {
                Fetched::At(position) => Ok((slot, op::Element::At(position))),
                Fetched::Own(bytes, ty) => {
                    Ok((slot, op::Element::Own(decode(&bytes, ty, "its element")?)))
                }
            });
            decoded.collect::<Result<_, Portable>>()
        };
        Ok(if has_values { self.values.guarded(decode_all).await } else { decode_all() }?)
    }
}

/// The port of an op whose `Reader` gets a whole list, and which is no source.
#[derive(Default)]
pub(super) struct ListPort {
    has_read: AtomicBool,
}

impl ListPort {
    pub(super) fn has_read(&self) -> bool {
        self.has_read.load(Ordering::Relaxed)
    }
}

impl Port for ListPort {
    fn poll_pull(&self, _: &mut Option<Result<Value, Failure>>, _: &mut Context<'_>) -> Poll<Pull> {
        Poll::Ready(Pull::Stop)
    }

    fn streams_in(&self) -> bool {
        false
    }

    fn poll_read(&self, _: &mut Context<'_>) -> Poll<Result<Option<Value>, Failure>> {
        Poll::Ready(Err(Failure::cancelled()))
    }

    fn take_list(&self) -> Option<Value> {
        self.has_read.store(true, Ordering::Relaxed);
        None
    }
}
