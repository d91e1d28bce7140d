//! `describe_asset`: what an asset measures, and what the numbers mean.

use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tagbridge_analysis::json_number;
use tagbridge_model::{Kind, Tag};

use super::Present;
use crate::output::unit_of;
use crate::resource_uri::document_uri;
use crate::{Completeness, Context, LimitsOutput, Tool, ToolError, page};

const MAX_TAGS: usize = 100;
const MAX_CHILDREN: usize = 100;
const MAX_STATES: usize = 64;

pub struct DescribeAsset;

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    /// From find_assets.
    asset_id: String,
    cursor: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Output {
    pub asset_id: Arc<str>,
    pub name: Arc<str>,
    #[serde(rename = "type")]
    pub type_name: Option<Arc<str>>,
    pub path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub aliases: Vec<Arc<str>>,
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    #[schemars(with = "std::collections::BTreeMap<String, String>")]
    pub properties: IndexMap<Arc<str>, Arc<str>>,
    pub tags: Vec<Row>,
    pub children: Vec<Child>,
    pub documents: Vec<Document>,
    /// For calculate and find_periods.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    #[schemars(with = "std::collections::BTreeMap<String, String>")]
    pub measures: IndexMap<Arc<str>, Arc<str>>,
    #[serde(flatten)]
    pub present: Present,
    #[serde(flatten)]
    pub completeness: Completeness,
}

#[derive(Serialize, JsonSchema)]
pub struct Row {
    pub tag: Arc<str>,
    pub kind: Kind,
    pub unit: Option<String>,
    #[schemars(with = "Option<Vec<f64>>")]
    pub range: Option<[serde_json::Value; 2]>,
    pub limits: LimitsOutput,
    pub history_from: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub formula: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub states: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason_tag: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total_unit: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Child {
    pub asset_id: Arc<str>,
    pub name: Arc<str>,
}

#[derive(Serialize, JsonSchema)]
pub struct Document {
    pub name: Arc<str>,
    pub uri: String,
}

impl Tool for DescribeAsset {
    const NAME: &'static str = "describe_asset";
    const TITLE: &'static str = "Describe an asset";
    const DESCRIPTION: &'static str = "Read-only. One asset's tags with their units, ranges, limits and states, \
        how far back history goes, its children and its documents. Do not use it for values. \
        At most 100 tags a page.";
    type Arguments = Arguments;
    type Output = Output;

    fn run(context: &mut Context<'_>, arguments: Arguments) -> Result<Output, ToolError> {
        let asset = context.asset(&arguments.asset_id)?;
        let (tags, mut completeness) =
            page(context.tags_of(asset), arguments.cursor.as_deref(), MAX_TAGS, "tags")?;
        let tags =
            tags.into_iter().map(|tag| row(context, tag, &mut completeness)).collect::<Result<_, _>>()?;
        let children = context.children(asset);
        let mut children =
            children.map(|child| Child { asset_id: child.id.clone(), name: child.name.clone() }).collect();
        completeness.cap(&mut children, MAX_CHILDREN, "children", "call find_assets with `under`");
        let documents = asset
            .documents
            .iter()
            .map(|name| Document { name: name.clone(), uri: document_uri(asset, name) });
        Ok(Output {
            asset_id: asset.id.clone(),
            name: asset.name.clone(),
            type_name: asset.type_name.clone(),
            path: context.path(asset),
            description: asset.description.clone(),
            aliases: asset.aliases.clone(),
            properties: asset.properties.iter().cloned().collect(),
            tags,
            children,
            documents: documents.collect(),
            measures: context.usable_measures(asset),
            present: context.present(),
            completeness,
        })
    }
}

fn row(context: &mut Context<'_>, tag: &Tag, completeness: &mut Completeness) -> Result<Row, ToolError> {
    let mut states = tag.state_names().into_iter().map(String::from).collect();
    completeness.cap(
        &mut states,
        MAX_STATES,
        &format!("states of {}", tag.name),
        "get_state_timeline names those that occur",
    );
    Ok(Row {
        tag: tag.name.clone(),
        kind: tag.kind,
        unit: unit_of(tag),
        range: tag.range.map(|range| range.map(json_number)),
        limits: context.limits_output(tag),
        history_from: context.history_from(tag)?.map(|time| context.stamp(time)),
        description: tag.description.clone(),
        formula: tag.formula().filter(|_| context.sees_inputs_of(tag)).map(|formula| formula.text.clone()),
        states,
        reason_tag: tag.reason_tag.and_then(|reason| Some(context.visible_tag(reason)?.name.clone())),
        total_unit: tag.integrate.as_ref().map(|total| total.unit.as_str().into()),
    })
}
