//! The periods in which a condition held, or each batch, with measures for each.

use maud::{Markup, html};
use tagbridge_tools::MaxWindow;
use tagbridge_tools::formula_tools::periods::{FindPeriods, Output};
use tagbridge_tools::plant_tools::describe_asset::{Output as Asset, Row as Tag};

use super::chart::{self, Mark, Source};
use super::format::{duration, figure, percent, time, unix_millis};
use super::forms::{self, form, formula_field, formula_help, select, text_field};
use super::request::{PageRequest, link};
use super::widgets::{card, notes, paged, table, text};
use super::window::PageWindow;
use super::{Rendered, paths, scope};

const MAX_CHARTED_TAGS: usize = 4;
/// A chart has six colours for lines.
const MAX_OVERLAID: usize = 6;

pub fn page(request: &PageRequest) -> Rendered {
    scope::asset_page(request, "Periods", |asset, window| {
        let tag = forms::example_tag(asset);
        let fields = html! {
            (formula_field(request, "Where", "where", 1, &format!("{tag} > 10")))
            (formula_field(request, "Measures for each period, one on each line", "measures", 2, &format!("max({tag})")))
            (formula_help(asset))
            (select(request, "One period per value of", "per", "nothing", forms::tags_with_states(asset)))
            (text_field(request, "Lasting at least", "min_duration", "5min"))
            (text_field(request, "Merge within", "merge_within", "30s"))
            (text_field(request, "Sort by, largest first", "sort_by", "seconds"))
        };
        let is_asked = request.parameter("where").or(request.parameter("per")).is_some();
        html! {
            (form(request, "Find periods", fields))
            @if is_asked { (window.too_long_for(MaxWindow::Year, "Periods").unwrap_or_else(|| results(request, asset, window))) }
            @else { p.note { "Give a condition, or choose a tag such as the batch number to get one period for each of its values." } }
        }
    })
}

/// The asset's tags whose names occur in the form's formulas.
fn mentioned_tags<'a>(request: &PageRequest, asset: &'a Asset) -> Vec<&'a Tag> {
    let typed = ["where", "per", "measures"].into_iter().filter_map(|name| request.parameter(name));
    let names: Vec<_> = typed
        .flat_map(|formula| formula.split(|c: char| !c.is_alphanumeric() && !"_.".contains(c)))
        .collect();
    let mentioned =
        asset.tags.iter().filter(|tag| names.iter().any(|name| name.eq_ignore_ascii_case(&tag.tag)));
    let mut tags: Vec<_> = mentioned.take(MAX_CHARTED_TAGS).collect();
    tags.sort_by_key(|tag| !tag.kind.is_numeric());
    tags
}

fn results(request: &PageRequest, asset: &Asset, window: &PageWindow) -> Markup {
    let names = ["where", "per", "min_duration", "merge_within", "sort_by", "cursor"];
    let outcome = request.call::<FindPeriods>(window.arguments(forms::arguments(request, asset, &names)));
    let tags = mentioned_tags(request, asset);
    let chart = outcome.as_ref().map(|found| {
        let marks = found.periods.iter().map(|period| Mark {
            start: &period.start,
            end: &period.end,
            detail: period.value.as_deref().unwrap_or("period").into(),
        });
        let is_partial = found.periods.len() < found.total_periods;
        let marks = Source::Marks {
            label: "Periods",
            start: &found.start,
            end: &found.end,
            marks: marks.collect(),
            is_partial,
        };
        let sources = tags.iter().map(|tag| Source::of_tag(&asset.asset_id, tag));
        chart::card(request, window, sources.chain([marks]))
    });
    html! {
        (chart.unwrap_or_default())
        (card("Periods", Some(outcome), |found| html! {
            p.quiet {
                (found.total_periods) " in this window, lasting " (duration(found.total_seconds.0)) " in all. "
                (overlay_link(asset, &tags, found, window).unwrap_or_default())
            }
            (paged(request, "periods", rows(request, found, window), found.completeness.cursor.as_deref()))
            @if found.unknown_seconds.0 > 0 {
                p.note { "For " (duration(found.unknown_seconds.0)) " of the window there is no data, so periods in that time are unknown." }
            }
            (notes(&found.notes, &found.completeness))
        }))
    }
}

/// Returns a link to the Compare page that overlays the first few periods, aligned at their starts.
fn overlay_link(asset: &Asset, tags: &[&Tag], found: &Output, window: &PageWindow) -> Option<Markup> {
    let mut periods: Vec<_> =
        found.periods.iter().filter(|period| !period.began_before).take(MAX_OVERLAID).collect();
    periods.sort_by_key(|period| unix_millis(&period.start));
    let (first, others) = periods.split_first().filter(|(_, others)| !others.is_empty())?;
    let longest = periods.iter().map(|period| period.seconds.0).max()?;
    let start = unix_millis(&first.start);
    let end = window.stamp(tagbridge_core::series::Time::from_millis(start + longest));
    let offsets: Vec<_> =
        others.iter().map(|period| (unix_millis(&period.start) - start).to_string()).collect();
    let offsets = offsets.join(",");
    let shown = tags.iter().filter(|tag| tag.kind.is_numeric()).map(|tag| ("show", &*tag.tag));
    let parameters =
        [("id", &*asset.asset_id), ("start", &*first.start), ("end", &*end), ("overlays", &*offsets)];
    Some(
        html! { a href=(link(paths::COMPARE, parameters.into_iter().chain(shown))) { "Overlay the first " (periods.len()) } },
    )
}

fn rows(request: &PageRequest, found: &Output, window: &PageWindow) -> Markup {
    let per = request.parameter("per");
    let measures =
        found.periods.first().into_iter().flat_map(|period| period.values.0.keys().map(String::as_str));
    let headings: Vec<_> =
        ["From", "Lasted"].into_iter().chain(per).chain(measures).chain(["Time with data"]).collect();
    let unit_of = |name: &str| found.units.get(name).map(String::as_str);
    let rows = found.periods.iter().map(|period| {
        let [start, end] = window.around(&period.start, &period.end);
        let zoomed = request.self_link(&[("zoom_start", &start), ("zoom_end", &end)]);
        let times = [
            html! { @if period.began_before { "before " } a href=(zoomed) { (time(&period.start)) } },
            html! { (duration(period.seconds.0)) @if period.continues_after { " and continuing" } },
        ];
        let value = per.map(|_| text(period.value.as_deref().unwrap_or_default()));
        let values = period.values.0.iter().map(|(name, value)| figure(value, unit_of(name)));
        times.into_iter().chain(value).chain(values).chain([percent(period.coverage)]).collect::<Vec<_>>()
    });
    table(&headings, rows, "None was found.")
}
