//! Makes the server's subscriptions and monitored items match what the model needs, one paced request at a time.

use std::time::Duration;

use foldhash::HashSet;
use opcua::types::{
    AttributeId, CreateSubscriptionRequest, DeleteMonitoredItemsRequest, DeleteSubscriptionsRequest,
    ModifySubscriptionRequest, StatusCode,
};
use tagbridge_opcua::session::{Layouts, pause_after, split_refusal};
use tagbridge_opcua::wire::{RequestError, Service};
use tokio::time::{Instant, sleep};

use super::create::CreationRound;
use super::metadata::NODES_AT_A_TIME;
use super::retry::ITEM_PAUSE;
use super::session_loop::{SessionEnd, SessionLoop};
use crate::locate::{self, Locator};
use crate::state::{Group, Item, ItemState, Publishing, Subscription};
use crate::value::needs_layout;

/// These bound one message, and so our memory, however much the server has queued.
const MAX_VALUES_IN_A_MESSAGE: u32 = 100_000;
const MAX_EVENTS_IN_A_MESSAGE: u32 = 1000;

pub fn create_subscription_request(group: Group, publishing: Publishing) -> CreateSubscriptionRequest {
    let is_events = group == Group::Events;
    CreateSubscriptionRequest {
        requested_publishing_interval: publishing.interval_millis.into(),
        requested_lifetime_count: publishing.lifetime_count(),
        requested_max_keep_alive_count: publishing.keep_alive_count,
        max_notifications_per_publish: if is_events {
            MAX_EVENTS_IN_A_MESSAGE
        } else {
            MAX_VALUES_IN_A_MESSAGE
        },
        publishing_enabled: true,
        priority: u8::from(!is_events),
        ..Default::default()
    }
}

