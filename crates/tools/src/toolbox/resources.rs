//! The MCP resources, which an agent can read without calling a tool: the hierarchy, each asset, and its documents.
//!
//! Reading a resource needs the permission for the tool that gives the same information. So a caller that may not use
//! the tool cannot read the resource either.

use std::sync::Arc;

use percent_encoding::percent_decode_str;
use serde::Serialize;
use serde_json::json;
use tagbridge_core::text::backticked;
use tagbridge_model::Asset;

use super::Toolbox;
use crate::output::json_size;
use crate::plant_tools::describe_asset::DescribeAsset;
use crate::resource_uri::{ASSETS, GRAMMAR_URI, HIERARCHY, document_uri, encoded};
use crate::tool::run_typed;
use crate::{Completeness, Context, Origin, ToolError, ToolErrorKind, page};

const PAGE: usize = 500;
const MAX_IN_HIERARCHY: usize = 1_000;
const JSON: &str = "application/json";

#[derive(Clone, Debug)]
pub struct Resource {
    pub uri: String,
    pub name: String,
    pub title: String,
    pub mime_type: &'static str,
}

#[derive(Clone, Debug, Default)]
pub struct ResourcePage {
    pub resources: Vec<Resource>,
    pub next_cursor: Option<String>,
}

#[derive(Clone, Copy, Debug)]
pub struct Template {
    pub uri_template: &'static str,
    pub name: &'static str,
    pub title: &'static str,
    pub mime_type: &'static str,
}

#[derive(Clone, Debug)]
pub struct Content {
    pub mime_type: &'static str,
    pub text: String,
}

impl Resource {
    /// The grammar of formulas. It is the same at every site.
    pub fn grammar() -> Resource {
        let name = "formulas".into();
        let title = "Formulas and measures: the grammar, with examples".into();
        Resource { uri: GRAMMAR_URI.into(), name, title, mime_type: "text/markdown" }
    }
}

impl Content {
    pub fn grammar() -> Content {
        Content { mime_type: "text/markdown", text: include_str!("../formula_tools/grammar.md").into() }
    }
}

/// The asset tree, in the model's order.
#[derive(Serialize)]
pub struct Hierarchy {
    #[serde(flatten)]
    pub completeness: Completeness,
    pub timezone: String,
    pub assets: Vec<HierarchyAsset>,
}

#[derive(Serialize)]
pub struct HierarchyAsset {
    pub asset_id: Arc<str>,
    pub name: Arc<str>,
    #[serde(rename = "type")]
    pub type_name: Option<Arc<str>>,
    /// `None` also where the caller may not see the parent.
    pub parent: Option<Arc<str>>,
}

fn document_type(name: &str) -> &'static str {
    if name.to_ascii_lowercase().ends_with(".md") { "text/markdown" } else { "text/plain" }
}

impl Toolbox {
    pub const TEMPLATES: [Template; 1] = [Template {
        uri_template: "tagbridge://assets/{asset_id}",
        name: "asset",
        title: "An asset, with its tags, units and limits",
        mime_type: JSON,
    }];

    pub fn resources(&self, origin: &Origin, cursor: Option<&str>) -> Result<ResourcePage, ToolError> {
        let cursor_given = json!({ "cursor": cursor });
        let mut listed =
            self.governed_list(origin, "resources/list", "describe_asset", &cursor_given, |context| {
                let entries = context.visible_assets().flat_map(|asset| {
                    std::iter::once((asset, None))
                        .chain(asset.documents.iter().map(move |name| (asset, Some(name))))
                });
                let (entries, completeness) = page(entries, cursor, PAGE, "resources")?;
                let resources = entries.into_iter().map(|(asset, document)| match document {
                    None => Resource {
                        uri: format!("{ASSETS}{}", encoded(&asset.id)),
                        name: asset.id.to_string(),
                        title: asset.name.to_string(),
                        mime_type: JSON,
                    },
                    Some(name) => Resource {
                        uri: document_uri(asset, name),
                        name: format!("{}/{name}", asset.id),
                        title: format!("{}: {name}", asset.name),
                        mime_type: document_type(name),
                    },
                });
                let resources: Vec<_> = resources.collect();
                let bytes =
                    resources.iter().map(|one| one.uri.len() + one.name.len() + one.title.len()).sum();
                Ok((ResourcePage { resources, next_cursor: completeness.cursor }, bytes))
            })?;
        if cursor.is_none() && self.grants(&origin.caller, "find_assets") {
            let (name, title) = ("plant".into(), "The plant's hierarchy".into());
            listed.resources.insert(0, Resource { uri: HIERARCHY.into(), name, title, mime_type: JSON });
        }
        if cursor.is_none() && self.formula_permission(origin).is_some() {
            listed.resources.push(Resource::grammar());
        }
        Ok(listed)
    }

