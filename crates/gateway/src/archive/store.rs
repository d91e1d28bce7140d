//! The bucket or folder that `[archive]` names.

use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytes::Bytes;
use object_store::aws::AmazonS3Builder;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{
    Certificate, ClientOptions, Error, GetOptions, GetRange, ObjectStore, PutMode, RetryConfig, UpdateVersion,
};
use tagbridge_model::config::{ArchiveLocation, RelayConfig, S3Location};
use tagbridge_model::toml_file::{Place, Problems};

/// Query engines ignore names that begin with `_`.
const ID_FILE: &str = "_tagbridge/archive-id";
const LOCK_FOLDER: &str = "_tagbridge";

pub struct ArchiveStore {
    objects: Box<dyn ObjectStore>,
    url: String,
    /// This is set if the archive is a folder. A folder has no conditional writes, so a lock file protects it instead.
    folder: Option<PathBuf>,
    /// How long to wait before asking a site for new batches.
    pub(super) every: Duration,
}

/// A file as it was read. Writing it back fails if it has changed since.
pub(super) struct StoredFile {
    pub bytes: Bytes,
    pub size: u64,
    pub version: UpdateVersion,
}

impl ArchiveStore {
    /// Reads the credentials without connecting. Returns `None` if the configuration has no `[archive]`.
    pub fn read(config: &RelayConfig) -> Result<Option<ArchiveStore>, Problems> {
        let Some(archive) = &config.archive else { return Ok(None) };
        let (objects, folder) = match &archive.location {
            ArchiveLocation::Folder(path) => (open_folder(path), Some(path.clone())),
            ArchiveLocation::S3(location) => (open_bucket(location), None),
        };
        let mistake = |cause| {
            Problems::one(&Place::whole(&config.path), format_args!("[archive]: {cause:#}"), "correct that")
        };
        Ok(Some(ArchiveStore {
            objects: objects.map_err(mistake)?,
            url: archive.url.clone(),
            folder,
            every: archive.every,
        }))
    }

    /// The archive's random id, which is made when the archive is first used.
    pub(super) async fn id(&self) -> Result<String> {
        let path = Path::from(ID_FILE);
        if let Some(file) = self.get(&path, None).await? {
            return Ok(String::from_utf8_lossy(&file.bytes).into());
        }
        let id = hex::encode(rand::random::<[u8; 16]>());
        match self.objects.put_opts(&path, id.clone().into(), PutMode::Create.into()).await {
            Ok(_) => Ok(id),
            Err(Error::AlreadyExists { .. }) => Box::pin(self.id()).await,
            Err(cause) => Err(self.explain(cause)),
        }
    }

    /// Reads a file, or only its last `tail` bytes. `None` if it does not exist.
    pub(super) async fn get(&self, path: &Path, tail: Option<u64>) -> Result<Option<StoredFile>> {
        let fetch = async {
            let found =
                self.objects.get_opts(path, GetOptions::new().with_range(tail.map(GetRange::Suffix))).await?;
            let (size, version) =
                (found.meta.size, UpdateVersion { e_tag: found.meta.e_tag.clone(), version: None });
            Ok(StoredFile { bytes: found.bytes().await?, size, version })
        };
        match fetch.await {
            Err(Error::NotFound { source, .. }) if !source.to_string().contains("NoSuchBucket") => Ok(None),
            fetched => fetched.map(Some).map_err(|cause| self.explain(cause)),
        }
    }

    /// Replaces the file in one step, provided that it is still at the version `read`, or absent if that is `None`.
    pub(super) async fn put(&self, path: &Path, bytes: Vec<u8>, read: Option<UpdateVersion>) -> Result<()> {
        let mode = match self.folder {
            Some(_) => PutMode::Overwrite,
            None => read.map_or(PutMode::Create, PutMode::Update),
        };
        self.objects.put_opts(path, bytes.into(), mode.into()).await.map_err(|cause| self.explain(cause))?;
        Ok(())
    }

