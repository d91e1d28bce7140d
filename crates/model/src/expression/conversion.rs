//! Converting between engineering units, by their UNECE codes.

use crate::Unit;

/// A value in the new unit is `value * factor + offset`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Conversion {
    pub factor: f64,
    pub offset: f64,
}

const INCH: f64 = 0.0254;
const FOOT: f64 = 12.0 * INCH;
const POUND: f64 = 0.453_592_37;
const GRAVITY: f64 = 9.806_65;
const GALLON: f64 = 231.0 * INCH * INCH * INCH;
const BARREL: f64 = 42.0 * GALLON;
const CUBIC_FOOT: f64 = FOOT * FOOT * FOOT;
const MM_MERCURY: f64 = 133.322_387_415;
const MINUTE: f64 = 60.0;
const HOUR: f64 = 3600.0;
const DAY: f64 = 86_400.0;

/// The units of one quantity, each with its size in a common base unit.
type Quantity = &'static [(&'static str, f64)];

#[rustfmt::skip]
const VOLUME: Quantity = &[
    ("MTQ", 1.0), ("LTR", 1e-3), ("MLT", 1e-6), ("HLT", 0.1), ("K6", 1.0), ("MAL", 1e3), ("GLL", GALLON),
    ("FTQ", CUBIC_FOOT), ("BLL", BARREL),
];
#[rustfmt::skip]
const VOLUME_FLOW: Quantity = &[
    ("MQS", 1.0), ("G53", 1.0 / MINUTE), ("MQH", 1.0 / HOUR), ("G52", 1.0 / DAY), ("G51", 1e-3),
    ("L2", 1e-3 / MINUTE), ("E32", 1e-3 / HOUR), ("LD", 1e-3 / DAY), ("41", 1e-6 / MINUTE), ("G2", GALLON / MINUTE),
    ("G50", GALLON / HOUR), ("2L", CUBIC_FOOT / MINUTE), ("2K", CUBIC_FOOT / HOUR), ("B1", BARREL / DAY),
];
const MASS: Quantity = &[("KGM", 1.0), ("GRM", 1e-3), ("MGM", 1e-6), ("TNE", 1e3), ("LBR", POUND)];
#[rustfmt::skip]
const MASS_FLOW: Quantity = &[
    ("KGS", 1.0), ("F31", 1.0 / MINUTE), ("E93", 1.0 / HOUR), ("E18", 1e3 / HOUR), ("L71", 1e3 / DAY),
    ("4U", POUND / HOUR),
];
#[rustfmt::skip]
const LENGTH: Quantity = &[
    ("MTR", 1.0), ("CMT", 1e-2), ("MMT", 1e-3), ("4H", 1e-6), ("C45", 1e-9), ("KMT", 1e3), ("INH", INCH), ("FOT", FOOT),
];
#[rustfmt::skip]
const SPEED: Quantity = &[
    ("MTS", 1.0), ("C16", 1e-3), ("H81", 1e-3 / MINUTE), ("2X", 1.0 / MINUTE), ("KMH", 1e3 / HOUR), ("IU", INCH),
    ("FS", FOOT), ("FR", FOOT / MINUTE),
];
#[rustfmt::skip]
const ENERGY: Quantity = &[
    ("JOU", 1.0), ("C15", 1e-3), ("KJO", 1e3), ("3B", 1e6), ("GV", 1e9), ("WHR", HOUR), ("KWH", 1e3 * HOUR),
    ("MWH", 1e6 * HOUR),
];
const POWER: Quantity = &[("WTT", 1.0), ("C31", 1e-3), ("KWT", 1e3), ("MAW", 1e6)];

