//! Finds the alarms that a server exposes in its address space, and reads their state (Part 9, 6).
//!
//! The usual way to learn which alarms are active is ConditionRefresh. That is a method call, which tagbridge never
//! sends.

use foldhash::HashSet;
use indexmap::IndexSet;
use opcua::types::{
    AttributeId, BrowseDirection, DataValue, NodeClass, NodeId, ObjectId, ObjectTypeId, ReferenceDescription,
    ReferenceTypeId, StatusCode, Variant,
};
use tagbridge_core::clock::Clock;
use tagbridge_core::series::Time;
use tagbridge_opcua::session::Session;
use tagbridge_opcua::wire::{RequestError, date_time, without_flags};

use super::fields::{ACTIVE_FIELD, FIELDS, ReceivedEvent, TIME_FIELD, event_time};

/// A scan stops at this many event sources, or this many conditions, and then counts as incomplete.
const MAX_NODES: usize = 100_000;
/// The search below the Objects folder stops at this many objects, and the scan then counts as incomplete.
const MAX_OBJECTS: usize = 2000;
const NODES_AT_A_TIME: usize = 200;

/// The state of a server's conditions, each as the event that ConditionRefresh would give.
pub struct ScanResult {
    pub listening_since: Time,
    pub finished: Time,
    pub conditions: Vec<ReceivedEvent>,
    pub complete: bool,
}

/// Reads the state of all conditions. `correction` is the milliseconds to subtract from the server's timestamps.
pub async fn scan_conditions(
    session: &Session,
    clock: &Clock,
    listening_since: Time,
    correction: i64,
) -> Result<ScanResult, RequestError> {
    let (nodes, mut complete) = find_conditions(session).await?;
    let mut conditions = Vec::new();
    for nodes in nodes.chunks(NODES_AT_A_TIME) {
        for values in read_fields(session, nodes).await? {
            let status = values[ACTIVE_FIELD].status();
            complete &= !status.is_bad() || without_flags(status) == StatusCode::BadConditionDisabled;
            let field = |value: DataValue| if value.status().is_bad() { None } else { value.value };
            let mut fields: Vec<Variant> =
                values.into_iter().map(|value| field(value).unwrap_or_default()).collect();
            if event_time(&fields).is_none() {
                fields[TIME_FIELD] = date_time(listening_since.plus_millis(correction)).into();
            }
            let condition = ReceivedEvent::from_fields(fields, None, correction);
            conditions.extend(condition.filter(|condition| condition.event.active.is_some()));
        }
    }
    Ok(ScanResult { listening_since, finished: clock.now(), conditions, complete })
}

/// Returns the node ids of the conditions, and whether that list is complete.
async fn find_conditions(session: &Session) -> Result<(Vec<NodeId>, bool), RequestError> {
    let types =
        reachable(session, ObjectTypeId::AlarmConditionType.into(), ReferenceTypeId::HasSubtype).await?;
    // HasNotifier is a subtype of HasEventSource, so this is the whole hierarchy of areas and sources.
    let sources = reachable(session, ObjectId::Server.into(), ReferenceTypeId::HasEventSource).await?;
    let alarm_types: HashSet<_> = types.iter().collect();
    let mut found = IndexSet::new();
    // Servers differ in how they attach a condition to its source. Some can also list the instances of a type.
    for (from, kind, direction) in [
        (&sources, ReferenceTypeId::HasCondition, BrowseDirection::Forward),
        (&sources, ReferenceTypeId::HierarchicalReferences, BrowseDirection::Forward),
        (&types, ReferenceTypeId::HasTypeDefinition, BrowseDirection::Inverse),
    ] {
        for nodes in from.chunks(NODES_AT_A_TIME) {
            let references =
                browse(session, nodes, kind, direction, NodeClass::Unspecified).await?.into_iter().flatten();
            let is_condition = |target: &ReferenceDescription| {
                // What lies in namespace 0 is a part of a standard type, and not an alarm of the plant.
                target.node_class == NodeClass::Object
                    && target.node_id.node_id.namespace != 0
                    && (kind == ReferenceTypeId::HasCondition
                        || alarm_types.contains(&target.type_definition.node_id))
            };
            let room = MAX_NODES.saturating_sub(found.len());
            found.extend(references.filter(is_condition).map(|target| target.node_id.node_id).take(room));
        }
    }
    if found.is_empty() {
        return conditions_below_objects(session, &alarm_types).await;
    }
    let complete = sources.len() < MAX_NODES && found.len() < MAX_NODES;
    Ok((found.into_iter().collect(), complete))
}

