//! What a variable's name says about it: counters, run hours, stop codes, status words and states, with the names
//! of PackML (ISA-TR88.00.02, OPC 30050) and of OPC UA for Machinery (OPC 40001-1).
//!
//! Each guess gets a review comment. Guesses apply only to tags that an import adds.

use indexmap::IndexMap;
use tagbridge_model::Kind;
use toml::Value;

use super::draft::{DraftAsset, DraftTag};
use super::keys::{self, Key, Keys};
use super::names::snake_case;
use super::outline::{Point, ValueType};

/// PackML's states, in the order of their numbers in `Status.StateCurrent`, starting at 0.
const PACKML_STATES: &str = "Undefined Clearing Stopped Starting Idle Suspended Execute Stopping Aborting Aborted \
    Holding Held Unholding Suspending Unsuspending Resetting Completing Complete";
const COUNT_WORDS: &str = "count counter cnt total parts pieces";
const COUNTED_THINGS: &str = "good bad reject rejects rejected scrap defective processed consumed produced \
    production output cycle cycles start starts stroke strokes";
/// A whole number with one of these in its name may be a count, although the name does not say so.
const PIECE_WORDS: &str =
    "bottles cans cases boxes packs bags pallets pieces parts pcs produced rejects cycles strokes starts";
/// With one of these, a name is that of a setting or of a rate, and not of a count.
const SETTING_WORDS: &str = "sp set setpoint target limit max min preset remaining reset per rate until";

/// The part that a tag plays in its asset's states and OEE.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TagRole {
    /// The state of a machine that follows a standard. `producing` is that standard's name for the state in which it
    /// produces.
    State {
        producing: &'static str,
    },
    StopCode,
    GoodCount,
    /// Good and defective pieces together.
    ProcessedCount,
    RejectCount,
    /// The design speed, in pieces a minute.
    DesignSpeed,
}

/// The words of a point's name, after those of the structures that it is in.
struct Words(Vec<String>);

impl Words {
    fn has(&self, any: &str) -> bool {
        any.split_whitespace().any(|wanted| self.0.iter().any(|word| word == wanted))
    }

    /// Whether the last word is one of these.
    fn ends_in(&self, any: &str) -> bool {
        self.has_from_end(0, any)
    }

    /// Whether the word that is `back` places before the last is one of these.
    fn has_from_end(&self, back: usize, any: &str) -> bool {
        self.0.iter().rev().nth(back).is_some_and(|word| any.split_whitespace().any(|wanted| word == wanted))
    }

    fn is_run_hours(&self) -> bool {
        let is_hours = self.ends_in("hours hrs") && self.has("run running runtime operating operation motor");
        is_hours
            || self.ends_in("runhours")
            || (self.ends_in("duration") && self.has_from_end(1, "operation on"))
    }

    fn is_counter(&self) -> bool {
        let counts = self.ends_in(COUNT_WORDS) && self.has(COUNTED_THINGS);
        (counts || self.is_run_hours() || self.ends_in("totalizer totaliser")) && !self.has(SETTING_WORDS)
    }

    fn is_stop_code(&self) -> bool {
        (self.ends_in("code reason id number no nr")
            && self.has_from_end(1, "stop fault error downtime trip reason"))
            && !self.has(SETTING_WORDS)
    }

    fn is_status_word(&self) -> bool {
        (self.ends_in("word bits flags") && self.has_from_end(1, "status alarm fault warning control"))
            || self.ends_in("statusword controlword stw stw1 stw2 zsw zsw1 zsw2")
    }
}

/// Returns the keys that a point's name suggests, and the point's role in its asset. `path` is the point's name, after
/// the names of the structures that it is in. The reason for a guess becomes the point's review comment.
pub fn recognise(point: &mut Point, path: &str) -> (Keys, Option<TagRole>) {
    let words = snake_case(path);
    let words = words.split('_').filter(|word| word.parse::<u32>().is_err());
    let words = Words(words.map(str::to_owned).collect());
    let kind = keys::kind(&point.keys);
    let is_plain = kind == Kind::Analog && !point.keys.keys().any(|key| key.is_limit());
    let is_code = is_plain
        && point.value_type == ValueType::Integer
        && [Key::Unit, Key::Range, Key::Scale].iter().all(|key| !point.keys.contains_key(key));
    let of_kind = |kind: Kind| Keys::from([(Key::Kind, Value::from(kind.name()))]);
    let mut guessed = Keys::new();
    let (review, role) = if is_plain && words.is_counter() {
        guessed = of_kind(Kind::Counter);
        if words.is_run_hours() && !words.ends_in("duration") && !point.keys.contains_key(&Key::Unit) {
            guessed.insert(Key::Unit, "h".into());
        }
        (Some("its name says that it is a counter; remove `kind` if it can also fall"), counter_role(&words))
    } else if is_code && words.ends_in("current") && words.has_from_end(1, "state") {
        guessed = of_kind(Kind::State);
        guessed
            .extend(keys::states((0..).zip(PACKML_STATES.split_whitespace())).map(|all| (Key::States, all)));
        guessed.insert(Key::Abnormal, Value::Array(vec!["Aborting".into(), "Aborted".into()]));
        let review = "its name is PackML's, so it was given PackML's states";
        (Some(review), Some(TagRole::State { producing: "Execute" }))
    } else if is_code && words.is_stop_code() {
        guessed = of_kind(Kind::State);
        (Some("its name says that it is a stop code; name its codes with `states`"), Some(TagRole::StopCode))
    } else if kind == Kind::State && words.is_stop_code() {
        (None, Some(TagRole::StopCode))
    } else if is_code && words.is_status_word() {
        (Some("this looks like a status word; add a tag with `bit` for each bit that matters"), None)
    } else if is_code && words.ends_in("state status mode step") {
        (Some("if its numbers are codes, set kind = \"state\" and name them with `states`"), None)
    } else if (is_plain && words.ends_in("count counter cnt total hours runtime energy"))
        || (is_code && words.has(PIECE_WORDS) && !words.has(SETTING_WORDS))
    {
        (Some("if this only ever rises, set kind = \"counter\""), None)
    } else {
        let is_design_speed = is_plain
            && words.ends_in("speed")
            && words.has_from_end(1, "design")
            && words.has_from_end(2, "mach");
        (None, is_design_speed.then_some(TagRole::DesignSpeed))
    };
    point.review = point.review.take().or(review.map(str::to_owned));
    (guessed, role)
}

