//! Large values, kept in a shared folder or in S3 while Temporal carries only their names.
//!
//! An object is `<store>/<run id>/<hash of its bytes>`, so writing one twice is harmless and
//! reading one checks it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, future};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::client::{HttpClient, HttpConnector};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ClientConfigKey, ClientOptions, ObjectStore, ObjectStoreExt, RetryConfig};

use super::error::root_cause;
use super::wire::Blob;
use crate::config::client::{Location, MAX_INLINE};

#[derive(Debug, thiserror::Error)]
pub(super) enum StoreError {
    #[error(
        "a value of {0} bytes is over the {MAX_INLINE} that may pass through Temporal; set a \
         `store` (a shared folder or S3), with `use_server_to_server` on"
    )]
    Oversized(usize),
    #[error("a value is in a store, but none is set here")]
    NoStore,
    #[error(
        "the store `{location}` has no `{object}`; the client and every worker must see the same \
         store"
    )]
    Missing { location: Location, object: String },
    #[error("`{object}` in the store `{location}` is damaged")]
    Damaged { location: Location, object: String },
    #[error("cannot use the store `{location}`: {cause}")]
    Failed { location: Location, cause: String },
}

/// An open store.
#[derive(Debug, Clone)]
pub(super) struct BlobStore {
    location: Location,
    objects: Arc<dyn ObjectStore>,
    root: Path,
}

impl BlobStore {
    pub(super) fn open(location: &Location) -> Result<Self, StoreError> {
        let failed = |cause| StoreError::Failed { location: location.clone(), cause };
        let (objects, root): (Arc<dyn ObjectStore>, _) = match location {
            Location::Folder(path) => {
                std::fs::create_dir_all(path).map_err(|error| failed(error.to_string()))?;
                let folder = LocalFileSystem::new_with_prefix(path);
                let folder = folder.map_err(|error| failed(root_cause(&error)))?;
                (Arc::new(folder.with_automatic_cleanup(true).with_fsync(true)), Path::default())
            }
            Location::S3 { bucket, prefix } => {
                (open_s3(bucket).map_err(failed)?, Path::from(prefix.as_str()))
            }
        };
        Ok(Self { location: location.clone(), objects, root })
    }

    fn failed(&self, error: &object_store::Error) -> StoreError {
        StoreError::Failed { location: self.location.clone(), cause: root_cause(error) }
    }
}

/// One run's part of a store, or the lack of a store.
#[derive(Debug, Clone)]
pub(super) struct RunStore {
    store: Option<BlobStore>,
    run_id: String,
}

impl RunStore {
    pub(super) fn new(store: Option<BlobStore>, run_id: &str) -> Self {
        Self { store, run_id: run_id.to_owned() }
    }

    fn folder(&self, store: &BlobStore) -> Path {
        store.root.clone().join(self.run_id.as_str())
    }

    /// Stores `bytes` if they are more than `threshold` and there is a store.
    pub(super) async fn put(&self, bytes: Vec<u8>, threshold: usize) -> Result<Blob, StoreError> {
        match &self.store {
            Some(store) if bytes.len() > threshold.min(MAX_INLINE) => {
                let hash = hash(&bytes);
                let path = self.folder(store).join(hash.as_str());
                store.objects.put(&path, bytes.into()).await.map_err(|e| store.failed(&e))?;
                Ok(Blob::Stored(hash))
            }
            None if bytes.len() > MAX_INLINE => Err(StoreError::Oversized(bytes.len())),
            _ => Ok(Blob::Inline(bytes.into())),
        }
    }

    pub(super) async fn get(&self, blob: &Blob) -> Result<Vec<u8>, StoreError> {
        let name = match blob {
            Blob::Inline(bytes) => return Ok(bytes.to_vec()),
            Blob::Stored(name) => name,
        };
        let store = self.store.as_ref().ok_or(StoreError::NoStore)?;
        let path = self.folder(store).join(name.as_str());
        let (location, object) = (store.location.clone(), format!("{}/{name}", self.run_id));
        match async { store.objects.get(&path).await?.bytes().await }.await {
            Ok(bytes) if hash(&bytes) == *name => Ok(bytes.into()),
            Ok(_) => Err(StoreError::Damaged { location, object }),
            Err(object_store::Error::NotFound { .. }) => {
                Err(StoreError::Missing { location, object })
            }
            Err(error) => Err(store.failed(&error)),
        }
    }

    /// Deletes the run's objects but for those named. Files of other names are not ours, and stay.
    pub(super) async fn sweep(&self, keep: &BTreeSet<String>) -> Result<(), StoreError> {
        let Some(store) = &self.store else { return Ok(()) };
        let keep = keep.clone();
        let spent = move |name: &str| blake3::Hash::from_hex(name).is_ok() && !keep.contains(name);
        let paths = store.objects.list(Some(&self.folder(store))).map_ok(|object| object.location);
        let paths =
            paths.try_filter(move |path| future::ready(path.filename().is_some_and(&spent)));
        let deleted = store.objects.delete_stream(paths.boxed());
        deleted.try_for_each(|_| future::ok(())).await.map_err(|error| store.failed(&error))
    }
}

fn hash(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_hex().to_string()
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
    let retry = RetryConfig { retry_timeout: Duration::from_secs(30), ..RetryConfig::default() };
    let builder = builder.with_bucket_name(bucket).with_retry(retry).with_http_connector(RingHttp);
    Ok(Arc::new(builder.build().map_err(|error| root_cause(&error))?))
}

/// HTTP with a TLS provider of its own: the stock client needs one installed for the whole process.
#[derive(Debug)]
struct RingHttp;

impl HttpConnector for RingHttp {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let failed = |source| object_store::Error::Generic { store: "S3", source };
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        #[allow(deprecated, reason = "the alternative is a second, slow C build")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = rustls::ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| failed(error.into()))?
            .with_root_certificates(roots)
            .with_no_client_auth();
        let allow_http = options.get_config_value(&ClientConfigKey::AllowHttp);
        let client = reqwest::Client::builder()
            .tls_backend_preconfigured(tls)
            .https_only(!matches!(allow_http.as_deref(), Some("true" | "1")))
            .connect_timeout(Duration::from_secs(5))
            .read_timeout(Duration::from_secs(60))
            .build();
        client.map(HttpClient::new).map_err(|error| failed(error.into()))
    }
}
