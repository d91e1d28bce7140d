//! Builds the model: each asset gets its type's tags, and each tag its source.

use std::path::Path;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::assets::{self, Documents, PlacedAsset};
use super::declared::Declared;
use super::formulas::UncheckedFormulas;
use super::merged::{MergedTag, SourceText};
use super::references::{self, TagDeclaration, UnresolvedTag};
use super::settings::TagSettings;
use super::{At, MAX_TAGS, address};
use crate::formula::Formula;
use crate::toml_file::{Place, Problems, suggest};
use crate::{
    Address, Asset, AssetIx, Calendar, Identifier, Model, Namespace, Node, Tag, TagIx, TagSource, TagSpec,
    id_key,
};

struct Builder<'a> {
    declared: &'a Declared,
    placed: &'a [PlacedAsset<'a>],
    servers: Option<&'a [&'a str]>,
    problems: Problems,
    /// For each type, its tags as an asset without overrides has them.
    of_types: &'a [Vec<Option<MergedTag>>],
    /// The shared spec of each type's tag that is in use, keyed by the memory address of its [`MergedTag`].
    type_specs: HashMap<usize, Arc<TagSpec>>,
    /// Recent specs of each tag name, so that equal ones are stored once.
    specs: HashMap<Arc<str>, Vec<Arc<TagSpec>>>,
    /// Namespace URIs and server names, each stored once.
    texts: HashSet<Arc<str>>,
    address_budget: address::SizeBudget,
    tags: Vec<Tag>,
    unresolved: Vec<UnresolvedTag<'a>>,
    formulas: UncheckedFormulas,
}

/// Builds the model from the declarations of all files. `first` is where a missing top-level key is reported.
pub fn model(
    declared: &Declared,
    first: &Place,
    folder: Option<&Path>,
    servers: Option<&[&str]>,
    mut problems: Problems,
) -> Result<Model, Problems> {
    let calendar = calendar(declared, first, &mut problems);
    let placed = assets::depth_first(declared, &mut problems);
    assets::check_renames(declared, &mut problems);
    let tag_count = placed.iter().map(|PlacedAsset { asset, .. }| {
        let of_type = asset.type_name.as_ref().and_then(|name| declared.types.get(&id_key(&name.value)));
        let type_tags = of_type.map(|of_type| &of_type.tags);
        let own = asset
            .tags
            .keys()
            .filter(|name| !type_tags.is_some_and(|type_tags| type_tags.contains_key(*name)));
        own.count() + type_tags.map_or(0, |type_tags| type_tags.len())
    });
    let tag_count: usize = tag_count.sum();
    if tag_count > MAX_TAGS {
        let message = format!("the model has {tag_count} tags, more than the limit of {MAX_TAGS}");
        problems.error(first, message, "split the plant over several sites");
        return Err(problems);
    }
    let of_types = merge_type_tags(declared, &mut problems);
    let mut builder = Builder {
        declared,
        placed: &placed,
        servers,
        problems,
        of_types: &of_types,
        type_specs: HashMap::default(),
        specs: HashMap::default(),
        texts: HashSet::default(),
        address_budget: address::SizeBudget::default(),
        tags: Vec::with_capacity(tag_count),
        unresolved: Vec::new(),
        formulas: UncheckedFormulas::default(),
    };
    let mut documents = Documents { folder, checked: HashMap::default() };
    let mut assets = Vec::with_capacity(placed.len());
    for position in 0..placed.len() {
        assets.push(builder.build_asset(position, &assets, &mut documents));
        if builder.address_budget.is_exceeded() {
            return Err(builder.problems);
        }
    }
    let Builder { tags, unresolved, formulas, mut problems, .. } = builder;
    let mut model = Model::new(folder, calendar, assets, tags);
    formulas.check(&mut model, &mut problems);
    references::resolve(&mut model, &unresolved, &mut problems);
    model.warnings = problems.into_result()?;
    Ok(model)
}

/// The tags of each type, or `None` for one with an error. An asset's override may correct that error, so it
/// is reported for each asset of the type, and here only if the type has no assets.
fn merge_type_tags(declared: &Declared, problems: &mut Problems) -> Vec<Vec<Option<MergedTag>>> {
    let used: HashSet<_> =
        declared.assets.values().filter_map(|asset| Some(id_key(&asset.type_name.as_ref()?.value))).collect();
    let mut merge = |of_type: &String, tag: &TagSettings| {
        let mut found = Problems::default();
        let merged = tag.merged_over(None, &mut found);
        let is_valid = found.errors() == 0;
        if is_valid || !used.contains(of_type) {
            problems.merge(found);
        }
        is_valid.then_some(merged)
    };
    declared
        .types
        .iter()
        .map(|(name, of_type)| of_type.tags.values().map(|tag| merge(name, tag)).collect())
        .collect()
}

