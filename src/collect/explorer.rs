//! Looking around a live server, gently: for `browse`, `model verify` and `doctor`.

use super::Problem;
use crate::config::Config;
use crate::model::{Node, Published};
use crate::series::{Status, Value};

/// A session of its own. It paces and batches its requests, so callers pass whole lists.
pub struct Explorer;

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
    /// By namespace URI, except in namespace 0.
    pub node: Node,
    pub browse_name: String,
    pub display_name: String,
    pub kind: NodeKind,
    pub type_definition: Option<Node>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Description {
    /// Of reading its value: `BadNodeIdUnknown`, `BadUserAccessDenied`, `BadSensorFailure` and so on.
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
}

impl Explorer {
    pub async fn connect(_config: &Config, _server: &str) -> Result<Explorer, Problem> {
        todo!()
    }

    /// The Objects folder, where browsing starts.
    pub fn root() -> Node {
        todo!()
    }

    /// The server's namespace URIs, by index.
    pub fn namespaces(&self) -> &[String] {
        todo!()
    }

    /// What lies below each node. An unknown node has nothing.
    pub async fn children(&self, _nodes: &[Node]) -> Result<Vec<Vec<Child>>, Problem> {
        todo!()
    }

    pub async fn describe(&self, _nodes: &[Node]) -> Result<Vec<Description>, Problem> {
        todo!()
    }

    /// Ends the session, which otherwise holds one of the server's places until it times out.
    pub async fn close(self) {}
}
