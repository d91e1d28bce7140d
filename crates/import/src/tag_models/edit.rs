//! Edits a model's files in place. Comments and unchanged lines stay exactly as they are.

use std::path::PathBuf;

use anyhow::{Context, Result};
use foldhash::HashMap;
use indexmap::IndexMap;
use tagbridge_model::id_key;
use toml_edit::{DocumentMut, Item, Table, TableLike};

use super::draft::DraftTag;
use super::keys::{self, Key, Keys};
use super::outline::Var;
use super::types::Type;
use super::write;

#[derive(Default)]
struct File {
    path: PathBuf,
    document: DocumentMut,
    windows_line_ends: bool,
    appended: String,
    changed: bool,
}

#[derive(Default)]
pub struct ModelFiles {
    files: Vec<File>,
    /// For each asset's [`id_key`], the position of its file and its id as that file spells it.
    assets: HashMap<String, (usize, String)>,
    pub vars: IndexMap<String, Var>,
    pub types: Vec<Type>,
}

fn entries<'a>(table: &'a dyn TableLike, name: &str) -> impl Iterator<Item = (&'a str, &'a Item)> + use<'a> {
    table.get(name).and_then(Item::as_table_like).into_iter().flat_map(|table| table.iter())
}

fn as_value(item: &Item) -> Option<toml::Value> {
    item.clone().into_value().ok()?.to_string().trim().parse().ok()
}

/// The table under `name`, which is added in dotted form if it is missing.
fn child_table<'a>(table: &'a mut dyn TableLike, name: &str, inline: bool) -> Result<&'a mut dyn TableLike> {
    let new_table = || {
        if inline {
            return Item::Value(toml_edit::InlineTable::new().into());
        }
        let mut table = Table::new();
        table.set_dotted(true);
        Item::Table(table)
    };
    let child = table.entry(name).or_insert_with(new_table);
    child.as_table_like_mut().with_context(|| format!("`{name}` is not a table"))
}

/// Returns the table at `path` below an asset, and whether that table is inside an inline table.
fn descend<'a>(asset: &'a mut Item, path: &[&str]) -> Result<(&'a mut dyn TableLike, bool)> {
    let mut inline = asset.is_inline_table();
    let mut table = asset.as_table_like_mut().context("an asset is not a table")?;
    for name in path {
        inline |= table.get(name).is_some_and(Item::is_inline_table);
        table = child_table(table, name, inline)?;
    }
    Ok((table, inline))
}

impl ModelFiles {
    pub fn parse(texts: &[(PathBuf, String)]) -> Result<ModelFiles> {
        let mut all = ModelFiles::default();
        for (at, (path, text)) in texts.iter().enumerate() {
            let document: DocumentMut =
                text.parse().with_context(|| format!("cannot edit {}", path.display()))?;
            let top = document.as_table();
            all.assets.extend(entries(top, "assets").map(|(id, _)| (id_key(id), (at, id.to_owned()))));
            let var = |item: &Item| Var {
                value: item.as_str().map_or_else(|| item.to_string().trim().to_owned(), str::to_owned),
                review: None,
            };
            all.vars.extend(entries(top, "vars").map(|(name, item)| (name.to_owned(), var(item))));
            let tag = |item: &Item| DraftTag {
                keys: as_value(item)
                    .and_then(|value| keys::of_table(value.as_table()?.clone()).ok())
                    .unwrap_or_default(),
                ..DraftTag::default()
            };
            let tags = |item: &Item| {
                item.as_table_like()
                    .into_iter()
                    .flat_map(|table| entries(table, "tags"))
                    .map(|(name, item)| (name.to_owned(), tag(item)))
                    .collect()
            };
            all.types.extend(entries(top, "types").map(|(name, item)| Type {
                name: name.to_owned(),
                tags: tags(item),
                oee: None,
                has_match: item.get("match").is_some(),
            }));
            let windows_line_ends = text.contains("\r\n");
            all.files.push(File { path: path.clone(), document, windows_line_ends, ..File::default() });
        }
        Ok(all)
    }

    fn asset(&self, id: &str) -> Option<&Item> {
        let (file, key) = self.assets.get(&id_key(id))?;
        self.files[*file].document.get("assets")?.get(key)
    }

    fn asset_mut(&mut self, id: &str) -> Result<&mut Item> {
        let (file, key) =
            self.assets.get(&id_key(id)).with_context(|| format!("cannot find where {id} is defined"))?;
        self.files[*file].changed = true;
        Ok(&mut self.files[*file].document["assets"][key])
    }

    /// Returns a path from the Objects folder as this asset must write it. If the asset has a `path` of its own, its
    /// tags' paths are relative to that, so the path needs a leading `/`.
    pub fn full_path(&self, id: &str, path: &str) -> String {
        let has_own_start = self.asset(id).is_some_and(|asset| asset.get("path").is_some());
        if has_own_start { format!("/{path}") } else { path.to_owned() }
    }

