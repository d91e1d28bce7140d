//! Any bytes as a tag export or an instrument list, all the way to the text of a model.
#![no_main]

use tagbridge_import::tag_models::{Destination, ImportOptions, import_files};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("export");
    std::fs::write(&file, bytes).unwrap();
    let options = ImportOptions {
        node_prefix: Some("ns=2;s=".to_owned()),
        skip_bad_rows: true,
        ..ImportOptions::default()
    };
    let to = Destination { folder: folder.path().join("model"), dry_run: true, ..Destination::default() };
    if let Ok(imported) = import_files(&[file], &options, false, &to) {
        assert_eq!(imported.tags, imported.tags_added);
    }
});
