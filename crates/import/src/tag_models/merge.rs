//! Merges an import into an existing model.
//!
//! This is a three-way merge of each key. `theirs` is what the imported files say now, `before` is what they said at
//! the last import, and `ours` is what the model says. A key changes only if the files changed it and nobody edited it.
//! Values are compared, not text, so people may rename things, change their types and move them between files.
//!
//! A key is removed only if its cell was emptied. A tag is never removed, because its history is found by its name.

use std::path::PathBuf;

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use tagbridge_model::{Asset, Model, Tag, id_key};

use super::draft::{Draft, DraftAsset, DraftTag};
use super::edit::ModelFiles;
use super::keys::{self, Key, Keys};
use super::known_types::KnownTypes;
use super::locate::LocatedTags;
use super::names::UniqueNames;
use super::notes::{Notes, Topic};
use super::outline::{Outline, Var};
use super::types::{self, Type};
use super::{template, write};

pub struct Merged {
    pub files: Vec<(PathBuf, String)>,
    pub record: Draft,
    pub tags_added: usize,
    pub values_changed: usize,
}

struct Merger<'a> {
    model: &'a Model,
    files: ModelFiles,
    /// The draft's variables, under the names that the model has for them.
    vars: IndexMap<String, Var>,
    columns: &'a [Key],
    notes: &'a mut Notes,
    overwrite: bool,
    values_changed: usize,
}

pub fn merge(
    model: &Model,
    texts: &[(PathBuf, String)],
    mut record: Draft,
    draft: Draft,
    outline: &mut Outline,
    overwrite: bool,
) -> Result<Merged> {
    let mut files = ModelFiles::parse(texts)?;
    let vars = adopt_vars(&draft, &mut record, &mut files);
    let located = LocatedTags::new(model, &draft, &record);
    let model_assets: HashMap<&String, &Asset> =
        draft.assets.iter().filter_map(|(key, asset)| Some((key, located.asset(asset)?))).collect();
    report_missing(model, &draft, &record, &located, &mut outline.notes);

    let mut merger = Merger {
        model,
        files,
        vars,
        columns: &outline.columns,
        notes: &mut outline.notes,
        overwrite,
        values_changed: 0,
    };
    let (mut new_assets, mut tags_added) = (IndexMap::new(), 0);
    for (key, asset) in &draft.assets {
        let was_imported = record.assets.contains_key(key);
        let before = record
            .assets
            .entry(key.clone())
            .or_insert_with(|| DraftAsset { id: asset.id.clone(), ..DraftAsset::default() });
        let mut new = DraftAsset {
            id: asset.id.clone(),
            keys: asset.keys.clone(),
            tags: IndexMap::new(),
            is_oee_guessed: asset.is_oee_guessed,
        };
        if let Some(parent) = asset.parent_key().and_then(|parent| model_assets.get(&parent)) {
            new.keys.insert(Key::Parent, (*parent.id).into());
        }
        for (name, tag) in &asset.tags {
            let is_omitted =
                || model_assets.get(key).is_some_and(|in_model| merger.files.omits(&in_model.id, name));
            if let Some(ours) = located.tag(asset, name) {
                let before = &mut before.tags.entry(name.clone()).or_default().keys;
                if before.is_empty() && (id_key(&ours.asset_id), &*ours.name) != (key.clone(), name) {
                    let subject = format!("{} {name} as {} {}", asset.id, ours.asset_id, ours.name);
                    merger.notes.add(Topic::Note, "in the model under another name, which was kept", subject);
                }
                merger.tag(ours, before, tag)?;
            } else if tag.is_derived && model_assets.contains_key(key) {
                // The tag is not added, because the tags that its formula names may have other names in the model.
            } else if (before.tags.contains_key(name) && !overwrite) || is_omitted() {
                let reason = "removed from the model by hand (--overwrite brings them back)";
                merger.notes.left_out(reason, format!("{} {name}", asset.id));
            } else {
                before.tags.insert(name.clone(), tag.clone());
                new.tags.insert(name.clone(), tag.clone());
            }
        }
        tags_added += new.tags.len();
        if let Some(in_model) = model_assets.get(key) {
            // The keys are merged only if this is the same asset. One that was found by its tags may be another, to
            // which they were moved.
            if id_key(&in_model.id) == *key
                || in_model.renamed_from.iter().any(|former| id_key(former) == *key)
            {
                let guessed = Vec::from_iter(asset.is_oee_guessed.then_some(Key::Oee));
                let ours = keys::of_asset(model, in_model);
                merger.keys(&in_model.id, None, &ours, &mut before.keys, &new.keys, &guessed)?;
            }
            new.tags.iter().try_for_each(|(name, tag)| merger.add_tag(in_model, name, tag))?;
        } else {
            before.keys = new.keys.clone();
            let is_wanted = !new.tags.is_empty() || (asset.tags.is_empty() && !was_imported);
            new_assets.insert(key.clone(), (new, is_wanted));
        }
    }
    merger.add_assets(&with_ancestors(&new_assets), &record);
    Ok(Merged { values_changed: merger.values_changed, files: merger.files.changed(), record, tags_added })
}

