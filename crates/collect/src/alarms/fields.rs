//! Which fields of an event we ask for, and how they are interpreted (Part 5, 6.4 and Part 9, 5.5 to 5.8).

use opcua::types::{
    AttributeId, ByteString, EventFilter, LocalizedText, NodeId, ObjectTypeId, QualifiedName,
    SimpleAttributeOperand, TryFromVariant, Variant,
};
use tagbridge_core::series::Time;
use tagbridge_history::alarms::NewEvent;
use tagbridge_opcua::server_text;
use tagbridge_opcua::wire::time_of;

use crate::timing::SKEW_TOLERANCE_MILLIS;

const MAX_MESSAGE: usize = 500;
const MAX_NAME: usize = 128;
const MAX_ID_BYTES: usize = 256;
/// The timestamp of a live event that is older than this is treated as wrong.
const MAX_AGE_MILLIS: i64 = 3_600_000;

pub const FIELDS: [(ObjectTypeId, &str); 15] = [
    (ObjectTypeId::BaseEventType, "EventId"),
    (ObjectTypeId::BaseEventType, "EventType"),
    (ObjectTypeId::BaseEventType, "SourceNode"),
    (ObjectTypeId::BaseEventType, "SourceName"),
    (ObjectTypeId::BaseEventType, "Time"),
    (ObjectTypeId::BaseEventType, "Message"),
    (ObjectTypeId::BaseEventType, "Severity"),
    (ObjectTypeId::ConditionType, "ConditionName"),
    (ObjectTypeId::ConditionType, "BranchId"),
    (ObjectTypeId::AcknowledgeableConditionType, "AckedState/Id"),
    (ObjectTypeId::AlarmConditionType, "ActiveState/Id"),
    (ObjectTypeId::AlarmConditionType, "ActiveState/TransitionTime"),
    (ObjectTypeId::AlarmConditionType, "InputNode"),
    (ObjectTypeId::ConditionType, "EnabledState/Id"),
    (ObjectTypeId::AuditEventType, "ActionTimeStamp"),
];
// These are positions in `FIELDS`.
const TYPE_FIELD: usize = 1;
pub const TIME_FIELD: usize = 4;
pub const ACTIVE_FIELD: usize = 10;
const AUDIT_FIELD: usize = 14;
/// The first this many of [`FIELDS`] are those of BaseEventType.
const BASE_FIELDS: usize = 7;

/// Which of [`FIELDS`] to select.
#[derive(Clone, Copy)]
pub enum EventFields {
    All,
    /// Only those of BaseEventType, for a server that refuses the others.
    Base,
}

/// The event filter that selects these fields. It has no `where` clause, because many servers refuse one.
pub fn filter(fields: EventFields) -> EventFilter {
    let select = |(kind, path): &(ObjectTypeId, &str)| SimpleAttributeOperand {
        type_definition_id: (*kind).into(),
        browse_path: Some(path.split('/').map(|name| QualifiedName::new(0, name)).collect()),
        attribute_id: AttributeId::Value as u32,
        index_range: Default::default(),
    };
    let count = if matches!(fields, EventFields::Base) { BASE_FIELDS } else { FIELDS.len() };
    EventFilter {
        select_clauses: Some(FIELDS[..count].iter().map(select).collect()),
        where_clause: Default::default(),
    }
}

/// The event's Time field, which is by the server's clock.
pub fn event_time(fields: &[Variant]) -> Option<Time> {
    if let Variant::DateTime(time) = fields.get(TIME_FIELD)? { time_of(**time) } else { None }
}

#[derive(PartialEq)]
pub enum EventKind {
    Plant,
    /// The server has dropped other events.
    QueueOverflow,
    /// Properties of some nodes, such as their unit, have changed.
    SemanticChange,
    /// Nodes or references have been added or deleted.
    ModelChange,
    /// Other events about the server itself: audit records and refreshes.
    Server,
}

impl EventKind {
    pub fn of(fields: &[Variant]) -> EventKind {
        if matches!(fields.get(AUDIT_FIELD), Some(Variant::DateTime(time)) if time_of(**time).is_some()) {
            return EventKind::Server;
        }
        let Some(Variant::NodeId(kind)) = fields.get(TYPE_FIELD) else { return EventKind::Plant };
        match ObjectTypeId::try_from(kind.as_u32().filter(|_| kind.namespace == 0).unwrap_or(0)) {
            Ok(ObjectTypeId::EventQueueOverflowEventType) => EventKind::QueueOverflow,
            Ok(ObjectTypeId::SemanticChangeEventType) => EventKind::SemanticChange,
            Ok(ObjectTypeId::BaseModelChangeEventType | ObjectTypeId::GeneralModelChangeEventType) => {
                EventKind::ModelChange
            }
            Ok(
                ObjectTypeId::RefreshStartEventType
                | ObjectTypeId::RefreshEndEventType
                | ObjectTypeId::RefreshRequiredEventType,
            ) => EventKind::Server,
            _ => EventKind::Plant,
        }
    }
}

