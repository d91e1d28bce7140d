//! An Ignition tag's alarms as limits and abnormal states. Each alarm that the model cannot hold is reported.

use std::time::Duration;

use indexmap::IndexMap;
use serde_json::Value;
use tagbridge_model::Kind;

use super::properties::{Layers, Parameters};
use crate::sheet::normalised;
use crate::tag_models::formats::json::{self, field, items};
use crate::tag_models::keys::{self, Key, Keys};

const HIGH: [Key; 2] = [Key::High, Key::HighHigh];
const LOW: [Key; 2] = [Key::Low, Key::LowLow];

#[derive(Default)]
pub struct Alarms {
    pub keys: Keys,
    /// The name of each alarm that is missing from `keys` in whole or in part, and why.
    pub left_out: Vec<(String, &'static str)>,
}

enum Condition {
    Above(f64),
    Below(f64),
    Equal(i64),
}

struct Alarm<'a> {
    name: &'a str,
    conditions: Vec<Condition>,
    delay: f64,
    deadband: f64,
}

/// `range` is the tag's engineering range, if both its ends are known.
pub fn read(
    tag: Layers,
    parameters: &Parameters,
    kind: Kind,
    is_integer: bool,
    range: Option<[f64; 2]>,
) -> Alarms {
    let mut by_name: IndexMap<_, Vec<_>> = IndexMap::new();
    for alarm in tag.0.iter().filter_map(|layer| field(layer, "alarms")).flat_map(items) {
        by_name.entry(json::text(alarm, "name").unwrap_or("Alarm")).or_default().push(alarm);
    }
    let (mut result, mut alarms) = (Alarms::default(), Vec::new());
    for (name, layers) in &by_name {
        match alarm(name, Layers(layers), parameters, kind, range) {
            Ok(alarm) => {
                let clear_delay = Layers(layers).get("timeOffDelaySeconds");
                if clear_delay.is_some_and(|delay| json::number(delay) != Some(0.0)) {
                    result.leave_out(name, "the clear delay of alarms; the model has none");
                }
                alarms.push(alarm);
            }
            Err(why) => result.leave_out(name, why),
        }
    }
    let has_limits =
        alarms.iter().flat_map(|alarm| &alarm.conditions).any(|it| !matches!(it, Condition::Equal(_)));
    let used = if kind == Kind::State || (is_integer && !has_limits) {
        result.add_abnormal_states(&alarms)
    } else {
        result.add_limits(&alarms)
    };
    // The model has one delay and one deadband for a tag. The smallest of each is taken, so that no alarm is hidden.
    let least = |of: fn(&Alarm) -> f64| used.iter().map(|alarm| of(alarm)).reduce(f64::min).unwrap_or(0.0);
    let (delay, deadband) = (least(|alarm| alarm.delay), least(|alarm| alarm.deadband));
    for alarm in used.iter().filter(|alarm| (alarm.delay, alarm.deadband) != (delay, deadband)) {
        let why = "delays and deadbands that differ between a tag's alarms; the least was taken";
        result.leave_out(alarm.name, why);
    }
    let has_levels = keys::has_levels(&result.keys);
    result.keys.extend(keys::collect([
        (Key::Delay, Duration::try_from_secs_f64(delay).ok().filter(|it| !it.is_zero()).map(keys::duration)),
        (Key::Deadband, (has_levels && deadband > 0.0).then(|| keys::number(deadband))),
    ]));
    result
}

