//! Browses and describes the nodes of a live server, for `browse`, `model verify` and `doctor`.

use std::sync::Arc;

use opcua::types::{
    AttributeId, BrowseDirection, LocalizedText, NodeClass, NodeId, ObjectId, ReferenceDescription,
    ReferenceTypeId, StatusCode, Variant,
};
use tagbridge_core::clock::Clock;
use tagbridge_core::health::Problem;
use tagbridge_core::series::{Status, Value};
use tagbridge_model::config::Config;
use tagbridge_model::{Address, Identifier, Namespace, Node, Published};
use tagbridge_opcua::server_text;
use tagbridge_opcua::session::{
    Attempt, Layouts, NamespacePins, Namespaces, PendingSession, ServerTarget, Session, value_as,
};
use tagbridge_opcua::structure::{Layout, Leaf, leaves};
use tagbridge_opcua::wire::{RequestError, without_flags};

use crate::Collector;
use crate::locate::{Locator, NotLocated, Readers};
use crate::targets;
use crate::value::scalar;

const MAX_NAME: usize = 512;
const MAX_DESCRIPTION: usize = 1000;
const ACCESS_CURRENT_READ: u8 = 0x01;
/// Bounds the memory of one batch of descriptions.
const NODES_AT_A_TIME: usize = 2000;

