//! Reads and checks the values of a tag's keys.

use std::sync::Arc;
use std::time::Duration;

use super::agent_text::warn_if_suspicious;
use super::merged::{DeclaredLimit, KeyPair, MergedTag, Names, Reference, States};
use super::{At, state_code};
use crate::toml_file::{Item, Place, Table};
use crate::{Unit, field_steps, is_tag_name};

const MAX_STATES: usize = 65_536;

/// The change that one key makes to a tag. It is called with the place where the key is written.
pub type Setting = Box<dyn Fn(&mut MergedTag, Place)>;

/// A setting that passes a copy of `value` to `apply` each time, since a type's key applies to many tags.
pub fn set<T: Clone + 'static>(
    value: T,
    apply: impl Fn(&mut MergedTag, T, Place) + 'static,
) -> Option<Setting> {
    Some(Box::new(move |tag, place| apply(tag, value.clone(), place)))
}

pub fn tag_name(item: Item<'_>, name: &str) -> Arc<str> {
    if !is_tag_name(name) {
        let lower = name.trim().to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        item.error(
            format_args!("`{name}` cannot be a tag name"),
            format_args!("use up to 64 lower-case letters, digits and `_`, like `{lower:.64}`"),
        );
    }
    name.into()
}

pub fn name(item: Item<'_>) -> Option<Arc<str>> {
    item.scalar().map(|name| name.trim().into())
}

pub fn names(list: Item<'_>) -> Option<Names> {
    list.each(name).map(Names::from)
}

pub fn unit(item: Item<'_>) -> Option<Unit> {
    let text = item.text()?;
    warn_if_suspicious(item, text);
    (!text.is_empty()).then(|| Unit::new(text))
}

pub fn range(item: Item<'_>) -> Option<[f64; 2]> {
    match item.pair()? {
        [low, high] if low < high => Some([low, high]),
        [low, high] => item
            .refuse(format_args!("`range` is out of order: {low} is not below {high}"), "write [low, high]"),
    }
}

fn scale_ends(item: Item<'_>) -> Option<[f64; 2]> {
    match item.pair()? {
        [from, to] if from != to && (to - from).is_finite() => Some([from, to]),
        _ => item.refuse(
            format_args!("the scale's `{}` must have two different ends", item.key()),
            "write it like scale = { raw = [0, 27648], to = [0, 25] }",
        ),
    }
}

pub fn states(table: Item<'_>) -> Option<States> {
    let entries = table.entries();
    if entries.len() > MAX_STATES {
        return table
            .refuse(format_args!("there are more than the limit of {MAX_STATES} states"), "list fewer");
    }
    let mut states = std::collections::BTreeMap::new();
    for item in entries {
        let key = item.key();
        match (state_code(key), item.text()) {
            (None, _) => item.error(
                format_args!("`{key}` is no state code"),
                "put the number first, like states = { 0 = \"stopped\", 1 = \"running\" }",
            ),
            (_, Some("")) => {
                item.error(format_args!("state {key} has an empty name"), "name it, or leave it out")
            }
            (Some(code), Some(name)) => {
                warn_if_suspicious(item, name);
                if states.insert(code, name.into()).is_some() {
                    item.error(format_args!("state {code} is defined twice"), "remove one of the two");
                }
            }
            (Some(_), None) => {}
        }
    }
    Some(states.into_iter().collect())
}

pub fn former_names(list: Item<'_>) -> Option<Names> {
    list.each(|item| Some(tag_name(item, &item.text()?.to_lowercase()))).map(Names::from)
}

pub fn field(item: Item<'_>) -> Option<Arc<str>> {
    let text = item.string()?;
    if field_steps(&text).is_none() {
        return item.refuse(
            format_args!("`{text}` is not a field"),
            "put dots between names, and indexes from 0 in brackets, like \"Motors[1].Speed\"",
        );
    }
    Some(text.into())
}

pub fn scale(item: Item<'_>) -> Option<KeyPair<[f64; 2], [f64; 2]>> {
    let table = item.table()?;
    Some(KeyPair::new(table.get("raw").map(scale_ends), table.get("to").map(scale_ends)))
}

pub fn integrate(item: Item<'_>) -> Option<KeyPair<Duration, Unit>> {
    let table = item.table()?;
    let per = table.get("per").map(Item::duration);
    Some(KeyPair::new(per, table.get("unit").map(|item| item.string().and_then(|_| unit(item)))))
}

/// A number, or a table that names the tag which holds the limit.
pub fn limit(item: Item<'_>) -> Option<DeclaredLimit> {
    if !item.is_table() {
        return Some(DeclaredLimit::Fixed(At { value: item.number()?, place: item.place() }));
    }
    let table = item.table()?;
    if table.is_empty() {
        table.require("tag", "\"max_temp\"")?;
    }
    Some(DeclaredLimit::Held(reference(&table), table.read("offset", Item::number)))
}

/// The tag and the states of an `only_while`.
pub fn condition(item: Item<'_>) -> Option<(Reference, Option<Names>)> {
    let table = item.table()?;
    let (other, states) = (reference(&table), table.read("state", names));
    (other.asset.is_some() || other.tag.is_some() || states.is_some()).then_some((other, states))
}

fn reference(table: &Table<'_>) -> Reference {
    let (asset, tag) = (table.read("asset", name), table.get("tag"));
    Reference { asset, tag: tag.and_then(name), place: tag.map_or_else(|| table.place(), Item::place) }
}
