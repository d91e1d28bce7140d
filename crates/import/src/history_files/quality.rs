//! The quality of a value, from the words, letters and numbers that historians write for it.

use foldhash::HashSet;
use tagbridge_core::series::{Quality, Status};
use tagbridge_core::text::quoted;

use super::values;
use crate::sheet::{Row, RowError, Table, normalised};
use crate::tag_models::snake_case;

/// PI stores a digital state as the negative of 65,536 times its set's number plus its position in the set.
pub const PI_STATE_SET_SIZE: i64 = 1 << 16;

/// What the numbers in a quality column mean. The schemes disagree: 0 is bad in OPC DA and good in OPC UA.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum QualityCodes {
    OpcDa,
    OpcUa,
    /// The `Quality` column of AVEVA (Wonderware) Historian.
    Wonderware,
    Ignition,
    /// 1 or `true` is good, and all else is bad.
    OneIsGood,
    /// 0 or `false` is good, and all else is bad.
    ZeroIsGood,
    /// PI's `status`: 0 is good, and a negative number is a system state such as `Shutdown`.
    Pi,
    /// PI's flag: 1 or `true` is uncertain.
    Questionable,
}

impl QualityCodes {
    pub fn describe(self) -> &'static str {
        match self {
            QualityCodes::OpcDa => "OPC DA codes",
            QualityCodes::OpcUa => "OPC UA status codes",
            QualityCodes::Wonderware => "Wonderware codes",
            QualityCodes::Ignition => "Ignition codes",
            QualityCodes::OneIsGood => "codes in which 1 is good",
            QualityCodes::ZeroIsGood => "codes in which 0 is good",
            QualityCodes::Pi => "PI's codes",
            QualityCodes::Questionable => "flags in which 1 is uncertain",
        }
    }

    fn quality(self, code: u32) -> Option<Quality> {
        use Quality::{Bad, Good, Uncertain};
        Some(match (self, code) {
            // The high byte of an OPC DA quality belongs to the vendor.
            (QualityCodes::OpcDa, 0..=0xffff) => match code & 0xff {
                0..=63 => Bad,
                64..=127 => Uncertain,
                // WinCC uses 128 for good, as PROFIBUS PA does.
                128..=131 | 192..=255 => Good,
                _ => return None,
            },
            // A small number other than 0 would be "good" with only limit bits set. It is another scheme's.
            (QualityCodes::OpcUa, 0 | 0x400..) | (QualityCodes::Ignition, 0x4000_0000..) => {
                Status(code).quality()
            }
            (QualityCodes::Wonderware, 0 | 133) | (QualityCodes::Ignition, 192..=203) => Good,
            (QualityCodes::Wonderware, 16) | (QualityCodes::Ignition, 256..=261) => Uncertain,
            (QualityCodes::Ignition, 64..=91) => Uncertain,
            // Ignition's history tables keep the codes of version 7, in which 0 is bad.
            (QualityCodes::Wonderware, 1) | (QualityCodes::Ignition, 0..=35 | 300..=1000) => Bad,
            (QualityCodes::OneIsGood, 1)
            | (QualityCodes::ZeroIsGood | QualityCodes::Pi | QualityCodes::Questionable, 0) => Good,
            (QualityCodes::OneIsGood | QualityCodes::ZeroIsGood | QualityCodes::Pi, _) => Bad,
            (QualityCodes::Questionable, _) => Uncertain,
            _ => return None,
        })
    }

    /// The scheme that this code belongs to, if no other scheme uses it.
    fn identified_by(code: u32) -> Option<QualityCodes> {
        match code {
            192..=219 => Some(QualityCodes::OpcDa),
            133 => Some(QualityCodes::Wonderware),
            // An OPC UA code has its meaning in the high half; Ignition's is in the low half.
            0x4000_0000.. if code >> 16 & 0x3fff == 0 && code & 0x300 != 0 => Some(QualityCodes::Ignition),
            0x1_0000.. => Some(QualityCodes::OpcUa),
            _ => None,
        }
    }
}

fn parse_code(cell: &str) -> Option<u32> {
    match cell.strip_prefix("0x").or_else(|| cell.strip_prefix("0X")).or_else(|| cell.strip_prefix("16#")) {
        Some(digits) => u32::from_str_radix(digits, 16).ok(),
        None => {
            let whole = cell.trim_end_matches('0').strip_suffix(['.', ',']).unwrap_or(cell);
            // Databases store a 32-bit status code as a signed number.
            whole.parse().ok().or_else(|| whole.parse().ok().map(i32::cast_unsigned))
        }
    }
}

/// Reads a quality that is written in words. The names of OPC UA's and Ignition's codes start with their severity, as
/// in `BadNotConnected`.
pub fn from_name(cell: &str) -> Option<Quality> {
    const NAMES: [(Quality, &str); 3] = [
        (Quality::Good, "good statusgood theoperationsucceeded gut"),
        (Quality::Uncertain, "uncertain statusuncertain doubtful questionable unsicher"),
        (Quality::Bad, "bad statusbad error invalid schlecht"),
    ];
    let word = normalised(cell);
    let starts = |names: &str| names.split(' ').any(|name| word.starts_with(name));
    let from_name = NAMES.iter().find(|(_, names)| starts(names)).map(|(quality, _)| *quality);
    from_name.or(matches!(&*word, "ok" | "ok0x0" | "valid").then_some(Quality::Good))
}

