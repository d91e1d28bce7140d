//! Keeps Publish requests waiting at the server, passes their messages to the state machine, and recovers lost
//! messages with Republish.

use opcua::types::{
    NotificationMessage, PublishRequest, PublishResponse, RepublishRequest, StatusCode,
    SubscriptionAcknowledgement,
};
use tagbridge_opcua::session::{ClockReading, unless_refused};
use tagbridge_opcua::wire::{RawResponse, RequestError, time_of, without_flags};
use tokio::time::Instant;

use super::session_loop::{SessionEnd, SessionLoop};
use crate::state::{MessageOrder, Notification, Refusal, is_unsupported, notifications};

const MAX_ACKNOWLEDGEMENTS: usize = 100;
/// Within a large message, actions are applied this many at a time, so that they stay in the processor's cache.
const ACTIONS_AT_A_TIME: usize = 256;

impl SessionLoop<'_> {
    pub fn send_publish_requests(&mut self) {
        for _ in 0..self.publish_window.requests_to_send(self.task.state.subscriptions.len()) {
            let subscription_acknowledgements = Some(std::mem::take(&mut self.acknowledgements));
            let request = PublishRequest { subscription_acknowledgements, ..Default::default() };
            self.session.channel.send(request, self.publish_replies.clone());
        }
    }

    pub async fn handle_publish_answer(
        &mut self,
        answer: Result<RawResponse, RequestError>,
    ) -> Result<(), SessionEnd> {
        self.publish_window.request_ended();
        let (time, now) = (self.task.now(), Instant::now());
        self.task.state.end_stall(time, now);
        match answer.and_then(|answer| Ok((answer.decode::<PublishRequest>()?, answer))) {
            Ok((response, answer)) => {
                let lost = self.handle_response(&response, &answer).await?;
                self.publish_window.adjust_spare(response.more_notifications, lost > 0);
            }
            Err(RequestError::Refused(status)) => match without_flags(status) {
                StatusCode::BadTooManyPublishRequests => self.publish_window.lower_limit(),
                // These are harmless. A subscription that is really gone is noticed when its keep-alives stop.
                StatusCode::BadTimeout | StatusCode::BadNoSubscription => self.publish_window.pause(),
                // The subscription that the message belonged to cannot be known.
                StatusCode::BadResponseTooLarge => {
                    let ids: Vec<_> = self.task.state.subscriptions.iter().map(|known| known.id).collect();
                    ids.into_iter().for_each(|id| self.task.state.lose_message(id));
                    self.publish_window.pause();
                }
                _ if is_unsupported(status) => self.task.state.switch_to_polling(status, time, now),
                _ => return Err(RequestError::Refused(status).into()),
            },
            Err(fault) => return Err(fault.into()),
        }
        Ok(())
    }

    /// Handles one Publish response, after recovering any earlier messages that it shows to be missing. Returns how
    /// many were missing.
    async fn handle_response(
        &mut self,
        response: &PublishResponse,
        answer: &RawResponse,
    ) -> Result<usize, SessionEnd> {
        let (id, message) = (response.subscription_id, &response.notification_message);
        let is_keep_alive = message.notification_data.as_ref().is_none_or(Vec::is_empty);
        if let Some(theirs) = time_of(response.response_header.timestamp).max(time_of(message.publish_time)) {
            self.task.observe_clock(ClockReading { theirs, sent: answer.sent, received: answer.received });
        }
        // This is a copy, so that messages still count as missing if the link is cut while they are being recovered.
        let Some(mut sequence) = self.task.state.subscription(id).map(|subscription| subscription.sequence)
        else {
            return Ok(0);
        };
        let order = sequence.receive(message.sequence_number, is_keep_alive);
        let missing = if let MessageOrder::After(missing) = &order { &missing[..] } else { &[] };
        for number in missing {
            self.republish(id, *number).await?;
        }
        if order == MessageOrder::AfterMany {
            self.task.state.lose_message(id);
        }
        if order != MessageOrder::Repeated {
            self.deliver(id, message, answer, response.more_notifications)?;
        }
        if let Some(subscription) = self.task.state.subscription(id) {
            (subscription.sequence, subscription.last_message) = (sequence, Instant::now());
        }
        // An acknowledgement may be lost too, so every message that we have and the server still keeps gets one.
        let kept = response.available_sequence_numbers.iter().flatten().copied();
        let earlier =
            kept.filter(|number| *number != message.sequence_number && sequence.was_received(*number));
        let this = (!is_keep_alive).then_some(message.sequence_number);
        let numbers = this.into_iter().chain(earlier.take(MAX_ACKNOWLEDGEMENTS));
        self.acknowledgements.extend(
            numbers
                .map(|sequence_number| SubscriptionAcknowledgement { subscription_id: id, sequence_number }),
        );
        Ok(missing.len())
    }

    async fn republish(&mut self, id: u32, number: u32) -> Result<(), SessionEnd> {
        let request = RepublishRequest {
            subscription_id: id,
            retransmit_sequence_number: number,
            ..Default::default()
        };
        let session = self.session.clone();
        let answer = self.pause_publish_during(session.channel.call_raw(request)).await?;
        let Some(answer) = unless_refused(answer)? else {
            self.task.state.lose_message(id);
            return Ok(());
        };
        let response = unless_refused(answer.decode::<RepublishRequest>())?;
        // Some servers answer with an empty message where they should refuse.
        match response.map(|it| it.notification_message).filter(|message| message.sequence_number == number) {
            Some(message) => {
                self.deliver(id, &message, &answer, true)?;
                self.task.state.counters.republished += 1;
            }
            None => self.task.state.lose_message(id),
        }
        if let Some(subscription) = self.task.state.subscription(id) {
            subscription.sequence.receive(number, false);
        }
        Ok(())
    }

    fn deliver(
        &mut self,
        id: u32,
        message: &NotificationMessage,
        answer: &RawResponse,
        more: bool,
    ) -> Result<(), RequestError> {
        let (receipt, task) = (self.task.time_at(answer.received), &mut *self.task);
        let Some(open) = task.state.open_message(id, time_of(message.publish_time), receipt) else {
            return Ok(());
        };
        let received = notifications(message).try_for_each(|notification| {
            match notification? {
                Notification::Changes(changes) => {
                    for change in changes {
                        let (handle, update) = match change {
                            Ok(change) => change,
                            // The values after this one are lost, so they are read again. Its own item is not monitored
                            // until the next retry.
                            Err(Some(handle)) if task.state.item(handle).is_some() => {
                                let refusal = Refusal::Status(StatusCode::BadDecodingError);
                                task.state.fail(handle, refusal, receipt);
                                task.state.lose_message(id);
                                break;
                            }
                            Err(_) => return Err(RequestError::malformed("a value cannot be decoded")),
                        };
                        task.state.receive_value(&open, handle, &update);
                        if task.state.waiting_actions() >= ACTIONS_AT_A_TIME {
                            task.apply_actions();
                        }
                    }
                }
                Notification::Events(events) => task.state.receive_events(&open, events),
                Notification::Ended(status) => return Err(RequestError::Refused(status)),
            }
            Ok(())
        });
        match received {
            Ok(()) => task.state.close_message(open, more, answer.received),
            // The session cannot be resumed: taking the message again would store its first part twice.
            Err(_) => task.state.abandon_session(),
        }
        received
    }
}
