//! `check_signals`: analog signals that are stuck, saturated, oscillating or drifting.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tagbridge_analysis::Digits;
use tagbridge_analysis::diagnosis::signals::{SignalCheck, SignalFault, SignalFinding, Unchecked};
use tagbridge_core::series::{Time, Window};
use tagbridge_model::{Kind, Tag};

use super::baseline::StateTags;
use super::{
    duration_text, frozen, max_tags_over, note_on_tags, tags_in, to_decimals, to_significant_digits,
};
use crate::error::query_error;
use crate::history_tools::{SharedGap, SharedGaps};
use crate::output::{Rows, unit_of};
use crate::{Completeness, Context, MaxWindow, Scope, Tool, ToolError, page};

const MAX_FINDINGS: usize = 50;

pub struct CheckSignals;

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    /// With all below it.
    asset_id: Option<String>,
    start: String,
    end: String,
    cursor: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Output {
    pub start: String,
    pub end: String,
    pub findings: Vec<FindingOutput>,
    pub tags_checked: usize,
    #[schemars(with = "Rows")]
    pub gaps: Vec<SharedGap>,
    pub notes: Vec<String>,
    #[serde(flatten)]
    pub completeness: Completeness,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    #[default]
    Stuck,
    Saturated,
    Oscillating,
    Drifting,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct FindingOutput {
    pub asset_id: String,
    pub tag: String,
    pub unit: Option<String>,
    pub kind: FindingKind,
    pub since: String,
    pub until: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "f64")]
    pub value: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "f64")]
    pub share_of_time: Option<f64>,
    pub period_seconds: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "f64")]
    pub amplitude: Option<f64>,
    pub slope_per_day: Option<f64>,
    pub reaches_limit_at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Vec<String>")]
    pub reaches_limit_between: Option<[String; 2]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "f64")]
    pub limit: Option<f64>,
}

impl Tool for CheckSignals {
    const NAME: &'static str = "check_signals";
    const TITLE: &'static str = "Signal check";
    const DESCRIPTION: &'static str = "Read-only. Lists analog signals that are stuck, saturated, oscillating or \
        drifting, with a cycle's period and when a drift would reach its limit. Evidence, not a verdict. At most 366 \
        days and 2,000 tags. Not for connection faults (get_data_health).";
    type Arguments = Arguments;
    type Output = Output;

    fn run(context: &mut Context<'_>, arguments: Arguments) -> Result<Output, ToolError> {
        let cursor = context.resume(arguments.cursor.as_deref())?;
        let tags = checked_tags(&context.scope(arguments.asset_id.as_deref())?)?;
        let window = context.window_for(&arguments.start, &arguments.end, MaxWindow::Year, &tags)?;
        let most = max_tags_over(window, tags.len());
        if tags.len() > most {
            return Err(ToolError::invalid(format!(
                "There are {} analog tags, and the most for so long a window is {most}. Give a smaller asset or a \
                 shorter window.",
                tags.len()
            )));
        }
        let found = check(context, &tags, window, &|| Ok(()))?;
        let (findings, mut completeness) = page(found.findings, cursor.as_deref(), MAX_FINDINGS, "findings")?;
        Ok(Output {
            start: context.stamp(window.start()),
            end: context.stamp(window.end()),
            findings,
            tags_checked: found.checked,
            gaps: found.gaps.into_output(context, &mut completeness),
            notes: found.notes,
            completeness: context.with_time_in_cursor(completeness),
        })
    }
}

pub(super) fn checked_tags<'a>(scope: &Scope<'a>) -> Result<Vec<&'a Tag>, ToolError> {
    tags_in(scope, "analog", |tag| tag.kind == Kind::Analog)
}

pub(super) struct SignalFindings<'a> {
    /// They are sorted by kind, and within a kind in the model's order.
    pub findings: Vec<FindingOutput>,
    pub notes: Vec<String>,
    checked: usize,
    gaps: SharedGaps<'a>,
}

fn reason(why: Unchecked) -> &'static str {
    match why {
        Unchecked::TooLittleData => "Not checked, for lack of good data",
        Unchecked::Stopped => "Not checked, because their equipment hardly ran",
        Unchecked::NeverMoved => {
            "These had one value throughout and seldom moved in the week before, so they are setpoints, unused, or long stuck"
        }
        Unchecked::RestedAtZero => {
            "These stayed at exactly 0 for a time, and no state tag says whether their equipment was off"
        }
    }
}

