//! One pass over an area's tags, gathering what each tool would say of them.

use std::cmp::Reverse;

use schemars::JsonSchema;
use serde::Serialize;
use tagbridge_analysis::calendar::Period;
use tagbridge_analysis::{Excursion, Segment, is_watched};
use tagbridge_core::series::Window;
use tagbridge_model::{Kind, Tag};

use super::oee::{AssetOee, OeeRow};
use super::stops::StopTotals;
use crate::diagnosis_tools::changes::{ChangeOutput, ChangeSearch, Order};
use crate::diagnosis_tools::evidence::Diagnosis;
use crate::history_tools::{
    ExcursionOutput, ExcursionTotals, Seconds, SegmentOutput, SharedGap, SharedGaps, StateTotals,
    StatisticsRow, statistics_rows,
};
use crate::output::Rows;
use crate::{Completeness, Context, Scope, ToolError};

const MAX_ROWS: usize = 50;
const MAX_CHANGES: usize = 15;

#[derive(Serialize, JsonSchema)]
pub struct AreaReport {
    asset_id: Option<String>,
    shift: Option<String>,
    start: String,
    end: String,
    #[schemars(with = "Rows")]
    output: Vec<StatisticsRow>,
    #[schemars(with = "Rows")]
    states: Vec<TagRow<StateTotals>>,
    #[schemars(with = "Rows")]
    stops: Vec<TagRow<SegmentOutput>>,
    // `None` if the stops are not known.
    total_stops: Option<usize>,
    total_stop_seconds: Option<Seconds>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Rows")]
    pub oee: Vec<OeeRow>,
    #[schemars(with = "Rows")]
    excursions: Vec<ExcursionOutput>,
    #[serde(flatten)]
    excursion_totals: ExcursionTotals,
    #[schemars(with = "Rows")]
    changes: Vec<ChangeOutput>,
    #[serde(flatten)]
    diagnosis: Diagnosis,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Rows")]
    statistics: Option<Vec<StatisticsRow>>,
    #[schemars(with = "Rows")]
    gaps: Vec<SharedGap>,
    notes: Vec<String>,
    #[serde(flatten)]
    completeness: Completeness,
}

#[derive(Serialize)]
struct TagRow<T> {
    asset_id: String,
    tag: String,
    #[serde(flatten)]
    item: T,
}

impl<T> TagRow<T> {
    fn new(tag: &Tag, item: T) -> TagRow<T> {
        TagRow { asset_id: tag.asset_id.to_string(), tag: tag.name.to_string(), item }
    }
}

/// Keeps the `MAX_ROWS` longest of any number of stops or excursions.
struct LongestItems<'a, T> {
    kept: Vec<(Window, &'a Tag, T)>,
    /// An item that is shorter than this cannot be among the longest.
    min_millis: i64,
    count: usize,
}

impl<'a, T> LongestItems<'a, T> {
    fn new() -> Self {
        LongestItems { kept: Vec::new(), min_millis: 0, count: 0 }
    }

    fn push(&mut self, window: Window, tag: &'a Tag, item: T) {
        self.count += 1;
        if window.millis() >= self.min_millis {
            self.kept.push((window, tag, item));
        }
        if self.kept.len() > 4 * MAX_ROWS {
            self.trim();
        }
    }

    fn trim(&mut self) {
        self.kept.sort_by_key(|(window, ..)| (Reverse(window.millis()), window.start()));
        self.kept.truncate(MAX_ROWS);
        self.min_millis = self.kept.get(MAX_ROWS - 1).map_or(0, |(window, ..)| window.millis());
    }

    /// Returns the kept items in order of time, and says in `completeness` how many were left out.
    fn into_output<S>(
        mut self,
        plural: &str,
        tool: &str,
        completeness: &mut Completeness,
        show: impl Fn(&Tag, &T) -> S,
    ) -> Vec<S> {
        self.trim();
        if self.count > MAX_ROWS {
            completeness.leave_out(format!("{} shorter {plural}: {tool} lists all.", self.count - MAX_ROWS));
        }
        self.kept.sort_by_key(|(window, ..)| window.start());
        self.kept.iter().map(|(_, tag, item)| show(tag, item)).collect()
    }
}

/// A report whose arguments have been checked.
pub struct ReportPlan<'a> {
    pub scope: Scope<'a>,
    pub window: Window,
    pub shift: Option<String>,
    pub with_statistics: bool,
}

