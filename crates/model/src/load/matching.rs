//! Adds an asset for each object that a type's `match` has found, before the model is built.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use tagbridge_core::text::is_invisible;

use super::At;
use super::declared::{Declared, DeclaredAsset};
use super::match_keys::DeclaredMatch;
use crate::toml_file::Problems;
use crate::{BrowsePath, MatchRule, Matches, id_key};

/// An id has at most 64 characters. This limit leaves room for a number that distinguishes objects of the same name.
const MAX_NAME_CHARS: usize = 58;

/// The objects that are assets of a model, each by its server and path.
pub type Objects = HashSet<(Arc<str>, BrowsePath)>;

/// A rule for each type that has a `match`, in the order written.
pub fn rules(declared: &Declared, servers: Option<&[&str]>) -> Vec<MatchRule> {
    let rules = declared.types.values().filter_map(|of_type| {
        let DeclaredMatch { pattern, except, server, parent } = of_type.matching.as_ref()?;
        Some(MatchRule {
            type_name: of_type.name.clone(),
            server: server_in_force(declared, server.as_ref(), parent.as_ref(), servers),
            pattern: pattern.value.clone(),
            except: except.clone(),
        })
    });
    rules.collect()
}

/// The name of the server that applies: `own` if it is set, or else that of the nearest asset above that names one, or
/// else the only configured server.
fn server_in_force(
    declared: &Declared,
    own: Option<&At<Arc<str>>>,
    parent: Option<&At<String>>,
    servers: Option<&[&str]>,
) -> Arc<str> {
    let find = |id: Option<&At<String>>| declared.assets.get(&id_key(&id?.value));
    let above = std::iter::successors(find(parent), |asset| find(asset.parent.as_ref()));
    let named = own.or_else(|| above.take(crate::MAX_ASSET_DEPTH).find_map(|asset| asset.server.as_ref()));
    match (named, servers.unwrap_or_default()) {
        (Some(At { value: name, .. }), servers) => servers
            .iter()
            .find(|known| known.eq_ignore_ascii_case(name))
            .map_or(name.clone(), |it| (*it).into()),
        (None, [only]) => (*only).into(),
        (None, _) => "".into(),
    }
}

/// The levels whose names make up an id: those with a `*`, and the last.
fn naming_levels(rule: &MatchRule) -> Vec<usize> {
    let last = rule.pattern.depth().unwrap_or(1) - 1;
    rule.pattern.wildcard_levels().filter(|level| *level != last).chain([last]).collect()
}

/// The id that an object gets unless another asset already has it. For example, `Plant/Skid*` gives `Skid1`, and
/// `Line*/Filler` gives `Line2.Filler`.
pub fn default_id(rule: &MatchRule, names: &[String]) -> String {
    let names: Vec<_> =
        naming_levels(rule).into_iter().filter_map(|level| names.get(level).cloned()).collect();
    let visible: String =
        names.join(".").chars().filter(|c| !is_invisible(*c)).take(MAX_NAME_CHARS).collect();
    match visible.trim() {
        "" | "*" => rule.type_name.chars().take(MAX_NAME_CHARS).collect(),
        id => id.to_owned(),
    }
}

/// The inverse of [`default_id`].
fn path_of_id(rule: &MatchRule, id: &str) -> Option<BrowsePath> {
    let (levels, mut names) = (naming_levels(rule), rule.pattern.names().to_vec());
    let mut parts = id.splitn(levels.len(), '.');
    for level in levels {
        names[level] = parts.next()?.to_owned();
    }
    rule.pattern.matches(&names).then(|| BrowsePath::from_names(names))
}

/// Gives the asset its type's server and parent, where it names none.
fn take_defaults(asset: &mut DeclaredAsset, of_type: &DeclaredMatch) {
    asset.server = asset.server.take().or_else(|| of_type.server.clone());
    asset.parent = asset.parent.take().or_else(|| of_type.parent.clone());
}

/// An asset of the rule's type that no file declares.
pub fn new_asset(
    declared: &Declared,
    rule: &MatchRule,
    id: Arc<str>,
    path: BrowsePath,
) -> Option<DeclaredAsset> {
    let of_type = declared.types.get(&id_key(&rule.type_name))?.matching.as_ref()?;
    let place = &of_type.pattern.place;
    let mut asset = DeclaredAsset::empty(id, place.clone());
    asset.type_name = Some(At { value: rule.type_name.to_string(), place: place.clone() });
    asset.path = Some(path);
    take_defaults(&mut asset, of_type);
    Some(asset)
}

/// Gives each declared asset of a type with `match` its path, and adds the found objects that no file declares.
pub fn add_assets(
    declared: &mut Declared,
    rules: &[MatchRule],
    matches: &Matches,
    servers: Option<&[&str]>,
    problems: &mut Problems,
) -> Objects {
    let found: HashMap<_, _> = matches.objects.iter().map(|found| (id_key(&found.asset_id), found)).collect();
    for (key, asset) in &mut declared.assets {
        let Some(type_key) = asset.type_name.as_ref().map(|name| id_key(&name.value)) else { continue };
        let Some(of_type) = declared.types.get(&type_key).and_then(|it| it.matching.as_ref()) else {
            continue;
        };
        let Some(rule) = rules.iter().find(|rule| id_key(&rule.type_name) == type_key) else { continue };
        take_defaults(asset, of_type);
        let known =
            found.get(key).map(|found| found.path.clone()).filter(|it| rule.pattern.matches(&it.names()));
        asset.path = asset.path.take().or(known).or_else(|| path_of_id(rule, &asset.id));
        if asset.path.is_none() {
            let message =
                format!("{} is not named like an object that \"{}\" matches", asset.id, rule.pattern);
            problems.error(&asset.place, message, "say where it is, like path = \"Plant/Skid1\"");
        }
    }
    let object_of = |asset: &DeclaredAsset| {
        let path = asset.path.clone()?;
        Some((server_in_force(declared, asset.server.as_ref(), asset.parent.as_ref(), servers), path))
    };
    let mut objects: Objects = declared.assets.values().filter_map(object_of).collect();
    let former_ids = declared.assets.values().flat_map(|asset| &asset.renamed_from);
    let former_ids: HashSet<_> = former_ids.map(|id| id_key(&id.value)).collect();
    for found in &matches.objects {
        let (key, names) = (id_key(&found.asset_id), found.path.names());
        let rule = rules.iter().find(|rule| rule.server == found.server && rule.matches(&names));
        let is_free = !declared.assets.contains_key(&key) && !former_ids.contains(&key);
        if let Some(rule) = rule.filter(|_| is_free)
            && objects.insert((found.server.clone(), found.path.clone()))
        {
            let asset = new_asset(declared, rule, found.asset_id.clone(), found.path.clone());
            declared.assets.extend(asset.map(|asset| (key, asset)));
        }
    }
    objects
}
