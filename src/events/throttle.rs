//! Holds back a flood from one asset, and says how much it held back.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Class, Event, Subject, What};
use crate::analysis::calendar::MINUTE;
use crate::series::Time;

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Minute {
    began: Time,
    raised: u32,
    /// How many, and when the first and the last happened.
    held: Option<(u64, Time, Time)>,
}

type Minutes = BTreeMap<(Subject, Class), Minute>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Throttle(#[serde(with = "pairs")] Minutes);

/// A map whose keys are not text, as JSON.
pub(super) mod pairs {
    use std::collections::BTreeMap;

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<K: Serialize, V: Serialize, S: Serializer>(
        map: &BTreeMap<K, V>,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        to.collect_seq(map)
    }

    pub fn deserialize<'de, K: Deserialize<'de> + Ord, V: Deserialize<'de>, D: Deserializer<'de>>(
        from: D,
    ) -> Result<BTreeMap<K, V>, D::Error> {
        Vec::deserialize(from).map(BTreeMap::from_iter)
    }
}

/// The events of one round of watching.
pub(super) struct Round<'a> {
    throttle: &'a mut Throttle,
    now: Time,
    allowance: u32,
    pub raised: Vec<Event>,
    /// Whether there is anything to store.
    pub eventful: bool,
}

impl Throttle {
    /// Begins with a count of what was held back in each minute that is over.
    pub fn round(&mut self, now: Time, allowance: u32) -> Round<'_> {
        let over = self.0.extract_if(.., |_, minute| !(0..MINUTE).contains(&now.millis_since(minute.began)));
        let counts = over.filter_map(|((subject, of), minute)| {
            let (count, since, time) = minute.held?;
            Some(Event { time, subject, what: What::HeldBack { of, count, since } })
        });
        let raised: Vec<_> = counts.collect();
        Round { eventful: !raised.is_empty(), raised, throttle: self, now, allowance }
    }
}

impl Round<'_> {
    /// False if it was held back.
    pub fn offer(&mut self, class: Class, event: Event) -> bool {
        let has_room = self.minute(class, &event).raised < self.allowance;
        self.settle(class, event, has_room);
        has_room
    }

    /// For what follows from an earlier event, and must share its fate: an end is raised if its start was.
    pub fn settle(&mut self, class: Class, event: Event, raise: bool) {
        self.eventful = true;
        let minute = self.minute(class, &event);
        if raise {
            minute.raised += 1;
            self.raised.push(event);
        } else {
            let (count, first, last) = minute.held.unwrap_or((0, event.time, event.time));
            minute.held = Some((count + 1, first.min(event.time), last.max(event.time)));
        }
    }

    fn minute(&mut self, class: Class, event: &Event) -> &mut Minute {
        let fresh = Minute { began: self.now, raised: 0, held: None };
        self.throttle.0.entry((event.subject.clone(), class)).or_insert(fresh)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_counted_and_drowns_nothing_else() {
        let at = Time::from_millis;
        let event = |name: &str, time| Event {
            time: at(time),
            subject: Subject::Server(name.into()),
            what: What::ServerBack,
        };
        let mut throttle = Throttle::default();
        let mut round = throttle.round(at(0), 2);
        let passed: Vec<_> = (0..5).map(|time| round.offer(Class::Alarms, event("a", time))).collect();
        assert_eq!(passed, [true, true, false, false, false]);
        assert!(round.offer(Class::Alarms, event("b", 5)) && round.offer(Class::Excursions, event("a", 5)));

        let mut restarted: Throttle =
            serde_json::from_str(&serde_json::to_string(&throttle).unwrap()).unwrap();
        assert!(restarted.round(at(MINUTE - 1), 2).raised.is_empty());
        let mut round = restarted.round(at(MINUTE), 2);
        assert_eq!(
            round.raised,
            [Event { what: What::HeldBack { of: Class::Alarms, count: 3, since: at(2) }, ..event("a", 4) }]
        );
        assert!(round.offer(Class::Alarms, event("a", MINUTE)));
    }
}