fn counter_role(words: &Words) -> Option<TagRole> {
    // PackML keeps each count twice, and `AccCount` is the one that is never reset.
    if words.has_from_end(1, "acc") {
        None
    } else if words.has("good") {
        Some(TagRole::GoodCount)
    } else if words.has("bad reject rejects rejected scrap defective") {
        Some(TagRole::RejectCount)
    } else {
        words.has("processed").then_some(TagRole::ProcessedCount)
    }
}

/// Adds the keys that depend on several of an asset's tags: the `reason_tag` of its state, and its `oee`.
pub fn add_reason_and_oee(asset: &mut DraftAsset, roles: &[(String, TagRole)]) {
    let first = |wanted: TagRole| roles.iter().find(|(_, it)| *it == wanted).map(|(name, _)| name.as_str());
    let standard = roles.iter().find_map(|(name, role)| match role {
        TagRole::State { producing } => Some((name.as_str(), *producing)),
        _ => None,
    });
    let standard = add_packml_state(&mut asset.tags).or(standard);
    let is_state =
        |name: &&str| asset.tags.get(*name).is_some_and(|tag| keys::kind(&tag.keys) == Kind::State);
    let main_state = standard.map(|(name, _)| name).or(["state", "status"].into_iter().find(is_state));
    let Some(state) = main_state.and_then(|name| asset.tags.get_mut(name)) else { return };
    if let Some(code) = first(TagRole::StopCode) {
        state.guess(Key::ReasonTag, code.into());
    }
    let Some((name, producing)) = standard else { return };
    let (running, rejects) = (format!("{name} == \"{producing}\""), first(TagRole::RejectCount));
    let good = first(TagRole::GoodCount).map(str::to_owned).or_else(|| {
        let processed = first(TagRole::ProcessedCount)?;
        Some(rejects.map_or(processed.to_owned(), |rejects| format!("{processed} - {rejects}")))
    });
    let ideal = first(TagRole::DesignSpeed).map(|speed| format!("{speed} * 60"));
    let is_complete = good.is_some() && ideal.is_some();
    let oee = keys::table([
        ("running", Some(running.into())),
        ("good", Some(good.as_deref().unwrap_or("A COUNTER").into())),
        ("rejects", rejects.map(Into::into)),
        ("ideal_per_hour", Some(ideal.as_deref().unwrap_or("A RATE").into())),
    ]);
    if is_complete {
        asset.keys.insert(Key::Oee, oee);
        asset.is_oee_guessed = true;
    } else {
        let advice = format!("for OEE, give the type or the asset oee = {}", keys::inline(&oee));
        state.review = Some(state.review.take().map_or(advice.clone(), |first| format!("{first}; {advice}")));
    }
}

/// OPC 30050 spreads PackML's states over three nested state machines. This adds one `state` tag that has the
/// innermost active state, and returns its name with that of the producing state.
fn add_packml_state(tags: &mut IndexMap<String, DraftTag>) -> Option<(&'static str, &'static str)> {
    let has_all =
        ["base_state", "machine_state", "execute_state"].iter().all(|name| tags.contains_key(*name));
    (has_all && !tags.contains_key("state")).then(|| {
        let formula = r#"if(base_state == "Cleared", if(machine_state == "Running", execute_state, machine_state), base_state)"#;
        let keys = Keys::from([
            (Key::Formula, formula.into()),
            (Key::Kind, Kind::State.name().into()),
            (Key::Abnormal, Value::Array(vec!["Aborting".into(), "Aborted".into()])),
        ]);
        tags.shift_insert(0, "state".into(), DraftTag { keys, is_derived: true, ..DraftTag::default() });
        ("state", "Execute")
    })
}
