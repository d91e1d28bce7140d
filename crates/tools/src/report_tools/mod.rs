//! `build_shift_report` and `build_condition_report`: the other tools' answers for a whole area at once.

pub mod oee;
mod report;
mod stops;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use tagbridge_analysis::calendar::{DAY, recent_shifts};
use tagbridge_core::series::{Time, Window};

use self::report::{AreaReport, ReportPlan};
use super::{Context, Entry, MaxWindow, Scope, Tool, ToolError, ToolErrorKind, arguments};

pub(super) fn tools() -> Vec<Entry> {
    vec![Entry::of::<BuildShiftReport>(), Entry::of::<BuildConditionReport>()]
}

pub struct BuildShiftReport;

#[derive(Deserialize, JsonSchema)]
pub struct ShiftArguments {
    /// With all below it. Default: everything.
    asset_id: Option<String>,
    /// The latest finished shift of this name. Default: of any name.
    shift: Option<String>,
    /// With `end`, in place of a shift.
    start: Option<String>,
    end: Option<String>,
}

impl Tool for BuildShiftReport {
    const NAME: &'static str = "build_shift_report";
    const TITLE: &'static str = "Shift report";
    const DESCRIPTION: &'static str = "Read-only. An area's output, stops with reasons, excursions, changes and \
        data gaps over a shift, or at most 7 days. Lists keep their largest items, in the shapes of the other \
        tools. Do not use it for one tag or one question.";
    type Arguments = ShiftArguments;
    type Output = AreaReport;

    fn run(context: &mut Context<'_>, arguments: ShiftArguments) -> Result<AreaReport, ToolError> {
        arguments.plan(context)?.build(context, &|| true)
    }
}

impl ShiftArguments {
    fn plan<'a>(self, context: &mut Context<'a>) -> Result<ReportPlan<'a>, ToolError> {
        let scope = context.scope(self.asset_id.as_deref())?;
        let (shift, start, end) = match (self.shift, self.start, self.end) {
            (None, Some(start), end) => (None, context.time("start", &start)?, end_time(context, end)?),
            (name, None, None) => {
                let (name, window) = finished_shift(context, name.as_deref())?;
                (Some(name), window.start(), window.end())
            }
            _ => return Err(ToolError::invalid("Give either `shift`, or `start` and `end`.")),
        };
        let window = report_window(context, &scope, start, end)?;
        Ok(ReportPlan { scope, window, shift, with_statistics: false })
    }
}

fn end_time(context: &Context, end: Option<String>) -> Result<Time, ToolError> {
    end.map_or(Ok(context.now), |end| context.time("end", &end))
}

fn report_window<'a>(
    context: &Context<'a>,
    scope: &Scope<'a>,
    start: Time,
    end: Time,
) -> Result<Window, ToolError> {
    let tags = context.with_references(&scope.tags);
    context.checked_window(("start", start), ("end", end), MaxWindow::Week, &tags)
}

fn finished_shift(context: &Context, name: Option<&str>) -> Result<(String, Window), ToolError> {
    let calendar = context.calendar();
    let names = || calendar.shifts.iter().map(|shift| &*shift.name);
    let is_wanted = |shift: &str| name.is_none_or(|name| tagbridge_model::same_state(shift, name.trim()));
    // This many shifts span more than a week, so every shift of the calendar is among them.
    let recent = recent_shifts(calendar, context.now, 7 * calendar.shifts.len() + 1);
    match (recent.into_iter().find(|(shift, window)| window.end() <= context.now && is_wanted(shift)), name) {
        (Some((shift, window)), _) => Ok((shift.to_string(), window)),
        (None, Some(name)) if names().next().is_some() => Err(ToolError::with_choices(
            ToolErrorKind::Invalid,
            format!("There is no shift {}", tagbridge_core::text::backticked(name)),
            name,
            names(),
        )),
        (None, _) => Err(ToolError::invalid("The plant's model has no shifts, so give `start` and `end`.")),
    }
}

pub struct BuildConditionReport;

#[derive(Deserialize, JsonSchema)]
pub struct ConditionArguments {
    /// With all below it. Default: everything.
    asset_id: Option<String>,
    /// Default: 24 hours before `end`.
    start: Option<String>,
    /// Default: now.
    end: Option<String>,
}

impl Tool for BuildConditionReport {
    const NAME: &'static str = "build_condition_report";
    const TITLE: &'static str = "Condition report";
    const DESCRIPTION: &'static str = "Read-only. How equipment has fared over at most 7 days: a shift report's \
        sections, and each analog tag's statistics. It gives evidence, not a diagnosis. Do not use it for one tag or \
        one question.";
    type Arguments = ConditionArguments;
    type Output = AreaReport;

    fn run(context: &mut Context<'_>, arguments: ConditionArguments) -> Result<AreaReport, ToolError> {
        arguments.plan(context)?.build(context, &|| true)
    }
}

impl ConditionArguments {
    fn plan<'a>(self, context: &mut Context<'a>) -> Result<ReportPlan<'a>, ToolError> {
        let scope = context.scope(self.asset_id.as_deref())?;
        let end = end_time(context, self.end)?;
        let start = self.start.map_or(Ok(end.plus_millis(-DAY)), |start| context.time("start", &start))?;
        let window = report_window(context, &scope, start, end)?;
        Ok(ReportPlan { scope, window, shift: None, with_statistics: true })
    }
}

/// Whether this tool can run as a task.
pub fn can_run_as_task(tool: &str) -> bool {
    [BuildShiftReport::NAME, BuildConditionReport::NAME].contains(&tool)
}

/// Checks a call's arguments as the tool does, without building the report.
pub(super) fn plan<'a>(
    context: &mut Context<'a>,
    tool: &str,
    given: &Value,
) -> Result<ReportPlan<'a>, ToolError> {
    match tool {
        BuildShiftReport::NAME => arguments::parse::<ShiftArguments>(given)?.plan(context),
        BuildConditionReport::NAME => arguments::parse::<ConditionArguments>(given)?.plan(context),
        _ => Err(ToolError::new(
            ToolErrorKind::UnknownTool,
            format!("{} does not run as a task.", tagbridge_core::text::backticked(tool)),
        )),
    }
}