/// Returns the assets that are to be added, with their ancestors that the model lacks.
fn with_ancestors(assets: &IndexMap<String, (DraftAsset, bool)>) -> Vec<&DraftAsset> {
    let mut wanted = HashSet::default();
    for key in assets.iter().filter(|(_, (_, is_wanted))| *is_wanted).map(|(key, _)| key.clone()) {
        let ancestors = std::iter::successors(Some(key), |key| assets.get(key)?.0.parent_key());
        ancestors.take_while(|key| wanted.insert(key.clone())).for_each(drop);
    }
    assets.iter().filter(|(key, _)| wanted.contains(*key)).map(|(_, (asset, _))| asset).collect()
}

/// Returns the draft's variables under the names that the model has for them, and adds those that need a review. A
/// variable keeps the name that it was first given, because somebody may have corrected its value.
fn adopt_vars(draft: &Draft, record: &mut Draft, files: &mut ModelFiles) -> IndexMap<String, Var> {
    let mut taken = UniqueNames::reserving(files.vars.keys());
    let (mut adopted, mut added) = (IndexMap::new(), IndexMap::new());
    for (name, var) in &draft.vars {
        let known = record
            .vars
            .iter()
            .chain(&files.vars)
            .find(|(name, known)| known.value == var.value && files.vars.contains_key(*name));
        match known.map(|(name, _)| name.clone()) {
            Some(name) => drop(adopted.insert(name, var.clone())),
            // A known namespace can be written into each node. A guessed value needs a variable, so that it can be
            // corrected in one place.
            None if var.review.is_some() => drop(added.insert(taken.take(name), var.clone())),
            None => {}
        }
    }
    files.add_vars(&added);
    adopted.extend(added);
    record.vars.extend(adopted.clone());
    adopted
}

fn report_missing(model: &Model, draft: &Draft, record: &Draft, located: &LocatedTags, notes: &mut Notes) {
    let still_there = located.all();
    for (asset, name, _) in record.tags() {
        let in_files =
            draft.assets.get(&id_key(&asset.id)).is_some_and(|asset| asset.tags.contains_key(name));
        if !in_files && model.lookup(&asset.id, name).is_some_and(|tag| !still_there.contains(&tag.ix)) {
            let subject = format!("{} {name}", asset.id);
            notes.add(Topic::Unmatched, "imported before, but not in these files; kept", subject);
        }
    }
}

