//! Orders the assets as a tree, and checks their former ids and their documents.

use std::path::Path;
use std::sync::Arc;

use foldhash::HashMap;

use super::declared::{Declared, DeclaredAsset};
use super::{At, MAX_ASSET_DEPTH};
use crate::encoding::read_text;
use crate::toml_file::{Problems, suggest};
use crate::{MAX_DOCUMENT_BYTES, document_path, id_key};

/// An asset's place in the tree.
pub struct PlacedAsset<'a> {
    pub asset: &'a DeclaredAsset,
    /// The position of its parent in depth-first order.
    pub parent: Option<usize>,
    /// The position of the first asset after its subtree.
    pub end: usize,
    /// An ancestor is missing, so a missing server or variable that it might have supplied is not reported.
    pub orphaned: bool,
}

/// Lists every asset depth first, with siblings in the order written. An asset whose parent is invalid becomes a root.
pub fn depth_first<'a>(declared: &'a Declared, problems: &mut Problems) -> Vec<PlacedAsset<'a>> {
    let assets = &declared.assets;
    let parent_of = |asset: &DeclaredAsset| {
        let At { value: id, place } = asset.parent.as_ref()?;
        let found = assets.get_index_of(&id_key(id));
        if found.is_none() {
            let others = assets.values().map(|other| &*other.id).filter(|other| *other != &*asset.id);
            problems.error(
                place,
                format_args!("the parent of {}, `{id}`, does not exist", asset.id),
                suggest(id, others),
            );
        }
        found
    };
    let mut parents: Vec<_> = assets.values().map(parent_of).collect();
    break_cycles(declared, &mut parents, problems);

    let (mut children, mut waiting) = (vec![Vec::new(); assets.len()], Vec::new());
    for (child, parent) in parents.iter().enumerate().rev() {
        match parent {
            Some(parent) => children[*parent].push(child),
            None => waiting.push((child, None, 1)),
        }
    }
    let mut placed: Vec<PlacedAsset<'a>> = Vec::with_capacity(assets.len());
    while let Some((next, mut parent, depth)) = waiting.pop() {
        let (asset, position) = (&assets[next], placed.len());
        if depth > MAX_ASSET_DEPTH {
            if depth == MAX_ASSET_DEPTH + 1 {
                let message =
                    format!("{} is nested deeper than the limit of {MAX_ASSET_DEPTH} levels", asset.id);
                problems.error(&asset.place, message, "give it a parent higher up");
            }
            parent = None;
        }
        let orphaned = parent.map_or(asset.parent.is_some(), |parent: usize| placed[parent].orphaned);
        placed.push(PlacedAsset { asset, parent, end: position + 1, orphaned });
        waiting.extend(children[next].iter().map(|child| (*child, Some(position), depth + 1)));
    }
    for position in (0..placed.len()).rev() {
        if let Some(parent) = placed[position].parent {
            placed[parent].end = placed[parent].end.max(placed[position].end);
        }
    }
    placed
}

/// Reports each cycle of parents, and makes one of its assets a root so that loading can go on.
fn break_cycles(declared: &Declared, parents: &mut [Option<usize>], problems: &mut Problems) {
    let mut reached_from = vec![None; parents.len()];
    for start in 0..parents.len() {
        let mut next = Some(start);
        while let Some(asset) = next.filter(|asset| reached_from[*asset].is_none()) {
            reached_from[asset] = Some(start);
            next = parents[asset];
        }
        let Some(again) = next.filter(|asset| reached_from[*asset] == Some(start)) else { continue };
        let cycle =
            std::iter::successors(Some(again), |asset| parents[*asset].filter(|parent| *parent != again));
        let ids: Vec<_> = cycle.take(12).chain([again]).map(|asset| &*declared.assets[asset].id).collect();
        let asset = &declared.assets[again];
        problems.error(
            asset.parent.as_ref().map_or(&asset.place, |parent| &parent.place),
            format_args!("circular parent: {}", ids.join(" → ")),
            "remove `parent` from the topmost of them",
        );
        parents[again] = None;
    }
}

/// Checks that no two assets claim the history of the same id.
pub fn check_renames(declared: &Declared, problems: &mut Problems) {
    let mut claimed_by = HashMap::default();
    for asset in declared.assets.values() {
        for At { value: former, place } in &asset.renamed_from {
            let key = id_key(former);
            let owner =
                declared.assets.get(&key).map(|live| &live.id).or_else(|| claimed_by.insert(key, &asset.id));
            if let Some(owner) = owner {
                let message = format!("the history of `{former}` already belongs to {owner}");
                problems.error(
                    place,
                    message,
                    "`renamed_from` takes an id that no other asset has or claims",
                );
            }
        }
    }
}

/// Checks each document once, however many assets share it.
pub struct Documents<'a> {
    pub folder: Option<&'a Path>,
    pub checked: HashMap<&'a str, Arc<str>>,
}

impl<'a> Documents<'a> {
    pub fn name(&mut self, document: &'a At<String>, problems: &mut Problems) -> Arc<str> {
        let check = || {
            let written = document.value.replace('\\', "/");
            let parts: Vec<_> = written.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
            let name = parts.join("/");
            let read = |folder| read_text(&document_path(folder, &name)?, MAX_DOCUMENT_BYTES);
            let error = self.folder.and_then(|folder| read(folder).err());
            let is_outside =
                error.as_ref().is_some_and(|error| error.kind() == std::io::ErrorKind::InvalidInput);
            let (place, remedy) =
                (&document.place, "give the path of a text file, from the model folder and inside it");
            if is_outside || written.starts_with('/') || parts.contains(&"..") {
                problems.error(
                    place,
                    format_args!("the document `{written}` lies outside the model folder"),
                    remedy,
                );
            } else if let Some(error) = error {
                // This is only a warning, since a missing document should not stop collection.
                problems.warning(
                    place,
                    format_args!("cannot read the document `{written}`: {error}"),
                    remedy,
                );
            }
            name.into()
        };
        self.checked.entry(&document.value).or_insert_with(check).clone()
    }
}
