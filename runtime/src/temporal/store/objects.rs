//! Reads and writes objects, in parts if they are large, and through outages of the store.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, future, stream};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{Error, ObjectStore, ObjectStoreExt, RetryConfig, WriteMultipart};
use tokio::time::{Instant, sleep};

use super::error::StoreError;
use crate::config::client::Location;
use crate::temporal::error::root_cause;

/// The most that one request carries, so that the time limit of a request fits values of any size.
pub(super) const PART: usize = 8 << 20;
const PARTS_AT_ONCE: usize = 4;
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub(super) const PACK: &str = "pack-";
pub(super) const READ: &str = "read-";

/// An open store.
#[derive(Debug, Clone)]
pub(in crate::temporal) struct BlobStore {
    location: Location,
    objects: Arc<dyn ObjectStore>,
    root: Path,
}

impl BlobStore {
    pub(in crate::temporal) fn open(location: &Location) -> Result<Self, StoreError> {
        let refused = |cause| StoreError::Refused { location: location.clone(), cause };
        let (objects, root): (Arc<dyn ObjectStore>, _) = match location {
            Location::Folder(path) => {
                std::fs::create_dir_all(path).map_err(|error| refused(error.to_string()))?;
                let folder = LocalFileSystem::new_with_prefix(path);
                let folder = folder.map_err(|error| refused(root_cause(&error)))?;
                (Arc::new(folder.with_automatic_cleanup(true).with_fsync(true)), Path::default())
            }
            Location::S3 { bucket, prefix } => {
                (open_s3(bucket).map_err(refused)?, Path::from(prefix.as_str()))
            }
        };
        Ok(Self { location: location.clone(), objects, root })
    }
}

/// The objects of one run.
#[derive(Debug, Clone)]
pub(super) struct Objects {
    pub(super) store: BlobStore,
    pub(super) run_id: String,
    /// For how long a store that fails is asked again.
    pub(super) patience: Duration,
}

impl Objects {
    fn folder(&self) -> Path {
        self.store.root.clone().join(self.run_id.as_str())
    }

    pub(super) fn damaged(&self, name: &str) -> StoreError {
        let object = format!("{}/{name}", self.run_id);
        StoreError::Damaged { location: self.store.location.clone(), object }
    }

    fn explain(&self, error: &Error, name: &str) -> StoreError {
        let (location, cause) = (self.store.location.clone(), root_cause(error));
        match error {
            Error::NotFound { .. } => {
                StoreError::Missing { location, object: format!("{}/{name}", self.run_id) }
            }
            Error::Generic { .. } => StoreError::Failed { location, cause },
            _ => StoreError::Refused { location, cause },
        }
    }

