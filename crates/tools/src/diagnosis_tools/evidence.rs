//! Anomalies and signal faults as a part of a condition report or of a draft's evidence.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};
use tagbridge_core::series::Window;
use tagbridge_model::Asset;

use super::anomalies::{self, AnomalyOutput};
use super::signals::{self, FindingOutput};
use crate::output::Rows;
use crate::{Completeness, Context, MaxWindow, Scope, ToolError};

/// A scope with more tags is not diagnosed, so that a report on a whole area stays quick.
const MAX_TAGS: usize = 300;
const MAX_ANOMALIES: usize = 5;
const MAX_FINDINGS: usize = 15;

// A list is left out if its search was not run.
#[derive(Default, Serialize, JsonSchema)]
pub struct Diagnosis {
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Rows")]
    pub anomalies: Option<Vec<AnomalyOutput>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Rows")]
    pub signal_findings: Option<Vec<FindingOutput>>,
}

impl Diagnosis {
    /// Runs both searches, and also returns their notes.
    pub fn of<'a>(
        context: &Context<'a>,
        scope: &Scope<'a>,
        window: Window,
        completeness: &mut Completeness,
        check_cancelled: &dyn Fn() -> Result<(), ToolError>,
    ) -> Result<(Diagnosis, Vec<String>), ToolError> {
        let (mut diagnosis, mut notes) = (Diagnosis::default(), Vec::new());
        let most = super::max_tags_over(window, MAX_TAGS);
        if scope.tags.len() > most {
            notes.push(format!(
                "Anomalies and signal faults are included for at most {most} tags. Use find_anomalies and check_signals."
            ));
            return Ok((diagnosis, notes));
        }
        if let Ok(tags) = anomalies::modelled_tags(scope)
            && MaxWindow::Week.allows(window, context.zone())
        {
            let mut found = anomalies::search(context, &tags, None, window, check_cancelled)?;
            found.anomalies.sort_by(|a, b| b.score.total_cmp(&a.score));
            completeness.cap(&mut found.anomalies, MAX_ANOMALIES, "anomalies", "find_anomalies lists all");
            found.anomalies.sort_by_key(|anomaly| anomaly.window.start());
            diagnosis.anomalies =
                Some(found.anomalies.iter().map(|own| AnomalyOutput::new(context, own)).collect());
            notes.extend(found.notes.iter().map(|note| format!("Anomalies: {note}")));
        }
        if let Ok(tags) = signals::checked_tags(scope) {
            let mut found = signals::check(context, &tags, window, check_cancelled)?;
            completeness.cap(&mut found.findings, MAX_FINDINGS, "signal findings", "check_signals lists all");
            diagnosis.signal_findings = Some(found.findings);
            notes.extend(found.notes.iter().map(|note| format!("Signals: {note}")));
        }
        Ok((diagnosis, notes))
    }
}

/// The anomalies and signal faults of an asset in a draft's evidence window, with their notes.
pub(crate) fn diagnosis_for_draft(
    context: &mut Context,
    asset: &Asset,
    [start, end]: [&str; 2],
) -> Result<Value, ToolError> {
    let (scope, mut completeness) = (context.scope(Some(&asset.id))?, Completeness::default());
    let window = Window::new(context.time("start", start)?, context.time("end", end)?);
    let (found, mut notes) = Diagnosis::of(context, &scope, window, &mut completeness, &|| Ok(()))?;
    notes.extend(completeness.left_out);
    Ok(json!({ "anomalies": found.anomalies, "signal_findings": found.signal_findings, "notes": notes }))
}
