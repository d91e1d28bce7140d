//! A list of a server's objects and variables, and how it differs from an earlier one.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};
use tagbridge_collect::{Explorer, NodeKind};
use tagbridge_core::health::Problem;
use tagbridge_model::{Address, BrowsePath, Model, Node};
use tagbridge_opcua::state_files::StateFile;

/// A survey stops above the level that would take it past this many nodes.
const MAX_NODES: usize = 20_000;
const MAX_DEPTH: usize = 32;
/// How many objects are browsed before the limit is looked at again.
const OBJECTS_AT_A_TIME: usize = 100;
const MAX_NAMED: usize = 5;
/// The Server object, whose diagnostics change with every session.
const SERVER_OBJECT: &str = "i=2253";

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Survey {
    /// The number of levels that the survey covers completely. It is 0 until a server has been surveyed.
    pub depth: usize,
    /// Each node's id, by its path.
    nodes: BTreeMap<BrowsePath, String>,
}

impl StateFile for Survey {
    const FILE: &str = "survey.json";
}

impl Survey {
    /// Browses objects only, level by level. The members of a variable are not listed.
    pub async fn take(explorer: &Explorer) -> Result<Survey, Problem> {
        let (mut survey, mut seen) = (Survey::default(), HashSet::new());
        let mut level = vec![(None::<BrowsePath>, Explorer::root())];
        while !level.is_empty() && survey.depth < MAX_DEPTH {
            let mut found = Vec::new();
            for objects in level.chunks(OBJECTS_AT_A_TIME) {
                let nodes: Vec<_> = objects.iter().map(|(_, node)| node.clone()).collect();
                for ((above, _), children) in objects.iter().zip(explorer.children(&nodes).await?) {
                    for child in children {
                        if matches!(child.kind, NodeKind::Object | NodeKind::Variable)
                            && child.node.to_string() != SERVER_OBJECT
                        {
                            let name = BrowsePath::from_names([&child.browse_name]);
                            let path = above.as_ref().map_or(name.clone(), |above| above.join(&name));
                            found.push((path, child.node, child.kind));
                        }
                    }
                }
                if survey.nodes.len() + found.len() > MAX_NODES {
                    return Ok(survey);
                }
            }
            // An object that is in several folders is entered once, and by the same path in each survey.
            found.sort_by(|a, b| a.0.cmp(&b.0));
            level.clear();
            for (path, node, kind) in found {
                survey.nodes.insert(path.clone(), node.to_string());
                if kind == NodeKind::Object && seen.insert(node.clone()) {
                    level.push((Some(path), node));
                }
            }
            survey.depth += 1;
        }
        survey.depth = MAX_DEPTH;
        Ok(survey)
    }

    /// The nodes that `other` lacks, grouped by the topmost such node above them.
    fn nodes_missing_from(&self, other: &Survey) -> BTreeMap<BrowsePath, Vec<(&BrowsePath, &str)>> {
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (path, node) in self.nodes.iter().filter(|(path, _)| !other.nodes.contains_key(path)) {
            let names = path.names();
            let mut downward =
                (1..=names.len().min(other.depth)).map(|depth| BrowsePath::from_names(&names[..depth]));
            if let Some(top) = downward.find(|above| !other.nodes.contains_key(above)) {
                groups.entry(top).or_default().push((path, node.as_str()));
            }
        }
        groups
    }

    /// Returns the warnings for `status` about changes since `baseline`. A new node that the model reads is not
    /// mentioned.
    pub fn changes_since(&self, baseline: &Survey, model: &Model, server: &str) -> Vec<String> {
        let (new, gone) = (self.nodes_missing_from(baseline), baseline.nodes_missing_from(self));
        if new.is_empty() && gone.is_empty() {
            return Vec::new();
        }
        // Only identifiers are compared, because a model may give a namespace by its index or by its URI.
        let addresses = || model.tags_on(server).map(|(_, address)| address);
        let identifiers: HashSet<_> = addresses().filter_map(|it| Some(&it.node()?.identifier)).collect();
        let paths: HashSet<_> = addresses().filter_map(Address::path).collect();
        let is_read = |(path, node): &(&BrowsePath, &str)| {
            let names = path.names();
            paths.contains(path)
                || node.parse::<Node>().is_ok_and(|node| identifiers.contains(&node.identifier))
                || model
                    .match_rules()
                    .iter()
                    .any(|rule| &*rule.server == server && rule.pattern.matches(&names))
        };
        let new = new.iter().filter(|(_, members)| !members.iter().any(is_read)).map(|(top, _)| top);
        let add = format!(
            "Add them with `tagbridge browse {server} --include PATH --out DIR`, or reload to dismiss this"
        );
        let lists = [
            ("has new nodes that the model lacks", new.collect::<Vec<_>>(), add.as_str()),
            ("no longer has some nodes, which are gone", gone.keys().collect(), "Reload to dismiss this"),
        ];
        let message = |(what, paths, remedy): (&str, Vec<&BrowsePath>, &str)| {
            let more = (paths.len() > MAX_NAMED).then(|| format!("and {} more", paths.len() - MAX_NAMED));
            let named: Vec<_> = paths.iter().take(MAX_NAMED).map(ToString::to_string).chain(more).collect();
            (!paths.is_empty()).then(|| format!("server {server} {what}: {}. {remedy}", named.join(", ")))
        };
        lists.into_iter().filter_map(message).collect()
    }
}
