//! Suggests what a node that is missing from the server is probably called now.

use foldhash::HashMap;
use tagbridge_core::text::shortened;
use tagbridge_model::{Identifier, Node, Tag};

use super::space::{AddressSpace, Class};
use crate::sheet::normalised;

/// A missing name is compared with this many neighbours on each side, in each of the two sort orders. This keeps the
/// search linear.
const NEIGHBOURS: usize = 20;
const MAX_SUGGESTED: usize = 3;
const MIN_LIKENESS: f64 = 0.6;

/// The variables of a space that no tag reads.
pub struct UnusedNodes<'a> {
    nodes: Vec<(&'a str, Identifier, String)>,
    /// The positions in `nodes`, sorted once by name and once by reversed name. A rename usually keeps the start or the
    /// end of a name, so the new name is near the old one in one of these orders.
    orders: [Vec<(String, usize)>; 2],
    by_last_name: HashMap<String, Vec<usize>>,
}

fn orderings(name: &str) -> [String; 2] {
    [name.to_owned(), name.chars().rev().collect()]
}

fn last_name(text: &str) -> String {
    normalised(text.rsplit(['.', '/', ':']).next().unwrap_or(text))
}

/// Scores how likely `new` is a renamed `old`. A rename changes one part of a name, and seldom its numbers, so
/// `FT-2301.PV` is not like `TT-2303.PV`.
fn likeness(old: &str, new: &str) -> f64 {
    let head = old.bytes().zip(new.bytes()).take_while(|(a, b)| a == b).count();
    let tail = old.bytes().rev().zip(new.bytes().rev()).take_while(|(a, b)| a == b).count();
    let kept = (head + tail).min(old.len()) as f64 / old.len().max(1) as f64;
    let renumbered = old.bytes().filter(u8::is_ascii_digit).ne(new.bytes().filter(u8::is_ascii_digit));
    (strsim::normalized_levenshtein(old, new) + kept) / 2.0 - if renumbered { 0.15 } else { 0.0 }
}

impl<'a> UnusedNodes<'a> {
    pub fn of(space: &'a AddressSpace, is_used: impl Fn(&Node) -> bool) -> UnusedNodes<'a> {
        let mut unused =
            UnusedNodes { nodes: Vec::new(), orders: Default::default(), by_last_name: HashMap::default() };
        for (at, item) in space.items.iter().enumerate().filter(|(_, item)| item.class == Class::Variable) {
            let Some(Node { identifier, .. }) = item.node.parse().ok().filter(|node| !is_used(node)) else {
                continue;
            };
            let name = match &identifier {
                Identifier::Text(text) => normalised(text),
                _ => normalised(&space.path(at).concat()),
            };
            let position = unused.nodes.len();
            for (order, name) in unused.orders.iter_mut().zip(orderings(&name)) {
                order.push((name, position));
            }
            unused.by_last_name.entry(normalised(&item.name)).or_default().push(position);
            unused.nodes.push((&item.node, identifier, name));
        }
        unused.orders.iter_mut().for_each(|order| order.sort_unstable());
        unused
    }

    pub fn likely(&self, tag: &Tag) -> Vec<String> {
        // A numeric id cannot be compared, but the tag was probably named after its node.
        let (name, last) = match tag.node().map(|node| &node.identifier) {
            Some(Identifier::Text(text)) => (normalised(text), last_name(text)),
            _ => (normalised(&format!("{}{}", tag.asset_id, tag.name)), normalised(&tag.name)),
        };
        let same_name = self.by_last_name.get(&last).map_or(&[][..], Vec::as_slice);
        let mut near: Vec<_> = same_name.iter().copied().take(NEIGHBOURS).collect();
        for (order, name) in self.orders.iter().zip(orderings(&name)) {
            let at = order.partition_point(|(other, _)| *other < name);
            let neighbours = &order[at.saturating_sub(NEIGHBOURS)..order.len().min(at + NEIGHBOURS)];
            near.extend(neighbours.iter().map(|(_, position)| position));
        }
        near.sort_unstable();
        near.dedup();
        let score = |position: usize| {
            let (_, identifier, other) = &self.nodes[position];
            let moved = same_name == [position] && last.len() >= 4;
            let likeness = likeness(&shortened(&name, 200), &shortened(other, 200));
            if tag.node().is_some_and(|node| node.identifier == *identifier) {
                2.0
            } else if moved {
                likeness.max(MIN_LIKENESS) + 0.2
            } else {
                likeness
            }
        };
        let mut ranked: Vec<_> = near
            .into_iter()
            .map(|position| (score(position), position))
            .filter(|(likeness, _)| *likeness >= MIN_LIKENESS)
            .collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        let best = ranked.first().map_or(0.0, |(likeness, _)| *likeness);
        let close = ranked.into_iter().take_while(|(likeness, _)| *likeness >= best - 0.1);
        close.take(MAX_SUGGESTED).map(|(_, position)| self.nodes[position].0.to_owned()).collect()
    }
}
