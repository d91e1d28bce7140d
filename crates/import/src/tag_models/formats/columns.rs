//! Recognises the columns of an instrument list by the headers that people give them.

use anyhow::{Result, anyhow, ensure};
use foldhash::HashMap;
use tagbridge_core::text::quoted;

use crate::sheet::{Row, normalised, split_unit};
use crate::tag_models::keys::Key;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Column {
    Asset,
    /// A key of the asset.
    OfAsset(Key),
    Tag,
    /// The instrument's own tag, such as FT-2301, where the list has a name for the signal too.
    Instrument,
    /// What the controller calls the signal.
    Address,
    /// The index or URI, where the node's column has only the identifier.
    Namespace,
    /// A key of the tag.
    OfTag(Key),
    DataType,
    /// A bare `Type`, which may be the asset's or the signal's.
    AnyType,
    RangeLow,
    RangeHigh,
    /// TOML for whatever has no column of its own.
    TagSettings,
    AssetSettings,
    PlantSettings,
}

use Column::*;

/// Each column with its own header, and its other headers from the most specific to the least.
const COLUMNS: [(Column, &str, &str); 32] = [
    (
        Asset,
        "asset",
        "assetid assettag assetno assetnumber equipment equipmentid equipmenttag equipmentno equipmentnumber equip equipid equiptag equipno machine device aggregat betriebsmittel anlage",
    ),
    (
        OfAsset(Key::Parent),
        "parent",
        "parentid parentasset parentassetid parentequipment partof area plantarea processarea line system location bereich linie",
    ),
    (OfAsset(Key::Name), "asset_name", "equipmentname machinename"),
    (OfAsset(Key::Type), "asset_type", "equipmenttype equipmentclass assetclass template"),
    (OfAsset(Key::Description), "asset_description", "equipmentdescription"),
    (
        Tag,
        "tag",
        "tagname signal signalname measurement variable parameter pointname point attribute name messgröße",
    ),
    (
        Instrument,
        "instrument",
        "instrumenttag instrumentno instrumentid tagno tagnumber tagnr tagid isatag pidtag messstelle",
    ),
    (
        OfTag(Key::Node),
        "node",
        "nodeid opcuanodeid opcuanode opcnodeid opcnode uanodeid opcuaaddress opcaddress opcuatag opcuaid opcitem opcitempath opctag opcpath opcnodeaddress nodeaddress itemid itempath opcuaknoten knoten nodeidentifier identifier",
    ),
    (Namespace, "namespace", "namespaceindex namespaceuri nsindex ns"),
    (
        Address,
        "address",
        "plctag plctagname controllertag scadatag sourcetag tagpath kepwaretag ignitiontag plcaddress symbol adresse",
    ),
    (OfTag(Key::Server), "server", "opcserver opcuaserver"),
    (OfTag(Key::Kind), "kind", "tagkind"),
    (DataType, "data_type", "signaltype iotype tagtype datentyp"),
    (AnyType, "type", "typ"),
    (
        OfTag(Key::Unit),
        "unit",
        "units uom engunit engunits engineeringunit engineeringunits unitofmeasure unitofmeasurement unitsofmeasure eu egu einheit unité unidad",
    ),
    (
        OfTag(Key::Range),
        "range",
        "span measuringrange measurementrange instrumentrange calibratedrange calibrationrange eurange messbereich",
    ),
    (
        RangeLow,
        "range_low",
        "rangemin rangelo rangefrom lowrange minrange lrv lowerrange lowerrangevalue lowerrangelimit calmin eulo eulow eumin englow engmin scalelow scalemin spanlow spanmin min minimum minvalue messbereichmin messbereichvon messbereichanfang mbanfang",
    ),
    (
        RangeHigh,
        "range_high",
        "rangemax rangehi rangeto highrange maxrange urv upperrange upperrangevalue upperrangelimit calmax euhi euhigh eumax enghigh engmax scalehigh scalemax spanhigh spanmax max maximum maxvalue messbereichmax messbereichbis messbereichende mbende",
    ),
    (OfTag(Key::LowLow), "low_low", "ll lolo lltrip"),
    (OfTag(Key::Low), "low", "l lo lower unten unterer"),
    (OfTag(Key::High), "high", "h hi upper oben oberer"),
    (OfTag(Key::HighHigh), "high_high", "hh hihi hhtrip"),
    (OfTag(Key::Delay), "delay", "ondelay verzögerung"),
    (OfTag(Key::Deadband), "deadband", "hysteresis hysterese"),
    (OfTag(Key::States), "states", "statenames statetexts zustände"),
    (OfTag(Key::Abnormal), "abnormal", "abnormalstates"),
    (
        OfTag(Key::Description),
        "description",
        "tagdescription desc descr service servicedescription beschreibung bezeichnung descripción comment kommentar",
    ),
    (OfTag(Key::Sampling), "sampling", "samplinginterval"),
    (OfTag(Key::WrapsAt), "wraps_at", "rollover"),
    (TagSettings, "tag_settings", ""),
    (AssetSettings, "asset_settings", ""),
    (PlantSettings, "plant_settings", ""),
];

