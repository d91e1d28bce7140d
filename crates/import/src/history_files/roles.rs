//! The headers that historians and loggers give to columns other than a tag's.

use super::quality::QualityCodes;
use crate::sheet::{normalised, split_unit};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Time,
    Date,
    Milliseconds,
    /// WinCC's `Time_ms`: the row's time again, in millionths of a day.
    WinCcTime,
    Zone,
    /// A part of a time, or an offset from one, that the import cannot read.
    TimePart,
    Until,
    /// FactoryTalk View writes `E` here in the last row before logging stops.
    Marker,
    Asset,
    Tag,
    Value,
    Unit,
    /// It has the scheme of the column's numbers, if the header identifies one.
    Quality(Option<QualityCodes>),
    /// Tells apart series that have the same tag name, such as InfluxDB's `_measurement`.
    Source,
    /// A column that is known not to affect the meaning of the others, such as the bounds of a query.
    Redundant,
    /// The user asked for it to be left out.
    Ignored,
    Unknown,
}

/// The headers for each role, in the form that [`normalised`] gives. The first one is the name that `--column` documents.
const ROLES: [(Role, &str); 20] = [
    (
        Role::Time,
        "time timestamp datetime dateandtime timestring tstamp ts sourcetimestamp sourcetime zeit zeitstempel \
         zeitpunkt uhrzeit datumuhrzeit datumzeit heure horodatage hora fechahora ora dataora tijd czas tid \
         время 时间 時間 時刻 日時",
    ),
    (Role::Date, "date datum fecha дата 日期 日付"),
    (Role::Milliseconds, "milliseconds millisecond millis millitm msec msecs ms millisec millisekunden"),
    (Role::Zone, "timezone tz zeitzone utcoffset wwtimezone"),
    (
        Role::TimePart,
        "hour minute second sec microseconds microsecond micros usec nanoseconds nanos subsecond fraction dst \
         daylightsaving isdst timeoffset offset gmtoffset tzoffset utcdiff elapsed elapsedtime stunde sekunde",
    ),
    (Role::Until, "until"),
    (Role::Marker, "marker"),
    (Role::Asset, "assetid asset equipment equipmentid anlage"),
    (
        Role::Tag,
        "tag tagname tagpath varname valuename variable signal field pointname itemid nodeid node path point item \
         name metric series datasource tagid tagindex valueid",
    ),
    (
        Role::Value,
        "value val varvalue realvalue floatvalue intvalue stringvalue svalue vvalue wert messwert valeur valor valore",
    ),
    (Role::Unit, "unit units uom einheit unitsabbreviation engunits wwunit"),
    (
        Role::Quality(None),
        "quality qualität qualitaet qualité calidad qualità qualidade kwaliteit qualitycode dataquality qual \
         status sts flags flag",
    ),
    (Role::Quality(Some(QualityCodes::OpcDa)), "opcquality opcdaquality"),
    (Role::Quality(Some(QualityCodes::OpcUa)), "statuscode uastatus opcuastatus opcuaquality"),
    (Role::Quality(Some(QualityCodes::Ignition)), "dataintegrity"),
    (Role::Quality(Some(QualityCodes::OneIsGood)), "validity valid isvalid isgood gültig"),
    (Role::Quality(Some(QualityCodes::Questionable)), "questionable isquestionable"),
    (Role::Source, "measurement table result device host machine site station location server channel"),
    (
        Role::Redundant,
        "substituted annotated wwtagkey wwrowcount wwresolution wwedgedetection wwretrievalmode \
         wwtimedeadband wwvaluedeadband wwversion wwcyclecount wwtimestamprule wwinterpolationtype wwqualityrule",
    ),
    (Role::Ignored, "ignore"),
];

/// Returns the role of a normalised header, and its position among the headers of that role.
pub fn ranked_role(name: &str) -> (Role, usize) {
    let rank_in = |(role, names): &(Role, &str)| {
        Some((*role, names.split_whitespace().position(|known| known == name)?))
    };
    ROLES.iter().find_map(rank_in).unwrap_or((Role::Unknown, 0))
}

/// Normalises a header and removes its unit, and the number that tells repeats apart: `Sts_00` becomes `sts`.
pub fn stem(header: &str) -> String {
    normalised(split_unit(header).0).trim_end_matches(|c: char| c.is_ascii_digit()).to_owned()
}

pub fn role(header: &str) -> Role {
    let name = stem(header);
    let without_zone = ["utc", "gmt", "local"].iter().fold(name.clone(), |name, zone| name.replace(zone, ""));
    match (ranked_role(&name).0, ranked_role(&without_zone).0) {
        (Role::Unknown, role @ (Role::Time | Role::Date)) => role,
        (Role::Unknown, _) if matches!(&*name, "utc" | "gmt") => Role::Time,
        // `Value2` and `Signal 1` are more likely the names of tags.
        (Role::Value | Role::Tag | Role::Source | Role::Unit | Role::Asset, _)
            if name != normalised(split_unit(header).0) =>
        {
            Role::Unknown
        }
        (Role::Ignored, _) => Role::Unknown,
        (role, _) => role,
    }
}

/// If a header ends in a word for a unit, returns the normalised text before it: `flow` for `Flow unit`, and an empty
/// text for `Eng. units`.
pub fn without_unit_word(header: &str) -> Option<String> {
    let (name, (_, words)) = (stem(header), ROLES.iter().find(|(role, _)| *role == Role::Unit)?);
    words
        .split_whitespace()
        .filter_map(|word| name.strip_suffix(word))
        .min_by_key(|rest| rest.len())
        .map(str::to_owned)
}

/// Returns each way to split a normalised header into a name and a role. For example, `flowquality` is `flow` and a
/// quality.
pub fn splits(name: &str) -> impl Iterator<Item = (&str, Role)> {
    let role_of = |word: &str| match word {
        "q" => Role::Quality(None),
        "valuey" => Role::Value,
        _ => ranked_role(word).0,
    };
    let parts = name.char_indices().skip(1).map(|(at, _)| name.split_at(at));
    let both_orders = parts.flat_map(move |(start, end)| [(start, role_of(end)), (end, role_of(start))]);
    both_orders.filter(|(_, role)| matches!(role, Role::Time | Role::Date | Role::Quality(_) | Role::Value))
}
