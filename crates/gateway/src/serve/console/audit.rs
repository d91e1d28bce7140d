//! The audit log, newest first, for a caller whose access rule names `audit`.

use indexmap::IndexSet;
use maud::{Markup, html};
use serde_json::{Value, json};
use tagbridge_core::text::printable;
use tagbridge_model::id_key;
use tagbridge_tools::access::audit::{Entry, Filter};
use tagbridge_tools::access::{Outcome, TraceId};
use tagbridge_tools::{Context, ToolError};

use super::format::time;
use super::picker::time_field;
use super::request::{PageRequest, link};
use super::widgets::{badge, paged, table, text};
use super::window::parse_field;
use super::{Rendered, layout, paths};

const OUTCOMES: [Outcome; 3] = [Outcome::Ok, Outcome::Error, Outcome::Denied];
const PAGE_SIZE: usize = 200;
const TEXT_FIELDS: [(&str, &str); 5] =
    [("agent", "Agent"), ("user", "User"), ("tool", "Tool"), ("asset", "Asset"), ("trace", "Trace id")];
const TIME_FIELDS: [(&str, &str); 2] = [("from", "From"), ("until", "Until")];

pub fn page(request: &PageRequest) -> Rendered {
    let asked = request.parameters().map(|(name, value)| (name, json!(value))).collect();
    let search = |context: &mut Context<'_>| {
        let markup = match filter(request, context) {
            Ok(filter) => results(request, context, &filter)?,
            Err(message) => html! { p.fault role="alert" { (message) } },
        };
        let stamps = TIME_FIELDS
            .map(|(name, _)| Some(context.stamp(context.time(name, request.parameter(name)?).ok()?)));
        let bytes = markup.0.len();
        Ok(((markup, stamps), bytes))
    };
    let (results, stamps) =
        request.toolbox().run_authorized(&request.origin, "audit/search", "audit", &asked, search)?;
    let content = html! {
        h1 { "Audit log" }
        form.fields action=(paths::AUDIT) autocomplete="off" {
            @for (name, label) in TEXT_FIELDS { label { (label) input name=(name) value=[request.parameter(name)]; } }
            label {
                "Outcome"
                select name="outcome" {
                    option value="" { "any" }
                    @for name in OUTCOMES.map(Outcome::name) {
                        option selected[request.parameter("outcome") == Some(name)] { (name) }
                    }
                }
            }
            @for ((name, label), stamp) in TIME_FIELDS.iter().zip(&stamps) { (time_field(label, name, stamp.as_deref())) }
            label.check {
                input type="checkbox" name="with_areas" checked[request.parameter("with_areas").is_some()];
                "Also calls about the areas above the asset"
            }
            button { "Filter" }
        }
        section.card { (results) }
    };
    Ok(layout::page(request, "Audit log", None, content))
}

/// The filter in the form's fields. The error is a message for the user.
fn filter(request: &PageRequest, context: &Context<'_>) -> Result<Filter, String> {
    let given = |name| request.parameter(name).map(str::to_owned);
    let [start, end] = TIME_FIELDS.map(|(name, label)| {
        request
            .parameter(name)
            .map(|typed| parse_field(label, typed, context.now, context.zone()))
            .transpose()
    });
    let trace_prefix = given("trace")
        .map(|typed| TraceId::from_traceparent(&typed).map_or(typed.to_ascii_lowercase(), String::from));
    if trace_prefix
        .as_ref()
        .is_some_and(|digits| digits.len() > 32 || !digits.bytes().all(|byte| byte.is_ascii_hexdigit()))
    {
        return Err("A trace id has 32 hexadecimal digits. Type all of them, or the first few.".into());
    }
    let before_seq = given("cursor")
        .map(|seq| seq.parse())
        .transpose()
        .map_err(|_| "There is no such page of the log.")?;
    let mut filter = Filter {
        start: start?,
        end: end?,
        agent: given("agent"),
        user: given("user"),
        tool: given("tool"),
        outcome: OUTCOMES.into_iter().find(|outcome| request.parameter("outcome") == Some(outcome.name())),
        trace_prefix,
        before_seq,
        ..Filter::default()
    };
    if filter.start.zip(filter.end).is_some_and(|(start, end)| start >= end) {
        return Err("From must be earlier than Until.".into());
    }
    match request.parameter("asset") {
        // An asset that the caller may not see is treated like one that does not exist.
        Some(id) if !is_visible(context, id) => filter.assets = Some(vec![id.to_owned()]),
        Some(id) => context.filter_audit_by_asset(&mut filter, id, request.parameter("with_areas").is_some()),
        None => {}
    }
    Ok(filter)
}