/// An event whose asset is not yet known.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReceivedEvent {
    pub event: NewEvent,
    pub source_node: NodeId,
    pub input_node: NodeId,
}

impl ReceivedEvent {
    /// `None` for an event that is not about the plant. `receipt` is absent for an event from history.
    pub fn from_fields(
        fields: Vec<Variant>,
        receipt: Option<Time>,
        correction: i64,
    ) -> Option<ReceivedEvent> {
        fn take<T: TryFromVariant>(fields: &mut impl Iterator<Item = Variant>) -> Option<T> {
            // A field that the event lacks comes as a null or as a status.
            fields
                .next()
                .filter(|field| !matches!(field, Variant::Empty | Variant::StatusCode(_)))?
                .try_cast_to()
                .ok()
        }
        if EventKind::of(&fields) != EventKind::Plant {
            return None;
        }
        let fields = &mut fields.into_iter();
        let event_id = take::<ByteString>(fields).unwrap_or_default();
        let _event_type = fields.next();
        let source_node: NodeId = take(fields).unwrap_or_default();
        let source = server_text(&take::<String>(fields).unwrap_or_default(), MAX_NAME);
        let server_time = take(fields).and_then(time_of);
        let message =
            server_text(take::<LocalizedText>(fields).unwrap_or_default().text.as_ref(), MAX_MESSAGE);
        let severity = take::<u16>(fields).unwrap_or_default().clamp(1, 1000);
        let condition =
            take::<String>(fields).map(|name| server_text(&name, MAX_NAME)).filter(|name| !name.is_empty());
        let branch: NodeId = take(fields).unwrap_or_default();
        let (acknowledged, active) = (take(fields), take(fields));
        let transition = take(fields).and_then(time_of);
        let input_node = take(fields).unwrap_or_default();
        // A disabled alarm reports no state, and counts as inactive.
        let active = if take(fields) == Some(false) { Some(false) } else { active };
        let time = match (server_time.map(|time| time.plus_millis(-correction)), receipt) {
            (Some(time), Some(receipt))
                if (-SKEW_TOLERANCE_MILLIS..MAX_AGE_MILLIS).contains(&receipt.millis_since(time)) =>
            {
                time.min(receipt)
            }
            (time, receipt) => receipt.or(time)?,
        };
        // The key leaves out the namespace, because a namespace's index may change between an alarm's raising and clearing.
        let alarm_key = format!(
            "{}|{source}|{}|{}",
            source_node.identifier,
            condition.as_deref().unwrap_or_default(),
            if branch.is_null() { NodeId::null().identifier } else { branch.identifier.clone() }
        );
        let event = NewEvent {
            event_id: event_id.as_ref().iter().copied().take(MAX_ID_BYTES).collect(),
            time,
            alarm_key: server_text(&alarm_key, 4 * MAX_NAME),
            transition_time: transition
                .zip(server_time)
                .map(|(transition, server_time)| time.plus_millis(transition.millis_since(server_time))),
            is_branch: !branch.is_null(),
            is_recovered: receipt.is_none(),
            source,
            condition,
            severity,
            message,
            active,
            acknowledged,
        };
        Some(ReceivedEvent { event, source_node, input_node })
    }
}

#[cfg(test)]
mod tests {
    use tagbridge_history::alarms::AlarmChange;

    use super::*;

    #[test]
    fn a_message_is_one_bounded_line_and_a_wild_date_becomes_receipt() {
        let message = LocalizedText::from(format!("High\n\u{1b}[2J\u{202e}{}", "x".repeat(9999)));
        let mut fields = vec![Variant::Empty; FIELDS.len()];
        (fields[4], fields[5]) = (tagbridge_opcua::wire::date_time(Time::default()).into(), message.into());
        let receipt = Time::from_millis(1 << 40);
        let event = ReceivedEvent::from_fields(fields, Some(receipt), 0).unwrap().event;
        assert!(event.message.starts_with("High [2Jxx") && event.message.chars().count() <= MAX_MESSAGE + 1);
        assert_eq!((event.time, event.change(None)), (receipt, AlarmChange::Event));
    }
}
