//! The properties of an Ignition tag through all their overrides, with parameters filled in.

use foldhash::HashMap;
use serde_json::Value;

use crate::tag_models::formats::json::{self, field};

/// The values of an instance's parameters, by their names in lower case.
pub type Parameters = HashMap<String, String>;

/// Parameters that refer to each other could otherwise double a text at each level.
const MAX_TEXT_BYTES: usize = 8192;

/// One tag or alarm as its types and then its instances describe it. Each layer overrides those before it.
#[derive(Clone, Copy)]
pub struct Layers<'a, 'v>(pub &'a [&'v Value]);

impl<'v> Layers<'_, 'v> {
    pub fn get(self, name: &str) -> Option<&'v Value> {
        self.0.iter().rev().find_map(|layer| field(layer, name))
    }

    /// Whether a layer has it as `null`, which is also how NaN and infinity are read.
    pub fn has_null(self, name: &str) -> bool {
        let mut properties = self.0.iter().filter_map(|layer| layer.as_object()).flatten();
        properties.any(|(key, value)| key.eq_ignore_ascii_case(name) && value.is_null())
    }

    pub fn text(self, name: &str) -> Option<&'v str> {
        self.0.iter().rev().find_map(|layer| json::text(layer, name))
    }

    /// Returns a property with its parameters filled in. It is `None` if it is missing, or is bound to a parameter that
    /// has no value.
    pub fn filled(self, name: &str, parameters: &Parameters) -> Option<String> {
        filled(self.get(name)?, parameters)
    }
}

fn filled(value: &Value, parameters: &Parameters) -> Option<String> {
    match value {
        // Older exports write parameters into a plain string, with no binding.
        Value::String(text) => fill(text, parameters).or_else(|| Some(text.clone())),
        Value::Number(n) => Some(n.as_f64()?.to_string()),
        // An alarm's setting is bound with `value`, and to a parameter if its type is `UDTParameter`.
        _ => {
            let to_parameter =
                json::text(value, "bindType").is_some_and(|kind| kind.to_lowercase().contains("parameter"));
            let template = field(value, "binding").or(field(value, "value").filter(|_| to_parameter))?;
            fill(template.as_str()?, parameters)
        }
    }
}

/// Fills `{Name}`, and `{Name+1|000}` with its offset and number format.
fn fill(mut template: &str, parameters: &Parameters) -> Option<String> {
    let mut text = String::new();
    while let Some((before, rest)) = template.split_once('{') {
        let (reference, after) = rest.split_once('}')?;
        let reference = reference.to_lowercase();
        let computed = || {
            let (sum, format) = reference.split_once('|').unwrap_or((&reference, ""));
            let (name, offset) = sum.split_at(sum.find(['+', '-']).unwrap_or(sum.len()));
            let offset: i64 = if offset.is_empty() { 0 } else { offset.replace(' ', "").parse().ok()? };
            let sum = parameters.get(name.trim())?.parse::<i64>().ok()?.checked_add(offset)?;
            Some(format!("{sum:00$}", format.matches('0').count().min(20)))
        };
        text = text + before + &parameters.get(&reference).cloned().or_else(computed)?;
        template = after;
        (text.len() <= MAX_TEXT_BYTES).then_some(())?;
    }
    Some(text + template)
}

/// An instance's parameters, on top of those of the instance around it.
pub fn parameters(layers: &[&Value], instance: &str, outer: &Parameters) -> Parameters {
    let mut scope = outer.clone();
    let parent = scope.insert("instancename".into(), instance.into());
    scope.extend(parent.map(|parent| ("parentinstancename".into(), parent)));
    scope.entry("rootinstancename".into()).or_insert_with(|| instance.into());
    let mut own = scope.clone();
    for (name, parameter) in
        layers.iter().filter_map(|layer| field(layer, "parameters")?.as_object()).flatten()
    {
        let value = filled(field(parameter, "value").unwrap_or(parameter), &scope);
        own.extend(value.map(|value| (name.to_lowercase(), value)));
    }
    own
}
