//! What the user says about the files of an import.

use crate::sheet;

#[derive(Clone, Debug, Default)]
pub struct ImportOptions {
    pub table_options: sheet::Options,
    /// The `--column` options. Each pairs a header with the column of an instrument list that it stands for.
    pub columns: Vec<(String, String)>,
    /// What goes before a name to make it a node id, where a file does not say.
    pub node_prefix: Option<String>,
    /// Read every Ignition tag from Ignition's own server, by its tag path.
    pub through_ignition: bool,
    pub skip_bad_rows: bool,
}
