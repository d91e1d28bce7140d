//! Another collector's list of nodes, by server. Such a list seldom has data types, and its logins are never read.

use std::time::Duration;

use foldhash::HashSet;
use indexmap::IndexMap;
use tagbridge_model::{Identifier, Namespace, Node};

use crate::tag_models::keys::{self, Key, Keys};
use crate::tag_models::names::{UniqueNames, snake_case};
use crate::tag_models::notes::Topic;
use crate::tag_models::outline::{Outline, Point};

pub struct ListedNode<'a> {
    pub url: &'a str,
    /// The assets between the server's and the tag.
    pub groups: Vec<&'a str>,
    pub name: Option<&'a str>,
    pub node: Node,
    pub sampling: Option<Duration>,
    /// What else the list says about the tag, such as its unit.
    pub keys: Keys,
}

/// The host and port alone, because a URL may have a login before them and a token after them.
fn host_and_port(url: &str) -> &str {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    rest.rsplit('@').next().and_then(|rest| rest.split(['/', '?', '#']).next()).unwrap_or_default()
}

pub fn add(nodes: Vec<ListedNode>, outline: &mut Outline) {
    let (mut servers, mut taken, mut seen) = (IndexMap::new(), UniqueNames::default(), HashSet::default());
    for address in nodes.iter().map(|listed| host_and_port(listed.url)) {
        let host = snake_case(address.split(':').next().unwrap_or_default());
        servers.entry(address).or_insert_with(|| taken.take(if host.is_empty() { "server" } else { &host }));
    }
    for ListedNode { url, groups, name, mut node, sampling, mut keys } in nodes {
        let server = &servers[host_and_port(url)];
        if node.namespace == Namespace::Uri("http://opcfoundation.org/UA/".into()) {
            node.namespace = Namespace::Index(0);
        }
        if !seen.insert((server, node.clone())) {
            outline.notes.left_out("nodes listed again; each was imported once", node.to_string());
            continue;
        }
        let top = outline.equipment(None, server);
        let folder = groups.into_iter().fold(top, |parent, group| outline.equipment(Some(parent), group));
        let from_id = match &node.identifier {
            Identifier::Text(text) => text.rsplit(['.', '/']).next().unwrap_or_default().to_owned(),
            other => format!("node {}", &other.to_string()[2..]),
        };
        // One second is also tagbridge's default, so it is not written.
        let is_usable =
            |length: &Duration| (1..=86_400_000).contains(&length.as_millis()) && length.as_millis() != 1000;
        keys.extend(keys::collect([
            (Key::Node, Some(node.to_string().into())),
            (Key::Server, (servers.len() > 1).then(|| server.as_str().into())),
            (Key::Sampling, sampling.filter(is_usable).map(keys::duration)),
        ]));
        let name = name.map_or(from_id, str::to_owned);
        outline.points.push(Point { folder: Some(folder), name, keys, ..Point::default() });
    }
    for (address, server) in &servers {
        let message = "tags for which the file gives no data type are analog until `model verify` shows otherwise; no login was copied";
        outline.notes.add(Topic::Note, message, format!("{server} at opc.tcp://{address}"));
    }
}
