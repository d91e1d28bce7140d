//! The few nodes of the standard namespace that clients need. The library's full set adds megabytes to the binary.

use opcua::types::{
    DataTypeId, DataValue, DateTime, ExtensionObject, NodeId, ObjectId, ObjectTypeId, ReferenceTypeId,
    ServerState, ServerStatusDataType, VariableId, VariableTypeId, Variant,
};
use opcua_nodes::{
    DataTypeBuilder, EventNotifier, ObjectBuilder, ObjectTypeBuilder, ReferenceTypeBuilder, VariableBuilder,
    VariableTypeBuilder,
};
use opcua_server::ServerHandle;
use opcua_server::address_space::AddressSpace;
use opcua_server::node_manager::memory::SimpleNodeManager;

use super::namespaces::{APPLICATION_URI, Namespaces};

/// The types that have no instances of their own.
const ABSTRACT: &str = "References HierarchicalReferences NonHierarchicalReferences HasChild Aggregates \
    BaseDataType Number Integer UInteger Structure Enumeration BaseEventType BaseVariableType";

/// Declares a root type in its folder, then each type's subtypes.
macro_rules! types {
    ($space:ident, $builder:ident, $ids:ident, $root:ident in $folder:ident,
     $($parent:ident: [$($child:ident),+]),+) => {
        let declare = |id: $ids, name: &str| {
            $builder::new(&id.into(), name, name).is_abstract(ABSTRACT.split(' ').any(|it| it == name))
        };
        declare($ids::$root, stringify!($root)).organized_by(ObjectId::$folder).insert($space);
        $($(declare($ids::$child, stringify!($child)).subtype_of($ids::$parent).insert($space);)+)+
    };
}

pub fn fill(nodes: &SimpleNodeManager, handle: &ServerHandle, namespaces: &Namespaces) {
    let space = &mut *nodes.address_space().write();
    folders(space);
    types(space);
    server(space, namespaces);
    capabilities(space, handle);
    status(space, nodes);
}

pub fn property(
    space: &mut AddressSpace,
    of: impl Into<NodeId>,
    id: impl Into<NodeId>,
    name: &str,
    data_type: DataTypeId,
    value: Variant,
) {
    VariableBuilder::new(&id.into(), name, name)
        .data_type(data_type)
        .value_rank(if value.is_array() { 1 } else { -1 })
        .value(value)
        .has_type_definition(VariableTypeId::PropertyType)
        .property_of(of.into())
        .insert(space);
}

fn object(id: ObjectId, name: &str, of_type: ObjectTypeId) -> ObjectBuilder {
    ObjectBuilder::new(&id.into(), name, name).has_type_definition(of_type)
}

fn folders(space: &mut AddressSpace) {
    use ObjectId::*;
    object(RootFolder, "Root", ObjectTypeId::FolderType).insert(space);
    for (id, name, above) in [
        (ObjectsFolder, "Objects", RootFolder),
        (TypesFolder, "Types", RootFolder),
        (ViewsFolder, "Views", RootFolder),
        (ReferenceTypesFolder, "ReferenceTypes", TypesFolder),
        (DataTypesFolder, "DataTypes", TypesFolder),
        (ObjectTypesFolder, "ObjectTypes", TypesFolder),
        (VariableTypesFolder, "VariableTypes", TypesFolder),
    ] {
        object(id, name, ObjectTypeId::FolderType).organized_by(above).insert(space);
    }
}

fn types(space: &mut AddressSpace) {
    types!(space, ReferenceTypeBuilder, ReferenceTypeId, References in ReferenceTypesFolder,
        References: [HierarchicalReferences, NonHierarchicalReferences],
        HierarchicalReferences: [HasChild, Organizes],
        HasChild: [Aggregates, HasSubtype],
        Aggregates: [HasComponent, HasProperty],
        NonHierarchicalReferences: [HasTypeDefinition, HasEncoding, HasDescription]);
    types!(space, DataTypeBuilder, DataTypeId, BaseDataType in DataTypesFolder,
        BaseDataType: [Boolean, String, DateTime, Number, Structure, Enumeration],
        DateTime: [UtcTime],
        Number: [Float, Double, Integer, UInteger],
        Integer: [Int32, Int64],
        UInteger: [Byte, UInt16, UInt32, UInt64],
        Structure: [Range, EUInformation, EnumValueType, ServerStatusDataType],
        Enumeration: [ServerState]);
    types!(space, ObjectTypeBuilder, ObjectTypeId, BaseObjectType in ObjectTypesFolder,
        BaseObjectType: [FolderType, DataTypeEncodingType, ServerType, ServerCapabilitiesType, BaseEventType],
        FolderType: [OperationLimitsType]);
    types!(space, VariableTypeBuilder, VariableTypeId, BaseVariableType in VariableTypesFolder,
        BaseVariableType: [BaseDataVariableType, PropertyType],
        BaseDataVariableType: [ServerStatusType]);
}

