//! The one table of a tag's keys. Reading, checking, the JSON Schema and writing are all derived from it.

use std::sync::Arc;

use serde_json::json;
use toml::Value;

use super::At;
use super::agent_text::agent_visible_text;
use super::json_schema::{self as schema, described};
use super::merged::{MergedTag, Reference, SourceText};
use super::tag_values::{self as read, Setting, set};
use crate::toml_file::Item;
use crate::toml_value::{self as write, duration, list, number, pair, table};
use crate::{Decode, Kind, Level, Limit, Model, Tag, TagIx};

pub struct TagKey {
    pub name: &'static str,
    /// The kinds of tag that may have this key. The first is suggested when a tag's kind is another.
    pub(super) kinds: &'static [Kind],
    pub(super) description: &'static str,
    pub(super) schema: fn() -> serde_json::Value,
    /// Checks the value, and returns the change that it makes to a tag.
    pub(super) read: fn(Item<'_>) -> Option<Setting>,
    /// The key's value for a tag of a loaded model, or `None` if the tag does not have the key.
    pub write: fn(&Model, &Tag) -> Option<Value>,
}

const ALL: &[Kind] = &Kind::ALL;
const NUMERIC: &[Kind] = &[Kind::Analog, Kind::Counter];
const STATE: &[Kind] = &[Kind::State];

/// A tag has exactly one of these keys. Any of them in an asset replaces any of them in its type.
pub(super) const SOURCE_KEYS: &[&str] = &["node", "path", "formula"];
/// These keys say how values are collected or stored, so a calculated tag cannot have them.
pub(super) const COLLECTION_KEYS: &[&str] = &[
    "server",
    "field",
    "index",
    "bit",
    "decode",
    "scale",
    "sampling",
    "min_change",
    "stale_after",
    "renamed_from",
];

/// The keys that stand directly in a tag's table.
pub static TAG_KEYS: &[TagKey] = &[
    TagKey {
        name: "node",
        kinds: ALL,
        description: "The OPC UA node id, such as nsu={plc};s=Flow. {name} is a variable; a literal brace is doubled.",
        schema: schema::text,
        read: |item| source(item, SourceText::Node),
        write: |_, tag| Some(tag.node()?.to_string().into()),
    },
    TagKey {
        name: "path",
        kinds: ALL,
        description: "In place of node: browse names from the Objects folder, such as Plant/Skid1/Flow. &/ is a literal slash.",
        schema: schema::text,
        read: |item| source(item, SourceText::Path),
        write: |_, tag| Some(tag.address()?.path()?.as_str().into()),
    },
    TagKey {
        name: "formula",
        kinds: ALL,
        description: "In place of node: calculates the tag from other tags, as in power / flow.",
        schema: schema::text,
        read: |item| source(item, SourceText::Formula),
        write: |_, tag| Some((*tag.formula()?.text).into()),
    },
    TagKey {
        name: "kind",
        kinds: ALL,
        description: "What the values mean.",
        schema: || json!({ "enum": Kind::ALL.map(Kind::name), "default": "analog" }),
        read: |item| {
            set(item.keyword(&Kind::ALL.map(|kind| (kind.name(), kind))), |tag, kind, _| {
                (tag.spec.kind, tag.kind_invalid) = (kind.unwrap_or_default(), kind.is_none());
            })
        },
        write: |_, tag| Some(tag.kind.name().into()),
    },
    TagKey {
        name: "server",
        kinds: ALL,
        description: "A server of the configuration, if not the asset's.",
        schema: schema::text,
        read: |item| set(item.string()?.into(), |tag, value, place| tag.server = Some(At { value, place })),
        write: |_, tag| tag.server().map(Value::from),
    },
    TagKey {
        name: "description",
        kinds: ALL,
        description: "What is measured, for agents and people.",
        schema: schema::text,
        read: |item| set(agent_visible_text(item), |tag, text, _| tag.description = text),
        write: |_, tag| tag.description.as_deref().map(Value::from),
    },
    TagKey {
        name: "unit",
        kinds: ALL,
        description: "The engineering unit, in any everyday spelling.",
        schema: schema::text,
        read: |item| set(read::unit(item), |tag, unit, _| tag.spec.unit = unit),
        write: |_, tag| Some(tag.unit.as_ref()?.as_str().into()),
    },
    TagKey {
        name: "range",
        kinds: ALL,
        description: "The instrument's span in engineering units, low end first.",
        schema: schema::pair,
        read: |item| set(read::range(item)?, |tag, range, _| tag.spec.range = Some(range)),
        write: |_, tag| tag.range.map(pair),
    },
    TagKey {
        name: "states",
        kinds: STATE,
        description: "The name of each code. False is 0 and true is 1.",
        schema: || {
            let mut states = schema::named(schema::text());
            states["propertyNames"] = json!({ "pattern": "^([-+]?[0-9]+|0x[0-9a-fA-F]+|true|false)$" });
            states
        },
        read: |item| set(read::states(item)?, |tag, states, _| tag.add_states(states)),
        write: |_, tag| write::states(tag.states.iter().map(|(code, name)| (*code, &**name))),
    },
    TagKey {
        name: "abnormal",
        kinds: STATE,
        description: "States that count as excursions.",
        schema: schema::one_or_more,
        read: |item| set(read::names(item)?, |tag, value, place| tag.abnormal = Some(At { value, place })),
        write: |_, tag| list(&tag.abnormal),
    },
    TagKey {
        name: "stops",
        kinds: STATE,
        description: "States that count as stops in reports.",
        schema: schema::one_or_more,
        read: |item| set(read::names(item)?, |tag, value, place| tag.stops = Some(At { value, place })),
        write: |_, tag| list(&tag.stops),
    },
    TagKey {
        name: "wraps_at",
        kinds: &[Kind::Counter],
        description: "The raw count at which a counter returns to 0.",
        schema: || json!({ "type": "integer", "minimum": 2 }),
        read: |item| set(item.integer(2..=1_u128 << 64)?, |tag, count, _| tag.spec.wraps_at = Some(count)),
        // 2^64 is too large for the TOML library's integers, so it is held as text.
        write: |_, tag| {
            tag.wraps_at.map(|count| i64::try_from(count).map_or(count.to_string().into(), Value::from))
        },
    },
    TagKey {
        name: "field",
        kinds: ALL,
        description: "A field of a structure, with dots between nested names and indexes from 0: [1].Torques[2].",
        schema: schema::text,
        read: |item| set(read::field(item)?, |tag, field, _| tag.spec.field = Some(field)),
        write: |_, tag| tag.field.as_deref().map(Value::from),
    },
    TagKey {
        name: "index",
        kinds: ALL,
        description: "An element of an array, from 0.",
        schema: || json!({ "type": "integer", "minimum": 0 }),
        read: |item| set(item.integer(0..=i32::MAX as u32)?, |tag, index, _| tag.spec.index = Some(index)),
        write: |_, tag| tag.index.map(Value::from),
    },
    TagKey {
        name: "bit",
        kinds: &[Kind::State, Kind::Analog, Kind::Counter],
        description: "A bit of a word; 0 is the lowest.",
        schema: || json!({ "type": "integer", "minimum": 0, "maximum": 63 }),
        read: |item| set(item.integer(0..=63)?, |tag, bit, _| tag.spec.bit = Some(bit)),
        write: |_, tag| tag.bit.map(Value::from),
    },
    TagKey {
        name: "decode",
        kinds: ALL,
        description: "Whether a ByteString is stored as base64 or as the text that it holds.",
        schema: || json!({ "enum": ["base64", "text"], "default": "base64" }),
        read: |item| {
            let decode = item.keyword(&[("base64", Decode::Base64), ("text", Decode::Text)])?;
            set(decode, |tag, decode, _| tag.spec.decode = decode)
        },
        write: |_, tag| (tag.decode == Decode::Text).then(|| "text".into()),
    },
    TagKey {
        name: "sampling",
        kinds: ALL,
        description: "How often the server samples it, if not at the configured rate.",
        schema: schema::duration,
        read: |item| set(item.duration()?, |tag, interval, _| tag.spec.sampling = Some(interval)),
        write: |_, tag| tag.sampling.map(duration),
    },
    TagKey {
        name: "min_change",
        kinds: NUMERIC,
        description: "The server's deadband, in engineering units.",
        schema: schema::magnitude,
        read: |item| {
            set(item.magnitude()?, |tag, change, _| tag.spec.min_change = (change > 0.0).then_some(change))
        },
        write: |_, tag| tag.min_change.map(number),
    },
    TagKey {
        name: "stale_after",
        kinds: ALL,
        description: "A value that has not changed for this long is stale.",
        schema: schema::duration,
        read: |item| set(item.duration()?, |tag, length, _| tag.spec.stale_after = Some(length)),
        write: |_, tag| tag.stale_after.map(duration),
    },
    TagKey {
        name: "reason_tag",
        kinds: STATE,
        description: "The state or text tag that says why this state holds.",
        schema: schema::text,
        read: |item| {
            set(read::name(item)?, |tag, name, place| {
                tag.reason_tag = Some(Reference { asset: None, tag: Some(name), place });
            })
        },
        write: |model, tag| Some((*model.tag(tag.reason_tag?).name).into()),
    },
    TagKey {
        name: "renamed_from",
        kinds: ALL,
        description: "Former names, whose history this tag takes over.",
        schema: schema::one_or_more,
        read: |item| {
            set(read::former_names(item)?, |tag, names, place| {
                (tag.spec.renamed_from, tag.renamed_at) = (names, Some(place));
            })
        },
        write: |_, tag| list(&tag.renamed_from),
    },
    TagKey {
        name: "scale",
        kinds: NUMERIC,
        description: "A straight line from raw values to engineering units. It is never clamped.",
        schema: || {
            schema::table(json!({
                "raw": described("Two raw values.", schema::pair()),
                "to": described("The same two in engineering units.", schema::pair()),
            }))
        },
        read: |item| set(read::scale(item)?, |tag, keys, place| tag.scale.merge(keys, place)),
        write: |_, tag| {
            tag.scale.map(|scale| table([("raw", Some(pair(scale.raw))), ("to", Some(pair(scale.to)))]))
        },
    },
    TagKey {
        name: "integrate",
        kinds: &[Kind::Analog],
        description: "Gives a rate a total.",
        schema: || {
            schema::table(json!({
                "per": described("The time in the rate's unit: 1h for m3/h.", schema::duration()),
                "unit": described("The total's unit.", schema::text()),
            }))
        },
        read: |item| set(read::integrate(item)?, |tag, keys, place| tag.integrate.merge(keys, place)),
        write: |_, tag| {
            let total = tag.integrate.as_ref()?;
            Some(table([("per", Some(duration(total.per))), ("unit", Some(total.unit.as_str().into()))]))
        },
    },
];

/// The keys that stand in a tag's `limits` table.
pub static LIMIT_KEYS: &[TagKey] = &[
    level::<0>("The lowest limit."),
    level::<1>("The low limit."),
    level::<2>("The high limit."),
    level::<3>("The highest limit."),
    TagKey {
        name: "delay",
        kinds: ALL,
        description: "How long a value must stay past a limit to count.",
        schema: schema::duration,
        read: |item| set(item.duration_or_zero()?, |tag, delay, _| tag.limits().delay = delay),
        write: |_, tag| Some(tag.limits.as_ref()?.delay).filter(|delay| !delay.is_zero()).map(duration),
    },
    TagKey {
        name: "deadband",
        kinds: ALL,
        description: "How far a value must come back to end an excursion.",
        schema: schema::magnitude,
        read: |item| set(item.magnitude()?, |tag, deadband, _| tag.limits().deadband = deadband),
        write: |_, tag| Some(tag.limits.as_ref()?.deadband).filter(|band| *band != 0.0).map(number),
    },
    TagKey {
        name: "only_while",
        kinds: ALL,
        description: "The limits apply only in these states of another tag.",
        schema: || {
            schema::table(json!({
                "asset": described("The asset that has the tag, if not this one.", schema::scalar()),
                "tag": described("A state or text tag.", schema::text()),
                "state": described("One state name, or several.", schema::one_or_more()),
            }))
        },
        read: |item| {
            set(read::condition(item)?, |tag, (other, states), _| tag.limits().set_condition(other, states))
        },
        write: |model, tag| {
            let condition = tag.limits.as_ref()?.only_while.as_ref()?;
            let states = match &*condition.states {
                [only] => Some((**only).into()),
                several => list(several),
            };
            Some(reference(model, tag, condition.tag, ("state", states)))
        },
    },
];

/// The key of the limit at that position of [`Level::ALL`].
const fn level<const POSITION: usize>(description: &'static str) -> TagKey {
    TagKey {
        name: Level::ALL[POSITION].name(),
        kinds: NUMERIC,
        description,
        schema: || {
            let held = schema::table(json!({
                "asset": described("The asset that has the tag, if not this one.", schema::scalar()),
                "tag": described("The analog tag that holds the limit.", schema::text()),
                "offset": described("Added to that tag's value.", json!({ "type": "number" })),
            }));
            let held = described("A limit that the controller holds, as it stood at the time.", held);
            json!({ "anyOf": [{ "type": "number" }, held] })
        },
        read: |item| set(read::limit(item)?, |tag, limit, _| tag.limits().set_level(POSITION, limit)),
        write: |model, tag| match tag.limits.as_ref()?.get(Level::ALL[POSITION])? {
            Limit::Fixed(limit) => Some(number(limit)),
            Limit::Held { tag: other, offset } => {
                Some(reference(model, tag, other, ("offset", (offset != 0.0).then(|| number(offset)))))
            }
        },
    }
}

/// An invalid value still counts as the tag's source, so that the tag is not also reported as having none.
fn source(item: Item<'_>, as_source: fn(Arc<str>) -> SourceText) -> Option<Setting> {
    let text = item.verbatim().map_or(SourceText::Invalid, |text| as_source(text.into()));
    set(text, |tag: &mut MergedTag, value, place| tag.source = Some(At { value, place }))
}

/// A table that names `other`, with its asset only if that is not the asset of `tag`.
fn reference(model: &Model, tag: &Tag, other: TagIx, extra: (&str, Option<Value>)) -> Value {
    let other = model.tag(other);
    let asset = (other.asset != tag.asset).then(|| (*other.asset_id).into());
    table([("asset", asset), ("tag", Some((*other.name).into())), extra])
}
