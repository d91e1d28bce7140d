//! Finds the model's tag for a name in a history file: the tag's own name, or the server's name for its node.

use std::cell::OnceCell;

use foldhash::HashMap;
use tagbridge_core::text::{self, quoted};
use tagbridge_model::{Address, Asset, Identifier, Model, Node, Tag};

use crate::sheet::normalised;

pub fn find_asset<'m>(model: &'m Model, id: &str) -> Result<&'m Asset, String> {
    model.find_asset(id).ok_or_else(|| {
        let nearest = text::nearest(id, model.assets().iter().map(|asset| &*asset.id), 3);
        format!("the model has no asset {}; the nearest are {}", quoted(id), nearest.join(", "))
    })
}

pub fn no_such_tag(model: &Model, asset: &Asset, name: &str) -> String {
    let nearest = text::nearest(name, model.tags_of(asset.ix).iter().map(|tag| &*tag.name), 5);
    let choices =
        if nearest.is_empty() { "it has no tags".into() } else { format!("it has {}", nearest.join(", ")) };
    format!("{} has no tag {}; {choices}", asset.id, quoted(name))
}

#[derive(Clone, Copy)]
pub struct NamedTag<'m> {
    pub tag: &'m Tag,
    /// The file uses the server's name, so its values may be the server's unscaled ones.
    pub by_node: bool,
}

pub struct TagNames<'m> {
    model: &'m Model,
    /// The tags by each suffix of their node's name, with whether the suffix is the whole name. The node `Ch.Dev.FT101`
    /// is found under `ch.dev.ft101`, `dev.ft101` and `ft101`.
    by_node: OnceCell<HashMap<String, Vec<(&'m Tag, bool)>>>,
}

/// Systems write one path with different separators: `"DB"."Flow"`, `DB.Flow`, `DB/Flow` and `DB\Flow`.
fn segments(name: &str) -> Vec<String> {
    let parts = name.split(['.', '/', '\\', '"', '[', ']', ':', '|']).map(str::trim);
    parts.filter(|part| !part.is_empty()).map(str::to_lowercase).collect()
}

/// Returns the server's name for exactly this tag's value. A tag that reads one bit of a word has none.
fn node_name(tag: &Tag) -> Option<String> {
    let node = match tag.address()? {
        Address::Node(Node { identifier: Identifier::Text(text), .. }) => text.to_string(),
        Address::Node(node) => node.to_string(),
        Address::Path(path) => path.names().join("."),
    };
    let index = tag.index.map(|index| index.to_string()).unwrap_or_default();
    tag.bit.is_none().then(|| format!("{node}.{index}.{}", tag.field.as_deref().unwrap_or_default()))
}

impl<'m> TagNames<'m> {
    pub fn new(model: &'m Model) -> TagNames<'m> {
        TagNames { model, by_node: OnceCell::new() }
    }

    /// Finds a tag of `asset` by its name. With no asset, `name` must be written as `asset.tag`.
    pub fn in_model(&self, name: &str, asset: Option<&'m Asset>) -> Option<&'m Tag> {
        let of_asset = |asset: &Asset, name: &str| {
            self.model.find_tag(asset.ix, name).or_else(|| {
                let wanted = normalised(name);
                let is_alike = |tag: &&Tag| tag.name.chars().filter(|c| *c != '_').eq(wanted.chars());
                let mut alike = self.model.tags_of(asset.ix).iter().filter(is_alike);
                alike.next().filter(|_| alike.next().is_none())
            })
        };
        match asset {
            Some(asset) => of_asset(asset, name)
                .or_else(|| of_asset(asset, normalised(name).strip_prefix(&normalised(&asset.id))?)),
            None => name
                .match_indices(['.', '/', ' ', ':'])
                .find_map(|(at, _)| of_asset(self.model.find_asset(&name[..at])?, &name[at + 1..])),
        }
    }

    /// Finds the tag with this name or node, at or below `asset`. It is an error if several tags fit.
    pub fn find(&self, name: &str, asset: Option<&'m Asset>) -> Result<Option<NamedTag<'m>>, String> {
        if let Some(tag) = self.in_model(name, asset) {
            return Ok(Some(NamedTag { tag, by_node: false }));
        }
        let identifier = name.split_once(";s=").map_or(name, |(_, identifier)| identifier);
        let written = segments(identifier);
        // Ignition puts `[provider]` before a name, and PI `\\server\`.
        let has_source = identifier.starts_with('[') || identifier.starts_with("\\\\");
        let index = self.by_node.get_or_init(|| self.index());
        let in_scope = |tag: &Tag| {
            asset.is_none_or(|asset| self.model.path(tag.asset).iter().any(|above| above.ix == asset.ix))
        };
        for skipped in 0..written.len().min(1 + usize::from(has_source)) {
            let found = index.get(&written[skipped..].join(".")).into_iter().flatten();
            let found: Vec<_> = found.filter(|(tag, _)| in_scope(tag)).collect();
            let has_whole = found.iter().any(|(_, whole)| *whole);
            let mut tags = found.iter().filter(|(_, whole)| *whole == has_whole).map(|(tag, _)| *tag);
            match (tags.next(), tags.next()) {
                (None, _) => {}
                (Some(tag), None) => return Ok(Some(NamedTag { tag, by_node: true })),
                (Some(one), Some(other)) => {
                    return Err(format!(
                        "{} fits the nodes of several tags, such as {} {} and {} {}; say which with --column {}",
                        quoted(name),
                        one.asset_id,
                        one.name,
                        other.asset_id,
                        other.name,
                        quoted(&format!("{name}={}.{}", one.asset_id, one.name))
                    ));
                }
            }
        }
        Ok(None)
    }

    fn index(&self) -> HashMap<String, Vec<(&'m Tag, bool)>> {
        let mut index: HashMap<_, Vec<_>> = HashMap::default();
        for tag in self.model.tags() {
            let parts = segments(&node_name(tag).unwrap_or_default());
            for start in 0..parts.len() {
                let ending = parts[start..].join(".");
                // `FT101` alone identifies an instrument. `Flow` or `3` alone could belong to any asset.
                let is_specific = start + 1 < parts.len()
                    || (ending.contains(char::is_numeric) && ending.contains(char::is_alphabetic));
                if start == 0 || is_specific {
                    index.entry(ending).or_default().push((tag, start == 0));
                }
            }
        }
        index
    }
}
