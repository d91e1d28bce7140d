//! Writes a draft as the TOML files of a model, laid out as a person would write them.

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use tagbridge_core::text::printable;
use tagbridge_model::id_key;
use toml::Value;

use super::draft::{DraftAsset, DraftTag};
use super::keys::{self, Key, Keys, format_value, toml_key};
use super::outline::Var;
use super::template::{self, Values};
use super::tree;
use super::types::Type;

pub const PLANT_FILE: &str = "plant.toml";
pub const TYPES_FILE: &str = "types.toml";
pub const ASSETS_FILE: &str = "assets.toml";
/// Longer properties get a table of their own.
const MAX_INLINE_BYTES: usize = 90;
/// The start of each comment that asks the user to check something.
pub const REVIEW: &str = "# review:";

pub fn review_line(review: Option<&String>) -> String {
    review.map_or(String::new(), |why| format!("{REVIEW} {}\n", printable(why)))
}

fn lines(table: &toml::Table) -> String {
    keys::in_order(table)
        .into_iter()
        .map(|(name, value)| format!("{} = {}\n", toml_key(name), keys::inline(value)))
        .collect()
}

/// The model's top-level keys.
pub fn calendar(mut calendar: toml::Table, zone_review: Option<&String>) -> String {
    let shifts = calendar
        .remove("shifts")
        .and_then(|shifts| Some(format!("\n[shifts]\n{}", lines(shifts.as_table()?))));
    review_line(zone_review) + &lines(&calendar) + &shifts.unwrap_or_default()
}

pub fn vars(vars: &IndexMap<String, Var>) -> String {
    let line = |(name, var): (&String, &Var)| {
        let review = review_line(var.review.as_ref());
        format!("{review}{} = {}\n", toml_key(name), keys::basic_string(&var.value))
    };
    if vars.is_empty() {
        String::new()
    } else {
        format!("\n[vars]\n{}", vars.iter().map(line).collect::<String>())
    }
}

/// A tag's keys, one a line, with its limits together on the last.
pub fn tag_lines(keys: &Keys) -> String {
    let entry = |(key, value): (&Key, &Value)| format!("{key} = {}", format_value(*key, value));
    let mut text: String =
        keys.iter().filter(|(key, _)| !key.is_limit()).map(|own| entry(own) + "\n").collect();
    let limits: Vec<_> = keys.iter().filter(|(key, _)| key.is_limit()).map(entry).collect();
    if !limits.is_empty() {
        text += &format!("limits = {{ {} }}\n", limits.join(", "));
    }
    text
}

fn tag_table(owner: &str, name: &str, keys: &Keys, review: Option<&String>) -> String {
    format!("\n{}[{owner}.tags.{name}]\n{}", review_line(review), tag_lines(keys))
}

pub fn of_type(of_type: &Type) -> String {
    let owner = format!("types.{}", toml_key(&of_type.name));
    let tags = of_type.tags.iter().map(|(name, tag)| tag_table(&owner, name, &tag.keys, tag.review.as_ref()));
    let head = match &of_type.oee {
        Some(oee) => format!("\n[{owner}]\noee = {}\n", keys::inline(oee)),
        None if of_type.tags.is_empty() => format!("\n[{owner}]\n"),
        None => String::new(),
    };
    head + &tags.collect::<String>()
}

/// Returns a tag's keys as they are written in an asset whose server is `server`.
pub fn own_keys(tag: &DraftTag, vars: &IndexMap<String, Var>, server: Option<&str>) -> Keys {
    let mut keys = tag.keys.clone();
    keys.extend(
        keys::address(&tag.keys)
            .map(|(key, address)| (key, template::with_placeholders(address, vars).into())),
    );
    keys.retain(|key, value| *key != Key::Server || value.as_str() != server);
    keys
}

pub struct Assets<'a> {
    pub vars: &'a IndexMap<String, Var>,
    /// Each asset's type, by the asset's [`id_key`].
    pub types: HashMap<String, &'a Type>,
}

