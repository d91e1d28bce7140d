//! The versions of the tag model that go to the archive.

use anyhow::Result;
use serde_json::json;
use tagbridge_archive::tags::{self, TagRow};
use tagbridge_model::{Level, Limit, Tag, Unit};

use super::former_names;
use super::store::{SentStore, TagFile};
use crate::Context;

/// Queues the tags that the archive may see, if they differ from the last version.
pub(super) fn record(context: &Context<'_>, store: &SentStore) -> Result<()> {
    let visible = context.visible_tags();
    let rows: Vec<_> = visible.map(|tag| row(context, tag)).collect();
    let assets: Vec<&str> = context.visible_assets().map(|asset| &*asset.id).collect();
    store.add_tag_file(context.now, &tags::encode(&rows)?, &assets)
}

/// Returns the oldest version that has not been sent. A version that names an asset which the rules now hide is
/// skipped.
pub(super) fn next(context: &Context<'_>, store: &SentStore) -> Result<Option<TagFile>> {
    while let Some(file) = store.oldest_unsent_tag_file()? {
        if file.assets.iter().all(|id| !context.is_hidden(id)) {
            return Ok(Some(file));
        }
        store.tag_file_sent(file.id)?;
    }
    Ok(None)
}

fn row<'a>(context: &Context<'a>, tag: &'a Tag) -> TagRow<'a> {
    let (asset, limits) = (context.asset_of(tag), context.limits_output(tag).0);
    let fixed = |level| match tag.limits.as_ref()?.get(level)? {
        Limit::Fixed(limit) => Some(limit),
        Limit::Held { .. } => None,
    };
    let states: serde_json::Map<_, _> =
        tag.states.iter().map(|(code, name)| (code.to_string(), json!(name))).collect();
    let former: Vec<_> = former_names(context, tag)
        .iter()
        .map(|(asset, tag)| json!({ "asset_id": asset, "tag": tag }))
        .collect();
    TagRow {
        asset_id: &tag.asset_id,
        tag: &tag.name,
        kind: tag.kind.name(),
        unit: tag.unit.as_ref().map(Unit::as_str),
        asset_type: asset.type_name.as_deref(),
        path: context.path(asset),
        fixed_limits: Level::ALL.map(fixed),
        limits: (!limits.is_empty()).then(|| json!(limits).to_string()),
        states: (!states.is_empty()).then(|| json!(states).to_string()),
        renamed_from: (!former.is_empty()).then(|| json!(former).to_string()),
    }
}
