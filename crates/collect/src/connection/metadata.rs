//! Reads the properties of nodes: unit, range, state names, and whether the server keeps their history.
//!
//! A node whose unit is not known yet is read after its values have begun to flow. A node with a known unit is read
//! before its item is created in each session, and whenever the server announces a change, because its values would
//! otherwise be stored under a unit that may be out of date.

use std::time::Duration;

use opcua::types::{AttributeId, NodeId};
use tagbridge_core::health::Problem;
use tagbridge_model::Published;
use tagbridge_opcua::session::{Session, value_as};
use tagbridge_opcua::wire::RequestError;

use super::jobs::BACKGROUND_PAUSE;
use super::session_loop::{SessionEnd, SessionLoop};
use crate::state::{ConfirmedProperty, Item, Role};

/// This bounds both memory and the time for which other work waits.
pub const NODES_AT_A_TIME: usize = 2000;
/// A bit of the AccessLevel attribute (Part 3, 8.57).
const HISTORY_READ: u8 = 0x04;
/// Some servers set the SemanticsChanged bit on every value, so reading for held values is paced.
const BETWEEN_UNIT_CHECKS: Duration = Duration::from_millis(250);

struct NodeProperties {
    published: Option<Published>,
    historized: bool,
    /// This is false if the server refused to give the node's unit, or gave nothing at all about the node. An absent
    /// unit then does not mean that the node has none.
    is_readable: bool,
}

async fn read_metadata(session: &Session, nodes: &[NodeId]) -> Result<Vec<NodeProperties>, RequestError> {
    let (published, unit_refused) = session.published_checked(nodes).await?;
    let access = session.read(nodes, AttributeId::AccessLevel).await?;
    let historizing = session.read(nodes, AttributeId::Historizing).await?;
    let combine = |(((published, access), historizing), unit_refused): (((Published, _), _), bool)| {
        let (access, historizing) = (value_as::<u8>(&access), value_as::<bool>(&historizing));
        let published = (published != Published::default()).then_some(published);
        NodeProperties {
            historized: access.is_some_and(|level| level & HISTORY_READ != 0) || historizing == Some(true),
            is_readable: !unit_refused && (published.is_some() || access.is_some() || historizing.is_some()),
            published,
        }
    };
    Ok(published.into_iter().zip(access).zip(historizing).zip(unit_refused).map(combine).collect())
}