impl<'a> ReportPlan<'a> {
    /// Builds the report. It calls `should_continue` before each tag, and fails as cancelled if that returns false.
    pub fn build(
        &self,
        context: &Context<'a>,
        should_continue: &dyn Fn() -> bool,
    ) -> Result<AreaReport, ToolError> {
        let (tags, window) = (&self.scope.tags, self.window);
        let (mut query, mut search) = (context.query(tags), ChangeSearch::new(None, window));
        let (mut completeness, mut gaps) = (Completeness::default(), SharedGaps::default());
        let mut stops = LongestItems::new();
        let mut excursions = LongestItems::new();
        let mut excursion_totals = ExcursionTotals::default();
        let (mut states, mut notable) = (Vec::new(), foldhash::HashSet::default());
        // If the report's own asset has a main state, only its stops count towards the totals. For a line, that
        // excludes the stops of its pumps.
        let own_state = self.scope.root.and_then(|root| context.main_state_tag(root));
        let is_main_state = |tag: &Tag| {
            !tag.kind.is_numeric()
                && context.main_state_tag(context.asset_of(tag)).is_some_and(|main| main.ix == tag.ix)
        };
        let last_counted =
            own_state.or_else(|| tags.iter().copied().rfind(|tag| is_main_state(tag))).map(|tag| tag.ix);
        let mut stop_totals = StopTotals::default();
        let check_cancelled =
            || if should_continue() { Ok(()) } else { Err(ToolError::invalid("The report was cancelled.")) };
        for &tag in tags {
            check_cancelled()?;
            let compared = search.compare(context, &mut query, tag)?;
            let mut unknown_time = compared.window_gaps;
            if matches!(compared.verdict, tagbridge_analysis::Verdict::Changed(_)) {
                notable.insert(tag.ix);
            }
            if is_watched(tag) {
                let before = excursions.count;
                let keep = |excursion: Excursion| excursions.push(excursion.window, tag, excursion);
                unknown_time = excursion_totals.count(&mut query, tag, window, keep)?;
                notable.extend((excursions.count > before).then_some(tag.ix));
            }
            gaps.add(tag, &unknown_time);
            if is_main_state(tag) {
                let oee = AssetOee::of(context, context.asset_of(tag)).filter(|_| tag.stops.is_empty());
                stop_totals.with_unusable_oee.extend(matches!(oee, Some(Err(_))).then_some(tag));
                let oee = oee.and_then(Result::ok);
                let downtime = oee.map(|oee| oee.downtime(&mut query, window)).transpose()?;
                let is_stop_if_known = |segment: &Segment| match &downtime {
                    Some(downtime) => Some(downtime.covers_most_of(segment)),
                    None => segment.is_stop(tag),
                };
                let is_stop = |segment: &Segment| is_stop_if_known(segment) == Some(true);
                let (is_counted, mut is_unclear) = (own_state.is_none_or(|own| own.ix == tag.ix), false);
                let take = |segment: Segment| {
                    is_unclear |= is_stop_if_known(&segment).is_none();
                    if is_stop(&segment) {
                        if is_counted {
                            stop_totals.merged.add(segment.window, last_counted == Some(tag.ix));
                        }
                        stops.push(segment.window, tag, segment);
                    }
                };
                let (totals, state_gaps) =
                    StateTotals::count(&mut query, tag, window, is_stop, take, &mut completeness)?;
                if is_counted {
                    stop_totals.has_state_data |= !totals.seconds_in_state.is_empty();
                    stop_totals.unclear_states.extend(is_unclear.then_some(tag));
                    let lacks_data = downtime.is_some_and(|own| own.unknown_millis > state_gaps.millis());
                    stop_totals.lacking_oee_data.extend(lacks_data.then_some(tag));
                }
                states.push(TagRow::new(tag, totals));
            }
        }
        completeness.cap(&mut states, MAX_ROWS, "assets' states", "report on a smaller area");

        let (mut with_oee, note_on_oee) = AssetOee::of_each(context, &self.scope.assets);
        completeness.cap(&mut with_oee, MAX_ROWS, "assets' OEE", "calculate gives oee() for all of a type");
        let mut oee = Vec::new();
        for asset in with_oee {
            check_cancelled()?;
            oee.extend(asset.row(context, &mut query, window)?);
        }

        let mut rows = |fits: &dyn Fn(&Tag) -> bool, plural: &str| -> Result<Vec<StatisticsRow>, ToolError> {
            let mut chosen: Vec<&Tag> = tags.iter().copied().filter(|tag| fits(tag)).collect();
            // If not all fit, those with an excursion or a change are the ones to keep.
            chosen.sort_by_key(|tag| !notable.contains(&tag.ix));
            completeness.cap(&mut chosen, MAX_ROWS, plural, "get_tag_statistics gives all");
            chosen.sort_by_key(|tag| tag.ix);
            let (whole, mut rows) = ([Period { window, shift: None }], Vec::new());
            for tag in chosen {
                check_cancelled()?;
                rows.extend(statistics_rows(context, &mut query, tag, &whole, None, &mut completeness)?);
            }
            Ok(rows)
        };
        let output = rows(&|tag| tag.kind == Kind::Counter || tag.integrate.is_some(), "totals")?;
        let statistics = self
            .with_statistics
            .then(|| rows(&|tag| tag.kind == Kind::Analog, "tags' statistics"))
            .transpose()?;

        let (mut changes, notes_on_changes) = search.finish(context, Order::Score);
        completeness.cap(&mut changes, MAX_CHANGES, "changes", "find_changes lists all");
        let (diagnosis, diagnosis_notes) = match self.with_statistics {
            true => Diagnosis::of(context, &self.scope, window, &mut completeness, &check_cancelled)?,
            false => Default::default(),
        };

        let (stop_totals, notes_on_stops) = stop_totals.finish();
        let mut notes = context.notes_on_limits(&query, tags, window);
        notes.extend(notes_on_stops);
        notes.extend(note_on_oee);
        notes.extend(notes_on_changes);
        notes.extend(diagnosis_notes);
        Ok(AreaReport {
            asset_id: self.scope.root.map(|root| root.id.to_string()),
            shift: self.shift.clone(),
            start: context.stamp(window.start()),
            end: context.stamp(window.end()),
            output,
            states,
            stops: stops.into_output("stops", "get_state_timeline", &mut completeness, |tag, stop| {
                TagRow::new(tag, SegmentOutput::new(context, stop))
            }),
            total_stops: stop_totals.map(|(count, _)| count),
            total_stop_seconds: stop_totals.map(|(_, millis)| Seconds(millis)),
            oee,
            excursions: excursions.into_output(
                "excursions",
                "get_limit_excursions",
                &mut completeness,
                |tag, excursion| ExcursionOutput::new(context, tag, excursion),
            ),
            excursion_totals,
            changes,
            diagnosis,
            statistics,
            gaps: gaps.into_output(context, &mut completeness),
            notes,
            completeness,
        })
    }
}
