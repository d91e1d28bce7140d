//! `find_assets`: finds an asset's id from the name that a person uses for it.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Present;
use crate::{Completeness, Context, Tool, ToolError, page};

const MAX_ASSETS: usize = 50;
const MAX_TAG_NAMES: usize = 30;

pub struct FindAssets;

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    /// Words from an id, name, alias, place or raw tag name; typing errors are forgiven. Left out: all assets.
    #[schemars(length(max = 500))]
    query: Option<String>,
    /// Only this asset and those below it.
    under: Option<String>,
    /// Only assets of this type, such as pump.
    #[serde(rename = "type")]
    type_name: Option<String>,
    cursor: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Output {
    pub assets: Vec<Row>,
    #[serde(flatten)]
    pub present: Present,
    #[serde(flatten)]
    pub completeness: Completeness,
}

#[derive(Serialize, JsonSchema)]
pub struct Row {
    pub asset_id: Arc<str>,
    pub name: Arc<str>,
    #[serde(rename = "type")]
    pub type_name: Option<Arc<str>>,
    pub path: String,
    pub tags: Vec<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matched_tag: Option<Arc<str>>,
}

impl Tool for FindAssets {
    const NAME: &'static str = "find_assets";
    const TITLE: &'static str = "Find assets";
    const DESCRIPTION: &'static str = "Read-only. Start here: finds lines and machines, best match first, with \
        their ids and tag names, the plant's time and its recent shifts. Do not use it for values or limits. \
        At most 50 assets a page.";
    type Arguments = Arguments;
    type Output = Output;

    fn run(context: &mut Context<'_>, arguments: Arguments) -> Result<Output, ToolError> {
        let mut scope = context.scope(arguments.under.as_deref())?;
        let assets_of_any_type = scope.assets.clone();
        scope.keep_type(arguments.type_name.as_deref())?;
        let found: Vec<_> =
            match arguments.query.as_deref().map(str::trim).filter(|query| !matches!(*query, "" | "*")) {
                None => scope.assets.iter().map(|asset| (*asset, None)).collect(),
                Some(query) => {
                    let found = context.search(query, assets_of_any_type).into_iter();
                    let fits = found.filter(|found| scope.contains(found.asset.ix));
                    fits.map(|found| (found.asset, found.tag)).collect()
                }
            };
        let (found, mut completeness) = page(found, arguments.cursor.as_deref(), MAX_ASSETS, "assets")?;
        if found.iter().any(|(asset, _)| context.tags_of(asset).len() > MAX_TAG_NAMES) {
            completeness
                .leave_out(format!("Tags past an asset's first {MAX_TAG_NAMES}: call describe_asset."));
        }
        let rows = found.into_iter().map(|(asset, tag)| Row {
            asset_id: asset.id.clone(),
            name: asset.name.clone(),
            type_name: asset.type_name.clone(),
            path: context.path(asset),
            tags: context.tags_of(asset).iter().take(MAX_TAG_NAMES).map(|tag| tag.name.clone()).collect(),
            matched_tag: tag.and_then(|tag| Some(context.visible_tag(tag)?.name.clone())),
        });
        Ok(Output { assets: rows.collect(), present: context.present(), completeness })
    }
}
