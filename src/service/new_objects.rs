//! Takes the objects that a type's `match` has found into the model.

use anyhow::Context;
use serde_json::json;
use tagbridge_model::{Match, Matches, Model};
use tagbridge_opcua::state_files;
use tracing::{info, warn};

use super::Appliance;
use super::discovery::NewObjects;

/// Keeps each audit record well below the size at which its arguments are shortened.
const ASSETS_IN_A_RECORD: usize = 16;

/// The model with the new assets, once they are on the audit log and in the data folder. `None` if nothing is new,
/// or if they cannot be added, which `status` then explains.
pub(super) fn record(appliance: &Appliance, model: &Model, found: &NewObjects) -> Option<Model> {
    let outcome = try_record(appliance, model, found);
    let problem = outcome.as_ref().err().map(|cause| {
        let cause = format!("{cause:#}");
        format!(
            "objects that `match` found were not added: {}",
            cause.lines().take(3).collect::<Vec<_>>().join(" ")
        )
    });
    if appliance.discovery_status.set_add_problem(&found.server, problem.clone()) {
        problem.inspect(|problem| warn!("server {}: {problem}", found.server));
    }
    outcome.ok().flatten()
}

fn try_record(appliance: &Appliance, model: &Model, found: &NewObjects) -> anyhow::Result<Option<Model>> {
    let Some((model, added)) = model.with_objects(&found.server, &found.paths)? else { return Ok(None) };
    let described = |Match { path, asset_id, .. }: &Match| {
        let type_name = model.find_asset(asset_id).and_then(|asset| asset.type_name.as_deref());
        json!({ "asset_id": &**asset_id, "type": type_name, "path": path.as_str() })
    };
    // The audit log comes first, so that no asset can be in the model without a record.
    for added in added.chunks(ASSETS_IN_A_RECORD) {
        let added: Vec<_> = added.iter().map(described).collect();
        appliance.audit()?.record_match(&json!({ "server": found.server, "assets_added": added }))?;
    }
    let file = Matches::file(&appliance.config().data_dir);
    let content = model.matches().context("the model has no `match`")?.to_json()?;
    state_files::replace(&file, &content).with_context(|| format!("cannot write {}", file.display()))?;
    for Match { server, path, asset_id } in &added {
        info!("server {server}: added the asset {asset_id} for {path}");
    }
    Ok(Some(model))
}
