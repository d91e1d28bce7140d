//! Reads the definitions of a server's data types.

use std::sync::Arc;

use foldhash::HashMap;
use futures::FutureExt;
use futures::future::BoxFuture;
use opcua::types::{
    AttributeId, BrowseDirection, EnumDefinition, NodeId, ReferenceTypeId, StructureDefinition, StructureType,
};

use super::{Session, value_as};
use crate::server_text;
use crate::structure::{EXTENSION_OBJECT, Field, Layout, Structure, VARIANT};
use crate::wire::RequestError;

const MAX_DEPTH: usize = 24;

/// The data types that have been looked up in one session.
#[derive(Default)]
pub struct Layouts(HashMap<NodeId, Arc<Layout>>);

impl Layouts {
    /// The layout of each variable's data type.
    pub async fn of_variables(
        &mut self,
        session: &Session,
        nodes: &[NodeId],
    ) -> Result<Vec<Option<Arc<Layout>>>, RequestError> {
        let mut layouts = Vec::with_capacity(nodes.len());
        for data_type in session.read(nodes, AttributeId::DataType).await? {
            layouts.push(match value_as(&data_type) {
                Some(data_type) => Some(self.of_type(session, data_type, 0).await?),
                None => None,
            });
        }
        Ok(layouts)
    }

    fn of_type<'a>(
        &'a mut self,
        session: &'a Session,
        id: NodeId,
        depth: usize,
    ) -> BoxFuture<'a, Result<Arc<Layout>, RequestError>> {
        async move {
            if let Some(known) = self.0.get(&id) {
                return Ok(known.clone());
            }
            let layout = match id.as_u32().filter(|_| id.namespace == 0) {
                Some(number @ 1..=25) => Arc::new(Layout::BuiltIn(number as u8)),
                // Number, Integer and UInteger.
                Some(26..=28) => Arc::new(Layout::BuiltIn(VARIANT)),
                Some(29) => Arc::new(Layout::Enumeration(Vec::new())),
                _ if depth > MAX_DEPTH => return Ok(Arc::new(Layout::Undefined)),
                _ => self.look_up(session, &id, depth + 1).await?,
            };
            self.0.insert(id, layout.clone());
            Ok(layout)
        }
        .boxed()
    }

    /// Returns the layout of the type's supertype. `stated` is the supertype that the type's definition names. The
    /// HasSubtype reference is preferred to it, since some servers name Structure in every definition.
    async fn supertype_of(
        &mut self,
        session: &Session,
        id: &NodeId,
        stated: Option<NodeId>,
        depth: usize,
    ) -> Result<Arc<Layout>, RequestError> {
        let browsed = session
            .browse(std::slice::from_ref(id), ReferenceTypeId::HasSubtype, BrowseDirection::Inverse)
            .await?;
        let supertype = browsed.into_iter().flatten().next().map(|supertype| supertype.node_id.node_id);
        match supertype.or(stated).filter(|supertype| !supertype.is_null()) {
            Some(supertype) => self.of_type(session, supertype, depth).await,
            None => Ok(Arc::new(Layout::Undefined)),
        }
    }

    async fn look_up(
        &mut self,
        session: &Session,
        id: &NodeId,
        depth: usize,
    ) -> Result<Arc<Layout>, RequestError> {
        // This ends the recursion for a type that contains itself.
        let undefined = Arc::new(Layout::Undefined);
        self.0.insert(id.clone(), undefined.clone());
        let definition = session.read_one(id, AttributeId::DataTypeDefinition).await?;
        if let Some(EnumDefinition { fields }) = value_as(&definition)
            && self.supertype_of(session, id, None, depth).await?.name().as_deref() == Some("Enumeration")
        {
            let states =
                fields.iter().flatten().map(|field| (field.value, server_text(field.name.as_ref(), 64)));
            return Ok(Arc::new(Layout::Enumeration(states.collect())));
        }
        let definition: Option<StructureDefinition> = value_as(&definition);
        let stated = definition.as_ref().map(|definition| definition.base_data_type.clone());
        let supertype = self.supertype_of(session, id, stated, depth).await?;
        let Some(StructureDefinition { structure_type: kind, fields, default_encoding_id, .. }) = definition
        else {
            return Ok(if supertype.is_structure() { undefined } else { supertype });
        };
        // In these two kinds, `is_optional` means that the field may be of a subtype, and so is sent with its type.
        let has_subtyped_values = matches!(
            kind,
            StructureType::StructureWithSubtypedValues | StructureType::UnionWithSubtypedValues
        );
        let mut listed = Vec::new();
        for field in fields.unwrap_or_default() {
            let mut layout = self.of_type(session, field.data_type, depth).await?;
            if has_subtyped_values && field.is_optional {
                layout =
                    Arc::new(Layout::BuiltIn(if layout.is_structure() { EXTENSION_OBJECT } else { VARIANT }));
            }
            listed.push(Field {
                name: field.name.as_ref().to_owned(),
                layout,
                dimensions: field.value_rank.max(0) as usize,
                optional: field.is_optional && kind == StructureType::StructureWithOptionalFields,
            });
        }
        let own = Structure { kind, fields: listed, encoding_id: default_encoding_id };
        Ok(match &*supertype {
            Layout::Structure(supertype) => with_inherited_fields(own, supertype).map_or(undefined, Arc::new),
            _ => Arc::new(Layout::Structure(own)),
        })
    }
}

/// A definition should list the inherited fields first, but some servers list only those that the type adds.
/// `None` if it lists some inherited fields and not others, since their order is then unknown.
fn with_inherited_fields(mut own: Structure, supertype: &Structure) -> Option<Layout> {
    let is_listed = |inherited: &&Field| own.fields.iter().any(|field| field.name == inherited.name);
    match supertype.fields.iter().filter(is_listed).count() {
        count if count == supertype.fields.len() => {}
        0 => {
            own.fields.splice(..0, supertype.fields.iter().cloned());
            if supertype.kind == StructureType::StructureWithOptionalFields {
                own.kind = supertype.kind;
            }
        }
        _ => return None,
    }
    Some(Layout::Structure(own))
}