fn alarm<'a>(
    name: &'a str,
    alarm: Layers,
    parameters: &Parameters,
    kind: Kind,
    range: Option<[f64; 2]>,
) -> Result<Alarm<'a>, &'static str> {
    const BOUND: &str = "alarms with a setting that is bound to a tag or an expression; a limit can follow a tag with { tag = \"…\" }";
    // An export leaves out each setting that has its default: 0, and the mode `Equality`.
    let amount = |name: &str| match alarm.get(name) {
        None if name.starts_with("setpoint") && alarm.has_null(name) => {
            Err("alarms whose setpoint is not a number")
        }
        None => Ok(0.0),
        Some(Value::Bool(flag)) => Ok(f64::from(u8::from(*flag))),
        Some(_) => alarm.filled(name, parameters).and_then(|text| json::number(&text.into())).ok_or(BOUND),
    };
    match alarm.get("enabled") {
        Some(Value::Bool(false)) => return Err("alarms that are disabled in Ignition"),
        Some(Value::Object(_)) => return Err(BOUND),
        _ => {}
    }
    let range = range.ok_or("alarms that depend on a range which was left out");
    let is_boolean = kind == Kind::State;
    let outside = |a: f64, b: f64| vec![Condition::Below(a.min(b)), Condition::Above(a.max(b))];
    let conditions = match (&*normalised(alarm.text("mode").unwrap_or("Equality")), amount("setpointA")) {
        _ if kind == Kind::Text => return Err("alarms on texts"),
        ("whentrue", _) if is_boolean => vec![Condition::Equal(1)],
        ("whenfalse", _) if is_boolean => vec![Condition::Equal(0)],
        ("bit", _) if is_boolean && amount("bitPosition")? == 0.0 => {
            vec![Condition::Equal(i64::from(amount("bitOnZero")? == 0.0))]
        }
        ("bit", _) => return Err("alarms on one bit of a word; add a tag with `bit` and `abnormal`"),
        ("equality", setpoint) if setpoint?.fract() == 0.0 => vec![Condition::Equal(setpoint? as i64)],
        ("inequality", setpoint) if is_boolean => vec![Condition::Equal(i64::from(setpoint? == 0.0))],
        ("abovevalue", setpoint) if !is_boolean => vec![Condition::Above(setpoint?)],
        ("belowvalue", setpoint) if !is_boolean => vec![Condition::Below(setpoint?)],
        ("outsidevalues", setpoint) if !is_boolean => outside(setpoint?, amount("setpointB")?),
        ("outofengrange" | "outofrange", _) if !is_boolean => outside(range?[0], range?[1]),
        _ => return Err("alarms whose mode the model has no equivalent for"),
    };
    let deadband = match &*normalised(alarm.text("deadbandMode").unwrap_or_default()) {
        "off" => 0.0,
        "percent" => amount("deadband")? / 100.0 * (range?[1] - range?[0]).abs(),
        _ => amount("deadband")?,
    };
    Ok(Alarm { name, conditions, delay: amount("timeOnDelaySeconds")?, deadband })
}

impl Alarms {
    fn leave_out(&mut self, alarm: &str, why: &'static str) {
        self.left_out.push((alarm.to_owned(), why));
    }

    /// Returns the alarms that it used.
    fn add_abnormal_states<'a, 'n>(&mut self, alarms: &'a [Alarm<'n>]) -> Vec<&'a Alarm<'n>> {
        let code =
            |condition: &Condition| if let Condition::Equal(code) = condition { Some(*code) } else { None };
        let codes: std::collections::BTreeSet<_> =
            alarms.iter().flat_map(|alarm| &alarm.conditions).filter_map(code).collect();
        if !codes.is_empty() {
            self.keys.insert(Key::Kind, Kind::State.name().into());
            let codes: Vec<_> = codes.iter().map(i64::to_string).collect();
            self.keys.insert(Key::Abnormal, codes.into());
        }
        alarms.iter().collect()
    }

    /// Takes the two nearest setpoints on each side. Returns the alarms that it used.
    fn add_limits<'a, 'n>(&mut self, alarms: &'a [Alarm<'n>]) -> Vec<&'a Alarm<'n>> {
        let (mut above, mut below, mut used) = (Vec::new(), Vec::new(), Vec::new());
        for alarm in alarms {
            for condition in &alarm.conditions {
                match condition {
                    Condition::Above(setpoint) => above.push((*setpoint, alarm)),
                    Condition::Below(setpoint) => below.push((*setpoint, alarm)),
                    Condition::Equal(_) => self.leave_out(alarm.name, "alarms on one value of an analog tag"),
                }
            }
        }
        above.sort_by(|a, b| a.0.total_cmp(&b.0));
        below.sort_by(|a, b| b.0.total_cmp(&a.0));
        let overlap = above.first().zip(below.first()).is_some_and(|(high, low)| low.0 > high.0);
        for (levels, side) in [(HIGH, above), (LOW, below)] {
            for (at, (setpoint, alarm)) in side.into_iter().enumerate() {
                if overlap {
                    self.leave_out(alarm.name, "alarms whose low setpoint is above the high one");
                } else if let Some(level) = levels.get(at) {
                    self.keys.insert(*level, keys::number(setpoint));
                    used.push(alarm);
                } else {
                    self.leave_out(alarm.name, "a third alarm on one side; a tag has two limits on each");
                }
            }
        }
        used
    }
}
