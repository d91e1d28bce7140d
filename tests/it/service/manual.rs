//! The manual says what the code does. `UPDATE_DOCS=1 tests/run service::manual` rewrites its generated parts.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use clap::error::ErrorKind;
use serde_json::Value;
use tagbridge_model::Model;
use tagbridge_model::config::{Config, RelayConfig};
use tagbridge_model::toml_file::Problems;
use tagbridge_tools::Entry;

const MARK: &str = "<!-- The rest is generated: see tests/it/service/manual.rs -->\n";

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn pages() -> Vec<(PathBuf, String)> {
    let docs = std::fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages =
        docs.chain([root().join("README.md")]).filter(|path| path.extension().is_some_and(|it| it == "md"));
    pages.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

/// The fenced blocks in a language, each with its page.
fn blocks(language: &str) -> Vec<(PathBuf, String)> {
    let of_page = |(path, text): (PathBuf, String)| {
        let blocks = text
            .split("```")
            .skip(1)
            .step_by(2)
            .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'));
        blocks.map(|block| (path.clone(), block.to_owned())).collect::<Vec<_>>()
    };
    pages().into_iter().flat_map(of_page).collect()
}

fn hold_to(page: &str, generated: &str) {
    let path = root().join("docs").join(page);
    let text = std::fs::read_to_string(&path).unwrap();
    let wanted = format!("{}{MARK}{generated}", text.split_once(MARK).unwrap().0);
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, wanted).unwrap();
    } else {
        assert!(text == wanted, "docs/{page} is out of date. Run: UPDATE_DOCS=1 tests/run service::manual");
    }
}

fn cell(text: &str) -> String {
    text.replace('|', "\\|").replace('\n', " ")
}

fn field_names(schema: &Value) -> String {
    let fields = schema["properties"].as_object().into_iter().flatten().map(|(name, field)| {
        let (inner, mark) = if field["items"].is_object() { (&field["items"], "[]") } else { (field, "") };
        match field_names(inner) {
            inner if inner.is_empty() => format!("{name}{mark}"),
            inner => format!("{name}{mark}{{{inner}}}"),
        }
    });
    fields.collect::<Vec<_>>().join(", ")
}

#[test]
fn the_tool_reference_is_the_registry() {
    let mut page = String::new();
    for entry in Entry::all() {
        let spec = entry.spec(Vec::new());
        write!(
            page,
            "\n### {}\n\n{}\n\n| Argument | Type | Meaning |\n|---|---|---|\n",
            spec.name, spec.description
        )
        .unwrap();
        let input = Value::Object((*spec.input_schema).clone());
        for (name, argument) in input["properties"].as_object().unwrap() {
            let is_required = entry.requires(name);
            let kind = match argument["enum"].as_array() {
                Some(choices) => choices
                    .iter()
                    .map(|it| format!("`{}`", it.as_str().unwrap()))
                    .collect::<Vec<_>>()
                    .join(", "),
                None => argument["type"].as_str().unwrap().into(),
            };
            let meaning = argument["description"].as_str().unwrap_or(if name == "cursor" {
                "From the page before."
            } else {
                ""
            });
            writeln!(page, "| `{name}`{} | {kind} | {} |", if is_required { "" } else { "?" }, cell(meaning))
                .unwrap();
        }
        writeln!(page, "\nResult: `{}`", field_names(&Value::Object((*spec.output_schema).clone()))).unwrap();
    }
    hold_to("tools.md", &page);
}

fn describe(command: &clap::Command, name: &str, page: &mut String) {
    if command.has_subcommands() {
        let real = command.get_subcommands().filter(|sub| sub.get_name() != "help");
        return real.for_each(|sub| describe(sub, format!("{name} {}", sub.get_name()).trim(), page));
    }
    writeln!(page, "\n### {name}\n\n{}.", command.get_about().unwrap().to_string().trim_end_matches('.'))
        .unwrap();
    let own = command
        .get_arguments()
        .filter(|it| !["help", "config"].contains(&it.get_id().as_str()) && !it.is_hide_set());
    for (at, argument) in own.enumerate() {
        let header = if at == 0 { "\n| Option | Meaning |\n|---|---|\n" } else { "" };
        let defaults = argument.get_default_values().iter().filter(|_| argument.get_action().takes_values());
        let default: String = defaults.map(|value| format!(" (default `{}`)", value.display())).collect();
        let help = argument.get_help().map(ToString::to_string).unwrap_or_default();
        writeln!(page, "{header}| `{}` | {}{default} |", cell(&argument.to_string()), cell(&help)).unwrap();
    }
}