/// The headers of the levels above an asset, from the top down.
const PLANT_LEVELS: &str = "enterprise site plant werk facility building area plantarea processarea bereich \
    department location line productionline linie unit processunit plantunit unitno teilanlage cell workcell \
    system section subsystem";

/// The words that may accompany an alarm level in a header, as in `High Alarm`. They are removed in this order, so
/// `alarms` must come before `alarm`.
const LEVEL_WORDS: &str = "setpoints setpoint alarmlevel alarmvalue limitvalue alarms alarm alm limits limit thresholds threshold warning grenzwerte grenzwert";

/// The columns that `model export` writes.
pub const HEADER: [Column; 24] = [
    Asset,
    OfAsset(Key::Parent),
    OfAsset(Key::Name),
    OfAsset(Key::Type),
    Tag,
    OfTag(Key::Node),
    OfTag(Key::Kind),
    OfTag(Key::Unit),
    RangeLow,
    RangeHigh,
    OfTag(Key::LowLow),
    OfTag(Key::Low),
    OfTag(Key::High),
    OfTag(Key::HighHigh),
    OfTag(Key::Delay),
    OfTag(Key::Deadband),
    OfTag(Key::Description),
    OfTag(Key::States),
    OfTag(Key::Abnormal),
    OfTag(Key::Server),
    OfAsset(Key::Description),
    TagSettings,
    AssetSettings,
    PlantSettings,
];

impl Column {
    pub fn name(self) -> &'static str {
        COLUMNS.iter().find(|(column, ..)| *column == self).map_or("", |(_, name, _)| name)
    }

    /// Whether its cells are amounts or durations.
    pub fn is_quantity(self) -> bool {
        matches!(self, RangeLow | RangeHigh | OfTag(Key::Range | Key::Sampling))
            || matches!(self, OfTag(key) if key.is_limit())
    }

    /// The column that a header names, with the header's rank among that column's headers. 0 is its own name.
    pub fn named(header: &str) -> Option<(Column, usize)> {
        let find = |name: &str| {
            COLUMNS.iter().find_map(|(column, own, others)| {
                let is_own = own.split('_').flat_map(str::chars).eq(name.chars());
                let rank =
                    if is_own { 0 } else { 1 + others.split_whitespace().position(|other| other == name)? };
                Some((*column, rank))
            })
        };
        // `High Alarm`, `Alarm HH` and `Lower limit` name a level.
        let as_level = |name: &str| {
            let bare = LEVEL_WORDS.split(' ').fold(
                name.strip_suffix("sp").filter(|level| level.len() > 1).unwrap_or(name).to_owned(),
                |name, word| name.replace(word, ""),
            );
            let bare = match bare.as_str() {
                "min" => "low",
                "max" => "high",
                other => other,
            };
            find(bare).filter(|(column, _)| matches!(column, OfTag(key) if key.is_limit()))
        };
        let (whole, bare) = (normalised(header), normalised(split_unit(header).0));
        find(&whole).or_else(|| as_level(&whole)).or_else(|| find(&bare)).or_else(|| as_level(&bare))
    }
}

