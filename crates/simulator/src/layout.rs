//! Works out which nodes a model needs, and their shapes. Several tags may read parts of one node: bits, array elements
//! or structure fields.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use tagbridge_model::{Address, FieldStep, Tag, field_steps};

/// A tag with a larger `index` is left out, because the whole array is sent at each change.
const MAX_ELEMENTS: u32 = 10_000;
const MAX_FIELD_DEPTH: usize = 16;

/// The shape of a node's value, or of one element or field of it, with the tags that read it.
#[derive(Default)]
pub enum Part<'a> {
    #[default]
    Unused,
    Whole(&'a Tag),
    /// An integer of which each tag reads one bit.
    Word(Vec<&'a Tag>),
    Array(BTreeMap<u32, Part<'a>>),
    Structure(IndexMap<&'a str, Part<'a>>),
}

impl<'a> Part<'a> {
    /// Adds a tag. Returns `None` if earlier tags have given the node a shape that conflicts with it, such as an array
    /// where it needs a structure.
    fn add(&mut self, tag: &'a Tag) -> Option<()> {
        let mut steps = tag.field.as_deref().map_or(Some(Vec::new()), field_steps)?;
        steps.extend(tag.index.map(FieldStep::Index));
        let mut part = self;
        for step in (steps.len() <= MAX_FIELD_DEPTH).then_some(steps)? {
            part = match step {
                FieldStep::Name(name) => match part.or_insert(Part::Structure(IndexMap::new())) {
                    Part::Structure(fields) => fields.entry(name).or_default(),
                    _ => return None,
                },
                FieldStep::Index(MAX_ELEMENTS..) => return None,
                FieldStep::Index(index) => match part.or_insert(Part::Array(BTreeMap::new())) {
                    Part::Array(elements) => elements.entry(index).or_default(),
                    _ => return None,
                },
            };
        }
        match (tag.bit, part.or_insert(Part::Whole(tag))) {
            (Some(_), Part::Word(bits)) => bits.push(tag),
            (Some(_), whole @ Part::Whole(_)) => *whole = Part::Word(vec![tag]),
            (None, Part::Whole(_) | Part::Word(_)) => {}
            _ => return None,
        }
        Some(())
    }

    fn or_insert(&mut self, first_use: Part<'a>) -> &mut Part<'a> {
        if matches!(self, Part::Unused) {
            *self = first_use;
        }
        self
    }
}

pub struct Layout<'a> {
    /// Each node, with the first tag that names it and its shape.
    pub nodes: IndexMap<&'a Address, (&'a Tag, Part<'a>)>,
    pub left_out: Vec<&'a Tag>,
}

impl<'a> Layout<'a> {
    pub fn of(tags: impl Iterator<Item = &'a Tag>) -> Layout<'a> {
        let mut layout = Layout { nodes: IndexMap::new(), left_out: Vec::new() };
        for (tag, address) in tags.filter_map(|tag| Some((tag, tag.address()?))) {
            if layout.nodes.entry(address).or_insert((tag, Part::Unused)).1.add(tag).is_none() {
                layout.left_out.push(tag);
            }
        }
        layout.nodes.retain(|_, (_, part)| !matches!(part, Part::Unused));
        layout
    }
}
