//! Files that a configuration names. Secrets stay paths until they are used.

use std::io;
use std::path::{Path, PathBuf};

use tagbridge_core::files::{Identity, SecretFile};

use crate::toml_file::{Item, Place, Problems, Table};

/// Reads the keys that name files, and remembers where, so that a missing file is reported by line.
#[derive(Clone, Debug, Default)]
pub(super) struct Files(Vec<(Place, SecretFile)>);

impl Files {
    pub fn secret(&mut self, item: Item<'_>) -> Option<SecretFile> {
        let file = SecretFile::configured(item.path()?, item.text()?);
        self.0.push((item.place(), file.clone()));
        Some(file)
    }

    /// Reads the path of a file that is not secret, such as a certificate.
    pub fn public(&mut self, item: Item<'_>) -> Option<PathBuf> {
        self.secret(item).map(|file| file.path().to_owned())
    }

    /// Reads the paths of a certificate and its private key. It is an error to give only one of the two.
    pub fn identity(&mut self, table: &Table<'_>, cert: &'static str, key: &'static str) -> Option<Identity> {
        match (table.get(cert), table.get(key)) {
            (Some(cert), Some(key)) => self
                .public(cert)
                .zip(self.secret(key))
                .map(|(cert_file, key_file)| Identity { cert_file, key_file }),
            (Some(one), None) | (None, Some(one)) => {
                one.refuse(format_args!("`{cert}` and `{key}` go together"), "give both, or neither")
            }
            (None, None) => None,
        }
    }

    /// The first file that this user cannot open, and where the configuration names it.
    pub fn unreadable(&self) -> Option<(&Place, &Path)> {
        let unreadable = self.0.iter().find(|(_, file)| std::fs::File::open(file.readable_path()).is_err());
        unreadable.map(|(place, file)| (place, file.path()))
    }

    /// Checks that each file exists. One that this user may not access is accepted, because the service may run as
    /// another user.
    pub fn check(&self) -> Result<(), Problems> {
        let mut problems = Problems::default();
        for (place, file) in &self.0 {
            let problem = match file.readable_path().metadata() {
                Err(error) if error.kind() != io::ErrorKind::PermissionDenied => "does not exist",
                Ok(metadata) if !metadata.is_file() => "is not a plain file",
                _ => continue,
            };
            let remedy = "create the file, or correct the path; a relative one starts at this file's folder";
            problems.error(place, format_args!("{} {problem}", file.path().display()), remedy);
        }
        problems.into_result().map(drop)
    }
}
