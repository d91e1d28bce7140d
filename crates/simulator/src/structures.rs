//! Converts tags' values into the value of a node, and declares the structure types that this needs.

use std::sync::Arc;

use anyhow::{Context, anyhow};
use opcua::types::custom::{
    DataTypeTree, DynamicStructure, EncodingIds, ParentIds, StructTypeInfo, TypeInfo,
};
use opcua::types::{
    Array, DataTypeDefinition, DataTypeId, ExtensionObject, NodeId, ObjectTypeId, ReferenceTypeId,
    StructureDefinition, StructureField, StructureType, Variant, VariantScalarTypeId as Scalar,
};
use opcua_nodes::{DataTypeBuilder, ObjectBuilder};
use opcua_server::address_space::{AddressSpace, ReferenceDirection};
use tagbridge_core::series::Value;
use tagbridge_model::{Kind, Tag, TagIx};

use super::layout::Part;
use super::namespaces::own_id;

/// How to make a node's value.
pub enum ValueBuilder {
    Whole(TagIx, Scalar),
    Word(Vec<(TagIx, u8)>, Scalar),
    Array(Vec<(u32, ValueBuilder)>, Scalar),
    Structure(Arc<StructTypeInfo>, Vec<ValueBuilder>),
}

impl ValueBuilder {
    fn scalar(&self) -> Scalar {
        match self {
            ValueBuilder::Whole(_, scalar)
            | ValueBuilder::Word(_, scalar)
            | ValueBuilder::Array(_, scalar) => *scalar,
            ValueBuilder::Structure(..) => Scalar::ExtensionObject,
        }
    }

    pub fn data_type(&self) -> NodeId {
        match self {
            ValueBuilder::Structure(structure, _) => structure.node_id.clone(),
            // A built-in type's number is also its node's.
            _ => NodeId::new(0, self.scalar() as u32),
        }
    }

    pub fn value_rank(&self) -> i32 {
        if matches!(self, ValueBuilder::Array(..)) { 1 } else { -1 }
    }

    pub fn make(&self, types: &Arc<DataTypeTree>, value: &impl Fn(TagIx) -> Value) -> Variant {
        match self {
            ValueBuilder::Whole(tag, scalar) => match value(*tag) {
                Value::Bool(flag) => Variant::from(flag),
                Value::Int(number) => number.into(),
                Value::UInt(number) => number.into(),
                Value::F32(number) => number.into(),
                Value::F64(number) => number.into(),
                Value::Text(text) => (&*text).into(),
            }
            .cast(*scalar),
            ValueBuilder::Word(bits, scalar) => {
                let set = bits.iter().filter(|(tag, _)| value(*tag).number() != Some(0.0));
                Variant::from(set.fold(0_u64, |word, (_, bit)| word | 1 << bit)).cast(*scalar)
            }
            ValueBuilder::Array(elements, scalar) => {
                let length = elements.last().map_or(0, |(index, _)| *index as usize + 1);
                let mut values = vec![Variant::from(0_u8).cast(*scalar); length];
                for (index, element) in elements {
                    values[*index as usize] = element.make(types, value).cast(*scalar);
                }
                Array::new(*scalar, values).map(Variant::from).unwrap_or_default()
            }
            ValueBuilder::Structure(structure, fields) => {
                let fields = fields.iter().map(|field| field.make(types, value)).collect();
                let made = DynamicStructure::new_struct(structure.clone(), types.clone(), fields);
                made.map(|made| ExtensionObject::from_message(made).into()).unwrap_or_default()
            }
        }
    }
}

/// Returns the OPC UA type that a real controller would use for this tag.
fn scalar_for(tag: &Tag, sample: &Value) -> Scalar {
    let codes = || tag.states.iter().map(|(code, _)| *code);
    match sample {
        Value::Int(_) if tag.kind == Kind::State && codes().eq([0, 1]) => Scalar::Boolean,
        Value::Int(_) if codes().all(|code| i32::try_from(code).is_ok()) => Scalar::Int32,
        Value::Int(_) => Scalar::Int64,
        Value::UInt(_) => unsigned(tag.wraps_at.map_or(32, |wraps_at| (wraps_at - 1).ilog2() + 1)),
        Value::Bool(_) => Scalar::Boolean,
        Value::F32(_) => Scalar::Float,
        Value::F64(_) => Scalar::Double,
        Value::Text(_) => Scalar::String,
    }
}

