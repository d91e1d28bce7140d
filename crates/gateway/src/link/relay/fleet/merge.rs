//! Makes one result from the results that several sites gave to one call. It does no I/O.

use std::cmp::Ordering;

use serde_json::{Value, json};
use tagbridge_core::text::backticked;
use tagbridge_tools::{Completeness, ToolError};

use super::JsonObject;

/// A list other than the rows keeps this many items.
const MAX_LISTED: usize = 50;

/// How one tool's results are merged. Any field that is not named here describes its site, such as `timezone`. It
/// stays where it is if all sites agree on it, and else goes into `sites[]`, for the sites that have rows on the page.
pub(super) struct MergeRule {
    pub tool: &'static str,
    /// The list that is ranked and paged.
    pub rows: &'static str,
    pub page: usize,
    order: RowOrder,
    /// Further lists, which are joined.
    lists: &'static [&'static str],
    /// Numbers, or objects of numbers, which are added up.
    sums: &'static [&'static str],
}

enum RowOrder {
    Site,
    /// Each site's best match first, then each site's second best, and so on.
    BestMatch,
    Start,
    /// By the measure that `sort_by` names, and without it by site.
    Measure,
}

pub(super) static RULES: [MergeRule; 6] = [
    MergeRule {
        tool: "find_assets",
        rows: "assets",
        page: 50,
        order: RowOrder::BestMatch,
        lists: &[],
        sums: &[],
    },
    MergeRule {
        tool: "get_current_values",
        rows: "values",
        page: 200,
        order: RowOrder::Site,
        lists: &["not_judged"],
        sums: &[],
    },
    MergeRule {
        tool: "get_data_health",
        rows: "problems",
        page: 100,
        order: RowOrder::Site,
        lists: &["servers"],
        sums: &["tags"],
    },
    MergeRule {
        tool: "get_limit_excursions",
        rows: "excursions",
        page: 200,
        order: RowOrder::Start,
        lists: &["gaps", "notes"],
        sums: &["tags_with_limits", "total_excursions", "total_seconds"],
    },
    MergeRule {
        tool: "calculate",
        rows: "rows",
        page: 40,
        order: RowOrder::Measure,
        lists: &["notes"],
        sums: &[],
    },
    MergeRule {
        tool: "find_periods",
        rows: "periods",
        page: 40,
        order: RowOrder::Measure,
        lists: &["notes"],
        sums: &["total_periods", "total_seconds", "unknown_seconds"],
    },
];

pub(super) fn rule_for(tool: &str) -> Option<&'static MergeRule> {
    RULES.iter().find(|rule| rule.tool == tool)
}

