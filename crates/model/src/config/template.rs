//! JSON with `{placeholders}`, for requests to other systems, and paths to the fields of their answers.

use serde_json::Value;

use crate::toml_file::{Item, suggest};

/// Any JSON value whose texts may hold placeholders. `{properties.NAME}` is a property of the asset.
#[derive(Clone, Debug, PartialEq)]
pub struct Template(Value);

impl Template {
    /// Reads a text, whose placeholders must be among `names`.
    pub(super) fn read_text(item: Item<'_>, names: &[&str]) -> Option<Template> {
        Some(Template::checked(item, item.string()?.into(), names))
    }

    /// Reads a table, whose placeholders must be among `names`.
    pub(super) fn read_table(item: Item<'_>, names: &[&str]) -> Option<Template> {
        match item.json()? {
            table @ Value::Object(_) => Some(Template::checked(item, table, names)),
            _ => item.refuse(
                format_args!("`{}` must be a table", item.key()),
                format_args!("write it like {} = {{ title = \"{{asset_id}}\" }}", item.key()),
            ),
        }
    }

    fn checked(item: Item<'_>, template: Value, names: &[&str]) -> Template {
        fill(&template, &mut |name| {
            if !names.contains(&name) && !name.starts_with("properties.") {
                let message = format_args!("`{}` cannot use {{{name}}}", item.key());
                item.error(message, suggest(name, names.iter().copied()));
            }
            Value::Null
        });
        Template(template)
    }

    /// Whether the template has this placeholder. Pass `properties.` to ask for any property.
    pub fn uses(&self, placeholder: &str) -> bool {
        let mut found = false;
        fill(&self.0, &mut |name| {
            found |= name.split_inclusive('.').next() == Some(placeholder);
            Value::Null
        });
        found
    }

    /// Fills the placeholders from `values`. `convert` gets each name and value, and may change or refuse it.
    pub fn fill<E>(
        &self,
        values: &Value,
        convert: impl Fn(&str, &Value) -> Result<Value, E>,
    ) -> Result<Value, E> {
        let mut error = None;
        let filled = fill(&self.0, &mut |name| {
            let value =
                name.strip_prefix("properties.").map_or(&values[name], |name| &values["properties"][name]);
            convert(name, value).map_err(|cause| error = Some(cause)).unwrap_or_default()
        });
        error.map_or(Ok(filled), Err)
    }
}

/// A place in a JSON answer: `member.0.status`, or a JSON pointer such as `/@odata.nextLink` for a key with a dot.
/// The default is the whole answer.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FieldPath(String);

impl FieldPath {
    pub(super) fn new(path: &str) -> FieldPath {
        FieldPath(if path.starts_with('/') { path.into() } else { format!("/{}", path.replace('.', "/")) })
    }

    pub(super) fn read(item: Item<'_>) -> Option<FieldPath> {
        Some(FieldPath::new(&item.string()?))
    }

    /// `None` for a field that is absent or null.
    pub fn find<'a>(&self, answer: &'a Value) -> Option<&'a Value> {
        answer.pointer(&self.0).filter(|value| !value.is_null())
    }
}

fn fill(template: &Value, field: &mut impl FnMut(&str) -> Value) -> Value {
    match template {
        Value::String(text) => fill_text(text, field),
        Value::Array(items) => items.iter().map(|item| fill(item, field)).collect(),
        Value::Object(members) => members.iter().map(|(key, value)| (key, fill(value, field))).collect(),
        constant => constant.clone(),
    }
}

/// A text that is only one placeholder, such as `{statistics}`, becomes the field's value with its own JSON type. A
/// value that has been filled in is never searched for more placeholders.
fn fill_text(mut rest: &str, field: &mut impl FnMut(&str) -> Value) -> Value {
    let alone = rest.strip_prefix('{').and_then(|inner| inner.strip_suffix('}'));
    if let Some(name) = alone.filter(|name| !name.contains(['{', '}'])) {
        return field(name);
    }
    let mut filled = String::new();
    while let Some(at) = rest.find(['{', '}']) {
        let (brace, after) = rest[at..].split_at(1);
        filled += &rest[..at];
        rest = match after.split_once('}').filter(|_| brace == "{" && !after.starts_with('{')) {
            Some((name, after)) => {
                match field(name) {
                    Value::Null => {}
                    Value::String(text) => filled += &text,
                    other => filled += &other.to_string(),
                }
                after
            }
            None => {
                filled += brace;
                after.strip_prefix(brace).unwrap_or(after)
            }
        };
    }
    (filled + rest).into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    proptest::proptest! {
        #![proptest_config(proptest::prelude::ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(9), ..Default::default() })]
        #[test]
        fn any_text_with_its_braces_doubled_stays_as_it_is(text in "[{}aü ]{0,12}") {
            let mut field = |_: &str| Value::from("filled in");
            // Unbalanced braces must not cause a panic either.
            fill_text(&text, &mut field);
            assert_eq!(fill_text(&text.replace('{', "{{").replace('}', "}}"), &mut field), text);
        }
    }

    #[test]
    fn a_callers_text_stays_text_and_a_lone_placeholder_keeps_its_type() {
        let draft = json!({
            "summary": "\"}, {site}", "site": "a", "user": null, "statistics": [1], "properties": { "sap": "4711" },
        });
        let mapping = Template(json!({
            "title": "{site}: {summary} {{x}} {user}", "rank": 3,
            "more": { "figures": "{statistics}", "equipment": ["{properties.sap}", "{properties.none}"] },
        }));
        let expected = json!({
            "title": "a: \"}, {site} {x} ", "rank": 3, "more": { "figures": [1], "equipment": ["4711", null] },
        });
        assert_eq!(mapping.fill(&draft, |_, value| Ok::<_, ()>(value.clone())), Ok(expected));
    }
}