impl SessionLoop<'_> {
    /// Reads the next nodes whose properties are not known yet.
    pub async fn read_missing_metadata(&mut self) -> Result<(), SessionEnd> {
        let is_missing =
            |item: &Item| item.parameters.role == Role::Tags && !item.has_metadata && item.is_collected();
        let handles: Vec<_> = self.task.state.handles_where(is_missing).take(NODES_AT_A_TIME).collect();
        let is_last = handles.len() < NODES_AT_A_TIME;
        if self.update_metadata(&handles).await?.is_some() && is_last {
            self.store_metadata_changes().await?;
            let is_more = self.task.state.handles_where(is_missing).next().is_some();
            self.task.state.due.metadata = is_more;
        }
        Ok(())
    }

    /// Reads the properties of those items that had a unit when they were last read.
    pub async fn check_known_units(&mut self, handles: impl Iterator<Item = u32>) -> Result<(), SessionEnd> {
        let (state, node_metadata) = (&mut self.task.state, self.task.stores.node_metadata.current());
        let mut known = Vec::new();
        for handle in handles {
            let Some(item) = state.item_mut(handle) else { continue };
            if node_metadata.unit(&self.task.name, &item.parameters.address).is_some() {
                item.has_metadata = false;
                known.push(handle);
            }
        }
        let was_read = known.is_empty()
            || (self.jobs.metadata.is_ready() && self.update_metadata(&known).await?.is_some());
        // The items are created in any case, but their values wait until a later read succeeds.
        if !was_read {
            known.into_iter().for_each(|handle| self.task.state.hold_until_unit_is_read(handle));
        }
        Ok(())
    }

    /// Marks every node with a unit to be read again. This is for changes that come with no bit on a value.
    pub fn recheck_all_units(&mut self) {
        let (state, node_metadata) = (&mut self.task.state, self.task.stores.node_metadata.current());
        let has_unit = |item: &Item| node_metadata.unit(&self.task.name, &item.parameters.address).is_some();
        let handles: Vec<_> = state.handles_where(has_unit).collect();
        state.set_has_metadata(&handles, false);
        state.due.metadata |= !handles.is_empty();
    }

    /// Reads the properties of the items whose values are held, and releases those values.
    pub async fn check_held_units(&mut self) -> Result<(), SessionEnd> {
        if !self.task.state.has_held_values() || !self.jobs.unit_checks.is_ready() {
            return Ok(());
        }
        let handles = self.task.state.start_unit_check();
        self.read_layouts(handles.clone()).await?;
        let mut all_read = true;
        for part in handles.chunks(NODES_AT_A_TIME) {
            let read = self.update_metadata(part).await?.unwrap_or_default();
            self.store_metadata_changes().await?;
            all_read &= read.len() == part.len();
            read.into_iter().for_each(|handle| self.task.state.release_values(handle));
        }
        let pause = |failures| if failures == 0 { BETWEEN_UNIT_CHECKS } else { BACKGROUND_PAUSE.first };
        self.jobs.unit_checks.ended(all_read, pause);
        Ok(())
    }

    /// Returns the items whose properties are now known, or `None` if a request failed. Such a failure does not end
    /// the session. If a unit has changed, history knows the new one when this returns.
    pub async fn update_metadata(&mut self, handles: &[u32]) -> Result<Option<Vec<u32>>, SessionEnd> {
        let session = self.session.clone();
        self.task.state.set_has_metadata(handles, true);
        let (resolved, nodes) = self.task.state.nodes(handles.iter().copied());
        let start = self.task.now();
        let confirmable: Vec<_> =
            resolved.iter().map(|handle| self.task.state.confirmable_until(*handle, start)).collect();
        self.jobs.metadata.is_running = true;
        let outcome = self.serve_during(read_metadata(&session, &nodes)).await;
        if !matches!(outcome, Ok(Ok(_))) {
            self.task.state.set_has_metadata(handles, false);
        }
        let (outcome, task) = (outcome?, &mut *self.task);
        let pause = |failures| if failures == 0 { Duration::ZERO } else { BACKGROUND_PAUSE.after(failures) };
        self.jobs.metadata.ended(outcome.is_ok(), pause);
        task.status.metadata_warning = outcome.as_ref().err().map(|fault| {
            Problem::new("its units cannot be read", "It is tried again; see the server's own log")
                .because(fault)
        });

        let Ok(found) = outcome else {
            task.status.log.warn_all(&task.status.metadata_warning);
            task.state.due.metadata = true;
            return Ok(None);
        };
        task.sessions_lost_reading_metadata = 0;
        let (node_metadata, mut read, mut any_unit_changed) =
            (task.stores.node_metadata.current(), Vec::new(), false);
        for ((handle, metadata), until) in resolved.into_iter().zip(found).zip(confirmable) {
            let Some(item) = task.state.item_mut(handle) else { continue };
            let (address, before) = (
                item.parameters.address.clone(),
                node_metadata.of_node(&task.name, &item.parameters.address),
            );
            if !metadata.is_readable && before.is_some() {
                item.has_metadata = item.is_collected();
                // The values of an item that is about to be created are unconfirmed from the start.
                if !item.is_collected() {
                    task.state.confirmations.confirm(ConfirmedProperty::Unit, handle, until);
                }
                continue;
            }
            item.historized = metadata.historized;
            let units = [before, metadata.published.as_ref()].map(|published| published?.unit.as_ref());
            if let [Some(old), Some(new)] = units
                && old != new
            {
                task.state.unit_changed(handle, old, new);
                any_unit_changed = true;
            }
            match units[1].is_some() || !metadata.is_readable {
                true => task.state.confirmations.confirm(ConfirmedProperty::Unit, handle, until),
                false => task.state.confirmations.stop_tracking(ConfirmedProperty::Unit, handle),
            }
            if before != metadata.published.as_ref() {
                task.metadata_changes.push((address, metadata.published));
                task.state.due.metadata = true;
            }
            read.push(handle);
        }
        if any_unit_changed {
            self.save_state_files().await?;
            self.store_metadata_changes().await?;
        }
        Ok(Some(read))
    }

    /// Returns when the service has given history and the tools the new model.
    async fn store_metadata_changes(&mut self) -> Result<(), SessionEnd> {
        let task = &mut *self.task;
        task.apply_actions();
        let changes = std::mem::take(&mut task.metadata_changes);
        let storing =
            task.stores.node_metadata.update(&task.name, changes, &task.settings.model, &self.target.files);
        self.serve_during(storing).await
    }
}
