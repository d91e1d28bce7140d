//! OPC UA node ids in their text form, and what a server publishes about a node.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};

use crate::units::Unit;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Namespace {
    /// Written like `ns=2`. The same index may name another namespace after the server restarts.
    Index(u16),
    /// Written like `nsu=urn:example:plc`.
    Uri(Arc<str>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Identifier {
    Numeric(u32),
    /// A string identifier. It is kept exactly as written.
    Text(Box<str>),
    Guid(uuid::Uuid),
    Bytes(Box<[u8]>),
}

/// An OPC UA node id, such as `ns=2;s=Line2.Flow`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub namespace: Namespace,
    pub identifier: Identifier,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct NodeError(pub &'static str);

fn strip_prefix_ignoring_case<'a>(prefix: &str, text: &'a str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix).then_some(rest)
}

impl FromStr for Node {
    type Err = NodeError;

    fn from_str(text: &str) -> Result<Node, NodeError> {
        const NO_IDENTIFIER: NodeError = NodeError("it has no s=, i=, g= or b= part");
        let text = text.trim_start();
        let (namespace, rest) = if let Some(rest) = strip_prefix_ignoring_case("nsu=", text) {
            let (uri, rest) = rest.split_once(';').ok_or(NO_IDENTIFIER)?;
            let uri = match uri.trim() {
                "" => return Err(NodeError("its namespace URI is empty")),
                // Only the two reserved characters are escaped; a URI's own `%20` is part of its name.
                uri if uri.contains('%') => {
                    uri.replace("%3B", ";").replace("%3b", ";").replace("%25", "%").into()
                }
                uri => uri.into(),
            };
            (Namespace::Uri(uri), rest)
        } else if let Some(rest) = strip_prefix_ignoring_case("ns=", text) {
            let (index, rest) = rest.split_once(';').ok_or(NO_IDENTIFIER)?;
            let index = index.trim().parse();
            let wrong = NodeError("ns= takes a number up to 65535, and nsu= a URI");
            (Namespace::Index(index.map_err(|_| wrong)?), rest)
        } else {
            (Namespace::Index(0), text)
        };
        let (kind, value) = rest.trim_start().split_once('=').ok_or(NO_IDENTIFIER)?;
        let identifier = match kind {
            "s" | "S" | "b" | "B" if value.trim().is_empty() => Err("its identifier is empty"),
            "s" | "S" => Ok(Identifier::Text(value.into())),
            "i" | "I" => {
                value.trim().parse().map(Identifier::Numeric).or(Err("i= takes a number up to 4294967295"))
            }
            "g" | "G" => value.trim().parse().map(Identifier::Guid).or(Err("g= takes a GUID")),
            "b" | "B" => STANDARD
                .decode(value.trim())
                .map(|bytes| Identifier::Bytes(bytes.into()))
                .or(Err("b= takes base64")),
            _ => return Err(NO_IDENTIFIER),
        };
        Ok(Node { namespace, identifier: identifier.map_err(NodeError)? })
    }
}

impl fmt::Display for Identifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Identifier::Numeric(number) => write!(f, "i={number}"),
            Identifier::Text(text) => write!(f, "s={text}"),
            Identifier::Guid(guid) => write!(f, "g={guid}"),
            Identifier::Bytes(bytes) => write!(f, "b={}", STANDARD.encode(bytes)),
        }
    }
}

/// The text parses back to the same node. In a model file, braces must still be doubled.
impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Namespace::Index(0) => {}
            Namespace::Index(index) => write!(f, "ns={index};")?,
            Namespace::Uri(uri) => {
                let escaped = uri.replace("%25", "%2525").replace("%3B", "%253B").replace("%3b", "%253b");
                write!(f, "nsu={};", escaped.replace(';', "%3B"))?;
            }
        }
        self.identifier.fmt(f)
    }
}

/// What a server says about a tag's node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Published {
    pub unit: Option<Unit>,
    pub range: Option<[f64; 2]>,
    pub states: Vec<(i64, String)>,
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn what_is_no_node_id_says_which_part_is_wrong() {
        for (text, cause) in [
            ("Pump.Flow", "no s="),
            ("ns=2", "no s="),
            ("ns=urn:x;s=a", "nsu= a URI"),
            ("ns=2;i=-1", "i= takes"),
            ("ns=2;g=12", "GUID"),
            ("ns=2;b=!", "base64"),
            ("ns=2;s=", "empty"),
        ] {
            assert!(text.parse::<Node>().unwrap_err().to_string().contains(cause), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn any_uri_and_identifier_survive_being_written(uri in "u[a;%235Bb=]{0,8}", name in "[ -~äΩ]{1,12}") {
            let node = Node { namespace: Namespace::Uri(uri.into()), identifier: Identifier::Text(name.into()) };
            prop_assert_eq!(node.to_string().parse(), Ok(node));
        }
    }
}
