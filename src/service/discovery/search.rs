//! Finds the objects that match a pattern, by browsing only the folders on the way to them.

use tagbridge_collect::{Explorer, NodeKind};
use tagbridge_core::health::Problem;
use tagbridge_model::{BrowsePath, MatchRule, Node};

/// The most nodes that one level of the patterns may match on one server.
const MAX_MATCHES: usize = 10_000;

/// The paths that any of the rules matches. A structure variable counts as an object, since controllers often
/// publish a machine as one.
pub(super) async fn matching_objects(
    explorer: &Explorer,
    rules: &[&MatchRule],
) -> Result<Vec<BrowsePath>, Problem> {
    let (mut found, mut level) = (Vec::new(), vec![(Vec::<String>::new(), Explorer::root())]);
    while !level.is_empty() {
        let (paths, nodes): (Vec<_>, Vec<Node>) = std::mem::take(&mut level).into_iter().unzip();
        let mut variables = Vec::new();
        for (above, children) in paths.iter().zip(explorer.children(&nodes).await?) {
            for child in
                children.into_iter().filter(|it| matches!(it.kind, NodeKind::Object | NodeKind::Variable))
            {
                let path = [&above[..], &[child.browse_name]].concat();
                if rules.iter().any(|rule| rule.matches(&path)) {
                    match child.kind {
                        NodeKind::Object => found.push(BrowsePath::from_names(&path)),
                        _ => variables.push((BrowsePath::from_names(&path), child.node.clone())),
                    }
                }
                let continues_below =
                    |rule: &&MatchRule| rule.pattern.passes_through(&path) && !rule.pattern.matches(&path);
                if rules.iter().any(continues_below) {
                    level.push((path, child.node));
                }
            }
        }
        if level.len().max(found.len() + variables.len()) > MAX_MATCHES {
            let detail = format!("`match` finds more than the limit of {MAX_MATCHES} nodes");
            return Err(Problem::new(detail, "Narrow the pattern, and reload"));
        }
        // A plain variable that happens to match, such as SkidCount, has no members.
        let (paths, nodes): (Vec<_>, Vec<_>) = variables.into_iter().unzip();
        let has_members = |children: &Vec<tagbridge_collect::Child>| {
            children.iter().any(|it| it.kind == NodeKind::Variable)
        };
        let members = if nodes.is_empty() { Vec::new() } else { explorer.children(&nodes).await? };
        found.extend(
            paths.into_iter().zip(&members).filter(|(_, children)| has_members(children)).map(|it| it.0),
        );
    }
    found.sort();
    Ok(found)
}
