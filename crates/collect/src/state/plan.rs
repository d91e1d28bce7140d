//! Works out from the model which items are needed. An item that a reload does not affect is left untouched.

use std::time::Duration;

use foldhash::HashMap;
use opcua::types::{ObjectId, VariableId};
use tagbridge_core::series::{GapReason, Time};
use tagbridge_model::config::Server;
use tagbridge_model::{Address, Identifier, Model, Namespace, Node, Tag, TagSpec};

use super::action::Action;
use super::item::{Item, ItemState, MonitoringParameters, Reread, Role, TagBinding};
use super::{Link, SubscriptionState};

fn millis(interval: Duration) -> u32 {
    interval.as_millis().try_into().unwrap_or(u32::MAX)
}

fn tag_parameters(tag: &Tag, address: &Address, server: &Server) -> MonitoringParameters {
    MonitoringParameters {
        role: Role::Tags,
        address: address.clone(),
        sampling_millis: millis(tag.sampling.unwrap_or(server.sampling)),
        // A deadband on a word or a structure would not apply to one bit or field of it.
        deadband: tag.raw_min_change().filter(|_| !tag.is_bit_or_field()).map(f64::to_bits),
    }
}

/// The items that belong to the server itself: its heartbeat, its ServiceLevel and its events.
fn server_parameters(server: &Server) -> Vec<MonitoringParameters> {
    let item = |role, node, sampling| MonitoringParameters {
        role,
        address: Address::Node(node),
        sampling_millis: millis(sampling),
        deadband: None,
    };
    let standard = |number| Node { namespace: Namespace::Index(0), identifier: Identifier::Numeric(number) };
    let heartbeat = server.heartbeat.as_ref().map(|heartbeat| {
        // This is often enough to catch a bit that toggles twice within the limit.
        let sampling = server.sampling.min(heartbeat.within / 4).min(Duration::from_millis(500));
        item(Role::Heartbeat, heartbeat.node.clone(), sampling)
    });
    let service_level = server.standby_url.as_ref().map(|_| {
        let sampling = server.sampling.min(Duration::from_secs(1));
        item(Role::ServiceLevel, standard(VariableId::Server_ServiceLevel as u32), sampling)
    });
    let events = server.alarms.then(|| item(Role::Events, standard(ObjectId::Server as u32), Duration::ZERO));
    [heartbeat, service_level, events].into_iter().flatten().collect()
}

/// Whether both take the same part of the node. A new scale or unit is handled by history.
fn selects_the_same(old: &TagSpec, new: &TagSpec) -> bool {
    (old.kind.is_numeric(), &old.field, old.index, old.bit, old.decode)
        == (new.kind.is_numeric(), &new.field, new.index, new.bit, new.decode)
}

impl SubscriptionState {
    /// Gives each tag that `model` has renamed its new name, so that its value holds through the reload with no gap.
    /// `carries` says whether a slot of the feed writes to a tag's history.
    pub fn follow_renames(&mut self, model: &Model, carries: impl Fn(usize, &Tag) -> bool) {
        let mut renamed = HashMap::<_, Vec<&Tag>>::default();
        for tag in model.tags() {
            for (asset_id, name) in model.former_names(tag) {
                renamed.entry((tagbridge_model::id_key(asset_id), name.to_owned())).or_default().push(tag);
            }
        }
        let bindings = self.items.iter_mut().flatten().flat_map(|item| &mut item.bindings);
        for binding in bindings.filter(|_| !renamed.is_empty()) {
            let name = (tagbridge_model::id_key(&binding.asset_id), binding.spec.name.to_string());
            let is_the_same =
                |tag: &&&Tag| selects_the_same(&binding.spec, tag) && carries(binding.slot, tag);
            if let Some(tag) = renamed.get(&name).into_iter().flatten().find(is_the_same) {
                (binding.asset_id, binding.spec) = (tag.asset_id.clone(), tag.spec.clone());
            }
        }
    }

