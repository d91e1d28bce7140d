//! From files to a model.

use std::path::Path;

use super::Model;
use crate::source::Problems;

impl Model {
    /// Merges every `*.toml` below `dir`.
    pub fn load(dir: &Path) -> Result<Model, Problems> {
        Model::load_for(dir, None)
    }

    /// With `servers`, each tag must be on one of them.
    pub fn load_for(_dir: &Path, _servers: Option<&[&str]>) -> Result<Model, Problems> {
        todo!()
    }

    /// A model of one file.
    pub fn from_toml(text: &str) -> Result<Model, Problems> {
        Model::from_texts(&[("model.toml", text)])
    }

    /// A model of files that are not on disk, each given as its name and text.
    pub fn from_texts(_files: &[(&str, &str)]) -> Result<Model, Problems> {
        todo!()
    }
}
