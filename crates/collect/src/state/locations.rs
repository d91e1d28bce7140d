//! Keeps the node that each path and numeric node id stands for in this session. See [`crate::locate`].

use foldhash::{HashMap, HashSet};
use opcua::types::NodeId;
use tagbridge_core::series::Time;
use tagbridge_model::Address;
use tagbridge_opcua::session::is_temporary;

use super::item::{Item, ItemState, Refusal};
use super::{ConfirmedProperty, SubscriptionState};
use crate::locate::{Location, NotLocated, needs_locating};

impl SubscriptionState {
    /// The node id for an address. A path or a numeric id has none until it has been located in this session.
    pub fn resolve(&self, address: &Address) -> Result<NodeId, NotLocated> {
        match (self.locations.get(address), address.node().filter(|_| !needs_locating(address))) {
            (Some(location), _) => location.node.clone(),
            (None, node) => {
                node.and_then(|node| self.namespaces.resolve(node, &self.pins)).ok_or(NotLocated::NoNamespace)
            }
        }
    }

    /// Returns those of the items whose address needs locating, each with the time up to which locating it can confirm
    /// its values. If a check of all items is due, `handles` is ignored and all such items are returned.
    pub fn items_to_locate(&mut self, handles: impl Iterator<Item = u32>, now: Time) -> Vec<(u32, Time)> {
        let handles: Vec<_> = match std::mem::take(&mut self.due.locating) {
            true => self.items().map(|(handle, _)| handle).collect(),
            false => handles.collect(),
        };
        let handles = handles.into_iter().filter(|handle| self.address(*handle).is_some_and(needs_locating));
        handles.map(|handle| (handle, self.confirmable_until(handle, now))).collect()
    }

    pub fn address(&self, handle: u32) -> Option<&Address> {
        Some(&self.item(handle)?.parameters.address)
    }

    /// `checked` is the result of [`Self::items_to_locate`]. An item that is being collected from another node than the
    /// one just found loses its unconfirmed values, fails, and is created anew at the next retry. Returns whether any
    /// location has changed.
    pub fn set_locations(
        &mut self,
        mut located: HashMap<Address, Location>,
        checked: &[(u32, Time)],
        now: Time,
    ) -> bool {
        // If the server cannot answer just now, an item that is being collected goes on, with its values unconfirmed.
        let uncollected: HashSet<_> = self
            .items()
            .filter(|(_, item)| !item.is_collected())
            .map(|(_, item)| &item.parameters.address)
            .collect();
        located.retain(|address, location| {
            !matches!(location.node, Err(NotLocated::Refused(status)) if is_temporary(status))
                || uncollected.contains(address)
        });
        let outdated = |(handle, item): (u32, &Item)| {
            let found = &located.get(&item.parameters.address).filter(|_| item.is_collected())?.node;
            (*found != self.resolve(&item.parameters.address)).then(|| (handle, found.clone().err()))
        };
        for (handle, why) in self.items().filter_map(outdated).collect::<Vec<_>>() {
            self.withdraw_unconfirmed(ConfirmedProperty::Variable, handle, now, |_| true);
            self.fail(handle, Refusal::NotLocated(why.unwrap_or(NotLocated::JustRenumbered)), now);
            self.due.subscribing = true;
        }
        for &(handle, until) in checked {
            if self.address(handle).is_some_and(|address| located.contains_key(address)) {
                self.confirmations.confirm(ConfirmedProperty::Variable, handle, until);
            }
        }
        located.retain(|address, location| self.locations.get(address) != Some(location));
        let has_changed = !located.is_empty();
        self.locations.extend(located);
        self.due.tag_health |= has_changed;
        has_changed
    }

    /// Whether the item reads another node than the one whose id the model gives.
    pub(super) fn is_followed(&self, item: &Item) -> bool {
        self.locations.get(&item.parameters.address).is_some_and(|location| location.followed)
    }

    /// The server's history of the item's node is known to be its variable's only from this time on.
    pub(super) fn history_valid_from(&self, item: &Item) -> Time {
        self.locations
            .get(&item.parameters.address)
            .and_then(|location| location.renumbered_at)
            .unwrap_or(Time::MIN)
    }

    /// Called after a tag has joined an item. If that item follows a renumbered variable, the new tag may mean
    /// whichever variable has the id now, so it must not get the item's values.
    pub(super) fn check_new_binding(&mut self, handle: u32) {
        let Some(Some(item)) = self.items.get(handle as usize) else { return };
        if item.state != ItemState::Wanted && needs_locating(&item.parameters.address) {
            self.due.locating = true;
            if self.is_followed(item) {
                self.fail(handle, Refusal::NotLocated(NotLocated::Contested), self.watermark);
            }
        }
    }
}
