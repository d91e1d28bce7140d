//! Tags whose own `unit` or `scale` was written for a unit that the server no longer uses.
//!
//! For example, the model says `unit = "bar"`, and the server changes from bar to kPa. The model's unit is the one that
//! tools show, so 400 kPa would read as 400 bar. Such a tag stores no value until its `unit` or `scale` is edited, or
//! the server goes back to the old unit. The list is kept on disk, so a restart does not end that.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tagbridge_core::series::Scale;
use tagbridge_model::{TagSpec, Unit};
use tagbridge_opcua::state_files::StateFile;

use super::item::Item;

#[derive(Default, Serialize, Deserialize)]
pub struct UnitConflicts {
    by_node: BTreeMap<String, Vec<Conflict>>,
    #[serde(skip)]
    pub unsaved: bool,
}

impl StateFile for UnitConflicts {
    const FILE: &str = "units.json";
}

#[derive(Serialize, Deserialize)]
struct Conflict {
    /// What the model said when the server's unit changed.
    unit: Option<Unit>,
    scale: Option<Scale>,
    /// The server's unit before the change.
    server_unit: Unit,
}

impl Conflict {
    fn is_about(&self, spec: &TagSpec) -> bool {
        (&self.unit, &self.scale) == (&spec.unit, &spec.scale) && !spec.is_bit_or_field()
    }
}

impl UnitConflicts {
    pub(super) fn unit_changed(&mut self, item: &mut Item, old: &Unit, new: &Unit) {
        let conflicts = self.by_node.entry(item.parameters.address.to_string()).or_default();
        for spec in item.bindings.iter().map(|binding| &binding.spec) {
            // A unit that overrides the server's, such as `barg` for `bar`, was written for the old values too.
            let is_outdated = spec.unit.as_ref().is_some_and(|unit| !unit.agrees_with(new));
            if (is_outdated || spec.scale.is_some()) && !conflicts.iter().any(|known| known.is_about(spec)) {
                conflicts.push(Conflict {
                    unit: spec.unit.clone(),
                    scale: spec.scale,
                    server_unit: old.clone(),
                });
            }
        }
        conflicts.retain(|conflict| conflict.server_unit != *new);
        self.by_node.retain(|_, conflicts| !conflicts.is_empty());
        self.unsaved = true;
        self.mark_bindings(item);
    }

    /// Sets each binding's `has_unit_conflict`. Returns whether one of them no longer has a conflict.
    pub(super) fn mark_bindings(&self, item: &mut Item) -> bool {
        let key = (!self.by_node.is_empty()).then(|| item.parameters.address.to_string());
        let (conflicts, mut resolved) = (key.and_then(|key| self.by_node.get(&key)), false);
        for binding in &mut item.bindings {
            let has_conflict =
                conflicts.into_iter().flatten().any(|conflict| conflict.is_about(&binding.spec));
            resolved |= std::mem::replace(&mut binding.has_unit_conflict, has_conflict) && !has_conflict;
        }
        resolved
    }

    /// Forgets the conflicts that no tag has any more.
    pub(super) fn prune<'a>(&mut self, items: impl Iterator<Item = &'a Item>) {
        let mut before = std::mem::take(&mut self.by_node);
        for item in items.filter(|item| item.bindings.iter().any(|binding| binding.has_unit_conflict)) {
            let key = item.parameters.address.to_string();
            let Some(conflicts) = before.get_mut(&key) else { continue };
            let is_in_use =
                |conflict: &mut Conflict| item.bindings.iter().any(|it| conflict.is_about(&it.spec));
            self.by_node.entry(key).or_default().extend(conflicts.extract_if(.., is_in_use));
        }
        self.unsaved |= before.values().any(|forgotten| !forgotten.is_empty());
    }
}
