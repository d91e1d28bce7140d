//! The evidence that goes out with a draft or a question. The appliance calculates it; a caller only names it.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tagbridge_model::Asset;

use crate::history_tools::statistics::GetTagStatistics;
use crate::tool::run_typed;
use crate::{Context, Tool, ToolError};

const MAX_ROWS: usize = 50;

#[derive(Serialize, Deserialize)]
pub struct Statistics {
    pub start: String,
    pub end: String,
    pub statistics: Vec<Map<String, Value>>,
    #[serde(skip_serializing)]
    complete: bool,
}

/// Runs another tool for the same caller, so that evidence always equals that tool's result.
fn result_of<T: Tool>(context: &mut Context<'_>, arguments: &Value) -> Result<Value, ToolError> {
    serde_json::to_value(run_typed::<T>(context, arguments)?).map_err(failed)
}

fn failed(cause: impl std::fmt::Display) -> ToolError {
    ToolError::unavailable("The evidence could not be calculated", cause)
}

impl Statistics {
    pub fn of(
        context: &mut Context<'_>,
        asset: &Asset,
        [start, end]: [&str; 2],
        tags: Option<&[String]>,
    ) -> Result<Statistics, ToolError> {
        let asked = json!({ "asset_id": asset.id, "start": start, "end": end, "tags": tags });
        let found =
            Statistics::deserialize(result_of::<GetTagStatistics>(context, &asked)?).map_err(failed)?;
        if !found.complete || found.statistics.len() > MAX_ROWS {
            return Err(ToolError::invalid(format!(
                "Evidence holds the statistics of at most {MAX_ROWS} tags, and {} has more. Name the `tags` \
                 that matter, or an asset further down.",
                asset.id
            )));
        }
        Ok(found)
    }

    /// The named fields of another tool's result for the same asset and window. Lists are cut to 50 rows, so
    /// `fields` should include their totals.
    pub fn more_from<T: Tool>(
        &self,
        context: &mut Context<'_>,
        asset: &Asset,
        fields: &[&str],
    ) -> Result<Map<String, Value>, ToolError> {
        let mut result =
            result_of::<T>(context, &json!({ "asset_id": asset.id, "start": self.start, "end": self.end }))?;
        let field = |name: &&str| {
            let mut value = result[*name].take();
            if let Some(rows) = value.as_array_mut() {
                rows.truncate(MAX_ROWS);
            }
            (name.to_string(), value)
        };
        Ok(fields.iter().map(field).collect())
    }
}
