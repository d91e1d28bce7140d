//! KEPServerEX: the CSV export of one device, and a whole project saved as JSON.

use anyhow::{Result, ensure};
use serde_json::Value;
use tagbridge_core::text::quoted;
use tagbridge_model::{Published, Unit};

use super::json::{field, items, number, text};
use super::options::ImportOptions;
use super::table_rows;
use crate::sheet::{NumberReader, Row, Table, normalised};
use crate::tag_models::keys::{self, Key};
use crate::tag_models::outline::{Outline, Point, ValueType, kind_of_type};

/// The data types by their number in a project. An array of one has a number that is 20 higher.
const DATA_TYPES: [&str; 15] = [
    "String", "Boolean", "Char", "Byte", "Short", "Word", "Long", "DWord", "Float", "Double", "BCD", "LBCD",
    "Date", "LLong", "QWord",
];
const NAME: &str = "common.ALLTYPES_NAME";

/// A tag as both kinds of file describe it.
struct KepwareTag<'a> {
    /// The tag's path below its device, with dots between its groups.
    path: &'a str,
    address: &'a str,
    data_type: &'a str,
    /// The server applies its scaling itself, so the scaled ends are only the range.
    scaled_ends: Option<(f64, f64)>,
    is_negated: bool,
    unit: &'a str,
    description: &'a str,
}

impl KepwareTag<'_> {
    fn add(&self, node_prefix: &str, device: usize, outline: &mut Outline) {
        let written = self.data_type.to_lowercase();
        let element_type = written.strip_suffix("array");
        let data_type = element_type.unwrap_or(&written);
        let ends = self.scaled_ends.map(|(a, b)| if self.is_negated { (-a, -b) } else { (a, b) });
        let range = ends.map(|(a, b)| [a.min(b), a.max(b)]);
        let published = Published { unit: Some(Unit::new(self.unit)), range, states: Vec::new() };
        let kind = kind_of_type(data_type);
        let mut keys = keys::published(kind.unwrap_or_default(), &published);
        keys.extend(keys::collect([
            (Key::Node, Some(format!("{node_prefix}{}", self.path).into())),
            (Key::Description, Some(self.description.into())),
        ]));
        let (groups, name) = self.path.rsplit_once('.').unwrap_or(("", self.path));
        let groups = groups.split_terminator('.').take(32);
        let point = Point {
            folder: Some(groups.fold(device, |parent, group| outline.equipment(Some(parent), group))),
            name: name.to_owned(),
            keys,
            review: kind
                .is_none()
                .then(|| format!("its data type is {}, so its kind is a guess", quoted(self.data_type))),
            path: Some(self.path.to_owned()),
            value_type: if range.is_some() { ValueType::Other } else { ValueType::of(data_type) },
            ..Point::default()
        };
        match element_type {
            Some(_) => outline.add_elements(point, elements(self.address)),
            None => outline.points.push(point),
        }
    }
}

/// The number of elements in an address such as `K0440 [4]`. None for a matrix, which `index` cannot address.
fn elements(address: &str) -> Option<u32> {
    let (before, count) = address.strip_suffix([']', '}'])?.rsplit_once(['[', '{'])?;
    let is_matrix = address.ends_with(']') && before.trim_end().ends_with(']');
    count.trim().parse().ok().filter(|_| !is_matrix)
}

pub fn is_table(header: &Row) -> bool {
    header.position("tagname").is_some()
        && ["respectdatatype", "clientaccess"].iter().any(|name| header.position(name).is_some())
}