fn calendar(declared: &Declared, first: &Place, problems: &mut Problems) -> Calendar {
    if declared.zone.is_none() {
        let remedy =
            "add the plant's own above the first [table] of one file, like timezone = \"Europe/Berlin\"";
        problems.error(first, "the model has no `timezone`", remedy);
    }
    let mut shifts: Vec<_> = declared.shifts.values().map(|shift| shift.value.clone()).collect();
    shifts.sort_by_key(|shift| shift.start);
    Calendar {
        zone: declared.zone.as_ref().and_then(|zone| zone.value.clone()).unwrap_or(jiff::tz::TimeZone::UTC),
        day_starts: declared.day_starts.as_ref().and_then(|time| time.value).unwrap_or_default(),
        shifts,
    }
}

impl<'a> Builder<'a> {
    fn build_asset(&mut self, position: usize, above: &[Asset], documents: &mut Documents<'a>) -> Asset {
        let PlacedAsset { asset, parent, end, .. } = self.placed[position];
        let types = &self.declared.types;
        let of_type = asset.type_name.as_ref().and_then(|At { value: name, place }| {
            let found = types.get_index_of(&id_key(name));
            if found.is_none() {
                let names = types.values().map(|known| &*known.name);
                self.problems.error(place, format_args!("there is no type `{name}`"), suggest(name, names));
            }
            found
        });
        let own_server = asset.server.as_ref().map(|name| self.server(name));
        let server = own_server.or_else(|| above[parent?].server.clone());
        let first_tag = self.tags.len() as u32;
        self.add_tags(position, of_type, server.as_ref());
        let declared = asset.measures.merged_over(of_type.map(|of_type| &types[of_type].measures));
        let (measures, oee) = (declared.measures(), declared.oee(&mut self.problems));
        self.formulas.measures.extend((!declared.is_empty()).then_some((AssetIx(position as u32), declared)));
        Asset {
            measures,
            oee,
            ix: AssetIx(position as u32),
            id: asset.id.clone(),
            name: asset.name.as_ref().unwrap_or(&asset.id).clone(),
            type_name: of_type.map(|of_type| types[of_type].name.clone()),
            parent: parent.map(|parent| AssetIx(parent as u32)),
            server,
            aliases: asset.aliases.clone(),
            description: asset.description.clone().or_else(|| types[of_type?].description.clone()),
            properties: asset.properties.clone(),
            documents: asset
                .documents
                .iter()
                .map(|document| documents.name(document, &mut self.problems))
                .collect(),
            renamed_from: asset.renamed_from.iter().map(|former| former.value.clone()).collect(),
            end: end as u32,
            tags: first_tag..self.tags.len() as u32,
        }
    }

    /// Adds the asset's tags: first those of its type, with its overrides applied, and then its own.
    fn add_tags(&mut self, position: usize, of_type: Option<usize>, server: Option<&Arc<str>>) {
        let (asset, declared) = (self.placed[position].asset, self.declared);
        let type_tags = of_type.map(|of_type| &declared.types[of_type].tags);
        let type_tag_names =
            || type_tags.into_iter().flat_map(|type_tags| type_tags.keys()).map(String::as_str);
        let type_has = |key: &str| type_tags.is_some_and(|tags| tags.contains_key(key));
        let type_unknown = asset.type_name.is_some() && of_type.is_none();
        let mut omitted = HashSet::default();
        for At { value: name, place } in asset.omit.iter().filter(|_| !type_unknown) {
            let key = id_key(name);
            if !type_has(&key) {
                let message = format!("{} cannot omit `{name}`: it has no such tag from a type", asset.id);
                self.problems.error(place, message, suggest(name, type_tag_names()));
            } else if asset.tags.contains_key(&key) {
                self.problems.error(
                    place,
                    format_args!("{} both omits and sets `{name}`", asset.id),
                    "do one or the other",
                );
            }
            omitted.insert(key);
        }
        let no_source = |key: &str| format!("tag `{key}` of {} has no `node` or `path`", asset.id);
        let of_types = of_type.map_or(&[][..], |of_type| &self.of_types[of_type]);
        for ((key, base), shared) in type_tags.into_iter().flatten().zip(of_types) {
            if omitted.contains(key) {
                continue;
            }
            let (merged, declaration) = match (asset.tags.get(key), shared) {
                (None, Some(shared)) => (shared, TagDeclaration::SharedByType(shared)),
                (own, _) => {
                    let (base, own) = own.map_or((None, base), |own| (Some(base), own));
                    (&own.merged_over(base, &mut self.problems), TagDeclaration::PerAsset(base, own))
                }
            };
            if merged.source.is_none() {
                let remedy = "give it one in the type or in the asset, or omit it";
                self.problems.error(&asset.place, no_source(key), remedy);
            }
            self.add_tag(position, merged, declaration, server);
        }
        // If the type is unknown, the asset's overrides cannot be told from its own tags, so neither is checked.
        for (key, own) in asset.tags.iter().filter(|(key, _)| !type_unknown && !type_has(key)) {
            let merged = own.merged_over(None, &mut self.problems);
            if merged.source.is_none() {
                let remedy = std::fmt::from_fn(|f| {
                    match tagbridge_core::text::closest_match(key, type_tag_names().take(1000)) {
                        Some(meant) => write!(f, "did you mean to override `{meant}`?"),
                        None => f.write_str("add it, like node = 'ns=2;s=Line2.Flow'"),
                    }
                });
                self.problems.error(&own.place, no_source(key), remedy);
            }
            self.add_tag(position, &merged, TagDeclaration::PerAsset(None, own), server);
        }
    }

