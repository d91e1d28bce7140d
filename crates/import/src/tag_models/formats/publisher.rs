//! OPC Publisher's `publishednodes.json`.

use std::time::Duration;

use serde_json::Value;
use tagbridge_model::Node;

use super::json::{field, items, number, text};
use super::node_list::{self, ListedNode};
use crate::tag_models::keys::Keys;
use crate::tag_models::notes::DEADBANDS;
use crate::tag_models::outline::Outline;

pub fn is_node_list(document: &Value) -> bool {
    items(document).iter().any(|entry| field(entry, "OpcNodes").or(field(entry, "EndpointUrl")).is_some())
}

fn node(id: &str) -> Option<Node> {
    // The publisher also takes `namespace#s=name`.
    let with_hash =
        || id.split_once('#').and_then(|(uri, identifier)| format!("nsu={uri};{identifier}").parse().ok());
    id.parse().ok().or_else(with_hash)
}

fn sampling(entry: &Value) -> Option<Duration> {
    let timespan = text(entry, "OpcSamplingIntervalTimespan").and_then(|span| {
        let (hours, rest) = span.split_once(':')?;
        let (days, hours) = hours.split_once('.').unwrap_or(("0", hours));
        let (minutes, seconds) = rest.split_once(':')?;
        let parts = [(days, 86_400e3), (hours, 3600e3), (minutes, 60e3), (seconds, 1e3)];
        parts.into_iter().map(|(count, millis)| Some(count.parse::<f64>().ok()? * millis)).sum()
    });
    let millis = timespan.or_else(|| number(field(entry, "OpcSamplingInterval")?))?;
    Some(Duration::from_millis(millis.round() as u64))
}

pub fn read(document: &Value, outline: &mut Outline) {
    let mut nodes = Vec::new();
    for entry in items(document) {
        let url = text(entry, "EndpointUrl").unwrap_or_default();
        let groups: Vec<_> =
            ["DataSetWriterGroup", "DataSetWriterId"].iter().filter_map(|name| text(entry, name)).collect();
        // The oldest form has one `NodeId` for each entry.
        for listed in field(entry, "OpcNodes").or(field(entry, "NodeId")).map_or(&[][..], items) {
            let id = ["Id", "ExpandedNodeId", "Identifier"].into_iter().find_map(|name| text(listed, name));
            let name = text(listed, "DisplayName").or(text(listed, "DataSetFieldId"));
            let mut leave_out = |what| outline.notes.left_out(what, id.or(name).unwrap_or("(no Id)"));
            match id.and_then(node) {
                None => leave_out("not a node id"),
                Some(_) if field(listed, "EventFilter").is_some() => {
                    leave_out("event subscriptions; alarms are set up in the configuration");
                }
                Some(node) => {
                    if field(listed, "DeadbandValue").is_some() {
                        leave_out(DEADBANDS);
                    }
                    let sampling = sampling(listed).or_else(|| sampling(entry));
                    nodes.push(ListedNode {
                        url,
                        groups: groups.clone(),
                        name,
                        node,
                        sampling,
                        keys: Keys::new(),
                    });
                }
            }
        }
    }
    node_list::add(nodes, outline);
}
