//! The units, ranges and state names that a server publishes beside its variables (Part 8, 5.3).

use foldhash::HashMap;
use opcua::types::{
    AttributeId, BrowseDirection, DataValue, EUInformation, EnumDefinition, EnumValueType, LocalizedText,
    NodeClass, NodeId, Range, ReferenceTypeId,
};
use tagbridge_core::node::Published;
use tagbridge_core::units::Unit;

use super::{Session, value_as};
use crate::server_text;
use crate::wire::RequestError;

const PROPERTIES: [&str; 6] =
    ["EngineeringUnits", "EURange", "EnumStrings", "EnumValues", "FalseState", "TrueState"];
const MAX_STATES: usize = 1000;
const MAX_NAME: usize = 64;

impl Session {
    /// Reads each variable's properties. State names that it lacks are taken from its enumeration type.
    pub async fn published(&self, nodes: &[NodeId]) -> Result<Vec<Published>, RequestError> {
        Ok(self.published_checked(nodes).await?.0)
    }

    /// Like [`Self::published`], but also says for each variable whether the server refused to give its unit. If it
    /// did, an absent unit does not mean that the variable has none.
    pub async fn published_checked(
        &self,
        nodes: &[NodeId],
    ) -> Result<(Vec<Published>, Vec<bool>), RequestError> {
        let (mut published, unit_refused) = self.properties(nodes).await?;
        let types: Vec<Option<NodeId>> =
            self.read(nodes, AttributeId::DataType).await?.iter().map(value_as).collect();
        let is_built_in = |id: &NodeId| id.namespace == 0 && id.as_u32().is_some_and(|number| number <= 29);
        let distinct: indexmap::IndexSet<_> =
            types.iter().flatten().filter(|id| !is_built_in(id)).cloned().collect();
        let distinct = Vec::from_iter(distinct);
        let definitions = self.read(&distinct, AttributeId::DataTypeDefinition).await?;
        let mut states = HashMap::default();
        for ((id, mut found), definition) in
            distinct.iter().zip(self.properties(&distinct).await?.0).zip(definitions)
        {
            if let Some(EnumDefinition { fields }) = value_as(&definition).filter(|_| found.states.is_empty())
            {
                add_states(
                    &mut found,
                    fields.iter().flatten().map(|field| (field.value, field.name.as_ref())),
                );
            }
            states.insert(id, found.states);
        }
        for (found, id) in published.iter_mut().zip(&types).filter(|(found, _)| found.states.is_empty()) {
            found.states = id.as_ref().and_then(|id| states.get(id)).cloned().unwrap_or_default();
        }
        Ok((published, unit_refused))
    }

    /// The properties are found by browsing, because servers differ in the namespace of their names.
    async fn properties(&self, nodes: &[NodeId]) -> Result<(Vec<Published>, Vec<bool>), RequestError> {
        let (mut places, mut ids) = (Vec::new(), Vec::new());
        let browsed = self
            .browse_checked(
                nodes,
                ReferenceTypeId::HasProperty,
                BrowseDirection::Forward,
                NodeClass::Unspecified,
            )
            .await?;
        let mut unit_refused: Vec<_> = browsed.iter().map(|browsed| browsed.refusal.is_some()).collect();
        for (at, browsed) in browsed.into_iter().enumerate() {
            for reference in browsed.references {
                if let Some(name) =
                    PROPERTIES.iter().find(|name| **name == reference.browse_name.name.as_ref())
                {
                    places.push((at, *name));
                    ids.push(reference.node_id.node_id);
                }
            }
        }
        let mut published = vec![Published::default(); nodes.len()];
        for ((at, name), value) in places.into_iter().zip(self.read(&ids, AttributeId::Value).await?) {
            unit_refused[at] |= name == "EngineeringUnits" && value.status().is_bad();
            apply_property(&mut published[at], name, &value);
        }
        Ok((published, unit_refused))
    }
}

fn apply_property(found: &mut Published, property: &str, value: &DataValue) {
    match property {
        "EngineeringUnits" => {
            found.unit = value_as(value).and_then(|unit: EUInformation| {
                Unit::published(unit.unit_id, &server_text(unit.display_name.text.as_ref(), 32))
            });
        }
        "EURange" => {
            let range = value_as(value).map(|Range { low, high }| [low, high]);
            found.range = range.filter(|[low, high]| low < high && (high - low).is_finite());
        }
        "EnumStrings" => {
            let names: Vec<LocalizedText> = value_as(value).unwrap_or_default();
            add_states(found, (0..).zip(names.iter().map(|name| name.text.as_ref())));
        }
        "EnumValues" => {
            let states: Vec<EnumValueType> = value_as(value).unwrap_or_default();
            add_states(found, states.iter().map(|state| (state.value, state.display_name.text.as_ref())));
        }
        _ => {
            let name: LocalizedText = value_as(value).unwrap_or_default();
            add_states(found, [(i64::from(property == "TrueState"), name.text.as_ref())].into_iter());
        }
    }
}

fn add_states<'a>(found: &mut Published, states: impl Iterator<Item = (i64, &'a str)>) {
    let named = states.filter(|(_, name)| !name.trim().is_empty()).take(MAX_STATES);
    found.states.extend(named.map(|(code, name)| (code, server_text(name, MAX_NAME))));
}