/// Recognises headers. It holds the user's `--column` options, which take precedence over the built-in names.
pub struct HeaderNames(HashMap<String, (String, Column)>);

/// The position of each column in one list.
pub struct ListLayout {
    places: HashMap<Column, usize>,
    /// The columns that place an asset in the plant, from the top down.
    pub levels: Vec<usize>,
    pub unread: Vec<String>,
}

impl HeaderNames {
    pub fn new(mapped: &[(String, String)]) -> Result<HeaderNames> {
        let entry = |(left, right): &(String, String)| {
            // Either way round is understood: `Header=node` or `node=Header`.
            let ways = [(left, right), (right, left)]
                .map(|(header, name)| Column::named(name).map(|(column, rank)| (rank, header, column)));
            let (_, header, column) =
                ways.into_iter().flatten().min_by_key(|(rank, ..)| *rank > 0).ok_or_else(|| {
                    let names: Vec<_> = COLUMNS.iter().map(|(_, name, _)| *name).collect();
                    anyhow!("--column: {} is not one of {}", quoted(right), names.join(", "))
                })?;
            Ok((normalised(header), (header.clone(), column)))
        };
        Ok(HeaderNames(mapped.iter().map(entry).collect::<Result<_>>()?))
    }

    /// Returns the column that a header names, and the header's rank. A `--column` option has the rank `None`, which
    /// sorts first.
    fn column(&self, header: &str) -> Option<(Column, Option<usize>)> {
        let stated = [header, split_unit(header).0]
            .iter()
            .find_map(|name| self.0.get(&normalised(name)))
            .map(|(_, column)| (*column, None));
        stated.or_else(|| Column::named(header).map(|(column, rank)| (column, Some(rank))))
    }

    pub fn is_mapped(&self, header: &str) -> bool {
        self.column(header).is_some_and(|(_, rank)| rank.is_none())
    }

    pub fn meaning(&self, header: &str) -> Option<Column> {
        self.column(header).map(|(column, _)| column)
    }

    pub fn count_known(&self, row: &Row) -> usize {
        const MAX_LIST_COLUMNS: usize = 500;
        let columns = row.texts().take(MAX_LIST_COLUMNS).filter_map(|header| self.meaning(header));
        columns.collect::<foldhash::HashSet<_>>().len()
    }

    pub fn layout(&self, header: &Row) -> Result<ListLayout> {
        let names: Vec<_> = header.texts().collect();
        self.0.values().try_for_each(|(typed, _)| header.require(typed))?;
        let mut found: Vec<_> = names
            .iter()
            .enumerate()
            .filter_map(|(at, name)| self.column(name).map(|(column, rank)| (rank, at, column)))
            .collect();
        // Beside `Eng. units`, a column `Unit` is the process unit.
        found.sort_by_key(|(rank, at, _)| (rank.is_some() && normalised(names[*at]) == "unit", *rank, *at));
        let mut places = HashMap::default();
        for (_, at, column) in found {
            // Beside `Measurement`, a column `Tag` holds the instrument's tag. `Signal` may be `4-20 mA`.
            if column == Tag
                && places.contains_key(&Tag)
                && !places.contains_key(&Instrument)
                && !["name", "signal"].contains(&normalised(names[at]).as_str())
            {
                places.insert(Instrument, places[&Tag]);
                places.insert(Tag, at);
            } else {
                places.entry(column).or_insert(at);
            }
        }
        let is_free = |at: &usize| match places.iter().find(|(_, place)| *place == at) {
            Some((column, _)) => *column == OfAsset(Key::Parent),
            None => self
                .column(names[*at])
                .is_none_or(|(column, _)| matches!(column, OfAsset(Key::Parent) | OfTag(Key::Unit))),
        };
        let mut levels: Vec<_> =
            (0..names.len()).filter(|at| level_rank(names[*at]).is_some()).filter(is_free).collect();
        levels.sort_by_key(|at| level_rank(names[*at]));
        // A column `Parent` names the one asset above. A `Unit` alone, beside `Eng. units`, may mean anything.
        let is_lone_unit =
            matches!(levels[..], [only] if normalised(names[only]) == "unit") && places.contains_key(&Asset);
        if is_lone_unit || places.get(&OfAsset(Key::Parent)).is_some_and(|at| !levels.contains(at)) {
            levels.clear();
        } else {
            places.remove(&OfAsset(Key::Parent));
        }
        // Without a column of asset ids, the assets' names or else their parents serve as ids.
        if !places.contains_key(&Asset)
            && let Some(at) =
                places.remove(&OfAsset(Key::Name)).or_else(|| places.remove(&OfAsset(Key::Parent)))
        {
            places.insert(Asset, at);
        }
        ensure!(
            [Tag, Instrument, OfTag(Key::Node)].iter().any(|column| places.contains_key(column)),
            "no column names the tags: {}; say which does with --column \"Header=tag\"",
            header.described()
        );
        let unread = names.iter().enumerate().filter(|(at, name)| {
            !name.is_empty() && !places.values().chain(&levels).any(|place| place == at)
        });
        Ok(ListLayout { unread: unread.map(|(_, name)| (*name).to_owned()).collect(), places, levels })
    }
}

