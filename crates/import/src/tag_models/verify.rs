//! Compares a model's tags with what a server or a NodeSet file has.

use foldhash::{HashMap, HashSet};
use serde::Serialize;
use tagbridge_collect::Aspect;
use tagbridge_core::diagnostic::Severity;
use tagbridge_model::{
    Address, BrowsePath, Decode, FieldStep, Identifier, Kind, Namespace, Node, Published, Tag, field_steps,
};

use super::outline::kind_of_type;
use super::space::{AddressSpace, Class, NodeAttributes};
use super::suggestions::UnusedNodes;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum MismatchKind {
    Missing,
    Renumbered,
    Unreadable,
    WrongType,
    Unit,
    Range,
    States,
}

#[derive(Debug, Serialize)]
pub struct Mismatch {
    pub asset_id: String,
    pub tag: String,
    pub node: String,
    pub problem: MismatchKind,
    pub verdict: Severity,
    pub message: String,
    /// For a missing node: those that no tag reads and that resemble it, the likeliest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub likely: Vec<String>,
}

#[derive(Debug, Default, Serialize)]
pub struct Verified {
    pub tags: usize,
    pub problems: Vec<Mismatch>,
}

impl Verified {
    pub fn has_missing(&self) -> bool {
        self.problems.iter().any(|mismatch| mismatch.problem == MismatchKind::Missing)
    }

    /// Adds the likely new names of missing nodes, from among the variables of `space` that `tags` do not read.
    pub fn suggest(&mut self, tags: &[&Tag], space: &AddressSpace) {
        let by_name: HashMap<_, _> = tags.iter().map(|tag| ((&*tag.asset_id, &*tag.name), *tag)).collect();
        let missing: Vec<_> =
            self.problems.iter_mut().filter(|mismatch| mismatch.problem == MismatchKind::Missing).collect();
        let missing_nodes: HashSet<_> = missing.iter().map(|mismatch| &mismatch.node).collect();
        let used: HashSet<_> = tags
            .iter()
            .filter(|tag| !missing_nodes.contains(&tag.source.to_string()))
            .filter_map(|tag| Some(&tag.node()?.identifier))
            .collect();
        let unused = UnusedNodes::of(space, |node| used.contains(&node.identifier));
        for mismatch in missing {
            let tag = by_name.get(&(mismatch.asset_id.as_str(), mismatch.tag.as_str()));
            mismatch.likely = tag.map(|tag| unused.likely(tag)).unwrap_or_default();
        }
    }
}

impl AddressSpace {
    /// Finds each tag's node in this address space.
    pub fn look_up(&self, tags: &[&Tag]) -> Vec<Option<(Class, NodeAttributes)>> {
        let mut by_identifier: HashMap<Identifier, Vec<_>> = HashMap::default();
        for (item, node) in self.items.iter().filter_map(|item| Some((item, item.node.parse::<Node>().ok()?)))
        {
            by_identifier.entry(node.identifier).or_default().push((node.namespace, item));
        }
        let find = |Node { namespace, identifier }: &Node| {
            let alike = by_identifier.get(identifier)?;
            let in_namespace = |wanted: &Namespace| alike.iter().find(|(namespace, _)| namespace == wanted);
            let (_, item) = match namespace {
                // A file numbers its namespaces in its own way, so an index only chooses among several.
                Namespace::Index(index @ 1..) => {
                    let uri = self.namespaces.get(usize::from(*index));
                    uri.and_then(|uri| in_namespace(&Namespace::Uri(uri.as_str().into()))).or(alike.first())
                }
                _ => in_namespace(namespace),
            }?;
            Some((item.class, item.facts.clone()))
        };
        let mut by_path = HashMap::default();
        if tags.iter().any(|tag| tag.node().is_none()) {
            // An item whose place on the server is not known is taken to lie in the Objects folder.
            let path = |(at, known): (usize, Option<_>)| {
                known.unwrap_or_else(|| BrowsePath::from_names(self.path(at)))
            };
            by_path.extend(self.browse_paths().into_iter().enumerate().map(path).zip(&self.items));
        }
        let find_tag = |tag: &&Tag| match tag.address()? {
            Address::Node(node) => find(node),
            Address::Path(path) => by_path.get(path).map(|item| (item.class, item.facts.clone())),
        };
        tags.iter().map(find_tag).collect()
    }
}

/// Compares each tag with its node. `found` has an entry for each tag, which is `None` if the node is missing.
pub fn verify(tags: &[&Tag], found: &[Option<(Class, NodeAttributes)>]) -> Verified {
    verify_located(tags, found, |_| None)
}

