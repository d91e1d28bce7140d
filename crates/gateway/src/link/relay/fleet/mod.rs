//! One endpoint for all of a relay's sites, with one list of tools. Each tool gains the argument `site`.
//!
//! The relay decides nothing about access to data. It asks each site in the caller's name, and each
//! site applies its own rules and writes its own audit record, under the caller's trace id.

mod every_site;
mod mcp;
mod merge;
mod requests;
mod rest;
mod tool_list;
mod visibility;

use axum::Router;
use axum::extract::{Extension, Request};
use axum::middleware::{Next, from_fn};
use http::StatusCode;
use rmcp::model::JsonObject;
use serde_json::Value;
use tagbridge_tools::access::Caller;
use tagbridge_tools::{Origin, ToolError};

use super::Sites;
use crate::serve::Refused;

const LIST_SITES: &str = "list_sites";
const EVERY_SITE: &str = "*";

pub(super) fn routes(sites: Sites) -> Router {
    let refuse_partners = async |Extension(caller): Extension<Caller>, request: Request, next: Next| {
        if caller.is_partner() {
            return Err(Refused::new(
                StatusCode::FORBIDDEN,
                "a partner's credential is for a site's A2A only",
            ));
        }
        Ok(next.run(request).await)
    };
    mcp::routes(sites.clone()).merge(rest::routes(sites)).route_layer(from_fn(refuse_partners))
}

/// The fleet as one caller sees it, for one request.
struct Fleet {
    sites: Sites,
    origin: Origin,
}

enum Routed {
    /// The relay has made the result itself.
    Answered(Value),
    /// The call goes to this site, with these arguments, and the site's answer goes back unchanged.
    ToSite(String, JsonObject),
}

impl Fleet {
    async fn route(&self, tool: &str, mut arguments: Value) -> Result<Routed, ToolError> {
        if tool == LIST_SITES {
            return Ok(Routed::Answered(self.list_sites().await));
        }
        if let Some(unquoted) = arguments.as_str().and_then(|text| serde_json::from_str(text).ok()) {
            arguments = unquoted;
        }
        let site = arguments.as_object_mut().and_then(|arguments| arguments.shift_remove("site"));
        let (Some(Value::String(site)), Value::Object(arguments)) = (site, arguments) else {
            return Err(ToolError::invalid(
                "The required argument `site` is missing. list_sites gives the names.",
            ));
        };
        let site = site.trim();
        if site == EVERY_SITE {
            return self.call_every_site(tool, arguments).await.map(Routed::Answered);
        }
        let names = self.sites.names();
        let exact = names.iter().find(|name| *name == site);
        match exact.or_else(|| names.iter().find(|name| name.eq_ignore_ascii_case(site))) {
            Some(name) => Ok(Routed::ToSite(name.clone(), arguments)),
            None => Err(self.visible_sites().await.no_such_site(site)),
        }
    }
}
