//! Decides which node an address stands for, from what the server has answered. It does no I/O.

use opcua::types::{NodeId, StatusCode};
use tagbridge_model::BrowsePath;
use tagbridge_opcua::session::{NodeName, PathEnd};
use tagbridge_opcua::wire::without_flags;

use super::location::NotLocated;
use super::readers::AddressReader;
use super::remembered::RememberedNode;

#[derive(Debug, PartialEq)]
pub struct Decision {
    pub node: NodeId,
    /// The name to remember from now on, or `None` to keep the one that is remembered.
    pub name: Option<NodeName>,
}

pub fn decide_by_path(path: &BrowsePath, end: &PathEnd) -> Result<Decision, NotLocated> {
    match end {
        PathEnd::Missing(position) => Err(NotLocated::NoSuchPath(*position)),
        PathEnd::Refused(status) => Err(NotLocated::Refused(*status)),
        PathEnd::Found(nodes) if nodes.len() > 1 => Err(NotLocated::Ambiguous),
        PathEnd::Found(nodes) => Ok(Decision {
            node: nodes[0].clone(),
            name: Some(NodeName { names: path.names(), from_objects: true }),
        }),
    }
}

/// `name` is what the server now calls `id`, and `end` is where the remembered path now leads.
pub fn decide_by_id(
    id: &NodeId,
    name: &Result<NodeName, StatusCode>,
    known: Option<&RememberedNode>,
    end: Option<&PathEnd>,
    readers: &[AddressReader],
    on_standby: bool,
) -> Result<Decision, NotLocated> {
    let unchanged = Ok(Decision { node: id.clone(), name: None });
    let Some(known) = known else {
        return match name {
            Ok(name) => Ok(Decision { node: id.clone(), name: Some(name.clone()) }),
            Err(status) if is_unknown_node(*status) => Err(NotLocated::Refused(*status)),
            // The server gives no names, so there is nothing to remember or compare.
            Err(_) => unchanged,
        };
    };
    match (end, name) {
        (_, Ok(name)) if known.is_named(&Ok(name.clone())) => {
            // A whole path says more than the name alone, which may be all that the server gave before.
            let better = (name.from_objects && !known.from_objects).then(|| name.clone());
            Ok(Decision { node: id.clone(), name: better })
        }
        (Some(PathEnd::Found(nodes)), _) if nodes.contains(id) => unchanged,
        (Some(PathEnd::Found(nodes)), _) if nodes.len() == 1 => {
            match readers.iter().all(|reader| known.is_read_by(reader)) {
                true => Ok(Decision { node: nodes[0].clone(), name: None }),
                false => Err(NotLocated::Contested),
            }
        }
        (Some(PathEnd::Refused(status)), _) => Err(NotLocated::Refused(*status)),
        // The two servers of a redundant pair may keep one variable below folders that are named after each.
        (_, Ok(name)) if known.on_standby != on_standby && known.has_last_name_of(name) => unchanged,
        (_, Ok(_)) => Err(NotLocated::Replaced),
        (_, Err(status)) => Err(NotLocated::Refused(*status)),
    }
}

fn is_unknown_node(status: StatusCode) -> bool {
    [StatusCode::BadNodeIdUnknown, StatusCode::BadNodeIdInvalid].contains(&without_flags(status))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Node 1 was `Skid1/Flow`, and is now `name`. That old path now leads to `found`.
    fn decide(name: &str, found: &[u32], readers: &[&str], on_standby: bool) -> Result<NodeId, NotLocated> {
        let known = RememberedNode {
            readers: ["p/flow".into()].into(),
            path: "Skid1/Flow".parse().unwrap(),
            from_objects: true,
            on_standby: false,
            node: None,
            renumbered_at: None,
        };
        let name = NodeName { names: name.split('/').map(String::from).collect(), from_objects: true };
        let nodes: Vec<_> = found.iter().map(|number| NodeId::new(2, *number)).collect();
        let end = if nodes.is_empty() { PathEnd::Missing(0) } else { PathEnd::Found(nodes) };
        let readers: Vec<_> = readers.iter().map(|name| AddressReader([(*name).into()].into())).collect();
        decide_by_id(&NodeId::new(2, 1), &Ok(name), Some(&known), Some(&end), &readers, on_standby)
            .map(|found| found.node)
    }

    #[test]
    fn a_variable_is_followed_only_if_there_is_no_doubt_which_it_is() {
        let (one, two) = (Ok(NodeId::new(2, 1)), Ok(NodeId::new(2, 2)));
        assert_eq!(decide("Skid1/Flow", &[], &["p/flow", "p/new"], false), one);
        assert_eq!(decide("Favourites/Flow", &[1], &["p/flow"], false), one);
        assert_eq!(decide("Skid0/Flow", &[2], &["p/flow"], false), two);
        assert_eq!(decide("Skid0/Flow", &[2], &["p/flow", "p/new"], false), Err(NotLocated::Contested));
        assert_eq!(decide("Skid0/Flow", &[2, 3], &["p/flow"], false), Err(NotLocated::Replaced));
        assert_eq!(decide("Skid2/Flow", &[], &["p/flow"], false), Err(NotLocated::Replaced));
    }

    #[test]
    fn a_standby_may_have_other_folders_but_not_another_variable() {
        assert_eq!(decide("Backup/Flow", &[], &["p/flow"], true), Ok(NodeId::new(2, 1)));
        assert_eq!(decide("Backup/Level", &[], &["p/flow"], true), Err(NotLocated::Replaced));
    }
}
