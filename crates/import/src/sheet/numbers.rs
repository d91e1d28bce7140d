//! Numbers with either decimal mark, thousands marks, and the minus signs that spreadsheets write.

use tagbridge_core::text::quoted;
use unicode_normalization::UnicodeNormalization;

use super::{Cell, DecimalMark, RowError, Table};

impl DecimalMark {
    fn other(self) -> DecimalMark {
        if self == DecimalMark::Point { DecimalMark::Comma } else { DecimalMark::Point }
    }

    fn sign(self) -> char {
        if self == DecimalMark::Point { '.' } else { ',' }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    /// Written without a fraction, and kept exactly.
    Whole(i128),
    Real(f64),
}

impl Number {
    #[inline]
    pub fn real(self) -> f64 {
        match self {
            Number::Whole(n) => n as f64,
            Number::Real(x) => x,
        }
    }
}

/// How a cell can be read without looking at other cells.
#[derive(Debug, PartialEq)]
enum ParsedNumber {
    /// The cell can be read in only one way. If that shows the file's decimal mark, as `2,5` does, the mark is
    /// included.
    Unambiguous(Number, Option<DecimalMark>),
    /// A cell such as `1,234`. It is `fraction` if `mark` is the file's decimal mark, and `whole` if it is the
    /// thousands mark.
    Ambiguous { mark: DecimalMark, fraction: Number, whole: Number },
}

fn parse_plain(text: &str) -> Option<Number> {
    if text.bytes().any(|byte| matches!(byte, b'.' | b'e' | b'E')) || text == "-0" {
        return text.parse().ok().filter(|x: &f64| x.is_finite()).map(Number::Real);
    }
    let whole = text.parse::<i64>().map(i128::from).or_else(|_| text.parse());
    whole
        .map(Number::Whole)
        .ok()
        .or_else(|| text.parse().ok().filter(|x: &f64| x.is_finite()).map(Number::Real))
}

/// Whether digits split at a thousands mark are in groups of three, or of two as in India.
fn is_grouped(digits: &str, marks: &[char]) -> bool {
    let groups: Vec<_> = digits.split(marks).map(str::len).collect();
    match groups.as_slice() {
        [1..=3, middle @ .., 3] if !digits.starts_with('0') => {
            middle.iter().all(|size| *size == 3)
                || (digits.contains(',') && middle.iter().all(|size| *size == 2))
        }
        _ => false,
    }
}

#[inline]
fn parse(text: &str) -> Option<ParsedNumber> {
    // Nearly every cell is digits with at most one mark, and is read without a copy.
    let digits = text.strip_prefix('-').unwrap_or(text).as_bytes();
    let Some(at) = digits.iter().position(|byte| !byte.is_ascii_digit()) else {
        return Some(ParsedNumber::Unambiguous(parse_plain(text)?, None));
    };
    let fraction = &digits[at + 1..];
    if !matches!(digits[at], b'.' | b',') || !fraction.iter().all(u8::is_ascii_digit) {
        return parse_formatted(text);
    }
    let mark = if digits[at] == b'.' { DecimalMark::Point } else { DecimalMark::Comma };
    let real = match mark {
        DecimalMark::Point => text.parse::<f64>(),
        DecimalMark::Comma => text.replace(',', ".").parse(),
    };
    let real = real.ok().filter(|x| x.is_finite())?;
    Some(if fraction.len() == 3 && (1..=3).contains(&at) && digits[0] != b'0' {
        let whole = Number::Whole(((real * 1000.0).round() as i64).into());
        ParsedNumber::Ambiguous { mark, fraction: Number::Real(real), whole }
    } else {
        ParsedNumber::Unambiguous(Number::Real(real), Some(mark))
    })
}

/// Parses a number that has a plus sign, an exponent, thousands marks or full-width digits.
#[cold]
fn parse_formatted(cell: &str) -> Option<ParsedNumber> {
    let plain = |c: char| match c {
        '\u{2212}' | '\u{2013}' => '-',
        // Only these characters are normalised, because NFKC would also turn the ³ of `10³` into a digit.
        _ if c.is_whitespace() || c >= '\u{ff00}' => c.nfkc().next().unwrap_or(c),
        _ => c,
    };
    let text: String = cell.chars().map(plain).collect();
    let bracketed = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    let negative = bracketed.or_else(|| text.strip_prefix('-')).or_else(|| text.strip_suffix('-'));
    let sign = if negative.is_some() { "-" } else { "" };
    let unsigned = negative.or_else(|| text.strip_prefix('+')).unwrap_or(&text).trim();
    let (mantissa, exponent) = unsigned.split_at(unsigned.find(['e', 'E']).unwrap_or(unsigned.len()));
    const SPACES: [char; 3] = [' ', '\'', '\u{2019}'];
    if !mantissa.chars().all(|c| c.is_ascii_digit() || matches!(c, '.' | ',') || SPACES.contains(&c)) {
        return None;
    }
    let marks = mantissa.matches(['.', ',']).count();
    if marks <= 1 && exponent.is_empty() && !mantissa.contains(SPACES) {
        return parse(&format!("{sign}{mantissa}"));
    }
    let mark = mantissa.rfind(['.', ',']).map(|at| {
        let last = if mantissa[at..].starts_with('.') { DecimalMark::Point } else { DecimalMark::Comma };
        if mantissa.matches(last.sign()).count() > 1 { last.other() } else { last }
    });
    let (whole, fraction) = match mark.and_then(|mark| mantissa.split_once(mark.sign())) {
        Some((whole, fraction)) => (whole, format!(".{fraction}")),
        None => (mantissa, String::new()),
    };
    let thousands = [SPACES[0], SPACES[1], SPACES[2], '.', ','];
    if whole.contains(thousands) && !is_grouped(whole, &thousands) {
        return None;
    }
    Some(ParsedNumber::Unambiguous(
        parse_plain(&format!("{sign}{}{fraction}{exponent}", whole.replace(thousands, "")))?,
        mark,
    ))
}

/// Reads the numbers in some columns of a table.
pub struct NumberReader<'a> {
    table: &'a Table,
    columns: Vec<usize>,
    /// For each [`DecimalMark`], the first cell that clearly used it.
    first_with_mark: [Option<String>; 2],
    /// The decimal mark that was assumed for an ambiguous cell, and that cell.
    relied_on: Option<(DecimalMark, String)>,
}

