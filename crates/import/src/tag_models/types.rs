//! Finds the assets that are alike, and builds a type for each group of them.

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use tagbridge_model::id_key;
use toml::Value;

use super::draft::{DraftAsset, DraftTag};
use super::keys::{self, Key, Keys};
use super::names::{UniqueNames, snake_case};
use super::outline::Var;
use super::template;

/// An asset whose tags match no group exactly is compared with this many of the largest groups. This keeps the search
/// linear.
const MAX_COMPARED: usize = 32;

/// An asset type. The node or path of each of its tags is a template, if one was found.
#[derive(Clone, Debug)]
pub struct Type {
    pub name: String,
    pub tags: IndexMap<String, DraftTag>,
    /// The `oee` that all its assets have, in a type that this import adds.
    pub oee: Option<Value>,
    /// Whether it has a `match`, and so finds its assets by itself.
    pub has_match: bool,
}

/// Whether two thirds of their tags have the same names.
pub fn resembles(a: &IndexMap<String, DraftTag>, b: &IndexMap<String, DraftTag>) -> bool {
    let shared = b.keys().filter(|name| a.contains_key(*name)).count();
    shared >= 2 && 3 * shared >= 2 * (a.len() + b.len() - shared)
}

/// The letters that an id starts with: `P` of `P-2301`, `Pump` of `Line1.Pump2`.
pub fn id_prefix(id: &str) -> String {
    let last = id.rsplit('.').next().unwrap_or(id);
    snake_case(last.split(|c: char| c.is_ascii_digit()).next().unwrap_or_default())
}

/// Returns each type with its assets. An asset that names a type gets that type. With `infer`, similar assets among the
/// rest get one too.
pub fn find<'a>(
    assets: &[&'a DraftAsset],
    vars: &IndexMap<String, Var>,
    infer: bool,
    names: &mut UniqueNames,
) -> Vec<(Type, Vec<&'a DraftAsset>)> {
    let mut stated: IndexMap<String, Vec<&DraftAsset>> = IndexMap::new();
    let mut alike: IndexMap<Vec<&str>, Vec<&DraftAsset>> = IndexMap::new();
    for asset in assets {
        if let Some(name) = keys::text(&asset.keys, Key::Type) {
            stated.entry(id_key(name)).or_default().push(asset);
        } else if infer && asset.tags.len() >= 2 {
            alike.entry(asset.sorted_tag_names()).or_default().push(asset);
        }
    }
    alike.sort_by(|a, a_members, b, b_members| (b_members.len(), b.len()).cmp(&(a_members.len(), a.len())));
    let mut groups: Vec<Vec<&DraftAsset>> = Vec::new();
    for members in alike.into_values() {
        let is_similar = |group: &&mut Vec<&DraftAsset>| {
            id_prefix(&group[0].id) == id_prefix(&members[0].id)
                && resembles(&group[0].tags, &members[0].tags)
        };
        match groups.iter_mut().take(MAX_COMPARED).find(is_similar) {
            Some(group) => group.extend(members),
            None => groups.push(members),
        }
    }
    let inferred = groups.into_iter().filter(|members| members.len() >= 2);
    let build = |members: Vec<&'a DraftAsset>| {
        let oee = members[0].keys.get(&Key::Oee);
        let oee = oee.filter(|_| members.iter().all(|member| member.keys.get(&Key::Oee) == oee)).cloned();
        let name = names.take(&name_for(&members));
        (Type { name, tags: shared_tags(&members, vars), oee, has_match: false }, members)
    };
    stated.into_values().chain(inferred).map(build).collect()
}

/// The type of each asset in a result of [`find`], by the asset's [`id_key`].
pub fn by_asset<'a>(found: &'a [(Type, Vec<&DraftAsset>)]) -> HashMap<String, &'a Type> {
    let mut types = HashMap::default();
    for (of_type, members) in found {
        types.extend(members.iter().map(|member| (id_key(&member.id), of_type)));
    }
    types
}

fn name_for(members: &[&DraftAsset]) -> String {
    if let Some(stated) = keys::text(&members[0].keys, Key::Type) {
        return stated.to_owned();
    }
    let shared = |word: &dyn Fn(&DraftAsset) -> Option<String>| {
        word(members[0]).filter(|first| members.iter().all(|member| word(member).as_ref() == Some(first)))
    };
    let last_word = |asset: &DraftAsset| {
        let words = snake_case(keys::text(&asset.keys, Key::Name).unwrap_or(&asset.id));
        words
            .rsplit('_')
            .map(|word| word.trim_end_matches(|c: char| c.is_ascii_digit()))
            .find(|word| word.len() >= 3)
            .map(str::to_owned)
    };
    let first_tag = members[0].tags.keys().next().map_or("", String::as_str);
    match (shared(&last_word).as_deref(), shared(&|asset| Some(id_prefix(&asset.id))).as_deref()) {
        (_, Some("loop")) => format!("{first_tag}_loop"),
        (_, Some(id_prefix)) if id_prefix.len() >= 3 => id_prefix.to_owned(),
        (Some(word), _) => word.to_owned(),
        (_, Some("p")) => "pump".to_owned(),
        (_, Some("m")) => "motor".to_owned(),
        (_, Some("tk")) => "tank".to_owned(),
        _ => {
            let first_word = |asset: &DraftAsset| id_prefix(&asset.id).split('_').next().map(str::to_owned);
            shared(&first_word)
                .filter(|word| word.len() >= 3)
                .unwrap_or_else(|| format!("like_{}", snake_case(&members[0].id)))
        }
    }
}

