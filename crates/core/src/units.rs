//! Engineering units: everyday spellings, and the UNECE codes that OPC UA servers publish.

use std::fmt;
use std::sync::{Arc, LazyLock};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::text::excerpt;

/// A UNECE common code.
type Code = &'static str;

const TABLE: &str = include_str!("units.txt");

struct Row {
    /// All codes for this unit. The first is the one that [`Unit::code`] returns.
    codes: Vec<Code>,
    symbol: &'static str,
    spellings: Vec<String>,
}

static ROWS: LazyLock<Vec<Row>> = LazyLock::new(|| {
    let lines = TABLE.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once(' '));
    let row = |(codes, spellings): (&'static str, &'static str)| Row {
        codes: codes.split('=').collect(),
        symbol: spellings.split(", ").next().unwrap_or_default(),
        spellings: spellings.split(", ").map(normalised).collect(),
    };
    lines.map(row).collect()
});

/// Removes differences in superscripts, spaces and look-alike signs, so that `m³/h` equals `m3 / h`.
fn normalised(spelling: &str) -> String {
    use unicode_normalization::UnicodeNormalization;
    let to_degree_sign = |c| if matches!(c, 'º' | '˚') { '°' } else { c };
    let letters = spelling
        .chars()
        .map(to_degree_sign)
        .nfkc()
        .filter(|c| !matches!(c, ' ' | '^' | '·' | '*' | '.' | '_'));
    letters.map(|c| if c == 'μ' { 'u' } else { c }).collect()
}

/// Maps each spelling to its unit's code, or to `None` if two units share the spelling.
type Spellings = HashMap<String, Option<Code>>;

fn spellings(fold: fn(String) -> String) -> Spellings {
    let mut known = Spellings::default();
    for Row { codes, spellings, .. } in ROWS.iter() {
        let code = codes[0];
        for spelling in spellings {
            let meaning = known.entry(fold(spelling.clone())).or_insert(Some(code));
            *meaning = meaning.filter(|first| *first == code);
        }
    }
    known
}

fn code_of(spelling: &str) -> Option<Code> {
    static EXACT: LazyLock<Spellings> = LazyLock::new(|| spellings(|spelling| spelling));
    static ANY_CASE: LazyLock<Spellings> = LazyLock::new(|| spellings(|spelling| spelling.to_lowercase()));
    let spelling = normalised(spelling);
    *EXACT.get(&spelling).or_else(|| ANY_CASE.get(&spelling.to_lowercase()))?
}

/// An engineering unit. It is shown as it was typed, but two spellings of one unit are equal.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Unit {
    text: Arc<str>,
    code: Option<Code>,
}

impl Unit {
    /// Letter case is ignored where that leaves one meaning: `BAR` is bar, but `mw` is neither mW nor MW.
    pub fn new(text: &str) -> Unit {
        Unit { text: text.trim().into(), code: code_of(text) }
    }

    /// The unit of an `EUInformation`. It has our symbol if we know the id, and otherwise the server's own name for it.
    pub fn published(unit_id: i32, display_name: &str) -> Option<Unit> {
        match ROWS.iter().find(|row| row.codes.iter().any(|code| id_of(code) == unit_id)) {
            Some(row) => Some(Unit::new(row.symbol)),
            None => Some(Unit::new(&excerpt(display_name, 32))).filter(|unit| !unit.text.is_empty()),
        }
    }

    /// The unit that has this UNECE common code, such as `KWH`.
    pub fn from_code(code: &str) -> Option<Unit> {
        Unit::published(id_of(code), "")
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The UNECE common code, such as `CEL`.
    pub fn code(&self) -> Option<Code> {
        self.code
    }

    /// The code as an `EUInformation` holds it.
    pub fn unit_id(&self) -> Option<i32> {
        self.code.map(id_of)
    }

    /// Whether a server's unit can be the one that the model means. It is like `==`, except that an ambiguous spelling
    /// agrees with each of its meanings: `g` agrees with both gram and gravity.
    pub fn agrees_with(&self, other: &Unit) -> bool {
        let has_spelling = |unit: &Unit, text: &str| {
            let text = normalised(text).to_lowercase();
            let row = ROWS.iter().find(|row| Some(row.codes[0]) == unit.code);
            row.is_some_and(|row| row.spellings.iter().any(|spelling| spelling.to_lowercase() == text))
        };
        self == other
            || (self.code.is_none() && has_spelling(other, &self.text))
            || (other.code.is_none() && has_spelling(self, &other.text))
    }
}

fn id_of(code: &str) -> i32 {
    code.bytes().fold(0, |id, byte| id << 8 | i32::from(byte))
}

impl PartialEq for Unit {
    fn eq(&self, other: &Unit) -> bool {
        self.text == other.text
            || match (self.code, other.code) {
                (None, None) => normalised(&self.text) == normalised(&other.text),
                (ours, theirs) => ours == theirs,
            }
    }
}

impl From<String> for Unit {
    fn from(text: String) -> Unit {
        Unit::new(&text)
    }
}

impl From<Unit> for String {
    fn from(unit: Unit) -> String {
        unit.text.to_string()
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn everyday_spellings_find_their_code_and_stay_as_typed() {
        for (code, spellings) in [
            ("MQH", &["m3/h", "m³/h", "M3/H", "m^3 / h"][..]),
            ("CEL", &["degC", "°C", "ºC", "deg C", "℃", "DEGC"]),
            ("G42", &["µS/cm", "μS/cm", "uS/cm"]),
            ("NU", &["Nm", "N·m"]),
            ("MAW", &["MW"]),
            ("C31", &["mW"]),
        ] {
            for spelling in spellings {
                let unit = Unit::new(spelling);
                assert_eq!((unit.code(), unit.as_str()), (Some(code), *spelling));
            }
        }
    }

    #[test]
    fn what_is_unknown_or_ambiguous_has_no_code() {
        for spelling in ["bottles", "mw", "g", "Nm3/h", "barg"] {
            assert_eq!(Unit::new(spelling).code(), None, "{spelling}");
        }
        assert_ne!(Unit::new("mW"), Unit::new("MW"));
        assert!(
            Unit::new("g").agrees_with(&Unit::new("gn")) && !Unit::new("g").agrees_with(&Unit::new("kg"))
        );
    }

    #[test]
    fn a_published_id_gives_a_unit_that_is_the_same_once_stored() {
        assert_eq!(Unit::new("degC").unit_id(), Some(0x43_45_4C));
        assert_eq!(Unit::published(id_of("M46"), "r/min"), Some(Unit::new("RPM")));
        assert_eq!(Unit::published(-1, "cases").unwrap().as_str(), "cases");
        assert_eq!(Unit::published(-1, ""), None);
        for row in ROWS.iter().filter(|row| row.symbol != "g") {
            assert_eq!(Unit::published(id_of(row.codes[0]), "").unwrap().code(), Some(row.codes[0]));
        }
    }
}