    fn add_tag(
        &mut self,
        position: usize,
        merged: &MergedTag,
        declaration: TagDeclaration<'a>,
        inherited: Option<&Arc<str>>,
    ) {
        let ix = TagIx(self.tags.len() as u32);
        let source = match &merged.source {
            Some(At { value: SourceText::Formula(text), place }) => {
                self.formulas.tags.push((ix, place.clone()));
                TagSource::Formula(Arc::new(Formula::unchecked(text.clone())))
            }
            _ => self.server_source(position, merged, inherited),
        };
        let tag = Tag {
            ix,
            asset: AssetIx(position as u32),
            asset_id: self.placed[position].asset.id.clone(),
            source,
            description: merged.description.clone(),
            limits: None,
            reason_tag: None,
            spec: self.shared_spec(merged, &declaration),
            limits_fingerprint: 0,
        };
        self.tags.push(tag);
        self.unresolved.extend(merged.needs_resolving().then_some(UnresolvedTag { tag: ix, declaration }));
    }

    fn server_source(
        &mut self,
        position: usize,
        merged: &MergedTag,
        inherited: Option<&Arc<str>>,
    ) -> TagSource {
        let PlacedAsset { asset, orphaned, .. } = self.placed[position];
        let server = merged.server.as_ref().map(|name| self.server(name)).or_else(|| inherited.cloned());
        let server = match (server, self.servers) {
            (None, Some([only])) => Some(self.shared_text(only)),
            (None, Some(servers)) if !orphaned => {
                let name = servers.first().unwrap_or(&"NAME");
                self.problems.error(
                    &asset.place,
                    format_args!("the tags of {} are on no server", asset.id),
                    format_args!("add server = \"{name}\" to it or to an asset above it"),
                );
                None
            }
            (server, _) => server,
        };
        // The null node id stands in for an address that has been reported as invalid.
        let null = Node { namespace: Namespace::Index(0), identifier: Identifier::Numeric(0) };
        let mut address = address::resolve(
            merged,
            position,
            self.placed,
            &self.declared.vars,
            &mut self.address_budget,
            &mut self.problems,
        )
        .unwrap_or(null.into());
        if let Address::Node(Node { namespace: Namespace::Uri(uri), .. }) = &mut address {
            *uri = self.shared_text(uri);
        }
        TagSource::Server { server: server.unwrap_or_default(), address }
    }

    /// Returns the tag's spec. Equal specs are stored once, since a large model has many tags that are alike.
    fn shared_spec(&mut self, merged: &MergedTag, declaration: &TagDeclaration<'_>) -> Arc<TagSpec> {
        const MAX_RECENT_SPECS: usize = 16;
        if let TagDeclaration::SharedByType(of_type) = declaration {
            let shared = self.type_specs.entry(std::ptr::from_ref(*of_type).addr());
            return shared.or_insert_with(|| Arc::new(of_type.spec.clone())).clone();
        }
        let recent = self.specs.entry(merged.spec.name.clone()).or_insert_with(|| Vec::with_capacity(1));
        if let Some(equal) = recent.iter().find(|known| known.is_written_like(&merged.spec)) {
            return equal.clone();
        }
        recent.truncate(MAX_RECENT_SPECS - 1);
        recent.insert(0, Arc::new(merged.spec.clone()));
        recent[0].clone()
    }

    fn shared_text(&mut self, text: &str) -> Arc<str> {
        self.texts.get(text).cloned().unwrap_or_else(|| {
            let text = Arc::<str>::from(text);
            self.texts.insert(text.clone());
            text
        })
    }

    /// The server's name as the configuration spells it.
    fn server(&mut self, At { value: name, place }: &At<Arc<str>>) -> Arc<str> {
        let Some(servers) = self.servers else { return self.shared_text(name) };
        let known = servers.iter().find(|known| known.eq_ignore_ascii_case(name));
        if known.is_none() {
            let message = format!("the configuration has no [servers.{name}]");
            self.problems.error(place, message, suggest(name, servers.iter().copied()));
        }
        self.shared_text(known.copied().unwrap_or(name))
    }
}
