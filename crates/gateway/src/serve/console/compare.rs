//! Several tags and formulas on one time axis.

use maud::html;
use tagbridge_model::Kind;

use super::chart::{self, Source};
use super::format::words;
use super::forms::{example_tag, form, formula_field, formula_help, lines};
use super::request::PageRequest;
use super::{Rendered, scope};

const MAX_SERIES: usize = 12;
/// How many analog tags are shown before the user has chosen any.
const DEFAULT_TAGS: usize = 4;

pub fn page(request: &PageRequest) -> Rendered {
    scope::asset_page(request, "Compare", |asset, window| {
        let (id, formulas) = (&*asset.asset_id, lines(request, "series"));
        let is_ticked = |name: &str| request.parameters().any(|given| given == ("show", name));
        let mut tags: Vec<_> = asset.tags.iter().filter(|tag| is_ticked(&tag.tag)).collect();
        if tags.is_empty() && formulas.is_empty() {
            let analog = asset.tags.iter().filter(|tag| tag.kind == Kind::Analog).take(DEFAULT_TAGS);
            tags.extend(analog.chain(scope::state_tag(asset, None)));
        }
        tags.sort_by_key(|tag| !tag.kind.is_numeric());
        let (numbers, states) = tags.split_at(tags.partition_point(|tag| tag.kind.is_numeric()));
        let overlays = request.parameter("overlays").unwrap_or_default();
        let overlay_offsets: Vec<i64> =
            overlays.split(',').filter_map(|offset| offset.parse().ok()).collect();
        let formula =
            |text| Source::Formulas { asset_id: id, series: [text], overlay_offsets: &overlay_offsets };
        let sources = (numbers.iter())
            .map(|tag| if overlay_offsets.is_empty() { Source::of_tag(id, tag) } else { formula(&*tag.tag) })
            .chain(formulas.iter().copied().map(formula))
            .chain(states.iter().map(|tag| Source::of_tag(id, tag)))
            .chain([Source::Alarms { asset_id: Some(id), optional: true }]);
        let example = format!("moving_mean({}, \"10min\")\n[ANOTHER-ASSET].tag", example_tag(asset));
        let fields = html! {
            fieldset.wide {
                legend { "Tags" }
                @for tag in &asset.tags {
                    label.check {
                        input type="checkbox" name="show" value=(tag.tag) checked[tags.iter().any(|shown| shown.tag == tag.tag)];
                        (words(&tag.tag))
                    }
                }
            }
            (formula_field(request, "Formulas and other assets' tags, one on each line", "series", 2, &example))
            (formula_help(asset))
            @if !overlay_offsets.is_empty() {
                label.check {
                    input type="checkbox" name="overlays" value=[request.parameter("overlays")] checked;
                    "Overlay " (overlay_offsets.len()) " other periods"
                }
            }
        };
        html! {
            (form(request, "Compare", fields))
            @if tags.len() + formulas.len() > MAX_SERIES {
                p.fault role="alert" { "Up to " (MAX_SERIES) " tags and formulas can be compared at once." }
            } @else { (chart::card(request, window, sources)) }
        }
    })
}