/// Searches below the Objects folder, for a server that links its alarms to no notifier. Returns the conditions, and
/// whether that list is complete.
async fn conditions_below_objects(
    session: &Session,
    alarm_types: &HashSet<&NodeId>,
) -> Result<(Vec<NodeId>, bool), RequestError> {
    let (mut objects, mut browsed) = (IndexSet::from([NodeId::from(ObjectId::ObjectsFolder)]), 0);
    let (mut found, kind) = (IndexSet::new(), ReferenceTypeId::HierarchicalReferences);
    while browsed < objects.len() && objects.len() < MAX_OBJECTS {
        let next: Vec<_> = objects.iter().skip(browsed).take(NODES_AT_A_TIME).cloned().collect();
        browsed += next.len();
        let children = browse(session, &next, kind, BrowseDirection::Forward, NodeClass::Object).await?;
        for child in children.into_iter().flatten() {
            if child.node_class == NodeClass::Object && child.node_id.node_id.namespace != 0 {
                if alarm_types.contains(&child.type_definition.node_id) {
                    found.insert(child.node_id.node_id);
                } else {
                    objects.insert(child.node_id.node_id);
                }
            }
        }
    }
    Ok((found.into_iter().collect(), browsed == objects.len()))
}

/// Fails if the server cannot give a list just now, because an alarm that a scan misses is taken to have ended.
async fn browse(
    session: &Session,
    nodes: &[NodeId],
    kind: ReferenceTypeId,
    direction: BrowseDirection,
    class: NodeClass,
) -> Result<Vec<Vec<ReferenceDescription>>, RequestError> {
    let browsed = session.browse_checked(nodes, kind, direction, class).await?.into_iter();
    browsed
        .map(|it| it.refusal.map_or(Ok(it.references), |status| Err(RequestError::Refused(status))))
        .collect()
}

/// `root`, and every node that a chain of references of this kind leads to.
async fn reachable(
    session: &Session,
    root: NodeId,
    kind: ReferenceTypeId,
) -> Result<Vec<NodeId>, RequestError> {
    let (mut found, mut browsed) = (IndexSet::from([root]), 0);
    while browsed < found.len() && found.len() < MAX_NODES {
        let next: Vec<_> = found.iter().skip(browsed).take(NODES_AT_A_TIME).cloned().collect();
        browsed += next.len();
        let references = browse(session, &next, kind, BrowseDirection::Forward, NodeClass::Unspecified)
            .await?
            .into_iter()
            .flatten();
        found.extend(references.map(|target| target.node_id.node_id));
    }
    Ok(found.into_iter().collect())
}

/// For each condition, its value of each of [`FIELDS`]. A field that it does not have is a null.
async fn read_fields(session: &Session, conditions: &[NodeId]) -> Result<Vec<Vec<DataValue>>, RequestError> {
    let children = |nodes: Vec<NodeId>| async move {
        browse(session, &nodes, ReferenceTypeId::Aggregates, BrowseDirection::Forward, NodeClass::Unspecified)
            .await
    };
    let named = |children: &[ReferenceDescription], name: &str| {
        let child = children.iter().find(|child| child.browse_name.name.as_ref() == name);
        child.map(|child| child.node_id.node_id.clone())
    };
    // A field is a child of the condition, or a child of one of its states, such as `ActiveState/Id`.
    let (mut variables, mut nested, mut states) = (Vec::new(), Vec::new(), IndexSet::new());
    for (condition, children) in children(conditions.to_vec()).await?.iter().enumerate() {
        for (field, (_, path)) in FIELDS.iter().enumerate() {
            match path.split_once('/') {
                None => variables.extend(named(children, path).map(|node| ((condition, field), node))),
                Some((state, name)) => nested.extend(
                    named(children, state)
                        .map(|state| ((condition, field), states.insert_full(state).0, name)),
                ),
            }
        }
    }
    let of_states = children(states.into_iter().collect()).await?;
    variables.extend(
        nested.into_iter().filter_map(|(place, state, name)| Some((place, named(&of_states[state], name)?))),
    );
    let (places, nodes): (Vec<_>, Vec<_>) = variables.into_iter().unzip();
    let mut values = vec![vec![DataValue::null(); FIELDS.len()]; conditions.len()];
    for ((condition, field), value) in places.into_iter().zip(session.read(&nodes, AttributeId::Value).await?)
    {
        values[condition][field] = value;
    }
    Ok(values)
}