impl<'a> NumberReader<'a> {
    pub fn new(table: &'a Table, columns: Vec<usize>) -> NumberReader<'a> {
        NumberReader { table, columns, first_with_mark: [None, None], relied_on: None }
    }

    /// Returns `None` if the cell is not a finite number.
    #[inline]
    pub fn read(&mut self, cell: Cell) -> Result<Option<Number>, RowError> {
        if cell.stored_number {
            return Ok(parse_plain(cell.text));
        }
        match parse(cell.text) {
            None => Ok(None),
            Some(ParsedNumber::Unambiguous(number, Some(mark)))
                if self.first_with_mark[mark as usize].is_none() =>
            {
                self.first_with_mark[mark as usize] = Some(cell.text.to_owned());
                match &self.relied_on {
                    Some((relied, earlier)) if *relied != mark => Err(self.ambiguous(earlier)),
                    _ => Ok(Some(number)),
                }
            }
            Some(ParsedNumber::Unambiguous(number, _)) => Ok(Some(number)),
            Some(ParsedNumber::Ambiguous { mark, fraction, whole }) => {
                let decimal = match (self.table.options.decimal, &self.relied_on) {
                    (Some(decimal), _) | (None, &Some((decimal, _))) => decimal,
                    (None, None) => self.infer_decimal_mark(cell.text, mark)?,
                };
                Ok(Some(if decimal == mark { fraction } else { whole }))
            }
        }
    }

    #[cold]
    fn infer_decimal_mark(&mut self, cell: &str, written: DecimalMark) -> Result<DecimalMark, RowError> {
        let decimal = match &self.first_with_mark {
            [Some(_), Some(_)] => None,
            [Some(_), None] => Some(DecimalMark::Point),
            [None, Some(_)] => Some(DecimalMark::Comma),
            // A file that separates its cells with commas has decimal points.
            [None, None] if written == DecimalMark::Point && self.table.separator() == Some(b',') => {
                Some(DecimalMark::Point)
            }
            [None, None] => self.find_decimal_mark(),
        };
        let decimal = decimal.ok_or_else(|| self.ambiguous(cell))?;
        self.relied_on = Some((decimal, cell.to_owned()));
        Ok(decimal)
    }

    /// Returns the decimal mark of the first cell in the file that is not ambiguous.
    fn find_decimal_mark(&self) -> Option<DecimalMark> {
        let found = self.table.find_map(|row| {
            let cells =
                self.columns.iter().map(|column| row.cell(*column)).filter(|cell| !cell.stored_number);
            cells.filter_map(|cell| parse(cell.text)).find_map(|parsed| match parsed {
                ParsedNumber::Unambiguous(_, mark) => mark,
                ParsedNumber::Ambiguous { .. } => None,
            })
        });
        // A read error is ignored here, because the caller's own pass through the file reports it.
        found.unwrap_or_default()
    }

    fn ambiguous(&self, cell: &str) -> RowError {
        let why = match &self.first_with_mark {
            [Some(point), Some(comma)] => {
                format!("the file has both {} and {}", quoted(point), quoted(comma))
            }
            _ => "no other number in the file settles it".to_owned(),
        };
        RowError::Ambiguous(format!(
            "{} is ambiguous: its mark may be a decimal or a thousands mark, and {why}; \
             give --decimal point or --decimal comma",
            quoted(cell)
        ))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::sheet::Options;
    use crate::sheet::table::tests::try_table;

    fn column(cells: &[&str], decimal: Option<DecimalMark>) -> Result<Vec<f64>, RowError> {
        let text = cells.iter().fold("time;value\n".to_owned(), |text, cell| text + "t;" + cell + "\n");
        let table = try_table(text, &Options { decimal, ..Options::default() }).unwrap();
        let mut numbers = NumberReader::new(&table, vec![1]);
        cells.iter().map(|cell| Ok(numbers.read((*cell).into())?.unwrap().real())).collect()
    }

    #[test]
    fn spellings_with_one_reading_need_no_context() {
        let cases = [
            ("1,5", 1.5),
            ("0,125", 0.125),
            ("1.234,5", 1234.5),
            ("1,234.5", 1234.5),
            ("1\u{a0}234,567", 1234.567),
            ("1'234.5", 1234.5),
            ("1.234.567", 1_234_567.0),
            ("12,34,567", 1_234_567.0),
            ("1,234E+03", 1234.0),
            ("\u{2212}2.5", -2.5),
            ("(2.5)", -2.5),
            ("2.5-", -2.5),
            ("+7", 7.0),
            ("１２．５", 12.5),
            (".5", 0.5),
        ];
        for (cell, number) in cases {
            assert_eq!(column(&[cell], None), Ok(vec![number]), "{cell}");
        }
    }

    #[test]
    fn what_is_not_a_number_is_not_read_as_one() {
        for cell in [
            "",
            "-",
            ".",
            "about 5",
            "1.2.3",
            "12 34",
            "1,23.4",
            "10³",
            "nan",
            "inf",
            "1e999",
            "5 bar",
            "--5",
            "1e",
            "01.02.2027",
        ] {
            assert_eq!(parse(cell), None, "{cell}");
        }
    }

    #[test]
    fn a_later_row_settles_a_cell_with_two_readings() {
        assert_eq!(column(&["1,234", "7", "2,5"], None), Ok(vec![1.234, 7.0, 2.5]));
        assert_eq!(column(&["1,234", "7", "2.5"], None), Ok(vec![1234.0, 7.0, 2.5]));
        assert_eq!(column(&["-1.234", "2,5"], None), Ok(vec![-1234.0, 2.5]));
    }

    #[test]
    fn an_unsettled_cell_is_never_guessed() {
        for cells in [&["1,234", "7"][..], &["2.5", "1,234", "2,5"], &["2.5", "2,5", "1,234"]] {
            let Err(RowError::Ambiguous(message)) = column(cells, None) else { panic!("{cells:?} was read") };
            assert!(message.contains("\"1,234\"") && message.contains("--decimal"), "{message}");
        }
        assert_eq!(column(&["1,234"], Some(DecimalMark::Comma)), Ok(vec![1.234]));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(7), ..Default::default() })]

        #[test]
        fn every_double_and_integer_reads_back_exactly(x in proptest::num::f64::NORMAL, n: i64) {
            for text in [x.to_string(), format!("{x:e}"), x.to_string().replace('.', ",")] {
                let (ParsedNumber::Unambiguous(read, _) | ParsedNumber::Ambiguous { fraction: read, .. }) = parse(&text).unwrap();
                prop_assert_eq!(read.real().to_bits(), x.to_bits());
            }
            prop_assert_eq!(parse(&n.to_string()), Some(ParsedNumber::Unambiguous(Number::Whole(n.into()), None)));
        }

        #[test]
        fn no_text_causes_a_panic(text in "[-+0-9.,eE ()'\u{2212}\u{a0}１é]{0,12}") {
            parse(&text);
        }
    }
}