/// The export names neither channel nor device, so the file's name stands in for the device.
pub fn read_table(table: &Table, device: &str, options: &ImportOptions, outline: &mut Outline) -> Result<()> {
    let prefix = options.node_prefix.clone().unwrap_or_else(|| {
        let review = "the export does not name its channel and device; put them here as KEPServerEX has them";
        outline.add_var("device", &format!("Channel1.{device}"), Some(review));
        format!("ns=2;s=Channel1.{device}.")
    });
    let stated_device = prefix
        .trim_end_matches('.')
        .rsplit(['.', '='])
        .next()
        .filter(|name| options.node_prefix.is_some() && !name.is_empty());
    let top = outline.equipment(None, stated_device.unwrap_or(device));

    let column = |name| table_rows::column(table, name);
    let [name, address, data_type, description] =
        ["tagname", "address", "datatype", "description"].map(column);
    let [scaling, low, high, unit, negate] =
        ["scaling", "scaledlow", "scaledhigh", "engunits", "negatevalue"].map(column);
    let mut numbers = NumberReader::new(table, vec![low, high]);
    let (rows, bad_rows) = table_rows::read(table, table.header(), |row| {
        let [path, address, data_type, unit, description] =
            [name, address, data_type, unit, description].map(|at| row.text(at));
        if path.is_empty() || address.is_empty() {
            return Err(format!("the tag {} lacks a name or an address", quoted(path)).into());
        }
        let is_scaled = !["", "none"].contains(&normalised(row.text(scaling)).as_str());
        let ends = numbers.read(row.cell(low))?.zip(numbers.read(row.cell(high))?).filter(|_| is_scaled);
        let (scaled_ends, is_negated) =
            (ends.map(|(low, high)| (low.real(), high.real())), row.text(negate) == "1");
        // A spreadsheet may have turned a space into a no-break space, which KEPServerEX does not have in the name.
        let path = &path.replace('\u{a0}', " ");
        KepwareTag { path, address, data_type, scaled_ends, is_negated, unit, description }
            .add(&prefix, top, outline);
        Ok(())
    })?;
    ensure!(rows > 0, "it has no rows below the header in line {}", table.header().line);
    table_rows::report_bad_rows(bad_rows, device, options, outline)
}

pub fn is_project(document: &Value) -> bool {
    field(field(document, "project").unwrap_or(document), "channels").is_some()
}

fn children<'a>(parent: &'a Value, name: &str) -> impl Iterator<Item = (&'a str, &'a Value)> + use<'a> {
    let all = field(parent, name).map_or(&[][..], items);
    all.iter().map(|child| (text(child, NAME).unwrap_or_default(), child))
}

pub fn read_project(document: &Value, options: &ImportOptions, outline: &mut Outline) {
    let project = field(document, "project").unwrap_or(document);
    for (channel_name, channel) in children(project, "channels") {
        for (device_name, device) in children(channel, "devices") {
            let (path, before) = (format!("{channel_name}.{device_name}"), outline.points.len());
            if field(device, "servermain.DEVICE_DATA_COLLECTION") == Some(&Value::Bool(false)) {
                outline.notes.left_out("devices whose data collection is turned off", path);
                continue;
            }
            if channel_name.is_empty() || device_name.is_empty() {
                outline.notes.left_out("channels and devices without a name", path);
                continue;
            }
            let prefix = format!("{}{path}.", options.node_prefix.as_deref().unwrap_or("ns=2;s="));
            let channel = outline.equipment(None, channel_name);
            let folder = outline.equipment(Some(channel), device_name);
            add_group(device, "", &prefix, folder, outline);
            if outline.points.len() == before {
                outline.notes.left_out("devices that have no tags in the project", path);
            }
        }
    }
    for (part, what) in [("_advancedtags", "advanced tags"), ("aliases", "aliases")] {
        if field(project, part).is_some() {
            let reason = "parts of the project that are not a device's tags; `browse` finds their nodes";
            outline.notes.left_out(reason, what);
        }
    }
}

fn add_group(group: &Value, above: &str, node_prefix: &str, device: usize, outline: &mut Outline) {
    for (name, tag) in children(group, "tags") {
        let property = |name: &str| field(tag, &format!("servermain.TAG_{name}"));
        let amount = |name| property(name).and_then(number);
        let words = |name| property(name).and_then(Value::as_str).unwrap_or_default();
        let data_type = match amount("DATA_TYPE").map_or(-1, |number| number as i64) {
            number @ 0..=14 => DATA_TYPES[number as usize].to_owned(),
            number @ 20..=34 => format!("{} Array", DATA_TYPES[number as usize - 20]),
            _ => "Default".to_owned(),
        };
        let is_scaled = amount("SCALING_TYPE").is_some_and(|kind| kind != 0.0);
        let tag = KepwareTag {
            path: &format!("{above}{name}"),
            address: words("ADDRESS"),
            data_type: &data_type,
            scaled_ends: amount("SCALING_SCALED_LOW")
                .zip(amount("SCALING_SCALED_HIGH"))
                .filter(|_| is_scaled),
            is_negated: property("SCALING_NEGATE_VALUE") == Some(&Value::Bool(true)),
            unit: words("SCALING_UNITS"),
            description: text(tag, "common.ALLTYPES_DESCRIPTION").unwrap_or_default(),
        };
        match name {
            "" => outline.notes.left_out("tags without a name", format!("in {node_prefix}{above}")),
            _ => tag.add(node_prefix, device, outline),
        }
    }
    for (name, inner) in children(group, "tag_groups") {
        add_group(inner, &format!("{above}{name}."), node_prefix, device, outline);
    }
}