impl SessionLoop<'_> {
    /// Creates the items that are wanted, and deletes those that are not. With `retry`, items that have failed are
    /// requested again too.
    pub async fn update_subscriptions(&mut self, retry: bool) -> Result<(), SessionEnd> {
        let has_new_items = self.task.state.items().any(|(_, item)| item.state == ItemState::Wanted);
        self.task.status.subscribing_since = has_new_items.then(Instant::now);
        let wanted = self.task.state.items_to_create(retry);
        self.prepare_items(&wanted).await?;
        self.task.state.is_changing_subscriptions = true;
        self.delete_unneeded_items().await?;
        let mut round = CreationRound::default();
        for part in wanted.chunks(NODES_AT_A_TIME) {
            self.check_known_units(part.iter().map(|(_, handle)| *handle)).await?;
            for same_group in part.chunk_by(|a, b| a.0 == b.0) {
                let handles = same_group.iter().map(|(_, handle)| *handle).collect();
                self.create_items(same_group[0].0, handles, &mut round).await?;
            }
        }
        self.speed_up_subscriptions().await?;
        self.delete_unneeded_items().await?;
        self.delete_empty_subscriptions().await?;
        (self.task.state.is_changing_subscriptions, self.task.status.subscribing_since) = (false, None);
        self.task.publish_health();
        self.task.state.prune_pins();
        self.save_state_files().await?;
        self.reread().await?;

        let (state, log) = (&self.task.state, &self.task.status.log);
        for warning in state.item_warnings().into_iter().chain(state.timing_warnings()) {
            log.warn(&warning);
        }
        log.warn_all(&state.uncollected_warning());
        if state.has_items_to_retry() {
            self.retry_rounds += u32::from(retry);
            self.retry_at.get_or_insert(Instant::now() + ITEM_PAUSE.after(self.retry_rounds + 1));
        } else {
            (self.retry_at, self.retry_rounds) = (None, 0);
        }
        Ok(())
    }

    /// Finds out what is needed to create these items and to decode their first values.
    async fn prepare_items(&mut self, wanted: &[(Group, u32)]) -> Result<(), SessionEnd> {
        if !wanted.is_empty() {
            // A download to the controller may have added a namespace, or changed their indexes.
            let session = self.session.clone();
            let namespaces = self.serve_during(session.read_namespaces()).await??;
            if !namespaces.extends(&self.task.state.namespaces) {
                return Err(SessionEnd::Restart);
            }
            if namespaces != self.task.state.namespaces {
                (self.task.state.namespaces, self.task.alarm_sources) = (namespaces, None);
            }
        }
        self.locate(wanted.iter().map(|(_, handle)| *handle)).await?;
        let may_have_changed = |item: &Item| item.layout.is_none() || !item.is_collected();
        let handles: Vec<_> = self.task.state.handles_where(may_have_changed).collect();
        self.read_layouts(handles).await
    }

    /// Finds the node of each of these items that has a path or a numeric node id.
    pub async fn locate(&mut self, handles: impl Iterator<Item = u32>) -> Result<(), SessionEnd> {
        let start = self.task.now();
        let checked = self.task.state.items_to_locate(handles, start);
        if checked.is_empty() {
            return Ok(());
        }
        let addresses: HashSet<_> =
            checked.iter().filter_map(|(handle, _)| self.task.state.address(*handle).cloned()).collect();
        let readers = locate::readers(&self.task.settings.model, &self.task.settings.target.server);
        let (session, state) = (self.session.clone(), &self.task.state);
        let (namespaces, pins) = (state.namespaces.clone(), state.pins.clone());
        let locator =
            Locator { session: &session, target: self.target, namespaces: &namespaces, pins: &pins };
        let locating = locator.locate_and_remember(&readers, |address| addresses.contains(address));
        let (located, now) = (self.serve_during(locating).await??, self.task.now());
        if self.task.state.set_locations(located, &checked, now) {
            self.task.alarm_sources = None;
        }
        Ok(())
    }

    /// Reads the structure definitions of those items whose tags may need them.
    pub async fn read_layouts(&mut self, mut handles: Vec<u32>) -> Result<(), SessionEnd> {
        let needs_it = |item: &Item| item.bindings.iter().any(|binding| needs_layout(&binding.spec));
        handles.retain(|handle| self.task.state.item(*handle).is_some_and(needs_it));
        let ((handles, nodes), session) = (self.task.state.nodes(handles), self.session.clone());
        let layouts = self.serve_during(Layouts::default().of_variables(&session, &nodes)).await??;
        for (handle, layout) in handles.into_iter().zip(layouts) {
            if let Some(item) = self.task.state.item_mut(handle) {
                item.layout = layout;
            }
        }
        Ok(())
    }

    pub async fn save_state_files(&mut self) -> Result<(), SessionEnd> {
        if self.task.state.pins_unsaved {
            let saving = self.target.files.try_save(&self.task.state.pins);
            self.task.state.pins_unsaved = false;
            self.task.state.pins_unsaved |= !self.serve_during(saving).await?;
        }
        if self.task.state.unit_conflicts.unsaved {
            let saving = self.target.files.try_save(&self.task.state.unit_conflicts);
            self.task.state.unit_conflicts.unsaved = !self.serve_during(saving).await?;
        }
        Ok(())
    }

    async fn reread(&mut self) -> Result<(), SessionEnd> {
        let ((handles, nodes), session) = (self.task.state.start_reread(), self.session.clone());
        let values = self.serve_during(session.read(&nodes, AttributeId::Value)).await??;
        self.task
            .state
            .finish_reread(handles.into_iter().zip(values.into_iter().map(Into::into)), Instant::now());
        Ok(())
    }

    /// Creates a subscription for the group. Returns the server's refusal, if there is one.
    pub async fn add_subscription(&mut self, group: Group) -> Result<Option<StatusCode>, SessionEnd> {
        let (response, took) =
            self.request(create_subscription_request(group, Publishing::of(group))).await?;
        if let Ok(created) = &response {
            let publishing = Publishing {
                interval_millis: created.revised_publishing_interval as u32,
                keep_alive_count: created.revised_max_keep_alive_count,
            };
            let id = created.subscription_id;
            if self.task.state.subscription(id).is_some() {
                return Err(RequestError::malformed("two subscriptions have one id").into());
            }
            let new = Subscription::new(id, group, publishing, self.task.now(), Instant::now());
            self.task.state.subscriptions.push(new);
        }
        self.serve_during(sleep(pause_after(took))).await?;
        Ok(response.err())
    }

    async fn speed_up_subscriptions(&mut self) -> Result<(), SessionEnd> {
        for (subscription_id, millis) in self.task.state.subscriptions_to_speed_up() {
            let settings = create_subscription_request(Group::Values(millis), Publishing::every(millis));
            let request = ModifySubscriptionRequest {
                subscription_id,
                requested_publishing_interval: settings.requested_publishing_interval,
                requested_lifetime_count: settings.requested_lifetime_count,
                requested_max_keep_alive_count: settings.requested_max_keep_alive_count,
                max_notifications_per_publish: settings.max_notifications_per_publish,
                priority: settings.priority,
                ..Default::default()
            };
            let changed = self.request_and_pause(request).await?;
            if let Some(subscription) = self.task.state.subscription(subscription_id) {
                subscription.requested_millis = millis;
                subscription.publishing = changed.map_or(subscription.publishing, |changed| Publishing {
                    interval_millis: changed.revised_publishing_interval as u32,
                    keep_alive_count: changed.revised_max_keep_alive_count,
                });
            }
            self.task.state.due.tag_health = true;
        }
        Ok(())
    }

    async fn delete_unneeded_items(&mut self) -> Result<(), SessionEnd> {
        let mut items = std::mem::take(&mut self.task.state.items_to_delete);
        items.sort_unstable_by_key(|item| item.subscription);
        let size = self.session.item_calls.get();
        for batch in
            items.chunk_by(|a, b| a.subscription == b.subscription).flat_map(|same| same.chunks(size))
        {
            let (subscription_id, monitored_item_ids) =
                (batch[0].subscription, Some(batch.iter().map(|item| item.id).collect()));
            let request =
                DeleteMonitoredItemsRequest { subscription_id, monitored_item_ids, ..Default::default() };
            self.request_and_pause(request).await?;
            if let Some(subscription) = self.task.state.subscription(subscription_id) {
                (subscription.items, subscription.full) =
                    (subscription.items.saturating_sub(batch.len()), false);
            }
        }
        Ok(())
    }

    /// The first subscription stays even if it is empty, because its keep-alives show that the server is there.
    async fn delete_empty_subscriptions(&mut self) -> Result<(), SessionEnd> {
        let subscriptions = &mut self.task.state.subscriptions;
        let empty =
            subscriptions.extract_if(subscriptions.len().min(1).., |subscription| subscription.items == 0);
        let ids: Vec<_> = empty.map(|subscription| subscription.id).collect();
        if !ids.is_empty() {
            let request = DeleteSubscriptionsRequest { subscription_ids: Some(ids), ..Default::default() };
            self.request_and_pause(request).await?;
        }
        Ok(())
    }

    /// Sends a request while the session goes on. Returns the response or the server's refusal, and how long it took.
    pub async fn request<R: Service>(
        &mut self,
        request: R,
    ) -> Result<(Result<R::Response, StatusCode>, Duration), SessionEnd> {
        let (session, start) = (self.session.clone(), Instant::now());
        let outcome = self.serve_during(session.channel.call(request)).await?;
        Ok((split_refusal(outcome)?, start.elapsed()))
    }

    /// Sends a request, and then pauses so that the server has time for other clients. Returns `None` if the server
    /// refuses.
    async fn request_and_pause<R: Service>(&mut self, request: R) -> Result<Option<R::Response>, SessionEnd> {
        let (response, took) = self.request(request).await?;
        self.serve_during(sleep(pause_after(took))).await?;
        Ok(response.ok())
    }
}