impl Assets<'_> {
    /// Writes the assets with parents first. An asset names its server only if that differs from its parent's.
    /// `inherited` gives the server of a parent that is not among `assets`.
    pub fn write(&self, assets: &[&DraftAsset], inherited: &dyn Fn(&str) -> Option<String>) -> String {
        let position: HashMap<_, _> =
            assets.iter().enumerate().map(|(at, asset)| (id_key(&asset.id), at)).collect();
        let parents: Vec<_> =
            assets.iter().map(|asset| position.get(&asset.parent_key()?).copied()).collect();
        let mut order = tree::depth_first(&parents);
        let own_server =
            |at: usize| assets[at].tags.values().find_map(|tag| keys::text(&tag.keys, Key::Server));
        let mut servers: Vec<_> = (0..assets.len()).map(own_server).collect();
        for at in order.iter().rev() {
            if let Some(parent) = parents[*at].filter(|parent| own_server(*parent).is_none()) {
                servers[parent] = servers[*at].or(servers[parent]);
            }
        }
        // Assets whose parents form a cycle are not in `order`. They are still written, so that validating the model
        // reports them.
        let reached: HashSet<_> = order.iter().copied().collect();
        order.extend((0..assets.len()).filter(|at| !reached.contains(at)));
        let written = order.into_iter().map(|at| {
            let outside = || inherited(&assets[at].parent_key()?);
            let above = parents[at].map_or_else(outside, |parent| servers[parent].map(str::to_owned));
            self.asset(assets[at], servers[at], above.as_deref())
        });
        written.collect()
    }

    fn asset(&self, asset: &DraftAsset, server: Option<&str>, above: Option<&str>) -> String {
        let (owner, of_type) =
            (format!("assets.{}", toml_key(&asset.id)), self.types.get(&id_key(&asset.id)));
        let mut head = asset.keys.clone();
        head.remove(&Key::Type);
        head.retain(|key, _| *key != Key::Oee || of_type.is_none_or(|of_type| of_type.oee.is_none()));
        head.extend(of_type.map(|of_type| (Key::Type, of_type.name.as_str().into())));
        head.extend(server.filter(|_| server != above).map(|server| (Key::Server, server.into())));

        let (mut values, mut overrides, mut own_tags) = (Values::new(), String::new(), String::new());
        for (name, tag) in &asset.tags {
            let mut keys = own_keys(tag, self.vars, server);
            let Some(typed) = of_type.and_then(|of_type| of_type.tags.get(name)) else {
                own_tags += &tag_table(&owner, name, &keys, tag.review.as_ref());
                continue;
            };
            keys.retain(|key, value| match (key, typed.keys.get(key), &*value) {
                (Key::Node | Key::Path, Some(Value::String(template)), Value::String(node)) => {
                    !template::match_node(template, node, self.vars, &mut values)
                }
                (_, inherited, value) => inherited != Some(value),
            });
            for (key, value) in &keys {
                let within = if key.is_limit() { "limits." } else { "" };
                overrides += &format!("tags.{name}.{within}{key} = {}\n", format_value(*key, value));
            }
        }
        if let Some(Value::Table(properties)) =
            head.get(&Key::Properties).filter(|all| keys::inline(all).len() > MAX_INLINE_BYTES)
        {
            own_tags = format!("\n[{owner}.properties]\n{}{own_tags}", lines(properties));
            head.remove(&Key::Properties);
        }
        let mut text = format!("\n[{owner}]\n{}", tag_lines(&head));
        if !values.is_empty() {
            let values = values.into_iter().map(|(name, value)| (name, value.into())).collect();
            text += &format!("vars = {}\n", keys::inline(&Value::Table(values)));
        }
        let typed = of_type.into_iter().flat_map(|of_type| of_type.tags.keys());
        let omitted: Vec<_> =
            typed.filter(|name| !asset.tags.contains_key(*name)).map(|name| name.as_str().into()).collect();
        if !omitted.is_empty() {
            text += &format!("omit = {}\n", keys::inline(&Value::Array(omitted)));
        }
        text + &overrides + &own_tags
    }
}
