//! Engineering units: everyday spellings, and the UNECE codes that OPC UA servers publish.

use std::fmt;
use std::sync::{Arc, LazyLock};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

/// A UNECE common code.
type Code = &'static str;

/// A line for each unit: its code, its symbol, then other spellings.
const TABLE: &str = include_str!("units.txt");

fn rows() -> impl Iterator<Item = (&'static str, std::str::Split<'static, &'static str>)> {
    let rows = TABLE.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once(' '));
    rows.map(|(code, spellings)| (code, spellings.split(", ")))
}

/// Superscripts, spaces and look-alike signs make no other unit.
fn plain(spelling: &str) -> String {
    use unicode_normalization::UnicodeNormalization;
    let ring = |c| if matches!(c, 'º' | '˚') { '°' } else { c };
    let letters =
        spelling.chars().map(ring).nfkc().filter(|c| !matches!(c, ' ' | '^' | '·' | '*' | '.' | '_'));
    letters.map(|c| if c == 'μ' { 'u' } else { c }).collect()
}

/// Spellings with their code, or with none where two units share the spelling.
type Spellings = HashMap<String, Option<Code>>;

fn spellings(fold: fn(String) -> String) -> Spellings {
    let mut known = Spellings::default();
    for (code, spellings) in rows() {
        for spelling in spellings {
            let meaning = known.entry(fold(plain(spelling))).or_insert(Some(code));
            *meaning = meaning.filter(|first| *first == code);
        }
    }
    known
}

fn code_of(spelling: &str) -> Option<Code> {
    static EXACT: LazyLock<Spellings> = LazyLock::new(|| spellings(|spelling| spelling));
    static ANY_CASE: LazyLock<Spellings> = LazyLock::new(|| spellings(|spelling| spelling.to_lowercase()));
    let spelling = plain(spelling);
    *EXACT.get(&spelling).or_else(|| ANY_CASE.get(&spelling.to_lowercase()))?
}

/// Shown as it was typed. Two spellings of one unit are equal.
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

    /// From an `EUInformation`: our symbol if we know the id, else the server's own name for it.
    pub fn published(unit_id: i32, display_name: &str) -> Option<Unit> {
        match rows().find(|(code, _)| id_of(code) == unit_id) {
            Some((code, mut spellings)) => Some(Unit { text: spellings.next()?.into(), code: Some(code) }),
            None => Some(Unit::new(&crate::text::printable(&crate::text::shortened(display_name, 32))))
                .filter(|unit| !unit.text.is_empty()),
        }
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

    /// Whether a server's unit may be what the model means: as `==`, but `g` agrees with both gram and gravity.
    pub fn agrees_with(&self, other: &Unit) -> bool {
        let spells = |unit: &Unit, text: &str| {
            let text = plain(text).to_lowercase();
            rows().any(|(code, mut all)| {
                Some(code) == unit.code && all.any(|one| plain(one).to_lowercase() == text)
            })
        };
        self == other
            || (self.code.is_none() && spells(other, &self.text))
            || (other.code.is_none() && spells(self, &other.text))
    }
}

fn id_of(code: &str) -> i32 {
    code.bytes().fold(0, |id, byte| id << 8 | i32::from(byte))
}

impl PartialEq for Unit {
    fn eq(&self, other: &Unit) -> bool {
        self.text == other.text
            || match (self.code, other.code) {
                (None, None) => plain(&self.text) == plain(&other.text),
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