/// Does the same as [`verify`] for a live server. `address_problem` says what is wrong with a tag's path or numeric
/// node id, if anything.
pub fn verify_located(
    tags: &[&Tag],
    found: &[Option<(Class, NodeAttributes)>],
    address_problem: impl Fn(&Tag) -> Option<String>,
) -> Verified {
    let mut problems = Vec::new();
    for (tag, found) in tags.iter().zip(found) {
        let mut mismatches = match found {
            None => {
                let message = address_problem(tag).unwrap_or_else(|| "its node is missing".into());
                vec![(MismatchKind::Missing, message)]
            }
            Some((Class::Object, _)) => {
                vec![(MismatchKind::WrongType, "its node is no variable; browse below it".to_owned())]
            }
            Some((_, NodeAttributes { unreadable: Some(why), .. })) => {
                vec![(MismatchKind::Unreadable, format!("its node is unreadable: {why}"))]
            }
            Some((_, facts)) => wrong_type(tag, facts)
                .map(|message| (MismatchKind::WrongType, message))
                .into_iter()
                .chain(disagreements(tag, &facts.published))
                .collect(),
        };
        mismatches
            .extend(found.as_ref().and_then(|_| Some((MismatchKind::Renumbered, address_problem(tag)?))));
        problems.extend(mismatches.into_iter().map(|(problem, message)| Mismatch {
            asset_id: tag.asset_id.to_string(),
            tag: tag.name.to_string(),
            node: tag.source.to_string(),
            problem,
            // People choose their own words for states, so a difference is only a warning.
            verdict: if problem == MismatchKind::States { Severity::Warning } else { Severity::Error },
            message,
            likely: Vec::new(),
        }));
    }
    Verified { tags: tags.len(), problems }
}

fn wrong_type(tag: &Tag, facts: &NodeAttributes) -> Option<String> {
    let data_type = facts.data_type.as_deref()?;
    let bits: Option<u8> = if data_type.ends_with("Byte") {
        Some(8)
    } else {
        data_type.rsplit_once("Int").and_then(|(_, bits)| bits.parse().ok())
    };
    let is = |what: &str| Some(format!("wrong type: its node is {what}"));
    let is_text = tag.kind == Kind::Text || tag.decode == Decode::Text;
    let steps = tag.field.as_deref().and_then(field_steps).unwrap_or_default();
    let only_indexes = steps.iter().all(|step| matches!(step, FieldStep::Index(_)));
    let index = match steps[..] {
        [FieldStep::Index(index), ..] => Some(index),
        _ => tag.index,
    };
    match (index, facts.length, tag.field.as_ref().filter(|_| !only_indexes), data_type) {
        // An array of characters, and a Siemens date, read as text.
        (None, _, None, "Byte" | "SByte" | "UInt16") if is_text && facts.is_array => return None,
        (_, _, None, "Structure") if is_text && facts.value.is_some() => return None,
        (_, _, Some(_), "Structure") => return None,
        (_, _, Some(_), _) => return is(&format!("a {data_type}, which has no fields; remove `field`")),
        (_, _, None, "Structure") => return is("a structure; choose a `field`"),
        (None, ..) if facts.is_array => return is("an array; choose an `index`"),
        (Some(_), ..) if !facts.is_array => return is("no array; remove `index`"),
        (Some(index), Some(length), ..) if index >= length => {
            return is(&format!("an array of {length}, which has no index {index}"));
        }
        _ => {}
    }
    let holds_number =
        facts.value.as_ref().is_some_and(|value| value.trim().parse().is_ok_and(f64::is_finite));
    match (tag.bit, tag.kind, kind_of_type(data_type)?) {
        (None, Kind::Analog | Kind::Counter, Kind::Text) if holds_number || tag.decode == Decode::Text => {
            None
        }
        (Some(bit), ..)
            if bits.is_some_and(|bits| bit >= bits)
                || matches!(data_type, "Float" | "Double" | "String" | "Boolean") =>
        {
            is(&format!("a {data_type}, which has no bit {bit}"))
        }
        (None, Kind::Analog | Kind::Counter, suited @ (Kind::Text | Kind::State))
        | (None, Kind::Text, suited @ Kind::State) => is(&format!(
            "a {data_type}, and its kind is {}; set kind = \"{}\"",
            tag.kind.name(),
            suited.name()
        )),
        (None, Kind::State, _) if tag.states.is_empty() && matches!(data_type, "Float" | "Double") => {
            is(&format!("a {data_type}, and it is a state with no codes; make it analog"))
        }
        (None, Kind::Text, Kind::Analog) => {
            is(&format!("a {data_type}, and its kind is text; make it analog, counter or state"))
        }
        _ => None,
    }
}

fn disagreements(tag: &Tag, published: &Published) -> impl Iterator<Item = (MismatchKind, String)> {
    tagbridge_collect::disagreements(tag, published).into_iter().map(|(aspect, message)| match aspect {
        Aspect::Unit => (MismatchKind::Unit, message),
        Aspect::Range => (MismatchKind::Range, message),
        Aspect::States => (MismatchKind::States, message),
    })
}
