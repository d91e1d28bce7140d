//! Measures that the user writes, by asset, period and product.

use maud::{Markup, html};
use tagbridge_tools::formula_tools::calculate::{Calculate, Output, Row};

use super::format::{duration, figure, percent, time};
use super::forms::{self, form, formula_field, formula_help, select, text_field};
use super::request::PageRequest;
use super::widgets::{card, notes, paged, table, text};
use super::{Rendered, links, scope};

pub const PERIODS: [&str; 5] = ["hour", "shift", "day", "week", "month"];

/// A heading, whether the column is shown, and its cell in a row.
type Column<'a> = (&'a str, bool, &'a dyn Fn(&Row) -> Markup);

pub fn page(request: &PageRequest) -> Rendered {
    scope::asset_page(request, "Calculate", |asset, window| {
        let tag = forms::example_tag(asset);
        let fields = html! {
            (formula_field(request, "Measures, one on each line", "measures", 3, &format!("mean({tag})\npeak = max({tag})")))
            (formula_field(request, "Only the time where", "where", 1, &format!("{tag} > 0")))
            (formula_help(asset))
            (select(request, "By", "by", "the whole window", PERIODS))
            (select(request, "Group by", "group_by", "nothing", forms::tags_with_states(asset)))
            (text_field(request, "For each asset of type", "type", ""))
            (text_field(request, "Sort by, largest first", "sort_by", "a measure"))
        };
        let arguments =
            forms::arguments(request, asset, &["where", "by", "group_by", "type", "sort_by", "cursor"]);
        let outcome =
            request.parameter("measures").map(|_| request.call::<Calculate>(window.arguments(arguments)));
        html! {
            (form(request, "Calculate", fields))
            (card("Result", outcome, |found| html! {
                (paged(request, "measures", rows(request, found), found.completeness.cursor.as_deref()))
                (notes(&found.notes, &found.completeness))
            }))
        }
    })
}

/// Columns that would be the same or empty in every row are left out.
fn rows(request: &PageRequest, found: &Output) -> Markup {
    let has = |name| request.parameter(name).is_some();
    let label = |label: &Option<std::sync::Arc<str>>| text(label.as_deref().unwrap_or_default());
    let leading: [Column<'_>; 6] = [
        ("Asset", has("type"), &|row| links::tag(request, &row.asset_id, "")),
        ("From", true, &|row| time(&row.start)),
        ("Until", true, &|row| time(&row.end)),
        ("Shift", request.parameter("by") == Some("shift"), &|row| label(&row.shift)),
        ("Group", has("group_by"), &|row| label(&row.group)),
        ("Time counted", has("group_by") || has("where"), &|row| duration(row.seconds.0)),
    ];
    let leading = || leading.iter().filter(|(_, is_shown, _)| *is_shown);
    let measures = found.rows.first().into_iter().flat_map(|row| row.values.0.keys().map(String::as_str));
    let headings: Vec<_> =
        leading().map(|(heading, ..)| *heading).chain(measures).chain(["Time with data"]).collect();
    let unit_of = |name: &str| found.units.get(name).map(String::as_str);
    let rows = found.rows.iter().map(|row| {
        let values = row.values.0.iter().map(|(name, value)| figure(value, unit_of(name)));
        leading().map(|(.., cell)| cell(row)).chain(values).chain([percent(row.coverage)]).collect::<Vec<_>>()
    });
    table(&headings, rows, "There is no time in this window to calculate for.")
}