/// A session for browsing and describing nodes. It batches and paces its requests, so callers pass whole lists.
pub struct Explorer {
    pub(super) session: Arc<Session>,
    /// The session belongs to the collector, and so must not be closed here.
    is_shared: bool,
    namespaces: Namespaces,
    uris: Vec<String>,
    /// The collector's pins, so that a node written with a namespace index is the same node here.
    pins: NamespacePins,
    target: ServerTarget,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeKind {
    Object,
    Variable,
    /// A variable that only describes its parent, such as `EURange`.
    Property,
    Other,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Child {
    /// By namespace URI, except in namespaces 0 and 1.
    pub node: Node,
    pub browse_name: String,
    pub display_name: String,
    pub kind: NodeKind,
    pub type_definition: Option<Node>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Description {
    /// The status of reading its value: `BadNodeIdUnknown`, `BadUserAccessDenied`, `BadSensorFailure` and so on.
    pub status: Status,
    /// `None` when the server has no such node.
    pub kind: Option<NodeKind>,
    /// Whether this login may read its value, whatever the value's quality.
    pub readable: bool,
    pub display_name: String,
    pub description: Option<String>,
    /// The built-in type that it is sent as (`Boolean`, `Int16`, `Float`, `String`, …), or `Enumeration` or
    /// `Structure`.
    pub data_type: Option<String>,
    pub is_array: bool,
    pub array_length: Option<u32>,
    /// Its present value, if that is a scalar.
    pub value: Option<Value>,
    pub published: Published,
    /// For a structure or an array of structures, the fields that a tag can select.
    pub fields: Vec<StructureField>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StructureField {
    /// As a tag's `field`, such as `Motor.Speed` or `[1].Speed`.
    pub field: String,
    /// As in [`Description`]. A Siemens DTL is a `DateTime`.
    pub data_type: Option<String>,
    pub value: Option<Value>,
    pub states: Vec<(i64, String)>,
}

impl From<Leaf> for StructureField {
    fn from(Leaf { field, layout, value }: Leaf) -> StructureField {
        StructureField {
            field,
            data_type: if layout.is_siemens_dtl() { Some("DateTime".into()) } else { layout.name() },
            value: scalar(&value, None),
            states: if let Layout::Enumeration(states) = &*layout { states.clone() } else { Vec::new() },
        }
    }
}

/// What [`Explorer::locate`] has found for an address.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Located {
    pub node: Option<String>,
    /// What is wrong with the address, unless that is only that its node id does not exist.
    pub problem: Option<String>,
}

impl Explorer {
    /// Inside the running service, pass its `collector`, whose session is used if the server uses Reverse Connect.
    pub async fn connect(
        config: &Config,
        server: &str,
        collector: Option<&Collector>,
    ) -> Result<Explorer, Problem> {
        let target = targets::named(config, server, Clock::system())?;
        let attempt = async |target: &ServerTarget| {
            if let Some(live) = collector.and_then(|collector| collector.session_to_share(target)) {
                return Ok(Explorer::from_session(live.session, true, target).await?);
            }
            let _listening = target.listener()?;
            let mut pending = target.open_channel(Attempt::First).await?;
            pending.log_in(target).await?;
            Ok(Explorer::from_pending(pending, target).await?)
        };
        match (attempt(&target).await, target.partner()) {
            (Err(problem), Some(standby)) => attempt(&standby).await.or(Err(problem)),
            (outcome, _) => outcome,
        }
    }

    pub(super) async fn from_pending(
        pending: PendingSession,
        target: &ServerTarget,
    ) -> Result<Explorer, RequestError> {
        Explorer::from_session(Arc::new(Session::begin(pending.channel).await?), false, target).await
    }

    pub(super) async fn from_session(
        session: Arc<Session>,
        is_shared: bool,
        target: &ServerTarget,
    ) -> Result<Explorer, RequestError> {
        let namespaces = session.read_namespaces().await?;
        let uris = namespaces.uris().iter().map(ToString::to_string).collect();
        Ok(Explorer {
            session,
            is_shared,
            namespaces,
            uris,
            pins: target.files.load(),
            target: target.clone(),
        })
    }

    /// The Objects folder, where browsing starts.
    pub fn root() -> Node {
        Node {
            namespace: Namespace::Index(0),
            identifier: Identifier::Numeric(ObjectId::ObjectsFolder as u32),
        }
    }

    /// The server's namespace URIs, by index.
    pub fn namespaces(&self) -> &[String] {
        &self.uris
    }

    /// A node in an unknown namespace gets the null id, which no server has.
    pub(super) fn ids(&self, nodes: &[Node]) -> Vec<NodeId> {
        nodes.iter().map(|node| self.namespaces.resolve(node, &self.pins).unwrap_or_default()).collect()
    }

    pub(super) fn locator(&self) -> Locator<'_> {
        Locator {
            session: &self.session,
            target: &self.target,
            namespaces: &self.namespaces,
            pins: &self.pins,
        }
    }

    /// The node that each address stands for, as the collector would find it. With `accept_renames`, an id that
    /// now has another name is taken for the same variable, here and by the collector.
    pub async fn locate(&self, readers: &Readers, accept_renames: bool) -> Result<Vec<Located>, Problem> {
        let mut located = self.locator().locate(readers).await?;
        if accept_renames {
            self.locator().accept_renames(&located).map_err(|cause| {
                Problem::new("the renames cannot be stored", "Check the data folder")
                    .because(format!("{cause:#}"))
            })?;
            located = self.locator().locate(readers).await?;
        }
        let describe = |address: &Address| {
            let location = &located[address];
            let node = location.node.as_ref().ok().and_then(|id| self.namespaces.node(&id.clone().into()));
            let problem = match (&location.node, &node) {
                (Ok(_), Some(node)) if location.followed => {
                    Some(format!("the server has renumbered its variable to {node}; write that, or a `path`"))
                }
                (Ok(_) | Err(NotLocated::NoNamespace), _) => None,
                (Err(NotLocated::Refused(status)), _) if !tagbridge_opcua::session::is_temporary(*status) => {
                    None
                }
                (Err(why), _) => Some(format!("{why}. {}", why.remedy())),
            };
            Located { node: node.map(|node| node.to_string()), problem }
        };
        Ok(readers.keys().map(describe).collect())
    }

    /// The children of each node. An unknown node has none.
    pub async fn children(&self, nodes: &[Node]) -> Result<Vec<Vec<Child>>, Problem> {
        let browsed = self
            .session
            .browse(&self.ids(nodes), ReferenceTypeId::HierarchicalReferences, BrowseDirection::Forward)
            .await?;
        let children = |references: Vec<ReferenceDescription>| {
            // One child may be reached by several kinds of reference.
            let mut seen = foldhash::HashSet::default();
            references
                .iter()
                .filter_map(|reference| self.child(reference))
                .filter(|child| seen.insert(child.node.clone()))
                .collect()
        };
        Ok(browsed.into_iter().map(children).collect())
    }

    fn child(&self, reference: &ReferenceDescription) -> Option<Child> {
        let is_property = reference.reference_type_id == ReferenceTypeId::HasProperty;
        Some(Child {
            node: self.namespaces.node(&reference.node_id)?,
            browse_name: server_text(reference.browse_name.name.as_ref(), MAX_NAME),
            display_name: server_text(reference.display_name.text.as_ref(), MAX_NAME),
            kind: if is_property { NodeKind::Property } else { kind_of(reference.node_class as i32) },
            type_definition: self.namespaces.node(&reference.type_definition),
        })
    }

    pub async fn describe(&self, nodes: &[Node]) -> Result<Vec<Description>, Problem> {
        let (mut described, mut layouts) = (Vec::with_capacity(nodes.len()), Layouts::default());
        for nodes in nodes.chunks(NODES_AT_A_TIME) {
            described.extend(self.describe_some(&self.ids(nodes), &mut layouts).await?);
        }
        Ok(described)
    }

    async fn describe_some(
        &self,
        ids: &[NodeId],
        layouts: &mut Layouts,
    ) -> Result<Vec<Description>, RequestError> {
        let read = |attribute| self.session.read(ids, attribute);
        let (values, classes) = (read(AttributeId::Value).await?, read(AttributeId::NodeClass).await?);
        let (names, descriptions) =
            (read(AttributeId::DisplayName).await?, read(AttributeId::Description).await?);
        let (ranks, access) =
            (read(AttributeId::ValueRank).await?, read(AttributeId::UserAccessLevel).await?);
        let layouts = layouts.of_variables(&self.session, ids).await?;
        let describe = |(at, published): (usize, Published)| {
            let text = |read: &[_], max_chars| {
                value_as::<LocalizedText>(&read[at]).map(|text| server_text(text.text.as_ref(), max_chars))
            };
            let status = if ids[at].is_null() { StatusCode::BadNodeIdUnknown } else { values[at].status() };
            let value = values[at].value.as_ref().filter(|_| !status.is_bad());
            let array_length =
                if let Some(Variant::Array(array)) = value { Some(array.values.len() as u32) } else { None };
            let kind = value_as(&classes[at]).map(kind_of);
            let denied = [StatusCode::BadNotReadable, StatusCode::BadUserAccessDenied]
                .contains(&without_flags(status));
            let sent_as =
                || Some(format!("{:?}", value?.scalar_type_id()?).replace("ExtensionObject", "Structure"));
            Description {
                status: Status(status.bits()),
                kind,
                readable: kind == Some(NodeKind::Variable)
                    && !denied
                    && value_as::<u8>(&access[at]).is_none_or(|level| level & ACCESS_CURRENT_READ != 0),
                display_name: text(&names, MAX_NAME).unwrap_or_default(),
                description: text(&descriptions, MAX_DESCRIPTION).filter(|text| !text.is_empty()),
                data_type: layouts[at].as_ref().and_then(|layout| layout.name()).or_else(sent_as),
                is_array: array_length.is_some() || value_as::<i32>(&ranks[at]).is_some_and(|rank| rank >= 0),
                array_length,
                value: value.and_then(|value| scalar(value, layouts[at].as_deref())),
                published,
                fields: value
                    .zip(layouts[at].as_ref())
                    .into_iter()
                    .flat_map(|(value, layout)| leaves(value, layout))
                    .map(Into::into)
                    .collect(),
            }
        };
        Ok(self.session.published(ids).await?.into_iter().enumerate().map(describe).collect())
    }

    /// Ends the session, which otherwise counts against the server's limit until it times out.
    pub async fn close(self) {
        if !self.is_shared {
            self.session.close().await;
        }
    }
}

fn kind_of(class: i32) -> NodeKind {
    match NodeClass::try_from(class) {
        Ok(NodeClass::Object) => NodeKind::Object,
        Ok(NodeClass::Variable) => NodeKind::Variable,
        _ => NodeKind::Other,
    }
}

impl Collector {
    pub fn is_connected(&self, server: &str) -> bool {
        self.live_session(server).is_some()
    }

    /// An explorer on the collector's own session, for browsing that is repeated. It needs no closing.
    pub async fn explorer(&self, config: &Config, server: &str) -> Result<Explorer, Problem> {
        let live = self
            .live_session(server)
            .ok_or_else(|| Problem::new("it is not connected", "Wait until it is"))?;
        let main = targets::named(config, server, Clock::system())?;
        let target = main.partner().filter(|_| live.standby).unwrap_or(main);
        Ok(Explorer::from_session(live.session, true, &target).await?)
    }
}