#[test]
fn the_command_reference_is_the_command_line() {
    let (mut page, mut command) = (String::new(), tagbridge::cli::command());
    command.build();
    describe(&command, "", &mut page);
    hold_to("commands.md", &page);
}

#[test]
fn every_command_in_the_manual_parses() {
    let mut tried = 0;
    for (page, block) in blocks("sh") {
        for line in block.replace("\\\n", " ").lines() {
            let line = line.trim_start_matches("sudo ").replace("cargo run -- ", "tagbridge ");
            if line.starts_with("tagbridge ") {
                let words = shlex::split(&line).unwrap().into_iter();
                let words = words.take_while(|word| !word.starts_with(['|', '>', '<', '&']));
                // A value may be a placeholder.
                let is_wrong =
                    |error: &clap::Error| error.use_stderr() && error.kind() != ErrorKind::ValueValidation;
                let wrong = tagbridge::cli::command().try_get_matches_from(words).err().filter(is_wrong);
                assert!(wrong.is_none(), "{}: {line}\n{}", page.display(), wrong.unwrap());
                tried += 1;
            }
        }
    }
    assert!(tried >= 10, "{tried}");
}

/// Examples are fragments, so they may lack things. But each is TOML whose every key some file takes.
#[test]
fn every_toml_example_has_only_keys_that_exist() {
    let (examples, folder) = (blocks("toml"), tempfile::tempdir().unwrap());
    let unknown = |loaded: Option<Problems>| {
        let listed = loaded.iter().flat_map(|problems| problems.listed());
        listed
            .map(|problem| problem.message.clone())
            .filter(|message| message.contains("unknown key"))
            .collect::<Vec<_>>()
    };
    assert_eq!(unknown(Model::from_toml("timezon = 'UTC'").err()).len(), 1);
    assert!(examples.len() >= 10);
    for (page, text) in examples {
        let file = folder.path().join("example.toml");
        std::fs::write(&file, &text).unwrap();
        assert!(text.parse::<toml::Table>().is_ok(), "{}:\n{text}", page.display());
        let tries =
            [Config::load(&file).err(), RelayConfig::load(&file).err(), Model::from_toml(&text).err()]
                .map(unknown);
        assert!(tries.iter().any(Vec::is_empty), "{}:\n{text}\n{tries:?}", page.display());
    }
}

/// The anchor that GitHub gives to a heading.
fn anchor(heading: &str) -> String {
    let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    words.chars().filter(|c| c.is_alphanumeric() || matches!(c, '-' | '_')).collect()
}

#[test]
fn every_link_leads_to_a_file_or_section_and_the_readme_lists_every_page() {
    let readme = std::fs::read_to_string(root().join("README.md")).unwrap();
    for (page, text) in pages() {
        let prose: String =
            text.split("```").step_by(2).flat_map(|prose| prose.split('`').step_by(2)).collect();
        for link in prose.split("](").skip(1).filter(|link| !link.starts_with("http")) {
            let link = link.split(')').next().unwrap();
            let (file, section) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            assert!(target.exists(), "{} links to {file}", page.display());
            if !section.is_empty() {
                let text = std::fs::read_to_string(target).unwrap();
                let mut headings = text.lines().filter(|line| line.starts_with('#'));
                assert!(headings.any(|line| anchor(line) == section), "{} links to {link}", page.display());
            }
        }
        let name = page.strip_prefix(root()).unwrap().to_str().unwrap();
        assert!(name == "README.md" || readme.contains(&format!("]({name})")), "the README lacks {name}");
    }
}
