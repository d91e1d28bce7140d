//! Matches the rows of an instrument list, which has units and limits, to the points of controller exports, which have
//! nodes and data types.

use foldhash::HashMap;
use tagbridge_model::{Identifier, Kind, Namespace, Node, Unit};

use super::keys::{self, Key};
use super::notes::Topic;
use super::outline::{Outline, Point, ValueType};
use crate::sheet::normalised;

/// How many folders of an export's path a list's name may include.
const MAX_PATH_FOLDERS: usize = 6;

#[derive(Default)]
struct Index {
    by_identifier: HashMap<Identifier, Vec<(Namespace, usize)>>,
    /// The points by every suffix of their path, without case and punctuation.
    by_name: HashMap<String, Vec<usize>>,
    /// The points by the name of a folder above their own, followed by their own name.
    by_owner: HashMap<String, Vec<usize>>,
    by_path: HashMap<String, Vec<usize>>,
}

fn node_of(point: &Point) -> Option<Node> {
    keys::text(&point.keys, Key::Node)?.parse().ok()
}

fn add_candidate(points: &mut Vec<usize>, at: usize) {
    // Three are enough to show that a name is ambiguous.
    if points.last() != Some(&at) && points.len() < 3 {
        points.push(at);
    }
}

impl Index {
    fn of(outline: &Outline) -> Index {
        let mut index = Index::default();
        let folders: Vec<_> = outline.folders.iter().map(|folder| normalised(&folder.name)).collect();
        for (at, point) in outline.points.iter().enumerate().filter(|(_, point)| point.listed.is_none()) {
            let mut names = vec![normalised(&point.name)];
            for folder in outline.ancestors(point.folder).take(MAX_PATH_FOLDERS) {
                names.push(format!("{}{}", folders[folder], names[names.len() - 1]));
            }
            for folder in outline.ancestors(point.folder).take(MAX_PATH_FOLDERS).skip(1) {
                add_candidate(
                    index.by_owner.entry(format!("{}{}", folders[folder], names[0])).or_default(),
                    at,
                );
            }
            if let Some(Node { namespace, identifier }) = node_of(point) {
                if let (Identifier::Text(text), false) = (&identifier, point.keys.contains_key(&Key::Index)) {
                    names.push(normalised(text));
                }
                index.by_identifier.entry(identifier).or_default().push((namespace, at));
            }
            if let Some(path) = &point.path {
                index.by_path.entry(path.to_lowercase()).or_default().push(at);
            }
            for name in names {
                add_candidate(index.by_name.entry(name).or_default(), at);
            }
        }
        index
    }

    /// Returns the exported points that match the row's node, or else the most specific of its names.
    fn candidates(&self, outline: &Outline, row: &Point) -> Vec<usize> {
        if let Some(node) = node_of(row) {
            // A namespace index cannot be compared without the server's table, so only two URIs can disagree.
            let agrees = |other: &Namespace| !matches!((other, &node.namespace), (Namespace::Uri(a), Namespace::Uri(b)) if a != b);
            let same_element =
                |at: usize| outline.points[at].keys.get(&Key::Index) == row.keys.get(&Key::Index);
            let alike = self.by_identifier.get(&node.identifier).into_iter().flatten();
            let same = alike.filter(|(namespace, _)| agrees(namespace)).map(|(_, at)| *at);
            let found: Vec<_> = same.filter(|at| same_element(*at)).take(3).collect();
            // The list may know the channel, device or provider that the export leaves out.
            let Identifier::Text(text) = &node.identifier else { return found };
            let text = text.to_lowercase();
            let by_path =
                text.match_indices(['.', '/', ']']).find_map(|(at, _)| self.by_path.get(&text[at + 1..]));
            let by_path = by_path.into_iter().flatten().copied().filter(|at| same_element(*at));
            return if found.is_empty() { by_path.take(3).collect() } else { found };
        }
        let asset = row.folder.map_or(String::new(), |folder| normalised(&outline.folders[folder].name));
        let references = row.listed.iter().flat_map(|listed| &listed.references).map(|name| normalised(name));
        // A general name such as `flow` matches only within the row's asset. An instrument tag matches anywhere.
        let stands_alone = |name: &String| {
            asset.is_empty()
                || *name != normalised(&row.name)
                || name.contains(|c: char| c.is_ascii_digit())
                || self.is_flat(outline, name)
        };
        let names = references.filter(|name| !name.is_empty()).flat_map(|name| {
            let alone = stands_alone(&name).then(|| [name.clone(), format!("{name}pv")]);
            [format!("{asset}{name}"), format!("{asset}{name}pv")]
                .into_iter()
                .chain(alone.into_iter().flatten())
        });
        names.filter_map(|name| self.by_name.get(&name)).next().cloned().unwrap_or_default()
    }