/// Returns the page of rows after the first `skipped`, and whether more follow. Each site's rows must be in the
/// site's own order, and reach to the end of that page if the site has that many.
pub(super) fn merge(
    rule: &MergeRule,
    arguments: &JsonObject,
    mut answers: Vec<(String, JsonObject)>,
    skipped: usize,
    completeness: &mut Completeness,
) -> Result<(JsonObject, bool), ToolError> {
    let sort_by = arguments.get("sort_by").and_then(Value::as_str).map(str::trim);
    if let Some(measure) = sort_by {
        check_units(measure, &answers)?;
    }
    let (mut rows, mut has_more, mut result) = (Vec::new(), false, JsonObject::new());
    let mut notices = Vec::new();
    for (site, answer) in &mut answers {
        rows.extend(take_list(answer, rule.rows, site).enumerate());
        has_more |= answer.shift_remove("cursor").is_some();
        answer.shift_remove("complete");
        // This notice also concerns the rows that are absent, so it is kept even for a site that has none.
        notices.extend(
            answer
                .shift_remove("limits_changed")
                .and_then(|notice| Some(format!("{site}: {}", notice.as_str()?))),
        );
        let left_out = answer.shift_remove("left_out").unwrap_or_default();
        let sentences = left_out.as_str().unwrap_or_default().split_inclusive(". ");
        let beyond_paging: String = sentences.filter(|sentence| !sentence.contains("`cursor`")).collect();
        if !beyond_paging.is_empty()
            && !completeness.left_out.as_ref().is_some_and(|said| said.contains(&beyond_paging))
        {
            completeness.leave_out(format!("At {site}, and perhaps at other sites: {beyond_paging}"));
        }
    }
    match (&rule.order, sort_by) {
        (RowOrder::BestMatch, _) if arguments.contains_key("query") => rows.sort_by_key(|(rank, _)| *rank),
        // Sites write times in their own zones, so the text does not sort.
        (RowOrder::Start, _) => {
            let direction = if arguments.get("newest_first") == Some(&Value::Bool(true)) { -1 } else { 1 };
            rows.sort_by_cached_key(|(_, row)| {
                Some(row["start"].as_str()?.parse::<jiff::Timestamp>().ok()?.as_millisecond() * direction)
            });
        }
        (RowOrder::Measure, Some(measure)) => {
            let ascending = arguments.get("ascending") == Some(&Value::Bool(true));
            rows.sort_by(|(_, a), (_, b)| by_measure(a, b, measure, ascending));
        }
        _ => {}
    }
    has_more |= rows.len() > skipped + rule.page;
    let rows: Vec<Value> = rows.into_iter().skip(skipped).take(rule.page).map(|(_, row)| row).collect();
    let sites_shown: Vec<Value> = rows.iter().map(|row| row["site"].clone()).collect();
    result.insert(rule.rows.into(), rows.into());

    result.extend((!notices.is_empty()).then(|| ("limits_changed".into(), notices.join(" ").into())));
    for key in rule.lists {
        let mut items: Vec<_> =
            answers.iter_mut().flat_map(|(site, answer)| take_list(answer, key, site)).collect();
        completeness.cap(&mut items, MAX_LISTED, key, "ask one site");
        result.extend((!items.is_empty()).then(|| (key.to_string(), items.into())));
    }
    for key in rule.sums {
        let sum = answers.iter_mut().filter_map(|(_, answer)| answer.shift_remove(*key)).reduce(add);
        result.extend(sum.map(|sum| (key.to_string(), sum)));
    }
    let mut common_fields = answers.first().map(|(_, answer)| answer.clone()).unwrap_or_default();
    common_fields.retain(|key, value| answers.iter().all(|(_, answer)| answer.get(key) == Some(value)));
    result.insert("sites_answered".into(), answers.len().into());
    let details = answers.into_iter().filter_map(|(site, mut answer)| {
        answer.retain(|key, _| !common_fields.contains_key(key));
        (!answer.is_empty() && sites_shown.iter().any(|shown| *shown == site))
            .then(|| with_site(answer.into(), &site))
    });
    result.insert("sites".into(), details.collect());
    result.extend(common_fields);
    Ok((result, has_more))
}

/// Fails if the sites give the measure in different units. For example, 20 m3/h is more than 50 gpm, but would rank
/// below it.
fn check_units(measure: &str, answers: &[(String, JsonObject)]) -> Result<(), ToolError> {
    let mut units = answers
        .iter()
        .filter_map(|(site, answer)| Some((site, measure_value(answer.get("units")?, measure)?.as_str()?)));
    let Some((site, unit)) = units.next() else { return Ok(()) };
    units.find(|(_, other)| *other != unit).map_or(Ok(()), |(other_site, other)| {
        Err(ToolError::invalid(format!(
            "{} cannot be ranked across sites: it is in {} at {site}, and in {} at {other_site}. Give it one unit \
             with convert(x, \"UNIT\").",
            backticked(measure),
            backticked(unit),
            backticked(other)
        )))
    })
}

/// Looks up a measure by name. It ignores letter case, as the sites do for `sort_by`.
fn measure_value<'a>(by_name: &'a Value, measure: &str) -> Option<&'a Value> {
    by_name.as_object()?.iter().find_map(|(name, value)| name.eq_ignore_ascii_case(measure).then_some(value))
}

/// A row without the measure comes last in either direction.
fn by_measure(a: &Value, b: &Value, measure: &str, ascending: bool) -> Ordering {
    // A whole number that JavaScript would round is given as a string of digits.
    let number = |row: &Value| {
        let value = measure_value(&row["values"], measure).unwrap_or(&row["seconds"]);
        value.as_f64().or_else(|| Some(value.as_str()?.parse::<i128>().ok()? as f64))
    };
    match (number(a), number(b)) {
        (Some(a), Some(b)) if ascending => a.total_cmp(&b),
        (Some(a), Some(b)) => b.total_cmp(&a),
        (a, b) => b.is_some().cmp(&a.is_some()),
    }
}

