//! Reads ISA-5.1 instrument tags such as `FIC-2301.PV`. Plants depart from the standard, so each result is only a
//! suggestion.

use super::names::snake_case;

#[derive(Debug, PartialEq)]
pub struct Instrument {
    /// The loop's number, with its area if it has one, such as `2301` or `10-2301A`.
    pub loop_number: String,
    /// A name for the tag, such as `flow` or `flow_setpoint`.
    pub tag_name: String,
    /// A description, such as `Flow indicating controller`.
    pub description: String,
    /// Whether the signal is a measured amount, and not a valve's, a switch's or a controller's other signal.
    pub is_measurement: bool,
}

const VARIABLES: [(&str, &str); 15] = [
    ("PD", "differential pressure"),
    ("TD", "differential temperature"),
    ("FQ", "flow total"),
    ("A", "analysis"),
    ("E", "voltage"),
    ("F", "flow"),
    ("I", "current"),
    ("J", "power"),
    ("L", "level"),
    ("P", "pressure"),
    ("S", "speed"),
    ("T", "temperature"),
    ("V", "vibration"),
    ("W", "weight"),
    ("Z", "position"),
];

/// Each entry has the letters that follow the measured variable, the kind of device, and the suffix for the tag's name.
const FUNCTIONS: [(&str, &str, &str); 24] = [
    ("T", "transmitter", ""),
    ("IT", "indicating transmitter", ""),
    ("I", "indicator", ""),
    ("E", "element", ""),
    ("R", "recorder", ""),
    ("IR", "indicating recorder", ""),
    ("C", "controller", ""),
    ("IC", "indicating controller", ""),
    ("RC", "recording controller", ""),
    ("IRC", "indicating and recording controller", ""),
    ("V", "valve", "valve"),
    ("CV", "control valve", "valve"),
    ("Y", "relay", "relay"),
    ("S", "switch", "switch"),
    ("SH", "switch, high", "high"),
    ("SHH", "switch, high-high", "high_high"),
    ("SL", "switch, low", "low"),
    ("SLL", "switch, low-low", "low_low"),
    ("SO", "switch, open", "open"),
    ("SC", "switch, closed", "closed"),
    ("AH", "alarm, high", "alarm_high"),
    ("AHH", "alarm, high-high", "alarm_high_high"),
    ("AL", "alarm, low", "alarm_low"),
    ("ALL", "alarm, low-low", "alarm_low_low"),
];

fn split_run(text: &str, belongs: fn(&u8) -> bool) -> (&str, &str) {
    text.split_at(text.bytes().take_while(belongs).count())
}

/// The parts of `10-FIC-2301A.PV`.
struct Parts<'a> {
    area: &'a str,
    /// In upper case.
    letters: String,
    number: &'a str,
    suffix: &'a str,
    member: String,
}

fn parts(name: &str) -> Option<Parts<'_>> {
    const SEPARATORS: [char; 3] = ['-', '_', ' '];
    let (area, rest) = split_run(name, u8::is_ascii_digit);
    let (letters, rest) = split_run(rest.trim_start_matches(SEPARATORS), u8::is_ascii_alphabetic);
    let (number, rest) = split_run(rest.trim_start_matches(SEPARATORS), u8::is_ascii_digit);
    let (suffix, member) = split_run(rest, u8::is_ascii_alphabetic);
    if !(2..=6).contains(&number.len())
        || suffix.len() > 1
        || !(member.is_empty() || member.starts_with(['.', '_', '/']))
    {
        return None;
    }
    let member = snake_case(member.get(1..).unwrap_or_default());
    Some(Parts { area, letters: letters.to_ascii_uppercase(), number, suffix, member })
}

/// Whether the name is that of a switch, an alarm or a status light, such as `ZSO-103`, `PDAH-17` or `XS-12`.
pub fn is_discrete(name: &str) -> bool {
    let Some(Parts { letters, member, .. }) = parts(name).filter(|parts| parts.letters.len() >= 2) else {
        return false;
    };
    let (variable, function) = letters.split_at(if letters[1..].starts_with('D') { 2 } else { 1 });
    let is_light = matches!(variable, "X" | "Y" | "Z") && function.starts_with('L');
    let is_switch = function.strip_prefix('I').unwrap_or(function).starts_with(['S', 'A']);
    let modifiers = function.trim_start_matches('I').get(1..).unwrap_or_default();
    (is_light || is_switch)
        && ["", "H", "HH", "L", "LL", "HL", "O", "C"].contains(&modifiers)
        && ["", "pv", "val", "value"].contains(&member.as_str())
}

pub fn read(name: &str) -> Option<Instrument> {
    let Parts { area, letters, number, suffix, member } = parts(name)?;
    let (variable, (_, device, ending)) = VARIABLES.iter().find_map(|(first, variable)| {
        let function = letters.strip_prefix(first)?;
        Some((variable, FUNCTIONS.iter().find(|(known, ..)| *known == function)?))
    })?;
    let member = match member.as_str() {
        "pv" | "val" | "value" => "",
        "sp" => "setpoint",
        "op" | "out" | "cv" | "mv" => "output",
        other => other,
    };
    let words: Vec<_> = [*variable, ending, member].into_iter().filter(|word| !word.is_empty()).collect();
    let detail = if member.is_empty() { String::new() } else { format!(", {}", member.replace('_', " ")) };
    Some(Instrument {
        loop_number: format!(
            "{area}{}{number}{}",
            if area.is_empty() { "" } else { "-" },
            suffix.to_ascii_uppercase()
        ),
        is_measurement: words.len() == 1,
        tag_name: snake_case(&words.join(" ")),
        description: format!("{}{} {device}{detail}", variable[..1].to_ascii_uppercase(), &variable[1..]),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn instrument_tags_give_their_variable_and_loop() {
        let cases = [
            ("FIC-2301.PV", "flow", "2301"),
            ("FIC_2301_SP", "flow_setpoint", "2301"),
            ("10-PDT-044a", "differential_pressure", "10-044A"),
            ("LSHH101", "level_high_high", "101"),
            ("TV-12", "temperature_valve", "12"),
            ("FQI-200", "flow_total", "200"),
        ];
        for (name, tag_name, loop_number) in cases {
            let instrument = read(name).unwrap();
            assert_eq!(
                (instrument.tag_name.as_str(), instrument.loop_number.as_str()),
                (tag_name, loop_number)
            );
        }
        assert_eq!(read("FIC-2301.SP").unwrap().description, "Flow indicating controller, setpoint");
    }

    #[test]
    fn switches_and_alarms_are_discrete_and_their_setpoints_are_not() {
        assert!(
            ["ZSO-103", "LSHH107", "PDAH-17", "XS-12.PV", "ZLC-40", "PISL-20"].into_iter().all(is_discrete)
        );
        assert!(
            !["ST-109", "PSV-101", "LSH-107.SP", "AT-300", "SIC-20", "P-101", "PD-11"]
                .into_iter()
                .any(is_discrete)
        );
    }

    #[test]
    fn equipment_and_ordinary_names_are_not_instruments() {
        for name in [
            "P-2301",
            "TK-101",
            "Pump12",
            "FPP10",
            "CP-23B10",
            "SP_1",
            "Line-20",
            "FT-2301Speed",
            "Word16",
            "",
        ] {
            assert_eq!(read(name), None, "{name}");
        }
    }
}