    /// Searches more loosely, for a row that has no node and no exact match. It ignores the folders between the row's
    /// asset and its tag, and a channel and device before its name.
    fn loose_candidates(&self, outline: &Outline, row: &Point) -> Vec<usize> {
        let asset = row.folder.map(|folder| normalised(&outline.folders[folder].name));
        let fitting = |name: &String| {
            let by_owner =
                asset.as_ref().and_then(|asset| self.by_owner.get(&format!("{asset}{}", normalised(name))));
            by_owner.or_else(|| self.by_path.get(&name.splitn(3, '.').nth(2)?.to_lowercase()))
        };
        let found = row.listed.iter().flat_map(|listed| &listed.references).find_map(fitting);
        found.into_iter().flatten().copied().take(3).collect()
    }

    /// Whether the point of that name lies in no folder that could be another piece of equipment.
    fn is_flat(&self, outline: &Outline, name: &str) -> bool {
        let folder = self.by_name.get(name).and_then(|points| outline.points[points[0]].folder);
        folder.is_none_or(|folder| outline.folders[folder].parent.is_none())
    }
}

/// Returns whether the point has a node, a path or a formula.
fn has_source(point: &Point) -> bool {
    [Key::Node, Key::Path, Key::Formula].iter().any(|key| point.keys.contains_key(key))
}

