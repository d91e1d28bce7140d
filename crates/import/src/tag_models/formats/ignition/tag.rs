//! One Ignition tag as a point of the outline.

use tagbridge_model::{Kind, Node, Published, Unit};

use super::alarms;
use super::properties::{Layers, Parameters};
use crate::sheet::normalised;
use crate::tag_models::formats::json::number;
use crate::tag_models::keys::{self, Key};
use crate::tag_models::names::snake_case;
use crate::tag_models::notes::DEADBANDS;
use crate::tag_models::outline::{Outline, Point, ValueType, kind_of_type};

/// Where a tag is in the export and in the outline.
pub struct Place<'a> {
    pub folder: Option<usize>,
    /// Ends in `/`, unless it is empty.
    pub path: String,
    pub parameters: &'a Parameters,
    pub in_instance: bool,
    pub depth: usize,
}

/// The node that an OPC tag reads, and its server if that is not Ignition's own.
fn source(tag: Layers, parameters: &Parameters) -> Option<(Node, Option<String>)> {
    tag.text("valueSource").is_none_or(|source| source.eq_ignore_ascii_case("opc")).then_some(())?;
    let item = tag.filled("opcItemPath", parameters).filter(|item| !item.contains('{'))?;
    let server = tag
        .filled("opcServer", parameters)
        .filter(|name| !name.is_empty() && normalised(name) != "ignitionopcuaserver");
    let on_device =
        || format!("ns=1;s={item}").parse().ok().filter(|_| item.starts_with('[') && server.is_none());
    Some((item.parse().ok().or_else(on_device)?, server.map(|name| snake_case(&name))))
}

/// `own_node` is where Ignition's server shows the tag itself.
pub fn add(
    tag: Layers,
    name: &str,
    own_node: String,
    place: &Place,
    through_ignition: bool,
    outline: &mut Outline,
) {
    let path = format!("{}{name}", place.path);
    // A tag with no data type is an Int4.
    let data_type = tag.text("dataType").unwrap_or("Int4");
    let Some(kind) = kind_of_type(data_type) else {
        let message = "arrays, data sets and documents; add an array's elements by hand, with `index`";
        return outline.notes.left_out(message, path);
    };
    let mut parameters = place.parameters.clone();
    let folder = place.path.trim_end_matches('/');
    let given = [("tagname", name), ("pathtoparentfolder", folder), ("pathtotag", &path)];
    parameters.extend(given.map(|(name, value)| (name.to_owned(), value.to_owned())));
    let text = |name| tag.filled(name, &parameters).filter(|text| !text.trim().is_empty());
    // An export leaves out an end of the range that has its default, which is 0 or 100.
    let end = |name, default| match tag.get(name) {
        None => Some(default),
        Some(_) => number(&text(name)?.into()),
    };
    let range = end("engLow", 0.0).zip(end("engHigh", 100.0)).map(<[f64; 2]>::from);
    if range.is_none() {
        outline
            .notes
            .left_out("ranges with an end that is not a number, such as a parameter with no value", &path);
    }
    let has_range = tag.get("engLow").or(tag.get("engHigh")).is_some();
    let published = Published {
        unit: text("engUnit").map(|unit| Unit::new(&unit)),
        range: range.filter(|_| has_range),
        states: Vec::new(),
    };
    let mut keys = keys::published(kind, &published);

    // A scaled value is right only as Ignition computes it.
    let is_scaled = tag.text("scaleMode").is_some_and(|mode| !mode.eq_ignore_ascii_case("off"));
    let (node, server) = match source(tag, &parameters).filter(|_| !through_ignition && !is_scaled) {
        Some((node, server)) => (node.to_string(), server),
        None => (own_node, None),
    };
    let description = text("documentation").or_else(|| text("tooltip"));
    keys.extend(keys::collect([
        (Key::Node, Some(node.into())),
        (Key::Server, server.map(Into::into)),
        (Key::Description, description.map(Into::into)),
    ]));
    let value_type = ValueType::of(data_type);
    // An integer with a unit or a range is a measurement, and not a code.
    let is_code =
        value_type == ValueType::Integer && !has_range && published.unit.is_none() && kind == Kind::Analog;
    let alarms = alarms::read(tag, &parameters, kind, is_code, range);
    for (alarm, why) in alarms.left_out {
        outline.notes.left_out(why, format!("{path}, alarm {alarm}"));
    }
    if tag.get("deadband").is_some() && tag.text("deadbandMode").is_none_or(|mode| normalised(mode) != "off")
    {
        outline.notes.left_out(DEADBANDS, &path);
    }
    let review = (!alarms.keys.is_empty())
        .then(|| "its limits or abnormal states come from its Ignition alarms".to_owned());
    keys.extend(alarms.keys);
    let (folder, name, path) = (place.folder, name.to_owned(), Some(path));
    outline.points.push(Point { folder, name, keys, review, path, value_type, ..Point::default() });
}
