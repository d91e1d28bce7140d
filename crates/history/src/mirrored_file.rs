//! A small file that the rest of the store depends on. It is kept in two copies, and always replaced whole.

use std::io::ErrorKind;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::disk::{self, Folder, Magic};
use super::{Error, encoding};

pub struct MirroredFile {
    pub name: &'static str,
    pub magic: Magic,
}

/// What the two copies held.
pub struct Loaded<T> {
    /// The newer of the undamaged copies.
    pub value: Option<T>,
    pub generation: u64,
    pub damaged: Vec<String>,
    /// Whether both copies are undamaged and equal.
    pub in_sync: bool,
}

impl MirroredFile {
    pub fn copies(&self) -> [String; 2] {
        ["a", "b"].map(|copy| format!("{}.{copy}", self.name))
    }

    pub fn load<T: DeserializeOwned>(&self, folder: &Folder) -> Result<Loaded<T>, Error> {
        let (mut intact, mut damaged) = (Vec::new(), Vec::new());
        for name in self.copies() {
            match folder.open(&name, self.magic).and_then(|file| file.read_body()) {
                Ok(copy) => intact.push(copy),
                Err(Error::Damaged { .. }) => damaged.push(name),
                Err(error) if error.io_error_kind() == Some(ErrorKind::NotFound) => {}
                Err(error) => return Err(error),
            }
        }
        let in_sync = matches!(&intact[..], [a, b] if a == b);
        let newest = intact.iter().max_by_key(|bytes| encoding::take::<u64>(&mut &bytes[..]).unwrap_or(0));
        let Some(bytes) = newest else {
            return Ok(Loaded { value: None, generation: 0, damaged, in_sync });
        };
        // A later format only appends fields, and each new field decodes as its default from zeros. Padding with zeros
        // therefore reads an older file.
        let padded = [&bytes[..], &[0; 64]].concat();
        let (generation, value) = encoding::take(&mut &padded[..])
            .map_err(|_| Error::Damaged { path: folder.path().join(self.name) })?;
        Ok(Loaded { value: Some(value), generation, damaged, in_sync })
    }

    pub fn bytes<T: Serialize>(&self, generation: u64, value: &T) -> Vec<u8> {
        disk::encode_file(self.magic, &(generation, value))
    }

    /// Writes both copies under other names. If this fails, nothing has changed.
    pub fn prepare<T: Serialize>(&self, folder: &Folder, generation: u64, value: &T) -> Result<(), Error> {
        let (bytes, drafts) = (self.bytes(generation, value), self.copies().map(|name| name + ".new"));
        let written = drafts.iter().try_for_each(|name| {
            let file = folder.create(name)?;
            file.write(0, &bytes)?;
            file.sync()
        });
        written.inspect_err(|_| drafts.iter().for_each(|name| folder.remove(name)))
    }

    /// Renames the prepared copies into place.
    pub fn commit(&self, folder: &Folder) -> Result<(), Error> {
        self.copies().iter().try_for_each(|name| folder.rename(&format!("{name}.new"), name))?;
        folder.sync()
    }
}
