//! Tool calls that return the tool's own result type, for callers in this process such as the console.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;
use serde_json::Value;

use super::Toolbox;
use crate::output::json_size;
use crate::tool::run_typed;
use crate::{Context, Origin, Tool, ToolError};

/// How long one audit record covers the repeats of a call.
const REPEAT_PERIOD: Duration = Duration::from_secs(600);

/// When each repeated call was last written to the audit log, by caller, tool and arguments.
#[derive(Default)]
pub struct RecordedRepeats(Mutex<HashMap<(String, &'static str, String), Instant>>);

impl Toolbox {
    /// The same call as [`Toolbox::call`], with the same rules and audit record.
    pub fn call_typed<T: Tool>(&self, origin: &Origin, arguments: &Value) -> Result<T::Output, ToolError> {
        self.run_authorized(origin, T::NAME, T::NAME, arguments, |context| {
            run_and_measure::<T>(context, arguments)
        })
    }

    /// Use this for a call that a console page repeats every few seconds. The first call is recorded with
    /// `repeated_for_seconds` among its arguments, and identical calls within that time share its record. Rules and
    /// rate limits apply to each call, and a call that fails gets a record of its own.
    pub fn call_repeated<T: Tool>(
        &self,
        recorded: &RecordedRepeats,
        origin: &Origin,
        arguments: &Value,
    ) -> Result<T::Output, ToolError> {
        let key = (origin.caller.owner(), T::NAME, arguments.to_string());
        if recorded.0.lock().get(&key).is_some_and(|at| at.elapsed() < REPEAT_PERIOD) {
            let _permit = self.admit(&origin.caller)?;
            if let Some(Ok(output)) =
                self.with_context(origin, T::NAME, |context| run_typed::<T>(context, arguments))
            {
                return Ok(output);
            }
        }
        let (started, mut shown) = (Instant::now(), arguments.clone());
        if let Some(named) = shown.as_object_mut() {
            named.insert("repeated_for_seconds".into(), REPEAT_PERIOD.as_secs().into());
        }
        let output = self.run_authorized(origin, T::NAME, T::NAME, &shown, |context| {
            run_and_measure::<T>(context, arguments)
        })?;
        let mut recorded = recorded.0.lock();
        recorded.retain(|_, at| at.elapsed() < REPEAT_PERIOD);
        recorded.insert(key, started);
        Ok(output)
    }
}

/// Also returns the result's size as JSON, which the audit record states.
fn run_and_measure<T: Tool>(
    context: &mut Context<'_>,
    given: &Value,
) -> Result<(T::Output, usize), ToolError> {
    let output = run_typed::<T>(context, given)?;
    let bytes = json_size(&output);
    Ok((output, bytes))
}
