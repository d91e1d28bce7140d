//! A tag's keys as one table of a file writes them.
//!
//! They are kept as a list of changes, so a tag that sets two keys needs memory for only two. An asset's list is
//! applied after its type's. A key whose value is a table is then merged, and any other key is replaced.

use std::sync::Arc;

use super::At;
use super::merged::{MergedTag, SourceText};
use super::tag_keys::{COLLECTION_KEYS, LIMIT_KEYS, SOURCE_KEYS, TAG_KEYS, TagKey};
use super::tag_values::{Setting, tag_name};
use crate::TagSpec;
use crate::toml_file::{Item, Place, Problems, Table};

pub struct TagSettings {
    pub name: Arc<str>,
    pub place: Place,
    /// The keys that are set, each with the number of its line.
    settings: Vec<(u32, &'static TagKey, Setting)>,
}

impl TagSettings {
    pub fn read(item: Item<'_>) -> Option<TagSettings> {
        let table = &item.table()?;
        let settings = Vec::with_capacity(table.len());
        let mut tag = TagSettings { name: tag_name(item, item.key()), place: item.place(), settings };
        tag.read_keys(table, TAG_KEYS);
        if let Some(limits) = &table.read("limits", Item::table) {
            tag.read_keys(limits, LIMIT_KEYS);
        }
        let mut sources = SOURCE_KEYS.iter().filter(|key| table.has(key));
        if let Some((first, second)) = sources.next().zip(sources.next()) {
            item.error(
                format_args!("`{}` has both `{first}` and `{second}`", tag.name),
                "remove one of the two",
            );
        }
        Some(tag)
    }

    fn read_keys(&mut self, table: &Table<'_>, keys: &'static [TagKey]) {
        let read = |key: &'static TagKey| {
            let item = table.get(key.name)?;
            Some((item.line(), key, (key.read)(item)?))
        };
        self.settings.extend(keys.iter().filter_map(read));
    }

    /// Applies these keys over those of the same tag in the asset's type, and checks the result.
    pub fn merged_over(&self, of_type: Option<&TagSettings>, problems: &mut Problems) -> MergedTag {
        let settings = || {
            of_type.into_iter().chain([self]).flat_map(|layer| {
                let place = |line| Place { line, ..layer.place.clone() };
                layer.settings.iter().map(move |(line, key, setting)| (place(*line), key, setting))
            })
        };
        let spec = TagSpec { name: of_type.unwrap_or(self).name.clone(), ..TagSpec::default() };
        let mut tag = MergedTag { spec, ..MergedTag::default() };
        settings().for_each(|(place, _, setting)| setting(&mut tag, place));
        let TagSpec { name, kind, .. } = &tag.spec;
        for (place, key, _) in settings().filter(|(_, key, _)| !tag.kind_invalid && !key.kinds.contains(kind))
        {
            problems.error(
                &place,
                format_args!("`{}` does not apply to `{name}`, whose kind is {}", key.name, kind.name()),
                format_args!("set kind = \"{}\", or remove `{}`", key.kinds[0].name(), key.name),
            );
        }
        tag.finish(problems);
        if matches!(tag.source, Some(At { value: SourceText::Formula(_), .. })) {
            for (line, key, _) in
                self.settings.iter().filter(|(_, key, _)| COLLECTION_KEYS.contains(&key.name))
            {
                let message =
                    format!("`{}` does not apply to `{}`, which has a formula", key.name, self.name);
                problems.error(&Place { line: *line, ..self.place.clone() }, message, "remove it");
            }
            // An asset's formula may replace a node for which its type has such keys.
            let spec = &mut tag.spec;
            (spec.field, spec.index, spec.bit, spec.decode, spec.scale) = Default::default();
            (spec.sampling, spec.min_change, spec.stale_after) = Default::default();
        }
        tag
    }
}
