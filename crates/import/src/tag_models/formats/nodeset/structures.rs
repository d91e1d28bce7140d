//! The fields of a structure variable, from the definitions of its data type in the NodeSet files.

use tagbridge_model::{Node, Published};

use super::{Entry, Member, Types};
use crate::tag_models::outline::MAX_ELEMENTS;
use crate::tag_models::space::{Field, MAX_FIELDS};

/// A structure that is nested more deeply is not expanded. This also stops a type that contains itself.
const MAX_NESTING: usize = 8;

impl<'a> Types<'a> {
    /// Returns the variable's fields. There are none unless it is a structure that the files define.
    pub(super) fn fields(&self, variable: &'a Entry) -> Vec<Field> {
        let data_type = variable.data_type.as_ref().map(|(node, _)| node);
        let mut fields = Vec::new();
        if !self.members(data_type).is_empty() {
            self.expand(String::new(), data_type, variable.elements, 0, &mut fields);
        }
        let is_whole = fields.len() > MAX_FIELDS || fields.iter().any(|field| field.field.is_empty());
        if is_whole { Vec::new() } else { fields }
    }

    /// Returns a data type's members, with the inherited ones first.
    fn members(&self, data_type: Option<&'a Node>) -> Vec<&'a Member> {
        let with_supertypes = data_type.into_iter().flat_map(|node| self.with_supertypes(node));
        let definitions: Vec<_> = with_supertypes.filter_map(|node| self.entry(node)).collect();
        definitions.into_iter().rev().flat_map(|definition| &definition.members).collect()
    }

    fn expand(
        &self,
        field: String,
        data_type: Option<&'a Node>,
        elements: Option<Option<u32>>,
        nesting: usize,
        fields: &mut Vec<Field>,
    ) {
        if fields.len() > MAX_FIELDS {
            return;
        }
        let members = self.members(data_type);
        match elements {
            Some(Some(length @ ..=MAX_ELEMENTS)) => {
                (0..length)
                    .for_each(|at| self.expand(format!("{field}[{at}]"), data_type, None, nesting, fields));
            }
            None if members.is_empty() => {
                let mut published = Published::default();
                let definition = data_type.and_then(|node| self.entry(node));
                definition.iter().for_each(|entry| entry.content.add_to(&entry.name, &mut published));
                let built_in = data_type.and_then(|node| self.built_in(node));
                // A type that no file defines may be a structure, so it is not taken for a number.
                let data_type = Some(built_in.unwrap_or("Structure").to_owned());
                fields.push(Field { field, data_type, value: None, states: published.states });
            }
            None if nesting < MAX_NESTING => {
                let separator = if field.is_empty() { "" } else { "." };
                for Member { name, data_type, elements } in members {
                    let field = format!("{field}{separator}{name}");
                    self.expand(field, data_type.as_ref(), *elements, nesting + 1, fields);
                }
            }
            _ => fields.push(Field { field, data_type: Some("Structure".to_owned()), ..Field::default() }),
        }
    }
}
