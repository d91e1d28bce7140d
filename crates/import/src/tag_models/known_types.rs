//! Gives a new asset a type that the model already has, with the edits that people have made to that type.
//!
//! A *sibling* is an asset that an earlier import added, and that has a type in the model now. The difference between
//! its draft and the model is what people edited, and a new asset with a similar draft gets the same edits.

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use tagbridge_model::{Asset, Kind, Model, id_key};

use super::draft::{Draft, DraftAsset, DraftTag};
use super::keys::{self, Key, Keys};
use super::locate::LocatedTags;
use super::notes::{Notes, Topic};
use super::types::{self, Type};

/// How many differently built siblings a new asset is compared with, which keeps the search linear.
const MAX_COMPARED: usize = 256;

struct Sibling<'a> {
    draft: &'a DraftAsset,
    in_model: &'a Asset,
    of_type: &'a Type,
}

pub struct KnownTypes<'a> {
    model: &'a Model,
    types: Vec<&'a Type>,
    in_use: HashSet<&'a str>,
    located: LocatedTags<'a>,
    /// The first sibling with each [`signature`].
    siblings: IndexMap<Signature<'a>, Sibling<'a>>,
}

/// Why an asset lacks a tag, and that tag's name.
type Remark = (&'static str, String);

/// The type that the files state, the letters of the id, and the sorted tag names.
type Signature<'a> = (Option<String>, String, Vec<&'a str>);

fn signature(asset: &DraftAsset) -> Signature<'_> {
    (keys::text(&asset.keys, Key::Type).map(id_key), types::id_prefix(&asset.id), asset.sorted_tag_names())
}

impl<'a> KnownTypes<'a> {
    pub fn new(model: &'a Model, types: &'a [Type], record: &'a Draft) -> KnownTypes<'a> {
        let located = LocatedTags::new(model, record, record);
        let types: Vec<_> = types.iter().filter(|known| !known.has_match).collect();
        let by_name: HashMap<_, _> = types.iter().map(|known| (known.name.as_str(), *known)).collect();
        let mut siblings = IndexMap::new();
        for draft in record.assets.values().filter(|draft| !draft.tags.is_empty()) {
            let Some(in_model) = located.asset(draft) else { continue };
            let Some(of_type) = in_model.type_name.as_deref().and_then(|name| by_name.get(name)) else {
                continue;
            };
            siblings.entry(signature(draft)).or_insert(Sibling { draft, in_model, of_type });
        }
        let in_use = model.assets().iter().filter_map(|asset| asset.type_name.as_deref()).collect();
        KnownTypes { model, types, in_use, located, siblings }
    }

    /// Returns the type that suits a new asset, and the asset with only the keys that it does not inherit from that
    /// type.
    pub fn for_asset(&self, asset: &DraftAsset, notes: &mut Notes) -> Option<(&'a Type, DraftAsset)> {
        let stated = keys::text(&asset.keys, Key::Type).map(id_key);
        let named = self.types.iter().copied().find(|known| Some(id_key(&known.name)) == stated);
        let sibling =
            self.sibling(asset).filter(|it| named.is_none_or(|named| named.name == it.of_type.name));
        let alike = self.types.iter().copied().filter(|known| {
            stated.is_none()
                && self.in_use.contains(known.name.as_str())
                && types::resembles(&known.tags, &asset.tags)
        });
        let candidates = sibling.map(|sibling| (sibling.of_type, Some(sibling)));
        let mut first_clash = None;
        for (of_type, sibling) in
            candidates.into_iter().chain(named.into_iter().chain(alike).map(|it| (it, None)))
        {
            match self.adapted(asset, of_type, sibling) {
                Ok((adapted, remarks)) => {
                    for (message, tag) in remarks {
                        notes.left_out(message, format!("{} {tag}", asset.id));
                    }
                    return Some((of_type, adapted));
                }
                Err(tag) => {
                    first_clash.get_or_insert(format!("{} {tag}, type {}", asset.id, of_type.name));
                }
            }
        }
        let message =
            "like a type of the model, but a tag is of another kind; it did not get that type or its limits";
        first_clash.into_iter().for_each(|subject| notes.add(Topic::Conflict, message, subject));
        None
    }

    fn sibling(&self, asset: &DraftAsset) -> Option<&Sibling<'a>> {
        let (stated, id_prefix, names) = signature(asset);
        let candidates = self.siblings.iter().take(MAX_COMPARED).filter(|((other, ..), _)| *other == stated);
        let is_like =
            |sibling: &Sibling| stated.is_some() || types::resembles(&sibling.draft.tags, &asset.tags);
        let best = candidates.filter(|(_, sibling)| is_like(sibling)).min_by_key(
            |((_, other_family, other_names), _)| (*other_family != id_prefix, *other_names != names),
        );
        best.map(|(_, sibling)| sibling)
    }

