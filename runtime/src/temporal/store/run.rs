//! Turns a run's encoded values into blobs and back: encrypted if it has a key, and in the store if
//! they are large.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::{BoxFuture, ready, try_join_all};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};

use super::error::StoreError;
use super::objects::{BlobStore, Objects, READ};
use super::packer::Packer;
use crate::config::client::{EncryptionKey, MAX_INLINE};
use crate::temporal::blob::{Blob, Part};
use crate::temporal::cipher::{Cipher, CipherError, mismatch};
use crate::temporal::wire::RunRef;

/// An item's value of up to so many bytes takes little more of a message than its place in a pack.
const SMALL_ITEM: usize = 96;
const READS_AT_ONCE: usize = 16;

/// One run's part of a store, or the lack of a store.
#[derive(Clone)]
pub(in crate::temporal) struct RunStore {
    packer: Option<Arc<Packer>>,
    cipher: Option<Arc<Cipher>>,
}

impl From<CipherError> for StoreError {
    fn from(error: CipherError) -> Self {
        Self::Key(error.to_string())
    }
}

/// Work on many bytes leaves this thread, which may have heartbeats to send.
async fn process<T: Send + 'static>(
    bytes: Vec<u8>,
    work: impl FnOnce(Vec<u8>) -> T + Send + 'static,
) -> T {
    if bytes.len() <= MAX_INLINE {
        return work(bytes);
    }
    match tokio::task::spawn_blocking(move || work(bytes)).await {
        Ok(done) => done,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down, so the job must look lost and not failed.
        Err(_) => std::future::pending().await,
    }
}

fn with_hash(bytes: Vec<u8>) -> (String, Vec<u8>) {
    (blake3::hash(&bytes).to_hex().to_string(), bytes)
}

impl RunStore {
    /// `key` is this process's, and is used if the run has one.
    pub(in crate::temporal) fn new(
        run: &RunRef,
        store: Option<BlobStore>,
        key: Option<&EncryptionKey>,
    ) -> Result<Self, StoreError> {
        if let Some(why) = mismatch(key, run.key.as_deref()) {
            return Err(StoreError::Key(why.to_owned()));
        }
        let cipher = key.filter(|_| run.key.is_some()).map(|key| Cipher::new(key, &run.id));
        let objects =
            store.map(|store| Objects { store, run_id: run.id.clone(), patience: run.patience });
        Ok(Self { packer: objects.map(Packer::new), cipher: cipher.transpose()?.map(Arc::new) })
    }

    pub(in crate::temporal) fn has_store(&self) -> bool {
        self.packer.is_some()
    }

    pub(in crate::temporal) fn digest_key(&self) -> [u8; 32] {
        self.cipher.as_ref().map_or([0; 32], |cipher| cipher.digest_key)
    }

    fn packer(&self) -> Result<&Packer, StoreError> {
        self.packer.as_deref().ok_or(StoreError::NoStore)
    }

    async fn encrypt(&self, bytes: Vec<u8>) -> Result<Vec<u8>, StoreError> {
        let Some(cipher) = self.cipher.clone() else { return Ok(bytes) };
        Ok(process(bytes, move |bytes| cipher.encrypt(bytes)).await?)
    }

    async fn decrypt(&self, bytes: Vec<u8>) -> Result<Vec<u8>, StoreError> {
        let Some(cipher) = self.cipher.clone() else { return Ok(bytes) };
        Ok(process(bytes, move |bytes| cipher.decrypt(bytes)).await?)
    }

    /// Stores `bytes` if they are more than `threshold` and there is a store.
    pub(in crate::temporal) async fn put(
        &self,
        bytes: Vec<u8>,
        threshold: usize,
    ) -> Result<Blob, StoreError> {
        match &self.packer {
            Some(packer) if bytes.len() > threshold.min(MAX_INLINE) => {
                let (hash, bytes) = process(self.encrypt(bytes).await?, with_hash).await;
                packer.objects.write(&hash, &bytes).await?;
                Ok(Blob::Stored(hash, bytes.len() as u64))
            }
            None if bytes.len() > MAX_INLINE => Err(StoreError::Oversized(bytes.len())),
            _ => Ok(Blob::Inline(self.encrypt(bytes).await?.into())),
        }
    }