    /// Repeats a request while that may help, so that an outage does not cost finished work.
    async fn insist<T, F: Future<Output = Result<T, Error>>>(
        &self,
        name: &str,
        request: impl Fn(Path) -> F,
    ) -> Result<T, StoreError> {
        let (mut failing_since, mut pause) = (None, Duration::from_millis(100));
        loop {
            let error = match request(self.folder().join(name)).await {
                Ok(answer) => return Ok(answer),
                Err(error) => self.explain(&error, name),
            };
            let since = *failing_since.get_or_insert_with(Instant::now);
            if !matches!(error, StoreError::Failed { .. }) || since.elapsed() >= self.patience {
                return Err(error);
            }
            tracing::warn!("{error}; trying again");
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 4);
        }
    }

    pub(super) async fn write(&self, name: &str, bytes: &[u8]) -> Result<(), StoreError> {
        let objects = &self.store.objects;
        let write = |path: Path| async move {
            if bytes.len() <= 2 * PART {
                return objects.put(&path, bytes.to_vec().into()).await.map(drop);
            }
            let upload = objects.put_multipart(&path).await?;
            let mut upload = WriteMultipart::new_with_chunk_size(upload, PART);
            for part in bytes.chunks(PART) {
                if let Err(error) = upload.wait_for_capacity(PARTS_AT_ONCE).await {
                    // The first error is the one that tells.
                    let _ = upload.abort().await;
                    return Err(error);
                }
                upload.write(part);
            }
            upload.finish().await.map(drop)
        };
        self.insist(name, write).await
    }

    /// For an object that is known to be small.
    pub(super) async fn read_whole(&self, name: &str) -> Result<Vec<u8>, StoreError> {
        let objects = &self.store.objects;
        let read = |path: Path| async move { objects.get(&path).await?.bytes().await };
        self.insist(name, read).await.map(Vec::from)
    }

    pub(super) async fn read(&self, name: &str, length: u64) -> Result<Vec<u8>, StoreError> {
        if length <= PART as u64 {
            return self.read_whole(name).await;
        }
        let objects = &self.store.objects;
        let parts = stream::iter((0..length).step_by(PART)).map(|start| {
            let range = start..length.min(start + PART as u64);
            self.insist(name, move |path| {
                let range = range.clone();
                async move { objects.get_range(&path, range).await }
            })
        });
        let (mut parts, mut bytes) = (parts.buffered(PARTS_AT_ONCE).boxed(), Vec::new());
        while let Some(part) = parts.try_next().await? {
            bytes.extend_from_slice(&part);
        }
        Ok(bytes)
    }

    /// Ranges that lie near each other share a request.
    pub(super) async fn read_ranges(
        &self,
        name: &str,
        ranges: &[Range<u64>],
    ) -> Result<Vec<Vec<u8>>, StoreError> {
        let objects = &self.store.objects;
        let read = |path: Path| async move { objects.get_ranges(&path, ranges).await };
        Ok(self.insist(name, read).await?.into_iter().map(Vec::from).collect())
    }

    /// Deletes the run's objects but for those named. Files of other names are not ours, and stay.
    pub(super) async fn sweep(&self, keep: &BTreeSet<String>) -> Result<(), StoreError> {
        if let Location::Folder(root) = &self.store.location {
            let folder = root.join(self.folder().as_ref());
            _ = tokio::task::spawn_blocking(move || remove_unfinished(&folder)).await;
        }
        let keep = keep.clone();
        let is_spent = move |name: &str| is_ours(name) && !keep.contains(name);
        let objects = &self.store.objects;
        let paths = objects.list(Some(&self.folder())).map_ok(|object| object.location);
        let paths =
            paths.try_filter(move |path| future::ready(path.filename().is_some_and(&is_spent)));
        let deleted = objects.delete_stream(paths.boxed());
        deleted.try_for_each(|_| future::ok(())).await.map_err(|error| self.explain(&error, ""))
    }
}

fn is_ours(name: &str) -> bool {
    blake3::Hash::from_hex(name).is_ok() || [PACK, READ].iter().any(|kind| name.starts_with(kind))
}

/// A worker that dies while it writes leaves `<name>#<number>`, which no listing of objects shows.
fn remove_unfinished(folder: &std::path::Path) -> std::io::Result<()> {
    for file in std::fs::read_dir(folder)? {
        let file = file?;
        if file.file_name().to_string_lossy().split_once('#').is_some_and(|(name, _)| is_ours(name))
        {
            std::fs::remove_file(file.path())?;
        }
    }
    // It stays if it has objects.
    std::fs::remove_dir(folder)
}

fn open_s3(bucket: &str) -> Result<Arc<dyn ObjectStore>, String> {
    let builder = AmazonS3Builder::from_env();
    // Left alone, the client would fall back on the instance metadata service, and retry for
    // minutes on every machine that has none.
    let sources = [
        AmazonS3ConfigKey::AccessKeyId,
        AmazonS3ConfigKey::MetadataEndpoint,
        AmazonS3ConfigKey::ContainerCredentialsRelativeUri,
    ];
    let pairs = [
        [AmazonS3ConfigKey::WebIdentityTokenFile, AmazonS3ConfigKey::RoleArn],
        [
            AmazonS3ConfigKey::ContainerCredentialsFullUri,
            AmazonS3ConfigKey::ContainerAuthorizationTokenFile,
        ],
    ];
    let set = |key| builder.get_config_value(key).is_some();
    if !sources.iter().any(set) && !pairs.iter().any(|pair| pair.iter().all(set)) {
        return Err("there are no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, \
                    or AWS_METADATA_ENDPOINT for an instance's role"
            .into());
    }
    // Longer outages are left to `insist`, which knows the run's patience and tells the user.
    let retry = RetryConfig { retry_timeout: LONGEST_PAUSE, ..RetryConfig::default() };
    let builder = builder.with_bucket_name(bucket).with_retry(retry);
    Ok(Arc::new(builder.build().map_err(|error| root_cause(&error))?))
}