    /// Rewrites the asset to use the type, and returns it with a remark for each tag that it lacks as a result. The
    /// error is the name of a tag whose kind conflicts with the type's.
    fn adapted(
        &self,
        asset: &DraftAsset,
        of_type: &Type,
        sibling: Option<&Sibling>,
    ) -> Result<(DraftAsset, Vec<Remark>), String> {
        let (mut adapted, mut remarks) = (DraftAsset { tags: IndexMap::new(), ..asset.clone() }, Vec::new());
        if asset.is_oee_guessed {
            adapted.keys.remove(&Key::Oee);
        }
        for (name, tag) in &asset.tags {
            let before = sibling.and_then(|sibling| Some((sibling, sibling.draft.tags.get(name)?)));
            let now = before.and_then(|(sibling, _)| {
                self.located.tag(sibling.draft, name).filter(|now| now.asset == sibling.in_model.ix)
            });
            let is_removed =
                before.is_some_and(|(sibling, _)| self.located.tag(sibling.draft, name).is_none());
            if is_removed && !of_type.tags.contains_key(name) {
                remarks.push(("removed by hand from the other assets of its type", name.clone()));
                continue;
            }
            let renamed = now.map(|now| &*now.name).filter(|renamed| !asset.tags.contains_key(*renamed));
            let name = renamed.unwrap_or(name);
            let mut tag = tag.clone();
            match of_type.tags.get(name) {
                Some(typed) => {
                    let edited = before
                        .zip(now)
                        .map(|((_, before), now)| (&before.keys, keys::of_tag(self.model, now)));
                    tag.keys = overrides(&tag, &typed.keys, edited).ok_or_else(|| name.to_owned())?;
                }
                None if tag.is_derived => continue,
                // The tag that it names may have been renamed.
                None => tag.keys.retain(|key, _| *key != Key::ReasonTag || !tag.guessed.contains(key)),
            }
            adapted.tags.insert(name.to_owned(), tag);
        }
        let addresses: HashSet<_> =
            adapted.tags.keys().filter_map(|name| keys::address(&of_type.tags.get(name)?.keys)).collect();
        let is_read = |typed: &DraftTag| keys::address(&typed.keys).is_some_and(|it| addresses.contains(&it));
        let is_calculated = |typed: &DraftTag| typed.keys.contains_key(&Key::Formula);
        let lacking: Vec<_> =
            of_type.tags.iter().filter(|(name, _)| !adapted.tags.contains_key(*name)).collect();
        // A formula may use any tag of the type, so it is kept only if none is missing.
        let has_inputs = lacking.iter().all(|(_, typed)| is_calculated(typed) || is_read(typed));
        for (name, typed) in lacking {
            if is_read(typed) || (is_calculated(typed) && has_inputs) {
                adapted.tags.insert(name.clone(), DraftTag::default());
            } else {
                remarks.push((
                    "its type has this tag and the files do not, so it is under `omit`",
                    name.clone(),
                ));
            }
        }
        Ok((adapted, remarks))
    }
}

/// The keys that an asset must give itself for a tag of its type, or `None` if the kinds do not go together.
/// `sibling` has the same tag of a sibling, as it was imported and as the model has it now.
fn overrides(tag: &DraftTag, typed: &Keys, sibling: Option<(&Keys, Keys)>) -> Option<Keys> {
    let mut own = if typed.contains_key(&Key::Node) { tag.keys_by_node() } else { tag.keys.clone() };
    let is_like_sibling = sibling.as_ref().is_some_and(|(before, _)| keys::kind(before) == keys::kind(&own));
    own.retain(|key, value| {
        let is_inherited = |(before, now): &(&Keys, Keys)| {
            before.get(key) == Some(value) && (typed.contains_key(key) || now.get(key) != Some(value))
        };
        matches!(key, Key::Node | Key::Path | Key::Server)
            || !(tag.guessed.contains(key) || tag.is_derived || sibling.as_ref().is_some_and(is_inherited))
    });
    if !typed.contains_key(&Key::Kind) && own.contains_key(&Key::Kind) {
        return Some(own);
    }
    // An export gives a counter and a code as a plain number, and people set their kinds by hand.
    let kind = keys::kind(typed);
    let is_plain_number = !own.contains_key(&Key::Kind) && own.keys().all(|key| key.applies_to(kind));
    let is_same = own.contains_key(&Key::Kind) && keys::kind(&own) == kind;
    (is_same
        || is_like_sibling
        || is_plain_number
        || (kind == Kind::Counter && keys::kind(&own) == Kind::Analog))
        .then(|| own.into_iter().filter(|(key, _)| *key != Key::Kind && key.applies_to(kind)).collect())
}
