//! Whole data folders that released versions made, as backups in `tests/stores`. They are never changed.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use super::*;

/// `answers.json` lists commands, each with parts of its result by their JSON pointers.
#[test]
fn every_released_data_folder_answers_as_it_did() {
    let stores = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stores")).unwrap();
    let folders = stores.map(|entry| entry.unwrap().path()).filter(|path| path.join("backup.tar").exists());
    let folders: Vec<_> = folders.collect();
    assert!(!folders.is_empty());
    for folder in folders {
        let text = |name| fs::read_to_string(folder.join(name)).unwrap();
        let tables = text("tables.toml").replace("PORT", &crate::support::free_port().to_string());
        let site = Site::new(&text("plant.toml"), &tables);
        site.cli(&["restore", folder.join("backup.tar").to_str().unwrap()]).passed();
        let answers: Vec<(Vec<String>, BTreeMap<String, Value>)> =
            serde_json::from_str(&text("answers.json")).unwrap();
        // As it was restored, and again once today's service has worked on it.
        for _ in 0..2 {
            for (words, parts) in &answers {
                let result = site.cli(&words.iter().map(String::as_str).collect::<Vec<_>>()).passed();
                let result: Value =
                    serde_json::Deserializer::from_str(&result).into_iter().next().unwrap().unwrap();
                for (pointer, part) in parts {
                    assert_eq!(result.pointer(pointer), Some(part), "{words:?} {pointer}");
                }
            }
            site.cli(&["history", "check"]).passed();
            site.cli(&["audit", "verify"]).passed();
            assert!(site.start().stop().success());
        }
    }
}
