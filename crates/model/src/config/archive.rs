//! The `[archive]` section. At a relay it says where history is written, and at a site how fast history may be sent.

use std::path::PathBuf;
use std::time::Duration;

use url::Url;

use super::{Files, SecretFile};
use crate::toml_file::{Item, Table};

const EXAMPLE: &str = "s3://plant-history/tagbridge";

/// The site's section.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Archive {
    pub max_bytes_per_second: Option<u64>,
}

/// The relay's section.
#[derive(Clone, Debug, PartialEq)]
pub struct RelayArchive {
    /// The URL as it was written, for use in messages.
    pub url: String,
    pub location: ArchiveLocation,
    pub every: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ArchiveLocation {
    Folder(PathBuf),
    S3(Box<S3Location>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct S3Location {
    pub bucket: String,
    /// The URL's path, still percent-encoded.
    pub prefix: String,
    pub endpoint: Option<Url>,
    pub region: String,
    pub credentials_file: SecretFile,
    pub ca_file: Option<PathBuf>,
}

impl Archive {
    pub(super) fn read(table: &Table<'_>) -> Archive {
        let limit = table.read("max_per_second", |item| match item.size()? {
            ..1000 => {
                item.refuse("`max_per_second` is less than 1 kB", "write it like max_per_second = \"100kB\"")
            }
            bytes => Some(bytes),
        });
        Archive { max_bytes_per_second: limit }
    }
}

impl RelayArchive {
    pub(super) fn read(table: &Table<'_>, files: &mut Files) -> Option<RelayArchive> {
        let every = table.read("every", Item::duration).unwrap_or(Duration::from_secs(15 * 60));
        let item = table.require("url", &format!("\"{EXAMPLE}\""))?;
        let url = item.string()?;
        let location = match Url::parse(&url).ok().filter(|url| url.scheme() == "file") {
            Some(folder) => ArchiveLocation::Folder(folder.to_file_path().ok().or_else(|| {
                item.refuse(
                    "`url` does not name a folder on this machine",
                    "write it like url = \"file:///srv/archive\"",
                )
            })?),
            None => ArchiveLocation::S3(Box::new(S3Location::read(
                super::url(item, &["s3", "file"], EXAMPLE),
                table,
                files,
            )?)),
        };
        Some(RelayArchive { url, location, every })
    }
}

impl S3Location {
    fn read(url: Option<Url>, table: &Table<'_>, files: &mut Files) -> Option<S3Location> {
        let endpoint = table.read("endpoint", |item| super::protected_url(item, "https://s3.example.com"));
        let region = table.read("region", Item::string).unwrap_or_else(|| "us-east-1".into());
        let credentials_file =
            table.require("credentials_file", "\"archive.credentials\"").and_then(|item| files.secret(item));
        let ca_file = table.read("ca_file", |item| files.public(item));
        let url = url?;
        let (bucket, prefix) = (url.host_str()?.into(), url.path().into());
        Some(S3Location { bucket, prefix, endpoint, region, credentials_file: credentials_file?, ca_file })
    }
}