/// Returns the tags that at least half of the members have, each with the keys that [`shared_keys`] gives.
fn shared_tags(members: &[&DraftAsset], vars: &IndexMap<String, Var>) -> IndexMap<String, DraftTag> {
    let mut holders: IndexMap<&String, Vec<&DraftTag>> = IndexMap::new();
    members
        .iter()
        .flat_map(|member| &member.tags)
        .for_each(|(name, tag)| holders.entry(name).or_default().push(tag));
    holders.retain(|_, tags| tags.len() * 2 >= members.len() && tags.len() >= members.len().min(2));
    let typed = |tags: &[&DraftTag]| DraftTag {
        keys: shared_keys(tags),
        review: tags.iter().find_map(|tag| tag.review.clone()),
        ..DraftTag::default()
    };
    let mut tags: IndexMap<_, _> =
        holders.iter().map(|(name, tags)| ((*name).clone(), typed(tags))).collect();

    // This has each tag that is not calculated, with whether its first asset gives it a `node` or a `path`.
    let addressed: Vec<(&String, Key)> =
        holders.iter().filter_map(|(name, tags)| Some((*name, keys::address(&tags[0].keys)?.0))).collect();
    let node = |member: &DraftAsset, (name, key): &(&String, Key)| {
        Some(template::with_placeholders(keys::text(&member.tags.get(*name)?.keys, *key)?, vars))
    };
    let complete: Vec<Vec<String>> =
        members.iter().filter_map(|member| addressed.iter().map(|tag| node(member, tag)).collect()).collect();
    // The template is derived from the majority, so that one asset with other nodes does not prevent it.
    let ending = |node: &String| {
        node.rsplit(['.', '/', '_']).next().unwrap_or_default().replace(|c: char| c.is_ascii_digit(), "")
    };
    let mut by_ending: IndexMap<Vec<_>, Vec<_>> = IndexMap::new();
    for nodes in &complete {
        by_ending.entry(nodes.iter().map(ending).collect()).or_default().push(nodes);
    }
    let usual = by_ending.into_values().find(|usual| usual.len() * 2 > complete.len());
    let regular = usual.unwrap_or_else(|| complete.iter().collect());
    if regular.len() >= 2 {
        let by_tag: Vec<Vec<&str>> = (0..addressed.len())
            .map(|tag| regular.iter().map(|nodes| nodes[tag].as_str()).collect())
            .collect();
        for ((name, key), template) in addressed.iter().zip(template::derive(&by_tag, vars)) {
            tags[*name].keys.extend(template.map(|template| (*key, template.into())));
        }
    }
    tags
}

/// Returns the keys for a type's tag. A key is included if all assets have it and at least two have the same value.
fn shared_keys(tags: &[&DraftTag]) -> Keys {
    // An asset cannot remove a key that it inherits from its type, nor an entry of an inherited table.
    let everywhere = |(key, value): &(&Key, &Value)| {
        let allows = |other: &Value| other == *value || !(other.is_table() || value.is_table());
        !matches!(key, Key::Node | Key::Path | Key::Server | Key::RenamedFrom)
            && tags.iter().all(|tag| tag.keys.get(key).is_some_and(allows))
    };
    let candidates: HashSet<Key> = tags[0].keys.iter().filter(everywhere).map(|(key, _)| *key).collect();
    let as_text = |tag: &DraftTag| {
        tag.keys
            .iter()
            .filter(|(key, _)| candidates.contains(key))
            .map(|(key, value)| (*key, keys::inline(value)))
            .collect()
    };
    let as_text: Vec<Vec<_>> = tags.iter().map(|tag| as_text(tag)).collect();
    let mut votes: HashMap<&(Key, String), usize> = HashMap::default();
    as_text.iter().flatten().for_each(|entry| *votes.entry(entry).or_default() += 1);
    // All values come from the most typical tag: a mix of several could have its limits out of order.
    let agreement =
        |at: &usize| std::cmp::Reverse(as_text[*at].iter().map(|entry| votes[entry]).sum::<usize>());
    let typical = (0..tags.len()).min_by_key(agreement).unwrap_or_default();
    let agreed = as_text[typical].iter().filter(|entry| votes[entry] >= tags.len().min(2));
    agreed.map(|(key, _)| (*key, tags[typical].keys[key].clone())).collect()
}
