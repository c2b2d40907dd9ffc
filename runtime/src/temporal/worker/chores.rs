//! The jobs that run no op: estimates, opening and gathering lists, and moving values to the store.

use std::sync::Arc;

use super::runner::Runner;
use super::setup::JobSetup;
use crate::engine::{ListFacts, Made, Results, Retry};
use crate::exec::lists::{facts_of, gather};
use crate::exec::outcome::estimate_with;
use crate::model::portable::Portable;
use crate::model::value::Value;
use crate::temporal::blob::Blob;
use crate::temporal::store::RunStore;
use crate::temporal::values::{ValueError, decode};
use crate::temporal::wire::{Done, Elements, List, Page, Reply, Work};

impl Runner {
    /// A store that fails gets as many tries as the node's attempts would.
    pub(super) async fn chore(&self, setup: &JobSetup, work: Work) -> Reply {
        let resources = match work {
            Work::Estimate(_) => self.resources(&setup.op).await,
            _ => Ok(Arc::default()),
        };
        let resources = match resources {
            Ok(resources) => resources,
            Err(why) => return Reply::Unfit(why),
        };
        let mut retries = setup.retries;
        loop {
            match self.try_chore(setup, &work, &resources).await {
                Ok(done) => return Reply::Done(done),
                Err(error) if error.retry == Retry::Never || retries == 0 => {
                    return Reply::Done(Done::Failed(error.failure));
                }
                Err(_) => retries -= 1,
            }
        }
    }

    async fn try_chore(
        &self,
        setup: &JobSetup,
        work: &Work,
        resources: &Arc<[Value]>,
    ) -> Result<Done, ValueError> {
        let store = &setup.values.store;
        match work {
            Work::Estimate(all) => self.estimate(setup, all, resources).await,
            Work::Open { limit } => self.open(setup, limit.unwrap_or(usize::MAX)).await,
            Work::Close { results, with_shape } => close(setup, results, *with_shape).await,
            Work::StorePage(page) => Ok(Done::Made(put_page(store, page, 0).await?, None)),
            Work::StoreValue(blob) => {
                let bytes = store.get(blob).await.map_err(ValueError::reading("its output"))?;
                let blob = store.put(bytes, 0).await.map_err(ValueError::sending("its output"))?;
                Ok(Done::Made(blob, None))
            }
            Work::Attempt(_) => Err(Portable::error("an attempt is no chore").into()),
        }
    }

    async fn estimate(
        &self,
        setup: &JobSetup,
        all: &[Elements],
        resources: &Arc<[Value]>,
    ) -> Result<Done, ValueError> {
        let (decoded, mut estimates) = (setup.decoded(&self.workflow).await?, Vec::new());
        for elements in all {
            let call = match setup.call(decoded, Arc::clone(resources), elements).await {
                Ok(call) => call,
                Err(error) if error.retry == Retry::Never => {
                    estimates.push(Err(error.failure));
                    continue;
                }
                Err(error) => return Err(error),
            };
            let evaluate = setup.op.estimate;
            let estimate = setup.values.guarded(move || {
                estimate_with(call, |call, into| evaluate.iter().for_each(|it| it(call, into)))
                    .map_err(|failure| Portable::of(&failure))
            });
            estimates.push(estimate.await);
        }
        Ok(Done::Estimated(estimates))
    }

    async fn open(&self, setup: &JobSetup, limit: usize) -> Result<Done, ValueError> {
        let inputs = &setup.decoded(&self.workflow).await?.inputs;
        let lists = setup.lists().filter_map(|(slot, ty)| {
            let ListFacts { length, failed } = facts_of(ty, inputs[slot].as_ref().ok()?);
            let failed = failed.into_iter().map(|(at, why)| (at, why.as_ref().map(Portable::of)));
            Some(List { length, failed: failed.collect() })
        });
        let (mut lists, mut page) = (Vec::from_iter(lists), None);
        // The positions of a single list are the items', so the run need not see what failed there.
        if let [List { failed, .. }] = &mut lists[..]
            && !failed.is_empty()
        {
            failed.retain(|(at, _)| at.start < limit);
            let carried =
                failed.iter_mut().filter_map(|(at, why)| Some((at.start, Err(why.take()?))));
            page = Some(put_page(&setup.values.store, &carried.collect(), setup.threshold).await?);
            failed.dedup_by(|(next, _), (last, _)| {
                let joins = next.start == last.end;
                if joins {
                    last.end = next.end;
                }
                joins
            });
        }
        Ok(Done::Opened { lists, page })
    }
}

async fn close(
    setup: &JobSetup,
    results: &Results<Blob>,
    with_shape: bool,
) -> Result<Done, ValueError> {
    let JobSetup { op, values, threshold, .. } = setup;
    let types =
        op.fan.map(|fan| fan.output).or(op.source).or(op.options.as_source.map(|it| it.output));
    let types = types.zip(op.element.or(op.fan.map(|fan| fan.item_type)));
    let (list, element) = types.ok_or_else(|| Portable::error("the worker's op has no items"))?;
    let outcomes = outcomes(&values.store, results).await?;
    let blobs = outcomes.iter().filter_map(|(_, outcome)| outcome.as_ref().ok());
    let blobs = Vec::from_iter(blobs.flat_map(Made::values).cloned());
    let encoded = values.store.get_all(&blobs).await.map_err(ValueError::reading("its items"))?;
    let (as_items, flattens) = (op.link.gives_items(), op.options.policy.flatten);
    let gathered = values.guarded(move || {
        let mut decoded =
            encoded.into_iter().map(|bytes| decode(&bytes, element, "an item's output"));
        let mut items = Vec::new();
        for (position, outcome) in outcomes {
            items.push((
                position,
                match outcome {
                    Ok(made) => {
                        let own = decoded.by_ref().take(made.values().len());
                        Ok(Made::Many(own.collect::<Result<_, _>>()?))
                    }
                    Err(failure) => Err(failure),
                },
            ));
        }
        gather(list, as_items, flattens, items.into()).map_err(|failure| Portable::of(&failure))
    });
    let (output, shape) = gathered.await?;
    let output = values.write(output, op.output, *threshold, "its output").await?;
    Ok(Done::Made(output, shape.filter(|_| with_shape)))
}

async fn put_page(store: &RunStore, page: &Page, threshold: usize) -> Result<Blob, ValueError> {
    let bytes = serde_json::to_vec(page).map_err(Portable::error)?;
    store.put(bytes, threshold).await.map_err(ValueError::sending("its items"))
}

async fn outcomes(store: &RunStore, results: &Results<Blob>) -> Result<Page, ValueError> {
    let mut all = Page::new();
    for page in store.get_all(&results.pages).await.map_err(ValueError::reading("its items"))? {
        all.extend(serde_json::from_slice::<Page>(&page).map_err(Portable::error)?);
    }
    all.extend(results.tail.iter().cloned());
    Ok(all)
}