fn server(space: &mut AddressSpace, namespaces: &Namespaces) {
    object(ObjectId::Server, "Server", ObjectTypeId::ServerType)
        .event_notifier(EventNotifier::SUBSCRIBE_TO_EVENTS)
        .organized_by(ObjectId::ObjectsFolder)
        .insert(space);
    let mut add = |id, name, data_type, value| property(space, ObjectId::Server, id, name, data_type, value);
    let servers = vec![APPLICATION_URI.to_owned()];
    add(VariableId::Server_NamespaceArray, "NamespaceArray", DataTypeId::String, namespaces.uris().into());
    add(VariableId::Server_ServerArray, "ServerArray", DataTypeId::String, servers.into());
    add(VariableId::Server_ServiceLevel, "ServiceLevel", DataTypeId::Byte, u8::MAX.into());
}

fn status(space: &mut AddressSpace, nodes: &SimpleNodeManager) {
    let start_time = DateTime::now();
    let status = move || {
        let (current_time, state) = (DateTime::now(), ServerState::Running);
        ExtensionObject::from_message(ServerStatusDataType {
            start_time,
            current_time,
            state,
            ..Default::default()
        })
    };
    let [whole, started, current, state] = [
        VariableId::Server_ServerStatus,
        VariableId::Server_ServerStatus_StartTime,
        VariableId::Server_ServerStatus_CurrentTime,
        VariableId::Server_ServerStatus_State,
    ]
    .map(NodeId::from);
    VariableBuilder::new(&whole, "ServerStatus", "ServerStatus")
        .data_type(DataTypeId::ServerStatusDataType)
        .has_type_definition(VariableTypeId::ServerStatusType)
        .component_of(ObjectId::Server)
        .insert(space);
    for (id, name, data_type, value) in [
        (&started, "StartTime", DataTypeId::UtcTime, Variant::from(start_time)),
        (&current, "CurrentTime", DataTypeId::UtcTime, start_time.into()),
        (&state, "State", DataTypeId::ServerState, (ServerState::Running as i32).into()),
    ] {
        let part = VariableBuilder::new(id, name, name).data_type(data_type).value(value);
        part.has_type_definition(VariableTypeId::BaseDataVariableType).component_of(&whole).insert(space);
    }
    nodes.inner().add_read_callback(whole, move |_, _, _| Ok(DataValue::new_now(status())));
    nodes.inner().add_read_callback(current, |_, _, _| Ok(DataValue::new_now(DateTime::now())));
}

/// The limits that a client must know to size its requests.
fn capabilities(space: &mut AddressSpace, handle: &ServerHandle) {
    use VariableId::*;
    let (all, operations) =
        (ObjectId::Server_ServerCapabilities, ObjectId::Server_ServerCapabilities_OperationLimits);
    object(all, "ServerCapabilities", ObjectTypeId::ServerCapabilitiesType)
        .component_of(ObjectId::Server)
        .insert(space);
    object(operations, "OperationLimits", ObjectTypeId::OperationLimitsType).component_of(all).insert(space);
    let limits = &handle.info().config.limits.operational;
    let mut add = |id, name, limit: usize| {
        property(space, operations, id, name, DataTypeId::UInt32, (limit as u32).into())
    };
    add(
        Server_ServerCapabilities_OperationLimits_MaxNodesPerRead,
        "MaxNodesPerRead",
        limits.max_nodes_per_read,
    );
    add(
        Server_ServerCapabilities_OperationLimits_MaxNodesPerBrowse,
        "MaxNodesPerBrowse",
        limits.max_nodes_per_browse,
    );
    add(
        Server_ServerCapabilities_OperationLimits_MaxMonitoredItemsPerCall,
        "MaxMonitoredItemsPerCall",
        limits.max_monitored_items_per_call,
    );
}
