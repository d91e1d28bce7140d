//! The forms on the pages that take formulas. A field's name is the name of the tool's argument.

use maud::{Markup, html};
use serde_json::{Value, json};
use tagbridge_core::text::printable;
use tagbridge_model::Kind;
use tagbridge_tools::plant_tools::describe_asset::Output as Asset;

use super::paths;
use super::request::PageRequest;

/// A form that keeps the page's asset and window.
pub fn form(request: &PageRequest, button: &str, fields: Markup) -> Markup {
    html! {
        form.card.fields action=(request.path) autocomplete="off" {
            @for (name, value) in request.parameters().filter(|(name, _)| matches!(*name, "id" | "start" | "end")) {
                input type="hidden" name=(name) value=(value);
            }
            (fields)
            button.primary { (button) }
        }
    }
}

pub fn text_field(request: &PageRequest, label: &str, name: &str, example: &str) -> Markup {
    html! { label { (label) input name=(name) value=[request.parameter(name)] placeholder=(example); } }
}

/// A field for formulas, one on each line if `rows` is more than 1.
pub fn formula_field(request: &PageRequest, label: &str, name: &str, rows: u8, example: &str) -> Markup {
    let typed = request.parameter(name);
    html! {
        label.wide {
            (label)
            @if rows > 1 { textarea.formula name=(name) rows=(rows) placeholder=(example) spellcheck="false" { (typed.unwrap_or_default()) } }
            @else { input.formula name=(name) value=[typed] placeholder=(example) spellcheck="false"; }
        }
    }
}

/// The first option, `unset`, leaves the parameter out.
pub fn select<'a>(
    request: &PageRequest,
    label: &str,
    name: &str,
    unset: &str,
    options: impl IntoIterator<Item = &'a str>,
) -> Markup {
    html! {
        label {
            (label)
            select name=(name) {
                option value="" { (unset) }
                @for option in options { option selected[request.parameter(name) == Some(option)] { (option) } }
            }
        }
    }
}

/// The asset's state and text tags, by which time can be divided.
pub fn tags_with_states(asset: &Asset) -> impl Iterator<Item = &str> {
    asset.tags.iter().filter(|tag| !tag.kind.is_numeric()).map(|tag| &*tag.tag)
}

/// One of the asset's numeric tags, for examples.
pub fn example_tag(asset: &Asset) -> &str {
    // The mean or maximum of a counter's readings says nothing, so an analog tag is preferred.
    let numeric = asset.tags.iter().filter(|tag| tag.kind.is_numeric());
    numeric.min_by_key(|tag| tag.kind != Kind::Analog).map_or("flow", |tag| &tag.tag)
}

/// The names that formulas about this asset can use, and a link to the grammar.
pub fn formula_help(asset: &Asset) -> Markup {
    let tags: Vec<_> = asset.tags.iter().map(|tag| &*tag.tag).collect();
    let measures: Vec<_> = asset.measures.keys().map(|name| &**name).collect();
    html! {
        p.wide.quiet {
            @for (title, names) in [("Tags", tags), ("Measures", measures)] {
                @if !names.is_empty() { (title) ": " code { (printable(&names.join(", "))) } ". " }
            }
            a href=(paths::FORMULAS) { "How to write formulas" }
        }
    }
}

/// The lines of a parameter that are not blank.
pub fn lines<'a>(request: &'a PageRequest, name: &str) -> Vec<&'a str> {
    let text = request.parameter(name).unwrap_or_default();
    text.lines().map(str::trim).filter(|line| !line.is_empty()).collect()
}

/// A tool's arguments: the asset, the `measures`, and each of `names` that the request has.
pub fn arguments(request: &PageRequest, asset: &Asset, names: &[&str]) -> Value {
    let mut arguments = json!({ "asset_id": asset.asset_id, "measures": lines(request, "measures") });
    names.iter().for_each(|name| arguments[name] = json!(request.parameter(name)));
    arguments
}