impl Merger<'_> {
    /// Merges a tag that the model has already. It keeps its form of address (node, path or formula), and gets no
    /// guessed keys.
    fn tag(&mut self, ours: &Tag, before: &mut Keys, tag: &DraftTag) -> Result<()> {
        if tag.is_derived {
            return Ok(());
        }
        let (our_keys, mut kept) = (keys::of_tag(self.model, ours), tag.guessed.clone());
        let theirs = if our_keys.contains_key(&Key::Node) { tag.keys_by_node() } else { tag.keys.clone() };
        if keys::address(&our_keys).map(|(key, _)| key) != keys::address(&theirs).map(|(key, _)| key) {
            kept.extend([Key::Node, Key::Path, Key::Formula]);
        }
        self.keys(&ours.asset_id, Some(&ours.name), &our_keys, before, &theirs, &kept)
    }

    /// Merges the keys of one asset or tag, and brings `before` up to date with those that are settled.
    /// The keys in `kept` stay as the model has them.
    fn keys(
        &mut self,
        id: &str,
        tag: Option<&str>,
        ours: &Keys,
        before: &mut Keys,
        theirs: &Keys,
        kept: &[Key],
    ) -> Result<()> {
        let emptied = self
            .columns
            .iter()
            .filter(|key| tag.is_some() && **key != Key::Type && !theirs.contains_key(key));
        for key in theirs.keys().chain(emptied).filter(|key| !kept.contains(key)) {
            let (ours, was, now) = (ours.get(key), before.get(key), theirs.get(key));
            if now != ours && (now != was || self.overwrite) {
                let may_change = (ours == was || self.overwrite) && *key != Key::Type;
                if may_change && self.change(id, tag, *key, now)? {
                    self.values_changed += 1;
                } else {
                    let shown =
                        |value: Option<&toml::Value>| value.map_or("nothing".to_owned(), keys::inline);
                    let subject = format!(
                        "{id} {}{key}: {} in the model, {} in the files",
                        tag.map_or(String::new(), |tag| format!("{tag} ")),
                        shown(ours),
                        shown(now)
                    );
                    let message = match may_change || *key == Key::Type {
                        true => "decided by the asset's type; change it by hand",
                        false => {
                            "edited by hand, and the files differ; the model's value was kept (--overwrite takes the files')"
                        }
                    };
                    self.notes.add(Topic::Conflict, message, subject);
                    continue;
                }
            }
            match now {
                Some(now) => before.insert(*key, now.clone()),
                None => before.remove(key),
            };
        }
        Ok(())
    }

    /// Sets or removes a key. Returns false if the asset's type prevents that, because an asset can remove neither an
    /// inherited key nor an entry of an inherited table.
    fn change(&mut self, id: &str, tag: Option<&str>, key: Key, value: Option<&toml::Value>) -> Result<bool> {
        let type_name = self.model.find_asset(id).and_then(|asset| asset.type_name.as_deref());
        let of_type = self.files.types.iter().find(|known| Some(known.name.as_str()) == type_name);
        let inherited = of_type.zip(tag).and_then(|(of_type, tag)| of_type.tags.get(tag)?.keys.get(&key));
        match (value, inherited) {
            (None, Some(_)) => return Ok(false),
            (None, None) => return self.files.remove(id, tag, key),
            (Some(toml::Value::Table(new)), Some(toml::Value::Table(old)))
                if old.keys().any(|entry| !new.contains_key(entry)) =>
            {
                return Ok(false);
            }
            (Some(toml::Value::String(path)), _) if key == Key::Path => {
                let path = self.files.full_path(id, &template::with_placeholders(path, &self.vars));
                self.files.set(id, tag, key, &path.into())?
            }
            (Some(toml::Value::String(node)), _) if key == Key::Node => {
                self.files.set(id, tag, key, &template::with_placeholders(node, &self.vars).into())?
            }
            (Some(value), _) => self.files.set(id, tag, key, value)?,
        }
        Ok(true)
    }

    fn add_tag(&mut self, asset: &Asset, name: &str, tag: &DraftTag) -> Result<()> {
        let mut keys = write::own_keys(tag, &self.vars, asset.server.as_deref());
        let path = keys::text(&keys, Key::Path).map(|path| self.files.full_path(&asset.id, path));
        keys.extend(path.map(|path| (Key::Path, path.into())));
        // A guessed `reason_tag` is dropped, because the tag that it names may have another name in the model.
        keys.retain(|key, _| *key != Key::ReasonTag || !tag.guessed.contains(key));
        self.files.add_tag(&asset.id, name, &keys, tag.review.as_ref())
    }

    /// Adds new assets. Each gets an existing type of the model if one suits it, including the hand edits to that type.
    fn add_assets(&mut self, assets: &[&DraftAsset], record: &Draft) {
        if assets.is_empty() {
            return;
        }
        let known = KnownTypes::new(self.model, &self.files.types, record);
        let typed: Vec<_> = assets.iter().map(|asset| known.for_asset(asset, self.notes)).collect();
        let (mut by_asset, mut all, mut others) =
            (HashMap::<String, &Type>::default(), Vec::new(), Vec::new());
        for (asset, typed) in assets.iter().zip(&typed) {
            match typed {
                Some((of_type, adapted)) => {
                    by_asset.insert(id_key(&asset.id), of_type);
                    all.push(adapted);
                }
                None => {
                    others.push(*asset);
                    all.push(asset);
                }
            }
        }
        let mut names = UniqueNames::reserving(self.files.types.iter().map(|known| &known.name));
        let found = types::find(&others, &self.vars, !self.columns.contains(&Key::Type), &mut names);
        by_asset.extend(types::by_asset(&found));

        let server_of = |id: &str| Some(self.model.find_asset(id)?.server.as_deref()?.to_owned());
        let text = write::Assets { vars: &self.vars, types: by_asset }.write(&all, &server_of);
        let new_types: String = found.iter().map(|(of_type, _)| write::of_type(of_type)).collect();
        self.files.append(write::TYPES_FILE, &new_types);
        self.files.append(write::ASSETS_FILE, &text);
    }
}