fn level_rank(header: &str) -> Option<usize> {
    PLANT_LEVELS.split_whitespace().position(|level| level == normalised(header))
}

impl ListLayout {
    /// Reads the column `Unit` as a level of the plant.
    pub fn read_unit_as_level(&mut self, header: &Row) {
        if self.places.contains_key(&OfAsset(Key::Parent)) {
            return self.reassign(OfTag(Key::Unit), None, header);
        }
        self.levels.extend(self.places.remove(&OfTag(Key::Unit)));
        self.levels.sort_by_key(|at| level_rank(header.text(*at)));
    }

    pub fn place(&self, column: Column) -> Option<usize> {
        self.places.get(&column).copied()
    }

    pub fn reads(&self, at: usize) -> bool {
        self.places.values().chain(&self.levels).any(|place| *place == at)
    }

    /// Reads a column of unclear meaning as `meant`, or ignores it.
    pub fn reassign(&mut self, unclear: Column, meant: Option<Column>, header: &Row) {
        let Some(at) = self.places.remove(&unclear) else { return };
        match meant.filter(|meant| !self.places.contains_key(meant)) {
            Some(meant) => drop(self.places.insert(meant, at)),
            None => self.unread.push(header.text(at).to_owned()),
        }
    }

    /// The keys of a tag that the list has columns for.
    pub fn keys(&self) -> impl Iterator<Item = Key> + '_ {
        self.places.keys().filter_map(|column| match column {
            OfTag(Key::Node | Key::Server) => None,
            OfTag(key) => Some(*key),
            RangeLow => Some(Key::Range),
            _ => None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_are_known_as_people_write_them() {
        let cases = [
            ("Equipment No.", Asset),
            ("OPC UA Node ID", OfTag(Key::Node)),
            ("Eng. Units", OfTag(Key::Unit)),
            ("Range (min)", RangeLow),
            ("High Alarm", OfTag(Key::High)),
            ("Alarm HH", OfTag(Key::HighHigh)),
            ("Lo-Lo Limit", OfTag(Key::LowLow)),
            ("Max limit", OfTag(Key::High)),
            ("URV", RangeHigh),
            ("Alarm Lo SP", OfTag(Key::Low)),
            ("Alarm limits HH", OfTag(Key::HighHigh)),
            ("Grenzwert oben", OfTag(Key::High)),
            ("Delay [s]", OfTag(Key::Delay)),
            ("Messstelle", Instrument),
        ];
        for (header, column) in cases {
            assert_eq!(Column::named(header).map(|(column, _)| column), Some(column), "{header}");
        }
        for header in ["Setpoint", "Alarm", "Manufacturer", ""] {
            assert_eq!(Column::named(header), None, "{header}");
        }
    }
}