    pub fn omits(&self, id: &str, tag: &str) -> bool {
        let omitted = self.asset(id).and_then(|asset| asset.get("omit")?.as_array());
        omitted.is_some_and(|names| names.iter().any(|name| name.as_str() == Some(tag)))
    }

    /// Sets a key of an asset or of one of its tags, overriding its type. A comment on that line stays.
    pub fn set(&mut self, id: &str, tag: Option<&str>, key: Key, value: &toml::Value) -> Result<()> {
        let (table, _) = descend(self.asset_mut(id)?, &path_to(tag, key))?;
        let mut value: toml_edit::Value = keys::format_value(key, value).parse()?;
        match table.get_mut(&key.to_string()) {
            Some(Item::Value(old)) => {
                *value.decor_mut() = old.decor().clone();
                *old = value;
            }
            _ => {
                table.insert(&key.to_string(), Item::Value(value));
                fix_inline_spacing(table);
            }
        }
        Ok(())
    }

    /// Removes a key of an asset or of one of its tags. Returns false if the asset does not set this key itself.
    pub fn remove(&mut self, id: &str, tag: Option<&str>, key: Key) -> Result<bool> {
        let (path, name) = (path_to(tag, key), key.to_string());
        let holder =
            self.asset(id).and_then(|asset| path.iter().try_fold(asset, |item, name| item.get(name)));
        if holder.and_then(|holder| holder.get(&name)).is_none() {
            return Ok(false);
        }
        let (table, _) = descend(self.asset_mut(id)?, &path)?;
        table.remove(&name);
        fix_inline_spacing(table);
        Ok(true)
    }

    pub fn add_tag(&mut self, id: &str, name: &str, keys: &Keys, review: Option<&String>) -> Result<()> {
        let mut tag = write::tag_lines(keys).parse::<DocumentMut>()?.into_table();
        let asset = self.asset_mut(id)?;
        if let Some(table) = asset.as_table_mut().filter(|table| !table.contains_key("tags")) {
            let mut tags = Table::new();
            tags.set_implicit(true);
            table.insert("tags", Item::Table(tags));
        }
        let (tags, inline) = descend(asset, &["tags"])?;
        if inline {
            tags.insert(name, Item::Value(tag.into_inline_table().into()));
        } else {
            tag.set_position(None);
            tag.decor_mut().set_prefix(format!("\n{}", write::review_line(review)));
            tags.insert(name, Item::Table(tag));
        }
        Ok(())
    }

    /// Adds to the end of a file, which is created if need be.
    pub fn append(&mut self, name: &str, text: &str) {
        if text.is_empty() {
            return;
        }
        let at = self.files.iter().position(|file| file.path.as_os_str() == name).unwrap_or_else(|| {
            self.files.push(File { path: name.into(), ..File::default() });
            self.files.len() - 1
        });
        self.files[at].appended += text;
        self.files[at].changed = true;
    }

    pub fn add_vars(&mut self, vars: &IndexMap<String, Var>) {
        let holder = self
            .files
            .iter_mut()
            .find(|file| file.document.contains_key("vars"))
            .filter(|_| !vars.is_empty());
        let Some(file) = holder else { return self.append(write::PLANT_FILE, &write::vars(vars)) };
        file.changed = true;
        for (name, var) in vars {
            file.document["vars"][name] = toml_edit::value(&var.value);
            if let Some(mut key) = file.document["vars"].as_table_mut().and_then(|table| table.key_mut(name))
            {
                key.leaf_decor_mut().set_prefix(write::review_line(var.review.as_ref()));
            }
        }
    }

    /// The new text of each file that changed.
    pub fn changed(self) -> Vec<(PathBuf, String)> {
        let text = |file: File| {
            let edited = file.document.to_string();
            let text = if edited.is_empty() {
                file.appended.trim_start().to_owned()
            } else {
                edited + &file.appended
            };
            (
                file.path,
                if file.windows_line_ends { text.replace("\r\n", "\n").replace('\n', "\r\n") } else { text },
            )
        };
        self.files.into_iter().filter(|file| file.changed).map(text).collect()
    }
}

fn path_to(tag: Option<&str>, key: Key) -> Vec<&str> {
    tag.into_iter().flat_map(|tag| ["tags", tag]).chain(key.is_limit().then_some("limits")).collect()
}

/// Resets the spacing in an inline table. `toml_edit` stores the space before the closing brace with the last value, so
/// that space is misplaced once another value follows.
fn fix_inline_spacing(table: &mut dyn TableLike) {
    for value in table.iter_mut().filter_map(|(_, item)| item.as_value_mut()) {
        let suffix = value.decor().suffix().and_then(|suffix| suffix.as_str());
        if suffix.is_some_and(|suffix| suffix.trim().is_empty()) {
            value.decor_mut().clear();
        }
    }
}