    /// For the value of an item. A run holds thousands of those, so all but the smallest go to the
    /// store, where they share objects.
    pub(in crate::temporal) fn put_item(
        &self,
        bytes: Vec<u8>,
    ) -> BoxFuture<'_, Result<Blob, StoreError>> {
        let is_packed = (SMALL_ITEM + 1..=MAX_INLINE).contains(&bytes.len());
        let Some(packer) = self.packer.as_ref().filter(|_| is_packed) else {
            return self.put(bytes, SMALL_ITEM).boxed();
        };
        let bytes = match &self.cipher {
            Some(cipher) => cipher.encrypt(bytes),
            None => Ok(bytes),
        };
        match bytes {
            Ok(bytes) => packer.add(bytes).map_ok(Blob::Packed).boxed(),
            Err(error) => ready(Err(error.into())).boxed(),
        }
    }

    pub(in crate::temporal) async fn put_items(
        &self,
        values: Vec<Vec<u8>>,
    ) -> Result<Vec<Blob>, StoreError> {
        try_join_all(Vec::from_iter(values.into_iter().map(|bytes| self.put_item(bytes)))).await
    }

    pub(in crate::temporal) async fn get(&self, blob: &Blob) -> Result<Vec<u8>, StoreError> {
        self.get_with(blob, &BTreeMap::new()).await
    }

    /// Reads values from their packs all at once, for [`RunStore::get_with`].
    pub(in crate::temporal) async fn fetch(
        &self,
        parts: Vec<Part>,
    ) -> Result<BTreeMap<Part, Vec<u8>>, StoreError> {
        if parts.is_empty() { Ok(BTreeMap::new()) } else { self.packer()?.read(parts).await }
    }

    pub(in crate::temporal) async fn get_with(
        &self,
        blob: &Blob,
        fetched: &BTreeMap<Part, Vec<u8>>,
    ) -> Result<Vec<u8>, StoreError> {
        let bytes = match blob {
            Blob::Inline(bytes) => bytes.to_vec(),
            Blob::Packed(part) => match fetched.get(part) {
                Some(bytes) => bytes.clone(),
                None => self.fetch(vec![*part]).await?.remove(part).unwrap_or_default(),
            },
            Blob::Stored(name, length) => {
                let objects = &self.packer()?.objects;
                let (hash, bytes) = process(objects.read(name, *length).await?, with_hash).await;
                if hash != *name {
                    return Err(objects.damaged(name));
                }
                bytes
            }
        };
        self.decrypt(bytes).await
    }

    pub(in crate::temporal) async fn get_all(
        &self,
        blobs: &[Blob],
    ) -> Result<Vec<Vec<u8>>, StoreError> {
        let fetched = self.fetch(blobs.iter().filter_map(Blob::part).collect()).await?;
        let reads = stream::iter(0..blobs.len()).map(|at| self.get_with(&blobs[at], &fetched));
        reads.buffered(READS_AT_ONCE).boxed().try_collect().await
    }

    /// Keeps a page that a reader has got. Its values are encrypted already.
    pub(in crate::temporal) async fn put_read(
        &self,
        name: &str,
        page: &[Blob],
    ) -> Result<(), StoreError> {
        let (objects, name) = (&self.packer()?.objects, format!("{READ}{name}"));
        objects.write(&name, &serde_json::to_vec(page).map_err(|_| objects.damaged(&name))?).await
    }

    pub(in crate::temporal) async fn get_read(&self, name: &str) -> Result<Vec<Blob>, StoreError> {
        let (objects, name) = (&self.packer()?.objects, format!("{READ}{name}"));
        serde_json::from_slice(&objects.read_whole(&name).await?)
            .map_err(|_| objects.damaged(&name))
    }

    /// Deletes the run's objects but for those named.
    pub(in crate::temporal) async fn sweep(
        &self,
        keep: &BTreeSet<String>,
    ) -> Result<(), StoreError> {
        match &self.packer {
            Some(packer) => packer.objects.sweep(keep).await,
            None => Ok(()),
        }
    }
}