fn unsigned(bits: u32) -> Scalar {
    match bits {
        ..=16 => Scalar::UInt16,
        17..=32 => Scalar::UInt32,
        _ => Scalar::UInt64,
    }
}

pub struct Types {
    pub tree: DataTypeTree,
    declared: u32,
}

impl Types {
    pub fn new() -> Types {
        Types { tree: DataTypeTree::new(ParentIds::new()), declared: 0 }
    }

    pub fn value_builder(
        &mut self,
        part: &Part<'_>,
        space: &mut AddressSpace,
        sample: &impl Fn(&Tag) -> Value,
    ) -> anyhow::Result<ValueBuilder> {
        Ok(match part {
            Part::Unused => ValueBuilder::Word(Vec::new(), Scalar::UInt16),
            Part::Whole(tag) => ValueBuilder::Whole(tag.ix, scalar_for(tag, &sample(tag))),
            Part::Word(tags) => {
                let bits: Vec<_> = tags.iter().filter_map(|tag| Some((tag.ix, tag.bit?))).collect();
                let width = bits.iter().map(|(_, bit)| u32::from(*bit) + 1).max().unwrap_or(1);
                ValueBuilder::Word(bits, unsigned(width))
            }
            Part::Array(parts) => {
                let elements =
                    parts.iter().map(|(index, part)| Ok((*index, self.value_builder(part, space, sample)?)));
                let elements: Vec<_> = elements.collect::<anyhow::Result<_>>()?;
                let first = elements.first().context("an array has no element")?.1.scalar();
                let scalars = || elements.iter().map(|(_, element)| element.scalar());
                // All elements of an array must have one type.
                let shared = if scalars().all(|scalar| scalar == first) {
                    first
                } else if scalars().any(|scalar| matches!(scalar, Scalar::Float | Scalar::Double)) {
                    Scalar::Double
                } else {
                    Scalar::Int64
                };
                ValueBuilder::Array(elements, shared)
            }
            Part::Structure(parts) => {
                let fields: Vec<_> = parts
                    .values()
                    .map(|part| self.value_builder(part, space, sample))
                    .collect::<Result<_, _>>()?;
                ValueBuilder::Structure(self.declare(parts.keys().copied().zip(&fields), space)?, fields)
            }
        })
    }

    /// Publishes the definition, from which a client learns to decode the structure.
    fn declare<'a>(
        &mut self,
        fields: impl Iterator<Item = (&'a str, &'a ValueBuilder)>,
        space: &mut AddressSpace,
    ) -> anyhow::Result<Arc<StructTypeInfo>> {
        self.declared += 1;
        let name = format!("Structure{}", self.declared);
        let (id, binary_id) = (own_id(&name), own_id(&format!("{name}/binary")));
        let field = |(name, value_builder): (&str, &ValueBuilder)| StructureField {
            name: name.into(),
            data_type: value_builder.data_type(),
            value_rank: value_builder.value_rank(),
            ..StructureField::default()
        };
        let definition = DataTypeDefinition::Structure(StructureDefinition {
            default_encoding_id: binary_id.clone(),
            base_data_type: DataTypeId::Structure.into(),
            structure_type: StructureType::Structure,
            fields: Some(fields.map(field).collect()),
        });
        DataTypeBuilder::new(&id, opcua::types::QualifiedName::new(1, &name), &*name)
            .subtype_of(DataTypeId::Structure)
            .data_type_definition(definition.clone())
            .insert(space);
        ObjectBuilder::new(&binary_id, "Default Binary", "Default Binary")
            .reference(&id, ReferenceTypeId::HasEncoding, ReferenceDirection::Inverse)
            .has_type_definition(ObjectTypeId::DataTypeEncodingType)
            .insert(space);
        self.tree.parent_ids_mut().add_type(id.clone(), DataTypeId::Structure.into());
        let encodings = Some(EncodingIds { binary_id, ..EncodingIds::default() });
        let described =
            TypeInfo::from_type_definition(definition, name, encodings, false, &id, self.tree.parent_ids());
        self.tree.add_type(id.clone(), described.map_err(|cause| anyhow!(cause))?);
        self.tree.get_struct_type(&id).cloned().context("a structure was not declared")
    }
}
