//! Limits the events of one asset in a minute, and counts those that it holds back.

use serde::{Deserialize, Serialize};
use tagbridge_analysis::calendar::MINUTE;
use tagbridge_core::series::Time;

use super::saved_map::SavedMap;
use super::{Event, EventClass, EventData, Subject};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct MinuteCount {
    began: Time,
    raised: u32,
    /// The number of events that were held back, and the times of the first and the last.
    held: Option<(u64, Time, Time)>,
}

#[derive(Default)]
pub(super) struct Throttle(pub SavedMap<(Subject, EventClass), MinuteCount>);

/// The events that one pass of the watcher has found.
pub(super) struct PassEvents<'a> {
    throttle: &'a mut Throttle,
    now: Time,
    allowance: u32,
    pub raised: Vec<Event>,
    /// Whether there is anything to store.
    pub has_changes: bool,
}

impl Throttle {
    /// Starts one pass of the watcher. Its first events report how many were held back in each minute that has ended.
    pub fn start_pass(&mut self, now: Time, allowance: u32) -> PassEvents<'_> {
        let over = self.0.remove_if(|_, minute| !(0..MINUTE).contains(&now.millis_since(minute.began)));
        let counts = over.filter_map(|((subject, of), minute)| {
            let (count, since, time) = minute.held?;
            Some(Event { time, subject, what: EventData::HeldBack { of, count, since } })
        });
        let raised: Vec<_> = counts.collect();
        PassEvents { has_changes: !raised.is_empty(), raised, throttle: self, now, allowance }
    }
}

impl PassEvents<'_> {
    /// Raises the event, unless the limit for this minute has been reached. Returns whether it was raised.
    pub fn offer(&mut self, event: Event) -> bool {
        let has_room = self.minute(&event).raised < self.allowance;
        self.raise_or_count(event, has_room);
        has_room
    }

    /// Raises the event if `raise` is true, and otherwise counts it as held back. It ignores the limit, so that the end
    /// of an excursion is raised exactly if its start was.
    pub fn raise_or_count(&mut self, event: Event, raise: bool) {
        self.has_changes = true;
        let (mut minute, key) = (self.minute(&event), (event.subject.clone(), event.class()));
        if raise {
            minute.raised += 1;
            self.raised.push(event);
        } else {
            let (count, first, last) = minute.held.unwrap_or((0, event.time, event.time));
            minute.held = Some((count + 1, first.min(event.time), last.max(event.time)));
        }
        self.throttle.0.set(key, Some(minute));
    }

    fn minute(&self, event: &Event) -> MinuteCount {
        let fresh = MinuteCount { began: self.now, raised: 0, held: None };
        self.throttle.0.get(&(event.subject.clone(), event.class())).copied().unwrap_or(fresh)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_over_the_limit_are_counted_and_suppress_no_other_class_or_subject() {
        let at = Time::from_millis;
        let event = |name: &str, time| Event {
            time: at(time),
            subject: Subject::Server(name.into()),
            what: EventData::ServerBack,
        };
        let mut throttle = Throttle::default();
        let mut pass = throttle.start_pass(at(0), 2);
        let passed: Vec<_> = (0..5).map(|time| pass.offer(event("a", time))).collect();
        assert_eq!(passed, [true, true, false, false, false]);
        assert!(pass.offer(event("b", 5)));
        let (tag, from, to) = ("s".into(), "0".into(), "1".into());
        let state_change = EventData::StateChanged { tag, from, to, reason: None, after_gap: false };
        assert!(pass.offer(Event { what: state_change, ..event("a", 5) }));

        let mut restarted = Throttle::default();
        for (key, value) in throttle.0.changes().map(Result::unwrap) {
            restarted.0.restore(&key, &value.unwrap()).unwrap();
        }
        assert!(restarted.start_pass(at(MINUTE - 1), 2).raised.is_empty());
        let mut pass = restarted.start_pass(at(MINUTE), 2);
        assert_eq!(
            pass.raised,
            [Event {
                what: EventData::HeldBack { of: EventClass::ServerChanges, count: 3, since: at(2) },
                ..event("a", 4)
            }]
        );
        assert!(pass.offer(event("a", MINUTE)));
    }
}