    pub fn read_resource(&self, origin: &Origin, uri: &str) -> Result<Content, ToolError> {
        let permission = match uri {
            HIERARCHY => "find_assets",
            GRAMMAR_URI => self.formula_permission(origin).unwrap_or("calculate"),
            _ => "describe_asset",
        };
        self.run_authorized(origin, "resources/read", permission, &json!({ "uri": uri }), |context| {
            let content = read(context, uri)?;
            let bytes = content.text.len();
            Ok((content, bytes))
        })
    }

    /// Finds a tool that takes formulas and that the caller may use. Any such tool entitles the caller to read the
    /// grammar.
    fn formula_permission(&self, origin: &Origin) -> Option<&'static str> {
        crate::formula_tools::tools()
            .iter()
            .map(|tool| tool.name)
            .find(|name| self.grants(&origin.caller, name))
    }

    /// The content of `tagbridge://plant`, recorded as a read of that resource.
    pub fn hierarchy(&self, origin: &Origin) -> Result<Hierarchy, ToolError> {
        self.run_authorized(
            origin,
            "resources/read",
            "find_assets",
            &json!({ "uri": HIERARCHY }),
            |context| {
                let hierarchy = hierarchy(context);
                let bytes = json_size(&hierarchy);
                Ok((hierarchy, bytes))
            },
        )
    }

    /// Like [`Toolbox::run_authorized`], for a list. A caller without `permission` gets an empty list instead of an error,
    /// and no audit record is written for it.
    pub(super) fn governed_list<T: Default>(
        &self,
        origin: &Origin,
        action: &str,
        permission: &str,
        arguments: &serde_json::Value,
        work: impl FnOnce(&mut Context<'_>) -> Result<(T, usize), ToolError>,
    ) -> Result<T, ToolError> {
        match self.grants(&origin.caller, permission) {
            true => self.run_authorized(origin, action, permission, arguments, work),
            false => Ok(T::default()),
        }
    }
}

fn read(context: &mut Context<'_>, uri: &str) -> Result<Content, ToolError> {
    if uri == HIERARCHY {
        return Ok(Content { mime_type: JSON, text: json!(hierarchy(context)).to_string() });
    }
    if uri == GRAMMAR_URI {
        return Ok(Content::grammar());
    }
    let unknown = || {
        let message = format!(
            "There is no resource {}. Start from {HIERARCHY}, or list the resources.",
            backticked(uri)
        );
        ToolError::not_found(message)
    };
    let decoded = |part| percent_decode_str(part).decode_utf8_lossy();
    let rest = uri.strip_prefix(ASSETS).ok_or_else(unknown)?;
    let Some((id, document)) = rest.split_once("/documents/") else {
        let described = run_typed::<DescribeAsset>(context, &json!({ "asset_id": decoded(rest) }))?;
        return Ok(Content { mime_type: JSON, text: json!(described).to_string() });
    };
    let (asset, name) = (context.asset(&decoded(id))?, decoded(document));
    if !asset.documents.iter().any(|listed| **listed == *name) {
        let problem = format!("{} has no document {}", asset.id, backticked(&name));
        let names = asset.documents.iter().map(|name| &**name);
        return Err(ToolError::with_choices(ToolErrorKind::NotFound, problem, &name, names));
    }
    let text = context.document(asset, &name);
    let text = text.map_err(|cause| {
        ToolError::unavailable(&format!("The document {} could not be read", backticked(&name)), cause)
    })?;
    Ok(Content { mime_type: document_type(&name), text })
}

/// If the plant has too many assets for one answer, the deepest ones are left out.
fn hierarchy(context: &Context<'_>) -> Hierarchy {
    let mut assets: Vec<_> = context.visible_assets().collect();
    let mut completeness = Completeness::default();
    assets.sort_by_cached_key(|asset| context.depth(asset));
    completeness.cap(&mut assets, MAX_IN_HIERARCHY, "assets further down", "call find_assets with `under`");
    assets.sort_by_key(|asset| asset.ix);
    let row = |asset: &Asset| HierarchyAsset {
        asset_id: asset.id.clone(),
        name: asset.name.clone(),
        type_name: asset.type_name.clone(),
        parent: context.parent(asset).map(|parent| parent.id.clone()),
    };
    let timezone = context.calendar().zone_name().into();
    Hierarchy { completeness, timezone, assets: assets.into_iter().map(row).collect() }
}