fn take_list<'a>(answer: &mut JsonObject, key: &str, site: &'a str) -> impl Iterator<Item = Value> + use<'a> {
    let items = match answer.shift_remove(key) {
        Some(Value::Array(items)) => items,
        _ => Vec::new(),
    };
    items.into_iter().map(move |item| with_site(item, site))
}

/// Labels an item with its site. Any `site` field that the item already has is replaced, so that one site cannot pose
/// as another.
fn with_site(item: Value, site: &str) -> Value {
    match item {
        Value::Object(mut fields) => {
            fields.shift_insert(0, "site".into(), site.into());
            fields.into()
        }
        Value::String(text) => format!("{site}: {text}").into(),
        other => other,
    }
}

fn add(a: Value, b: Value) -> Value {
    match (a.as_u64().zip(b.as_u64()), a.as_f64().zip(b.as_f64()), a) {
        (Some((a, b)), ..) => a.saturating_add(b).into(),
        // These are seconds, which results give to the millisecond.
        (_, Some((a, b)), _) => json!(((a + b) * 1000.0).round() / 1000.0),
        (.., Value::Object(fields)) => {
            fields.into_iter().map(|(key, value)| (key.clone(), add(value, b[&key].clone()))).collect()
        }
        _ => Value::Null,
    }
}

#[cfg(test)]
mod tests {
    use rmcp::model::object;

    use super::*;

    fn merged(tool: &str, arguments: Value, answers: [Value; 2]) -> Result<Value, String> {
        let answers = ["a", "b"].map(String::from).into_iter().zip(answers.map(object)).collect();
        let merged =
            merge(rule_for(tool).unwrap(), &object(arguments), answers, 0, &mut Completeness::default());
        merged.map(|(result, _)| result.into()).map_err(|error| error.message)
    }

    fn flows(unit: &str, values: &[Option<f64>]) -> Value {
        json!({ "units": { "f": unit }, "rows": values.iter().map(|f| json!({ "values": { "f": f } })).collect::<Vec<_>>() })
    }

    #[test]
    fn rows_are_ranked_across_sites_and_unknown_ones_come_last() {
        for (ascending, expected) in
            [(false, json!([9.0, 5.0, 1.0, null])), (true, json!([1.0, 5.0, 9.0, null]))]
        {
            let answers = [flows("m3/h", &[Some(5.0), None]), flows("m3/h", &[Some(9.0), Some(1.0)])];
            let result =
                merged("calculate", json!({ "sort_by": "f", "ascending": ascending }), answers).unwrap();
            let values = result["rows"].as_array().unwrap().iter().map(|row| row["values"]["f"].clone());
            assert_eq!(values.collect::<Value>(), expected);
            assert_eq!(result["units"]["f"], "m3/h");
        }
    }

    #[test]
    fn a_measure_in_different_units_is_not_ranked() {
        let answers = [flows("m3/h", &[Some(20.0)]), flows("gpm", &[Some(50.0)])];
        assert!(merged("calculate", json!({ "sort_by": "F" }), answers).unwrap_err().contains("convert"));
    }

    #[test]
    fn excursions_are_in_order_of_true_time_and_their_totals_add_up() {
        let answer = |start: &str, seconds: f64| json!({ "end": start, "excursions": [{ "start": start, "site": "z" }], "total_excursions": 1, "total_seconds": seconds });
        let answers = [answer("2027-01-01T08:00:00-05:00", 0.1), answer("2027-01-01T09:00:00+01:00", 0.2)];
        let result = merged("get_limit_excursions", json!({}), answers).unwrap();
        assert_eq!([&result["excursions"][0]["site"], &result["excursions"][1]["site"]], ["b", "a"]);
        assert_eq!((&result["total_excursions"], &result["total_seconds"]), (&json!(2), &json!(0.3)));
        assert_eq!(result["sites"][0], json!({ "site": "a", "end": "2027-01-01T08:00:00-05:00" }));
    }
}