fn is_visible(context: &Context<'_>, id: &str) -> bool {
    context.visible_asset(id).is_some()
}

/// The newest `count` records that match, oldest first, and the number of the oldest if there may be more.
///
/// A record's arguments name assets, so a caller who sees part of the plant gets only records about that part.
fn newest(
    context: &Context<'_>,
    filter: &Filter,
    count: usize,
) -> Result<(Vec<Entry>, Option<u64>), ToolError> {
    let mut filter = Filter { last: Some(count + 1), ..filter.clone() };
    let visible: Option<IndexSet<_>> = (!context.sees_everything())
        .then(|| context.visible_assets().map(|asset| id_key(&asset.id)).collect());
    if let Some(visible) = &visible {
        let asked = filter.assets.take().unwrap_or_else(|| visible.iter().cloned().collect());
        filter.assets = Some(asked.into_iter().filter(|id| visible.contains(&id_key(id))).collect());
        filter.or_no_asset = false;
    }
    let mut entries = context
        .audit()
        .entries(&filter)
        .map_err(|cause| ToolError::unavailable("The audit log could not be read", cause))?;
    let oldest = (entries.len() > count).then(|| entries.remove(0).seq + 1);
    if let Some(visible) = visible {
        entries.retain(|entry| entry.facts.assets.iter().all(|id| visible.contains(&id_key(id))));
    }
    Ok((entries, oldest))
}

fn results(request: &PageRequest, context: &Context<'_>, filter: &Filter) -> Rendered {
    let (entries, next) = newest(context, filter, PAGE_SIZE)?;
    if entries.is_empty() && next.is_none() {
        let unknown = unknown_names(request, context)?;
        return Ok(
            html! { p.empty { "No record matches." } @for sentence in unknown { p.note { (sentence) } } },
        );
    }
    let rows = entries.iter().rev().map(|Entry { time: at, facts, .. }| {
        let trace = facts.trace_id.to_string();
        [
            time(&context.stamp((*at).into())),
            html! { (printable(&facts.agent)) @if let Some(user) = &facts.user { " for " (printable(user)) } },
            text(&facts.tool),
            arguments(&facts.arguments),
            badge(facts.outcome.name()),
            html! { (facts.bytes) },
            html! { a href=(link(paths::AUDIT, [("trace", &*trace)])) title=(trace) { data value=(trace) { (trace[..8]) } } },
        ]
    });
    let list = table(
        &["Time", "Caller", "Tool", "Arguments", "Outcome", "Bytes", "Trace"],
        rows,
        "None on this page.",
    );
    Ok(paged(request, "audit", list, next.map(|seq| seq.to_string()).as_deref()))
}

/// A sentence for each typed name that is probably a mistake, so that "no record" is not read as "nobody looked".
fn unknown_names(request: &PageRequest, context: &Context<'_>) -> Result<Vec<String>, ToolError> {
    let mut sentences = Vec::new();
    if let Some(id) = request.parameter("asset").filter(|id| !is_visible(context, id)) {
        sentences
            .push(format!("The asset “{}” is unknown. Type an asset's id, not its name.", printable(id)));
    }
    let given = |name| request.parameter(name).map(str::to_owned);
    let single_filters = [
        ("agent", Filter { agent: given("agent"), ..Filter::default() }),
        ("user", Filter { user: given("user"), ..Filter::default() }),
        ("tool", Filter { tool: given("tool"), ..Filter::default() }),
    ];
    for (field, filter) in single_filters {
        if let Some(name) = given(field)
            && newest(context, &filter, 1)?.0.is_empty()
        {
            sentences
                .push(format!("The {field} “{}” is unknown: no record has that name.", printable(&name)));
        }
    }
    Ok(sentences)
}

fn arguments(given: &Value) -> Markup {
    let pairs = given.as_object().map(|named| named.iter().map(|(name, value)| format!("{name}={value}")));
    html! { code { (printable(&pairs.map_or_else(|| given.to_string(), |pairs| pairs.collect::<Vec<_>>().join("  ")))) } }
}
