//! An event as it is handed to the log, and what it does to its alarm (OPC UA Part 9, 5.5 to 5.8).

use std::sync::Arc;

use tagbridge_core::series::Time;

use super::AlarmChange;

/// An event with the asset and tag that it is about.
#[derive(Clone, Debug, Default)]
pub struct Entry {
    pub event: NewEvent,
    pub asset_id: Option<Arc<str>>,
    pub tag: Option<Arc<str>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NewEvent {
    pub event_id: Vec<u8>,
    pub time: Time,
    pub source: String,
    pub condition: Option<String>,
    /// Identifies the alarm. All events of one alarm have the same key.
    pub alarm_key: String,
    pub severity: u16,
    pub message: String,
    pub active: Option<bool>,
    pub acknowledged: Option<bool>,
    /// When the alarm last became active or inactive, if the server says.
    pub transition_time: Option<Time>,
    /// The event is about a branch: an earlier state of the alarm that still waits for its acknowledgement.
    pub is_branch: bool,
    /// The event was read from the server's history, so the log may have it already.
    pub is_recovered: bool,
}

impl NewEvent {
    /// What this event did to its alarm. `before` is (active, acknowledged) at the alarm's last known event.
    pub fn change(&self, before: Option<(Option<bool>, Option<bool>)>) -> AlarmChange {
        let acknowledged = self.acknowledged == Some(true);
        let just_turned =
            self.transition_time.is_some_and(|turned| self.time.millis_since(turned).abs() < 500);
        match (self.active, before) {
            (None, _) if self.condition.is_none() => AlarmChange::Event,
            // The alarm itself has already reported the raising and the clearing that its branch repeats.
            (_, None | Some((_, Some(false)))) if self.is_branch && acknowledged => AlarmChange::Acknowledged,
            _ if self.is_branch => AlarmChange::Updated,
            (Some(true), Some((Some(false), _))) => AlarmChange::Raised,
            (Some(false), Some((Some(true), _)) | None) => AlarmChange::Cleared,
            // For an alarm that was active before the connection began, the first event may be its acknowledgement.
            (Some(true), None) if acknowledged && !just_turned => AlarmChange::Acknowledged,
            (Some(true), None) => AlarmChange::Raised,
            // A condition that is no alarm has no active state, and is raised when it comes to need acknowledging.
            (None, None | Some((_, Some(true)))) if self.acknowledged == Some(false) => AlarmChange::Raised,
            (_, Some((_, Some(false)))) if acknowledged => AlarmChange::Acknowledged,
            // The alarm cleared and became active again while no events were being received.
            (Some(true), Some((_, Some(true)))) if self.acknowledged == Some(false) && just_turned => {
                AlarmChange::Raised
            }
            _ => AlarmChange::Updated,
        }
    }
}

#[cfg(test)]
mod tests {
    use AlarmChange::{Acknowledged, Cleared, Raised, Updated};

    use super::*;

    fn changes(states: &[(bool, bool)]) -> Vec<AlarmChange> {
        let mut before = None;
        let change = |(active, acknowledged): &(bool, bool)| {
            let event =
                NewEvent { active: Some(*active), acknowledged: Some(*acknowledged), ..NewEvent::default() };
            event.change(before.replace((event.active, event.acknowledged)))
        };
        states.iter().map(change).collect()
    }

    #[test]
    fn a_branch_can_be_acknowledged_but_is_never_raised_or_cleared() {
        let change = |active, acknowledged, before| {
            let (active, acknowledged) = (Some(active), Some(acknowledged));
            NewEvent { active, acknowledged, is_branch: true, ..NewEvent::default() }.change(before)
        };
        assert_eq!([change(true, false, None), change(false, false, None)], [Updated; 2]);
        assert_eq!(change(true, true, Some((Some(true), Some(false)))), Acknowledged);
    }

    #[test]
    fn an_alarm_may_be_acknowledged_before_or_after_it_clears() {
        assert_eq!(
            changes(&[(true, false), (true, false), (true, true), (false, true)]),
            [Raised, Updated, Acknowledged, Cleared]
        );
        assert_eq!(
            changes(&[(true, false), (false, false), (false, true), (true, false)]),
            [Raised, Cleared, Acknowledged, Raised]
        );
        assert_eq!(changes(&[(true, true)]), [Acknowledged], "one that already stood is not raised now");
    }
}