    /// If the archive is a folder, locks this site's files against other relays until the returned file is dropped.
    pub(super) async fn lock(&self, site: &str) -> Result<Option<File>> {
        let Some(folder) = &self.folder else { return Ok(None) };
        let path = folder.join(LOCK_FOLDER).join(format!("{site}.lock"));
        let lock = move || {
            File::create(&path)
                .and_then(|file| file.lock().map(|()| Some(file)))
                .with_context(|| format!("cannot lock {}", path.display()))
        };
        tokio::task::spawn_blocking(lock).await?
    }

    /// Turns the library's error into a message that says what to do.
    fn explain(&self, cause: Error) -> anyhow::Error {
        let text = cause.to_string();
        let has = |words: &[&str]| words.iter().any(|word| text.contains(word));
        let what = match &cause {
            _ if has(&["NoSuchBucket"]) => "does not exist. Create the bucket, or correct archive.url",
            Error::PermissionDenied { .. } | Error::Unauthenticated { .. } => {
                "refused the credential. Check archive.credentials_file, and that it may list, read and write there"
            }
            _ if has(&["No space left", "Quota", "quota", "StorageFull", "Insufficient Storage"]) => {
                "is full. Make room there"
            }
            Error::Precondition { .. } | Error::AlreadyExists { .. } => {
                "had a file changed by another writer meanwhile"
            }
            _ => "cannot be read or written",
        };
        anyhow!("{} {what} ({})", self.url, tagbridge_core::text::shortened(&text, 400))
    }
}

fn open_folder(path: &std::path::Path) -> Result<Box<dyn ObjectStore>> {
    ensure!(path.is_dir(), "the folder {} does not exist", path.display());
    Ok(Box::new(LocalFileSystem::new_with_prefix(path)?.with_fsync(true)))
}

/// The credential always comes from the file. The library is never left to look for one in the environment or on the network.
fn open_bucket(location: &S3Location) -> Result<Box<dyn ObjectStore>> {
    let (text, path) = (location.credentials_file.read()?, location.credentials_file.path().display());
    let setting = |key: &str| {
        let pairs = text.lines().filter_map(|line| line.trim().trim_start_matches("export ").split_once('='));
        let mut values = pairs
            .filter(|(name, _)| name.trim().eq_ignore_ascii_case(key))
            .map(|(_, value)| value.trim().trim_matches(['"', '\'']));
        match (values.next(), values.next()) {
            (value, None) => Ok(value),
            _ => bail!("{path} has {key} more than once. Keep one profile in it"),
        }
    };
    let required = |key: &str| setting(key)?.with_context(|| format!("{path} needs a line `{key} = …`"));
    let mut options = ClientOptions::new().with_timeout(Duration::from_secs(120));
    if let Some(file) = &location.ca_file {
        let authorities = Certificate::from_pem_bundle(&std::fs::read(file)?)?;
        options = authorities
            .into_iter()
            .fold(options.with_no_system_certificates(true), ClientOptions::with_root_certificate);
    }
    let mut bucket = AmazonS3Builder::new()
        .with_bucket_name(&location.bucket)
        .with_region(&location.region)
        .with_access_key_id(required("aws_access_key_id")?)
        .with_secret_access_key(required("aws_secret_access_key")?)
        .with_client_options(options)
        .with_retry(RetryConfig { max_retries: 2, ..RetryConfig::default() });
    if let Some(token) = setting("aws_session_token")? {
        bucket = bucket.with_token(token);
    }
    if let Some(endpoint) = &location.endpoint {
        bucket = bucket
            .with_endpoint(endpoint.as_str().trim_end_matches('/'))
            .with_allow_http(endpoint.scheme() == "http");
    }
    Ok(Box::new(PrefixStore::new(bucket.build()?, Path::from_url_path(&location.prefix)?)))
}