#[rustfmt::skip]
const QUANTITIES: &[Quantity] = &[
    VOLUME, VOLUME_FLOW, MASS, MASS_FLOW, LENGTH, SPEED, ENERGY, POWER,
    &[("KEL", 1.0), ("CEL", 1.0), ("FAH", 1.0 / 1.8)],
    &[("H13", 60.0), ("H12", 1.0)],
    &[
        ("PAL", 1.0), ("74", 1e-3), ("A97", 1e2), ("KPA", 1e3), ("MPA", 1e6), ("BAR", 1e5), ("MBR", 1e2),
        ("PS", POUND * GRAVITY / (INCH * INCH)), ("ATM", 101_325.0), ("UA", 101_325.0 / 760.0), ("HP", GRAVITY),
        ("N23", 1e3 * GRAVITY), ("F78", 25.4 * GRAVITY), ("HN", MM_MERCURY), ("F79", 25.4 * MM_MERCURY),
    ],
    &[("MSK", 1.0), ("M41", 1e-3), ("K40", GRAVITY)],
    &[("KMQ", 1.0), ("23", 1e3), ("B35", 1e3), ("GL", 1.0), ("M1", 1e-3), ("GP", 1e-6)],
    &[("SEC", 1.0), ("C26", 1e-3), ("B98", 1e-6), ("MIN", MINUTE), ("HUR", HOUR), ("DAY", DAY)],
    &[("HTZ", 1.0), ("KHZ", 1e3), ("RPM", 1.0 / MINUTE), ("RPS", 1.0), ("C97", 1.0), ("H10", 1.0 / HOUR)],
    &[("C81", 1.0), ("DD", std::f64::consts::PI / 180.0)],
    &[("NEW", 1.0), ("B47", 1e3)],
    &[("NU", 1.0), ("B48", 1e3)],
    &[("D46", 1.0), ("KVA", 1e3), ("MVA", 1e6)],
    &[("D44", 1.0), ("KVR", 1e3)],
    &[("VLT", 1.0), ("2Z", 1e-3), ("KVT", 1e3), ("B78", 1e6)],
    &[("AMP", 1.0), ("4K", 1e-3), ("B22", 1e3)],
    &[("OHM", 1.0), ("B49", 1e3)],
    &[("G42", 1.0), ("H61", 1e3)],
    &[("P1", 1e-2), ("NX", 1e-3), ("59", 1e-6), ("61", 1e-9)],
];

/// The unit's quantity, and its size in that quantity's base unit.
fn size(unit: &Unit) -> Option<(Quantity, f64)> {
    let code = unit.code()?;
    QUANTITIES.iter().find_map(|units| Some((*units, units.iter().find(|(known, _)| *known == code)?.1)))
}

/// What a thermometer in this unit reads at the freezing point of water. It is 0 for other quantities.
fn freezing_point(unit: &Unit) -> f64 {
    match unit.code() {
        Some("KEL") => 273.15,
        Some("FAH") => 32.0,
        _ => 0.0,
    }
}

/// Splits a pressure unit such as `barg` or `psi(a)` into the plain unit and `g` (gauge) or `a` (absolute).
fn pressure_reference(unit: &Unit) -> Option<(Unit, char)> {
    let text = unit.as_str().strip_suffix(')').unwrap_or(unit.as_str());
    let reference = text.chars().next_back()?.to_ascii_lowercase();
    let plain = Unit::new(text.strip_suffix(['g', 'G', 'a', 'A'])?.trim_end_matches(['(', ' ']));
    let is_pressure = size(&plain)?.0.iter().any(|(code, _)| *code == "PAL");
    (unit.code().is_none() && is_pressure).then_some((plain, reference))
}

impl Conversion {
    /// Returns `None` if the units measure different quantities. A difference is converted without the offset: a
    /// reading of 10 °C is 50 °F, but a rise of 10 °C is a rise of 18 °F.
    pub(crate) fn between(from: &Unit, to: &Unit, is_difference: bool) -> Option<Conversion> {
        if from.agrees_with(to) {
            return Some(Conversion { factor: 1.0, offset: 0.0 });
        }
        if let (Some((from, a)), Some((to, b))) = (pressure_reference(from), pressure_reference(to)) {
            return Conversion::between(&from, &to, is_difference).filter(|_| a == b);
        }
        let ((quantity, from_size), (to_quantity, to_size)) = (size(from)?, size(to)?);
        let factor = from_size / to_size;
        let offset = if is_difference { 0.0 } else { freezing_point(to) - freezing_point(from) * factor };
        (quantity == to_quantity).then_some(Conversion { factor, offset })
    }

    pub(crate) fn changes_nothing(self) -> bool {
        (self.factor, self.offset) == (1.0, 0.0)
    }
}

/// The unit of a rate's integral with time counted in `millis`, where there is one: kW and an hour give kWh.
pub(crate) fn integral_unit(rate: &Unit, millis: i64) -> Option<Unit> {
    let (quantity, size) = size(rate)?;
    let totals = [(VOLUME_FLOW, VOLUME), (MASS_FLOW, MASS), (SPEED, LENGTH), (POWER, ENERGY)];
    let (_, totals) = totals.into_iter().find(|(rates, _)| *rates == quantity)?;
    let wanted = size * millis as f64 / 1000.0;
    let (code, _) = totals.iter().find(|(_, size)| (size / wanted - 1.0).abs() < 1e-9)?;
    Unit::from_code(code)
}
