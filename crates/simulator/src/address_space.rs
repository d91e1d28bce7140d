//! The address space: an object for each asset, and a variable for each node that its tags name.

use std::sync::Arc;

use opcua::types::custom::DataTypeTree;
use opcua::types::{
    DataTypeId, EUInformation, EnumValueType, ExtensionObject, LocalizedText, NodeId, ObjectId, ObjectTypeId,
    QualifiedName, Range, VariableTypeId, Variant,
};
use opcua_nodes::{ImportedItem, NodeSetImport, NodeSetNamespaceMapper, ObjectBuilder, VariableBuilder};
use opcua_server::address_space::AddressSpace;
use tagbridge_core::series::Value;
use tagbridge_model::{Address, Asset, BrowsePath, Model, Tag};

use super::layout::{Layout, Part};
use super::namespaces::{Namespaces, own_id};
use super::standard_nodes::property;
use super::structures::{Types, ValueBuilder};

const UNITS_URI: &str = "http://www.opcfoundation.org/UA/units/un/cefact";

/// `NodeSetImport` is the library's way to give one node manager several namespaces. No nodes are imported through it.
impl NodeSetImport for Namespaces {
    fn register_namespaces(&self, mapper: &mut NodeSetNamespaceMapper) {
        self.uris().iter().zip(0..).skip(1).for_each(|(uri, index)| mapper.add_namespace(uri, index));
    }

    fn get_own_namespaces(&self) -> Vec<String> {
        self.uris()
    }

    fn load<'a>(&'a self, _: &'a NodeSetNamespaceMapper) -> Box<dyn Iterator<Item = ImportedItem> + 'a> {
        Box::new(std::iter::empty())
    }
}

pub struct Variables {
    pub value_builders: Vec<(NodeId, ValueBuilder)>,
    pub types: Arc<DataTypeTree>,
}

pub fn fill(
    space: &mut AddressSpace,
    model: &Model,
    layout: &Layout<'_>,
    namespaces: &Namespaces,
    sample: impl Fn(&Tag) -> Value,
) -> anyhow::Result<Variables> {
    let (mut types, mut value_builders) = (Types::new(), Vec::new());
    for (address, (tag, part)) in &layout.nodes {
        // The variable's id and browse name, and the id, browse name and display name of each object above it.
        let (id, name, objects): (_, _, Vec<_>) = match address {
            Address::Node(node) => {
                let Some(id) = namespaces.id(node) else { continue };
                let object = |asset: &Asset| {
                    (own_id(&format!("assets/{}", asset.id)), asset.id.to_string(), asset.name.to_string())
                };
                (id, tag.name.to_string(), model.path(tag.asset).into_iter().map(object).collect())
            }
            Address::Path(path) => {
                let names = path.names();
                // The same prefix as for assets, so that a path can lead through a top-level asset's object.
                let id = |depth| own_id(&format!("assets/{}", BrowsePath::from_names(&names[..=depth])));
                let object = |depth: usize| (id(depth), names[depth].clone(), names[depth].clone());
                let last = names.len() - 1;
                (id(last), names[last].clone(), (0..last).map(object).collect())
            }
        };
        let mut above = NodeId::from(ObjectId::ObjectsFolder);
        for (object, browse_name, display_name) in objects {
            if !space.node_exists(&object) {
                ObjectBuilder::new(&object, QualifiedName::new(1, browse_name), display_name)
                    .has_type_definition(ObjectTypeId::BaseObjectType)
                    .organized_by(above)
                    .insert(space);
            }
            above = object;
        }
        let value_builder = types.value_builder(part, space, &sample)?;
        VariableBuilder::new(&id, QualifiedName::new(id.namespace, &*name), &*name)
            .data_type(value_builder.data_type())
            .value_rank(value_builder.value_rank())
            .description(tag.description.as_deref().unwrap_or_default())
            .has_type_definition(VariableTypeId::BaseDataVariableType)
            .component_of(above)
            .insert(space);
        if matches!(part, Part::Whole(_)) && tag.scale.is_none() {
            for (name, data_type, value) in properties(tag) {
                property(space, &id, own_id(&format!("tags/{}/{name}", tag.ix.0)), name, data_type, value);
            }
        }
        value_builders.push((id, value_builder));
    }
    Ok(Variables { value_builders, types: Arc::new(types.tree) })
}

fn properties(tag: &Tag) -> impl Iterator<Item = (&'static str, DataTypeId, Variant)> {
    let unit = tag.unit.as_ref().map(|unit| EUInformation {
        namespace_uri: UNITS_URI.into(),
        unit_id: unit.unit_id().unwrap_or(-1),
        display_name: unit.as_str().into(),
        description: LocalizedText::null(),
    });
    let state = |(code, name): &(i64, Arc<str>)| {
        ExtensionObject::from_message(EnumValueType {
            value: *code,
            display_name: (&**name).into(),
            ..Default::default()
        })
    };
    let states = (!tag.states.is_empty()).then(|| tag.states.iter().map(state).collect::<Vec<_>>());
    let range = tag.range.map(|[low, high]| Range { low, high });
    [
        unit.map(|unit| {
            ("EngineeringUnits", DataTypeId::EUInformation, ExtensionObject::from_message(unit).into())
        }),
        range.map(|range| ("EURange", DataTypeId::Range, ExtensionObject::from_message(range).into())),
        states.map(|states| ("EnumValues", DataTypeId::EnumValueType, states.into())),
    ]
    .into_iter()
    .flatten()
}