    /// Removes the tags that `model` no longer reads from `server` in the same way. `server` is `None` if it is no
    /// longer configured. In a reload all servers do this before any adds its new tags, so that a tag can move from one
    /// server to another.
    pub fn remove_outdated_tags(&mut self, server: Option<&Server>, model: &Model) {
        let of_server = server.map(server_parameters).unwrap_or_default();
        for handle in 0..self.items.len() {
            let Some(item) = &mut self.items[handle] else { continue };
            item.bindings.retain_mut(|binding| {
                let is_read_the_same = |tag: &&Tag| {
                    let (Some(server), Some(address)) = (server, tag.address()) else { return false };
                    tag.server() == Some(&server.name)
                        && tag_parameters(tag, address, server) == item.parameters
                        && selects_the_same(&binding.spec, tag)
                };
                let tag = model.lookup(&binding.asset_id, &binding.spec.name).filter(is_read_the_same);
                match tag {
                    Some(tag) => (binding.asset_id, binding.spec) = (tag.asset_id.clone(), tag.spec.clone()),
                    None => self.actions.push(Action::RemoveTag { slot: binding.slot }),
                }
                tag.is_some()
            });
            if item.bindings.is_empty() && !of_server.contains(&item.parameters) {
                match item.parameters.role {
                    Role::Heartbeat => self.forget_heartbeat(),
                    Role::Events => self.alarms.interrupt(self.watermark, GapReason::NotCollected),
                    Role::ServiceLevel | Role::Tags => {}
                }
                self.items_to_delete.extend(self.items[handle].take().and_then(|item| item.monitored()));
                self.held.remove(&(handle as u32));
            }
        }
    }

    /// Adds the tags of `model` that are read from `server` and are not bound to an item yet.
    pub fn add_new_tags(&mut self, server: &Server, model: &Model) {
        self.timestamps = server.timestamps;
        let mut is_bound = vec![false; model.tags().len()];
        for binding in self.items.iter().flatten().flat_map(|item| &item.bindings) {
            if let Some(tag) = model.lookup(&binding.asset_id, &binding.spec.name) {
                is_bound[tag.ix.index()] = true;
            }
        }
        let new_tags = model.tags_on(&server.name).filter(|(tag, _)| !is_bound[tag.ix.index()]);
        let needed = server_parameters(server).into_iter().map(|parameters| (parameters, None));
        let needed: Vec<_> = needed
            .chain(new_tags.map(|(tag, address)| (tag_parameters(tag, address, server), Some(tag))))
            .collect();
        // Only the new parameters are put in the map, so a reload that adds little takes little memory.
        let mut handles: HashMap<&MonitoringParameters, Option<usize>> =
            needed.iter().map(|(parameters, _)| (parameters, None)).collect();
        for (handle, item) in self.items() {
            if let Some(known) = handles.get_mut(&item.parameters) {
                *known = Some(handle as usize);
            }
        }
        self.items.reserve_exact(handles.values().filter(|handle| handle.is_none()).count());
        let first_new_slot = self.next_slot;
        for &(ref parameters, tag) in &needed {
            let handle = *handles.entry(parameters).or_default().get_or_insert_with(|| {
                self.items.push(Some(Item::new(parameters.clone())));
                self.items.len() - 1
            });
            if let Some(tag) = tag {
                self.bind(handle, tag);
            }
        }
        if self.next_slot > first_new_slot && self.link == Link::Down {
            self.actions.push(Action::Outage(self.watermark, GapReason::LinkLost));
        }
        if let Some(configured) = &server.heartbeat {
            self.actions.push(Action::AllowLateOutages(configured.within));
            self.heartbeat.get_or_insert_default().within = configured.within;
        }
        for item in self.items.iter_mut().flatten() {
            if self.unit_conflicts.mark_bindings(item) {
                request_present_value(item, self.watermark);
            }
        }
        self.unit_conflicts.prune(self.items.iter().flatten());
        self.index_stale_after();
        (self.due.subscribing, self.due.backfill, self.due.tag_health) = (true, true, true);
    }

    fn bind(&mut self, handle: usize, tag: &Tag) {
        let Some(item) = &mut self.items[handle] else { return };
        item.bindings.push(TagBinding {
            asset_id: tag.asset_id.clone(),
            spec: tag.spec.clone(),
            slot: self.next_slot,
            last: None,
            value_problem: None,
            has_unit_conflict: false,
            last_change: None,
        });
        self.actions.push(Action::AddTag(tag.ix));
        self.next_slot += 1;
        request_present_value(item, self.watermark);
        self.check_new_binding(handle as u32);
    }

    fn forget_heartbeat(&mut self) {
        if self.heartbeat.take().is_some_and(|heartbeat| heartbeat.stale) {
            self.end_stale_outage(self.watermark);
        }
    }

    /// Drops the namespace pins of nodes that the model no longer names.
    pub fn prune_pins(&mut self) {
        let nodes = self.items.iter().flatten().filter_map(|item| item.parameters.address.node());
        self.pins_unsaved |= self.pins.keep_only(nodes);
    }
}

/// Has the item's present value read once, for a tag that joins an existing item. The tag's history begins at `from`,
/// however long the node has had that value.
fn request_present_value(item: &mut Item, from: Time) {
    if item.state == ItemState::Requested || item.is_collected() {
        (item.reread, item.last.requested) = (Reread::Wanted, Some(from));
    }
}