/// Completes each listed row from the export's point for the same signal, and reports those that have none.
/// With `listed_only`, the exports' other points are left out.
pub fn join(outline: &mut Outline, node_prefix: Option<&str>, listed_only: bool) {
    let rows: Vec<_> = (0..outline.points.len()).filter(|at| outline.points[*at].listed.is_some()).collect();
    if rows.is_empty() {
        return;
    }
    let has_exports = rows.len() < outline.points.len();
    let index = Index::of(outline);
    let mut matched = vec![false; outline.points.len()];
    // If several rows match one point only by a bare name such as `flow`, none of them gets it.
    let candidates = |at: &usize| {
        let row = &outline.points[*at];
        let found = index.candidates(outline, row);
        let loose = found.is_empty() && !has_source(row);
        (if loose { index.loose_candidates(outline, row) } else { found }, loose)
    };
    let found: Vec<_> = rows.iter().map(candidates).collect();
    let by_bare_name = |row: &Point| {
        !has_source(row) && row.listed.as_ref().is_some_and(|listed| listed.references.len() == 1)
    };
    let mut claims: HashMap<usize, usize> = HashMap::default();
    for (row, (found, loose)) in rows.iter().zip(&found) {
        if found.len() == 1 && (*loose || by_bare_name(&outline.points[*row])) {
            *claims.entry(found[0]).or_default() += 1;
        }
    }
    for (at, (found, loose)) in rows.into_iter().zip(found) {
        let mut row = std::mem::take(&mut outline.points[at]);
        let listed = row.listed.clone().unwrap_or_default();
        let subject = format!("{} ({})", outline.path(row.folder, &row.name), listed.origin);
        let has_node = has_source(&row);
        // A name that starts with `%` is a hardware address, such as `%IW64`, and makes no node id.
        let symbol = listed.references.iter().find(|name| !name.starts_with('%'));
        match (found.as_slice(), node_prefix.filter(|_| !has_exports).zip(symbol)) {
            (&[only], _) if !(loose || by_bare_name(&row)) || claims[&only] == 1 => {
                if loose {
                    let path = outline.path(outline.points[only].folder, &outline.points[only].name);
                    let message = "matched by only a part of the path; check that these are the same signals";
                    outline.notes.add(Topic::Note, message, format!("{subject}: {path}"));
                }
                matched[only] = true;
                complete(&mut row, only, outline, &subject);
            }
            ([], _) if has_node && has_exports => outline.notes.add(
                Topic::Unmatched,
                "in the list but in no export; imported with the list's node",
                subject,
            ),
            _ if has_node => {}
            ([], Some((prefix, name))) => drop(row.keys.insert(Key::Node, format!("{prefix}{name}").into())),
            ([], None) if has_exports => outline.notes.add(
                Topic::Unmatched,
                "in the list but in no export; left out, having no node",
                subject,
            ),
            ([], None) => outline.notes.left_out(
                "no node id; add one, give the controller's export too, or give --node-prefix",
                subject,
            ),
            (several, _) => {
                let paths: Vec<_> = several
                    .iter()
                    .map(|at| outline.path(outline.points[*at].folder, &outline.points[*at].name))
                    .collect();
                let message =
                    "no single match in the exports; left out until the list gives its node or full name";
                outline.notes.add(Topic::Unmatched, message, format!("{subject}: {}", paths.join(", ")));
            }
        }
        outline.points[at] = row;
    }
    for (point, matched) in std::mem::take(&mut outline.points).into_iter().zip(matched) {
        if point.listed.is_none() && !matched {
            let message = match listed_only {
                true => "in an export but not in the list; left out",
                false => {
                    "in an export but not in the list; imported as the export has it (--listed-only leaves it out)"
                }
            };
            let subject = outline.path(point.folder, &point.name);
            outline.notes.add(Topic::Unmatched, message, subject);
        }
        if has_source(&point) && (point.listed.is_some() || !(matched || listed_only)) {
            outline.points.push(point);
        }
    }
}

/// The list's values take precedence, and the export fills in the rest.
fn complete(row: &mut Point, exported: usize, outline: &mut Outline, subject: &str) {
    let exported = &outline.points[exported];
    let mut offered = exported.keys.clone();
    if row.value_type == ValueType::Unknown {
        row.value_type = exported.value_type;
    }
    if has_source(row) {
        offered.remove(&Key::Node);
    } else {
        row.browse_path.clone_from(&exported.browse_path);
    }
    let unit = |keys| keys::text(keys, Key::Unit).map(Unit::new);
    if let Some((listed, other)) =
        unit(&row.keys).zip(unit(&offered)).filter(|(listed, other)| !listed.agrees_with(other))
    {
        let subject = format!("{subject}: {} in the list, {} in the export", listed.as_str(), other.as_str());
        outline.notes.add(Topic::Conflict, "the units differ; the list's was taken", subject);
        offered.retain(|key, _| !key.is_limit() && *key != Key::Range);
    }
    let has_levels = keys::has_levels(&row.keys);
    let decided = has_levels
        || row.keys.contains_key(&Key::Kind)
        || row.listed.as_ref().is_some_and(|listed| listed.states_its_kind);
    let kind = keys::kind(if decided { &row.keys } else { &offered });
    let offered_kind = keys::kind(&offered);
    offered.retain(|key, _| match key {
        Key::Kind => !decided,
        Key::States | Key::Abnormal => kind == Kind::State,
        Key::Delay if offered_kind == Kind::State => kind == Kind::State,
        Key::Scale | Key::Unit | Key::Range => kind.is_numeric(),
        _ => !key.is_limit() || (kind.is_numeric() && !has_levels),
    });
    if row.folder.is_none() {
        (row.folder, row.name) = (exported.folder, exported.name.clone());
    }
    for (key, value) in offered {
        row.keys.entry(key).or_insert(value);
    }
}