/// Returns whether an unknown header may be that of a quality column.
///
/// If the file has a column for each tag, `value_headers` are the normalised headers of those columns. Most unknown
/// columns are then tags that the model lacks, so `Flow_Error` counts only if there is a column `Flow`. Otherwise
/// `value_headers` is `None`: every column describes the row's one value, so more words count.
pub fn is_suggested_by_header(header: &str, value_headers: Option<&HashSet<String>>) -> bool {
    const WORDS: &str = "good bad invalid stale suspect doubtful error q qc güte estado stato état";
    const WORDS_OF_LONG_FORM: &str =
        "status sts valid ok err fault flag flags uncertain questionable gute etat";
    let name = normalised(header);
    let by_word = match value_headers {
        Some(headers) => WORDS.split(' ').filter_map(|word| name.strip_suffix(word)).any(|rest| {
            let rest = rest.strip_suffix("is").filter(|_| !headers.contains(rest)).unwrap_or(rest);
            rest.is_empty() || headers.contains(rest)
        }),
        None => snake_case(header)
            .split('_')
            .chain([&*name])
            .any(|word| WORDS.split(' ').chain(WORDS_OF_LONG_FORM.split(' ')).any(|known| known == word)),
    };
    by_word || ["qualit", "calidad", "validit"].iter().any(|word| name.contains(word))
}

/// Whether the cells of an unknown column are mostly the words of a quality, or all its OPC DA codes.
pub fn is_suggested_by_cells<'a>(cells: impl Iterator<Item = &'a str> + Clone, is_long_form: bool) -> bool {
    let has_word = |word: &str| cells.clone().any(|cell| normalised(cell).starts_with(word));
    let mostly_named = cells.clone().filter_map(from_name).count() * 2 >= cells.clone().count().max(1);
    let is_code =
        |cell: &str| cell.parse::<u8>().is_ok_and(|code| code % 4 == 0 && !(92..192).contains(&code));
    (mostly_named && (is_long_form || has_word("good") || has_word("bad")))
        || (has_word("192") && cells.clone().all(is_code))
}

/// Reads one quality column.
pub struct QualityReader<'a> {
    table: &'a Table,
    column: usize,
    /// The scheme that the header or the user gave.
    stated: Option<QualityCodes>,
    /// The scheme that the column's numbers identify, if any. The outer `None` means that the file has not been
    /// searched yet, which happens at the first number.
    inferred: Option<Option<QualityCodes>>,
}

impl<'a> QualityReader<'a> {
    pub fn new(table: &'a Table, column: usize, stated: Option<QualityCodes>) -> QualityReader<'a> {
        QualityReader { table, column, stated, inferred: None }
    }

    #[inline]
    pub fn read(&mut self, row: &Row) -> Result<Quality, RowError> {
        match row.cell(self.column).text {
            "" | "good" | "Good" => Ok(Quality::Good),
            cell => self.read_other(cell),
        }
    }

    fn read_other(&mut self, cell: &str) -> Result<Quality, RowError> {
        let header = || quoted(self.table.header().text(self.column));
        if let Some(code) = parse_code(cell).or_else(|| values::flag(cell).map(u32::from)) {
            if self.stated == Some(QualityCodes::Pi) && i64::from(code.cast_signed()) <= -PI_STATE_SET_SIZE {
                return Err(RowError::Ambiguous(format!(
                    "the status {} is the state of a digital point, which PI's table picomp keeps in the column {}; \
                     export from picomp2, which keeps it with the values",
                    quoted(cell),
                    header()
                )));
            }
            let quality = match self.stated {
                Some(codes) => codes.quality(code),
                None => match *self.inferred.get_or_insert_with(|| infer_codes(self.table, self.column)) {
                    // Ignition shares 192 with OPC DA, and the two disagree about larger codes.
                    Some(QualityCodes::OpcDa) if code > 255 => {
                        QualityCodes::Ignition.quality(code).filter(|_| code & 0xc0 != 0xc0 || code > 0xffff)
                    }
                    codes => codes.and_then(|codes| codes.quality(code)),
                },
            };
            return quality.ok_or_else(|| {
                RowError::Ambiguous(format!(
                    "the quality {} in the column {} is ambiguous: historians give it different meanings; give \
                     --quality-codes opc-da, opc-ua, wonderware, ignition, one-is-good or zero-is-good",
                    quoted(cell),
                    header()
                ))
            });
        }
        match cell {
            // FactoryTalk View writes D for disabled, E for a communication error, U for uninitialised and S for stale.
            "D" | "E" | "U" => Ok(Quality::Bad),
            "S" => Ok(Quality::Uncertain),
            _ => from_name(cell).ok_or_else(|| {
                RowError::Bad(format!(
                    "the quality {} is not good, uncertain or bad; if the column {} is not a quality, give --column {}",
                    quoted(cell),
                    header(),
                    quoted(&format!("{}=ignore", self.table.header().text(self.column)))
                ))
            }),
        }
    }
}

/// Returns the scheme of the first number in the column that belongs to only one scheme.
#[cold]
fn infer_codes(table: &Table, column: usize) -> Option<QualityCodes> {
    let inferred =
        table.find_map(|row| parse_code(row.cell(column).text).and_then(QualityCodes::identified_by));
    // If the file cannot be read to its end, the caller's own pass reports that.
    inferred.unwrap_or_default()
}