/// `check_cancelled` is called before each tag.
pub(super) fn check<'a>(
    context: &Context<'a>,
    tags: &[&'a Tag],
    window: Window,
    check_cancelled: &dyn Fn() -> Result<(), ToolError>,
) -> Result<SignalFindings<'a>, ToolError> {
    let (mut query, mut check) = (context.query(tags), SignalCheck::new(window, tags.len()));
    let (mut states, mut gaps, mut findings) = (StateTags::default(), SharedGaps::default(), Vec::new());
    let mut unchecked = BTreeMap::<Unchecked, Vec<&Tag>>::new();
    let (mut checked, mut left_out_stops, mut step_millis) = (0, false, 0);
    for &tag in tags {
        check_cancelled()?;
        let report = check.check(&mut query, tag, states.of(context, tag)).map_err(query_error)?;
        gaps.add(tag, &report.gaps);
        findings.extend(report.findings.iter().map(|finding| (tag, *finding, report.digits)));
        report.unchecked.into_iter().for_each(|why| unchecked.entry(why).or_default().push(tag));
        if !matches!(report.unchecked, Some(Unchecked::TooLittleData | Unchecked::Stopped)) {
            (checked, step_millis) = (checked + 1, step_millis.max(report.step_millis));
            left_out_stops |= report.left_out_stops;
        }
    }
    let mut notes =
        Vec::from_iter(unchecked.iter().filter_map(|(why, tags)| note_on_tags(reason(*why), tags)));
    let stuck = |(tag, finding, _): &(&'a Tag, SignalFinding, Digits)| {
        matches!(finding.fault, SignalFault::Stuck { .. }).then_some((*tag, finding.since, finding.until))
    };
    notes.extend(frozen::replace_with_notes(context, &mut findings, window, checked, stuck));
    if left_out_stops {
        notes.push("Time in which the equipment was stopped was not checked.".to_owned());
    }
    if checked > 0 {
        notes.push(format!(
            "A cycle shorter than {} may be seen only if it lasts to the end of the window, and one longer than {} is not seen.",
            duration_text(3 * step_millis),
            duration_text(window.millis() / 6)
        ));
    }
    let mut findings = Vec::from_iter(
        findings.into_iter().map(|(tag, finding, digits)| finding_output(context, tag, finding, digits)),
    );
    findings.sort_by_key(|finding| finding.kind);
    Ok(SignalFindings { findings, notes, checked, gaps })
}

fn finding_output(context: &Context, tag: &Tag, finding: SignalFinding, digits: Digits) -> FindingOutput {
    let common = FindingOutput {
        asset_id: tag.asset_id.to_string(),
        tag: tag.name.to_string(),
        unit: unit_of(tag),
        since: context.stamp(finding.since),
        until: finding.until.map(|until| context.stamp(until)),
        ..Default::default()
    };
    match finding.fault {
        SignalFault::Stuck { value } => {
            FindingOutput { kind: FindingKind::Stuck, value: Some(digits.round(value)), ..common }
        }
        SignalFault::Saturated { value, share } => FindingOutput {
            kind: FindingKind::Saturated,
            value: Some(digits.round(value)),
            share_of_time: Some(to_decimals(share, 2)),
            ..common
        },
        SignalFault::Oscillating { period_seconds, amplitude } => FindingOutput {
            kind: FindingKind::Oscillating,
            period_seconds: Some(to_significant_digits(period_seconds, 3)),
            amplitude: Some(to_significant_digits(amplitude, 3)),
            ..common
        },
        SignalFault::Drifting { slope_per_day, forecast } => {
            let to_the_second =
                |time: Time| context.stamp(time.plus_millis((-time.millis()).rem_euclid(1000)));
            FindingOutput {
                kind: FindingKind::Drifting,
                slope_per_day: Some(to_significant_digits(slope_per_day, 3)),
                reaches_limit_at: forecast.map(|forecast| to_the_second(forecast.likeliest)),
                reaches_limit_between: forecast
                    .map(|forecast| [forecast.earliest, forecast.latest].map(to_the_second)),
                limit: forecast.map(|forecast| forecast.limit),
                ..common
            }
        }
    }
}
