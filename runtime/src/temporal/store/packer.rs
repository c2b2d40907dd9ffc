//! Writes the values of many items as one object, and reads them back with few requests.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::oneshot;
use tokio::time::sleep;

use super::error::StoreError;
use super::objects::{Objects, PACK, PART};
use crate::model::random;
use crate::model::sync::lock;
use crate::temporal::blob::Part;

/// How long a value waits for others to share its pack. More gather while a pack is written.
const GATHERING: Duration = Duration::from_millis(2);
const CHECKSUM: usize = 8;
const PACKS_AT_ONCE: usize = 16;

type Answer = oneshot::Sender<Result<Part, StoreError>>;

/// A value, and who waits to learn its place.
type Waiting = (Vec<u8>, Answer);

struct Queue {
    values: VecDeque<Waiting>,
    is_writing: bool,
    /// It starts at random, so that no two writers meet.
    next_pack: u64,
}

pub(super) struct Packer {
    pub(super) objects: Objects,
    queue: Mutex<Queue>,
}

fn name(pack: u64) -> String {
    format!("{PACK}{pack:016x}")
}

impl Packer {
    pub(super) fn new(objects: Objects) -> Arc<Self> {
        let queue =
            Queue { values: VecDeque::new(), is_writing: false, next_pack: random::fresh() };
        Arc::new(Self { objects, queue: Mutex::new(queue) })
    }

    /// Queues the value at once. The future says where it is, once it is in the store.
    pub(super) fn add(
        self: &Arc<Self>,
        bytes: Vec<u8>,
    ) -> impl Future<Output = Result<Part, StoreError>> + use<> {
        let (answer, answered) = oneshot::channel();
        let mut queue = lock(&self.queue);
        queue.values.push_back((bytes, answer));
        if !std::mem::replace(&mut queue.is_writing, true) {
            tokio::spawn(Arc::clone(self).write_all());
        }
        async move {
            match answered.await {
                Ok(part) => part,
                // The runtime is shutting down, so the job must look lost and not failed.
                Err(_) => std::future::pending().await,
            }
        }
    }

    async fn write_all(self: Arc<Self>) {
        sleep(GATHERING).await;
        while let Some((pack, values)) = self.take_pack() {
            let (mut bytes, mut answers) = (Vec::new(), Vec::new());
            for (value, answer) in values {
                answers.push((Part(pack, bytes.len() as u32, value.len() as u32), answer));
                bytes.extend_from_slice(&value);
                bytes.extend_from_slice(&blake3::hash(&value).as_bytes()[..CHECKSUM]);
            }
            let written = self.objects.write(&name(pack), &bytes).await;
            for (part, answer) in answers {
                let _ = answer.send(written.clone().map(|()| part));
            }
        }
    }

    fn take_pack(&self) -> Option<(u64, Vec<Waiting>)> {
        let mut queue = lock(&self.queue);
        let (mut values, mut size) = (Vec::new(), 0);
        while let Some(value) = queue.values.pop_front_if(|_| size < PART) {
            size += value.0.len();
            values.push(value);
        }
        queue.is_writing = !values.is_empty();
        queue.next_pack = queue.next_pack.wrapping_add(1);
        queue.is_writing.then_some((queue.next_pack, values))
    }

    pub(super) async fn read(
        &self,
        parts: Vec<Part>,
    ) -> Result<BTreeMap<Part, Vec<u8>>, StoreError> {
        let mut by_pack = BTreeMap::<u64, Vec<Part>>::new();
        parts.into_iter().for_each(|part| by_pack.entry(part.0).or_default().push(part));
        let reads = stream::iter(by_pack).map(|(pack, parts)| self.read_pack(pack, parts));
        let packs: Vec<_> = reads.buffer_unordered(PACKS_AT_ONCE).boxed().try_collect().await?;
        Ok(packs.into_iter().flatten().collect())
    }

    async fn read_pack(
        &self,
        pack: u64,
        mut parts: Vec<Part>,
    ) -> Result<Vec<(Part, Vec<u8>)>, StoreError> {
        parts.sort_unstable();
        parts.dedup();
        let range = |&Part(_, at, length): &Part| {
            u64::from(at)..u64::from(at) + u64::from(length) + CHECKSUM as u64
        };
        let ranges = Vec::from_iter(parts.iter().map(range));
        let values = self.objects.read_ranges(&name(pack), &ranges).await?;
        let checked = |(part, mut value): (Part, Vec<u8>)| {
            let checksum = value.split_off(value.len().saturating_sub(CHECKSUM));
            let is_whole = blake3::hash(&value).as_bytes()[..CHECKSUM] == checksum;
            is_whole.then_some((part, value)).ok_or_else(|| self.objects.damaged(&name(pack)))
        };
        parts.into_iter().zip(values).map(checked).collect()
    }
}
