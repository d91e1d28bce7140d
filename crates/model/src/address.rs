//! Where a tag's variable is on its server: a node id, or a path of browse names.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use tagbridge_core::node::{Node, NodeError};

const MAX_PATH_DEPTH: usize = 64;

/// Where a variable is on its server. As text it is a node id, or `path=` followed by a path, and that text parses back
/// to the same address.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Address {
    Node(Node),
    Path(BrowsePath),
}

impl Address {
    pub fn node(&self) -> Option<&Node> {
        match self {
            Address::Node(node) => Some(node),
            Address::Path(_) => None,
        }
    }

    pub fn path(&self) -> Option<&BrowsePath> {
        match self {
            Address::Path(path) => Some(path),
            Address::Node(_) => None,
        }
    }
}

impl From<Node> for Address {
    fn from(node: Node) -> Address {
        Address::Node(node)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Address::Node(node) => node.fmt(f),
            Address::Path(path) => write!(f, "path={path}"),
        }
    }
}

impl FromStr for Address {
    type Err = NodeError;

    fn from_str(text: &str) -> Result<Address, NodeError> {
        match text.strip_prefix("path=") {
            Some(path) => path.parse().map(Address::Path),
            None => text.parse().map(Address::Node),
        }
    }
}

/// Browse names from the Objects folder down, written with `/` between them.
///
/// In a name, `&/` is a slash and `&&` is an ampersand. Any other `&` stands for itself, as in `R&D`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub struct BrowsePath(
    /// Always escaped by [`BrowsePath::from_names`], so that equal paths have equal text.
    Arc<str>,
);

impl BrowsePath {
    pub fn from_names(names: impl IntoIterator<Item = impl AsRef<str>>) -> BrowsePath {
        let mut text = String::new();
        for (position, name) in names.into_iter().enumerate() {
            if position > 0 {
                text.push('/');
            }
            let mut letters = name.as_ref().chars().peekable();
            while let Some(letter) = letters.next() {
                if letter == '/' || letter == '&' && matches!(letters.peek(), None | Some('/' | '&')) {
                    text.push('&');
                }
                text.push(letter);
            }
        }
        BrowsePath(text.into())
    }

    /// The browse names, without escapes.
    pub fn names(&self) -> Vec<String> {
        split(&self.0)
    }

    /// Appends the path `below` to this one.
    pub fn join(&self, below: &BrowsePath) -> BrowsePath {
        BrowsePath(format!("{self}/{below}").into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

fn split(text: &str) -> Vec<String> {
    let (mut names, mut name, mut letters) = (Vec::new(), String::new(), text.chars().peekable());
    while let Some(letter) = letters.next() {
        match letter {
            '/' => names.push(std::mem::take(&mut name)),
            '&' => name.push(letters.next_if(|next| matches!(next, '/' | '&')).unwrap_or('&')),
            _ => name.push(letter),
        }
    }
    names.push(name);
    names
}

impl FromStr for BrowsePath {
    type Err = NodeError;

    fn from_str(text: &str) -> Result<BrowsePath, NodeError> {
        let names = split(text.strip_prefix('/').unwrap_or(text));
        if names.iter().any(|name| name.trim().is_empty()) {
            Err(NodeError("one of its names is empty"))
        } else if names.len() > MAX_PATH_DEPTH {
            Err(NodeError("it has more than the limit of 64 names"))
        } else {
            Ok(BrowsePath::from_names(names))
        }
    }
}

/// The text parses back to the same path. In a model file, braces must still be doubled.
impl fmt::Display for BrowsePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_a_slash_and_an_ampersand_are_escaped() {
        let names = |text: &str| text.parse::<BrowsePath>().map(|path| path.names());
        assert_eq!(names("/R&D/Flow m3&/h").unwrap(), ["R&D", "Flow m3/h"]);
        assert_eq!(names("A&&/B").unwrap(), ["A&", "B"]);
        for wrong in ["", "A//B", "A/"] {
            assert!(names(wrong).is_err(), "{wrong}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn any_names_survive_being_written(names in prop::collection::vec("[a&/=ä]{1,5}", 1..5)) {
            let path = BrowsePath::from_names(&names);
            prop_assert_eq!(path.names(), names);
            let address = Address::Path(path);
            prop_assert_eq!(address.to_string().parse(), Ok(address));
        }
    }
}
