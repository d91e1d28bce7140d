//! Creates monitored items, and finds out on the way how many the server takes, and how quickly.

use std::collections::VecDeque;

use opcua::types::{CreateMonitoredItemsRequest, MonitoredItemCreateResult, StatusCode, TimestampsToReturn};
use tagbridge_opcua::session::pause_after;
use tagbridge_opcua::wire::{RequestError, without_flags};
use tokio::time::{Instant, sleep};

use super::session_loop::{SessionEnd, SessionLoop};
use crate::state::{Group, Placement, Refusal, choose_subscription, is_out_of_room, is_unsupported};

/// What one round of creating items has learned about the server.
#[derive(Default)]
pub struct CreationRound {
    /// It has refused another subscription.
    subscriptions_full: bool,
    /// Even an empty subscription had no room for an item.
    items_full: bool,
    /// Set when a whole request is refused for lack of room, which does not say how many items would have fitted.
    max_batch: Option<usize>,
}

impl SessionLoop<'_> {
    pub async fn create_items(
        &mut self,
        group: Group,
        mut queue: VecDeque<u32>,
        round: &mut CreationRound,
    ) -> Result<(), SessionEnd> {
        while !queue.is_empty() {
            let (time, state) = (self.task.now(), &mut self.task.state);
            if let Some(status) = state.subscriptions_refused {
                queue.drain(..).for_each(|handle| state.poll_instead(handle, status, time, Instant::now()));
                break;
            }
            match choose_subscription(
                &state.subscriptions,
                group,
                &self.session.limits,
                !round.subscriptions_full,
            ) {
                Placement::New if !round.items_full => match self.add_subscription(group).await? {
                    Some(status) if self.task.state.subscriptions.is_empty() && !is_out_of_room(status) => {
                        self.task.state.switch_to_polling(status, time, Instant::now());
                    }
                    refusal => round.subscriptions_full = refusal.is_some(),
                },
                Placement::In { subscription, room } if !round.items_full => {
                    let max_items =
                        room.min(self.session.item_calls.get()).min(round.max_batch.unwrap_or(usize::MAX));
                    let batch = queue.drain(..queue.len().min(max_items)).collect();
                    let left_over = self.create_batch(group, subscription, batch, round).await?;
                    left_over.into_iter().rev().for_each(|handle| queue.push_front(handle));
                    self.check_held_units().await?;
                }
                _ => {
                    let refusal = if state.subscriptions.is_empty() {
                        Refusal::NoSubscriptionLeft
                    } else {
                        Refusal::NoRoom
                    };
                    queue.drain(..).for_each(|handle| state.fail(handle, refusal, time));
                }
            }
        }
        Ok(())
    }

    /// Sends one CreateMonitoredItems request. Returns the items that must be requested again.
    async fn create_batch(
        &mut self,
        group: Group,
        subscription_id: u32,
        handles: Vec<u32>,
        round: &mut CreationRound,
    ) -> Result<Vec<u32>, SessionEnd> {
        let time = self.task.now();
        let with_request = |handle| Some((handle, self.task.state.create_request(handle, time)?));
        let (handles, requests): (Vec<_>, Vec<_>) = handles.into_iter().filter_map(with_request).unzip();
        if handles.is_empty() {
            return Ok(handles);
        }
        let request = CreateMonitoredItemsRequest {
            subscription_id,
            timestamps_to_return: TimestampsToReturn::Both,
            items_to_create: Some(requests),
            ..Default::default()
        };
        let (response, took) = self.request(request).await?;
        let left_over = match response {
            Ok(response) => {
                let results = response.results.filter(|results| results.len() == handles.len());
                let results = results
                    .ok_or_else(|| RequestError::malformed("an answer has the wrong number of results"))?;
                self.session.item_calls.record_duration(handles.len(), took);
                self.record_results(subscription_id, &handles, &results, round)
            }
            Err(status)
                if without_flags(status) == StatusCode::BadTooManyMonitoredItems && handles.len() > 1 =>
            {
                round.max_batch = Some(handles.len() / 2);
                handles
            }
            Err(status) if is_unsupported(status) && group != Group::Events => {
                self.task.state.switch_to_polling(status, time, Instant::now());
                Vec::new()
            }
            Err(status_code) => {
                let results =
                    vec![MonitoredItemCreateResult { status_code, ..Default::default() }; handles.len()];
                self.record_results(subscription_id, &handles, &results, round)
            }
        };
        self.serve_during(sleep(pause_after(took))).await?;
        Ok(left_over)
    }

    /// Passes each item's result to the state machine. Returns the items that must be requested again.
    fn record_results(
        &mut self,
        id: u32,
        handles: &[u32],
        results: &[MonitoredItemCreateResult],
        round: &mut CreationRound,
    ) -> Vec<u32> {
        let (time, state, mut left_over, mut full) =
            (self.task.now(), &mut self.task.state, Vec::new(), false);
        for (&handle, result) in handles.iter().zip(results) {
            let status = without_flags(result.status_code);
            if !status.is_bad() {
                state.item_created(handle, id, result, time);
            } else if self.session.item_calls.shrink_after_refusal(results.len(), status) {
                left_over.push(handle);
            } else if is_out_of_room(status) {
                full = true;
                left_over.push(handle);
            } else if state.item_refused(handle, status, time) {
                left_over.push(handle);
            }
        }
        if let Some(subscription) = state.subscription(id).filter(|_| full) {
            (subscription.full, round.items_full, round.max_batch) = (true, subscription.items == 0, None);
        }
        left_over
    }
}
